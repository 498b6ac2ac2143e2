"""Keeping what each task has read, so that an interrupted replay need not read it again."""

import hashlib
from pathlib import Path

import msgspec

from ipca_stream.core.atomic import write_whole
from ipca_stream.files.formats.streams import File
from ipca_stream.files.parts import Piece, Report, Task
from ipca_stream.files.spool import StoredRun, loaded, stored
from ipca_stream.state.codec import pack, unpack

_EDITION = 1  # raise it when a task's result changes, and older ones are read again


class _SavedPiece(msgspec.Struct):
    report: Report
    runs: list[StoredRun]  # with paths from the folder


class FinishedParts:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def has(self, task: Task) -> bool:
        return isinstance(task.source, File) and self._path(task).exists()

    def save(self, task: Task, piece: Piece) -> None:
        if isinstance(task.source, File):
            runs = [
                stored(loaded(x) if isinstance(x, StoredRun) else x, self._folder)
                for x in piece.runs
            ]
            for run in runs:
                run.path = Path(run.path).name
            write_whole(self._path(task), pack(_SavedPiece(piece.report, runs), ()))

    def load(self, task: Task) -> Piece:
        saved = unpack(self._path(task).read_bytes(), _SavedPiece, ())
        for run in saved.runs:
            run.path = str(self._folder / run.path)
        return Piece(saved.report, list(saved.runs))

    def _path(self, task: Task) -> Path:
        """A file that has changed, or is read in another way, gets another."""
        facts = _EDITION, task.source, task.part, task.settings, task.grain, task.date_order
        return self._folder / f"{hashlib.sha256(repr(facts).encode()).hexdigest()[:32]}.part"
