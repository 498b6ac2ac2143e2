"""What lets an interrupted replay go on: the parts that it has read, and its latest day's state."""

import hashlib
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ipca_stream.core.atomic import make_folder, write_whole
from ipca_stream.core.errors import IpcaError
from ipca_stream.core.stores import is_remote
from ipca_stream.files.finished_parts import FinishedParts
from ipca_stream.files.reader import Sources
from ipca_stream.files.sources import expand
from ipca_stream.settings import Settings

if TYPE_CHECKING:
    from ipca_stream.engine.engine import Engine


class Checkpoint:
    """It serves one replay: these sources as they are now, these settings and these outputs."""

    def __init__(
        self, folder: Path, sources: Sources, settings: Settings, outputs: Sequence[object]
    ) -> None:
        if is_remote(folder):
            raise IpcaError("--checkpoint needs a folder on this machine")
        self._folder = folder / "replay-in-progress"
        self.parts, self.state = FinishedParts(self._folder), self._folder / "latest.state"
        actions = expand(settings.actions) if settings.actions else []
        facts = expand(sources), actions, settings.updated({"cluster": None}), outputs
        mark = hashlib.sha256(repr(facts).encode()).hexdigest()
        make_folder(self._folder)
        if not (self._folder / "replay").exists():
            write_whole(self._folder / "replay", mark.encode())
        if (self._folder / "replay").read_text() != mark:
            raise IpcaError(
                f"{self._folder}: this replay had other files, settings or outputs; "
                "give the same, or remove the folder to start again"
            )

    def save(self, engine: "Engine") -> None:
        """Call it once a day's outputs have landed."""
        write_whole(self.state, engine.to_bytes())

    def remove(self) -> None:
        shutil.rmtree(self._folder)
