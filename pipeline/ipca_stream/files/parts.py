"""Reading one part of one source, straight to thinned ticks.

This is the task that threads and a cluster's workers run. It shares nothing with other tasks.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ipca_stream.core.stores import is_remote
from ipca_stream.files.decoder import TableDecoder
from ipca_stream.files.formats.streams import File, UnreadableError
from ipca_stream.files.kept_bars import holds_kept_bars, kept_ticks
from ipca_stream.files.labels import check_labels
from ipca_stream.files.mixups import Cover, check_values, cover_of
from ipca_stream.files.sources import open_table
from ipca_stream.files.spacing import SAMPLE, exact_steps
from ipca_stream.files.spool import RUN, Run, stored
from ipca_stream.files.table import NotInPartsError, Part, Table
from ipca_stream.market.thinning import Grain, thinned
from ipca_stream.settings import Settings
from ipca_stream.ticks.batch import Kind, Ticks, chosen_ticks, in_time_order, joined_ticks
from ipca_stream.ticks.values import Zoneless

_PAUSES = (0.5, 2.0)  # seconds before object storage is tried again


@dataclass(frozen=True)
class Task:
    source: Any  # a File or a frame
    number: int  # among the sources, from 1
    part: Part
    settings: Settings
    grain: Grain | None  # None keeps every tick
    date_order: str | None  # that other sources have shown
    checks_labels: bool


class Host(NamedTuple):
    """What a task can use when it runs in the process that wants its result."""

    folder: Path  # for long runs
    advance: Callable[[float], None]  # takes the share that is read, and may raise to stop it


class Report(msgspec.Struct):
    name: str
    unit: str
    reading: str = ""  # what was read as what; nothing for an empty file
    symbol_in_name: str | None = None
    lines: int = 0
    left_out: int = 0
    left_out_by: str = ""
    bad: int = 0
    faults: list[tuple[int, str]] = []
    date_order: str | None = None
    cover: Cover | None = None
    steps: set[int] = set()  # the lengths of its bars
    zoneless: Zoneless = Zoneless.NOT
    is_bars: bool = False
    has_file_kinds: bool = False


@dataclass
class Piece:
    report: Report
    runs: list[Run] = field(default_factory=list)


def read_part(task: Task, host: Host | None = None) -> Piece:
    for pause in _PAUSES if isinstance(task.source, File) and is_remote(task.source.path) else ():
        try:
            return _read(task, host)
        except UnreadableError:
            time.sleep(pause)
    return _read(task, host)


def _read(task: Task, host: Host | None) -> Piece:
    table = open_table(task.source, task.number, task.settings)
    piece, size = Piece(Report(table.name, table.unit)), 0
    if not table.columns:
        return piece
    waiting: list[Ticks] = []
    backwards: list[bool] = []

    def thin(ticks: Ticks) -> Ticks:
        return thinned(ticks, task.grain) if task.grain else ticks

    def end_run(is_last: bool) -> None:
        run = thin(in_time_order(joined_ticks(waiting[::-1] if any(backwards) else waiting)))
        piece.runs.append(stored(run, host.folder) if host and not is_last else run)
        waiting.clear()

    read = _kept if holds_kept_bars(table) else _decoded
    for ticks, done, newest_first in read(table, task, piece.report):
        if size >= RUN:
            end_run(is_last=False)
            size = 0
        backwards.append(newest_first)
        piece.report.has_file_kinds |= bool(np.max(ticks.kind, initial=0) > Kind.RETURN)
        waiting.append(thin(chosen_ticks(ticks, slice(None, None, -1)) if newest_first else ticks))
        size += len(waiting[-1])
        if host:
            host.advance(done)
    if size:
        end_run(is_last=True)
    if any(backwards):
        piece.runs.reverse()
    return piece


def _kept(table: Table, task: Task, report: Report) -> Iterator[tuple[Ticks, float, bool]]:
    report.reading = "ticks that `bars` has thinned"
    return ((*x, False) for x in kept_ticks(table, task.part, task.grain, task.settings))


def _decoded(table: Table, task: Task, report: Report) -> Iterator[tuple[Ticks, float, bool]]:
    """Each chunk's ticks, the share that is read, and whether the table runs newest first."""
    decoder, is_first = TableDecoder(table, task.settings, task.date_order), True
    for chunk in table.chunks(decoder.layout.in_table, task.part):
        if not len(ticks := decoder.decode(chunk)):
            continue
        if task.part.of > 1 and (decoder.newest_first or decoder.sides.carried):
            raise NotInPartsError(f"{table.name}: its rows depend on their neighbours")
        if is_first and not task.part.number:
            if task.checks_labels:
                check_labels(decoder)
            check_values(decoder, ticks)
            if decoder.settings.stamps in ("auto", "start"):
                report.steps = exact_steps(chosen_ticks(ticks, slice(SAMPLE)))
        is_first, report.cover = False, cover_of(decoder, ticks, report.cover)
        yield ticks, chunk.done, bool(decoder.newest_first)
    layout, filters = decoder.layout, ["--where"] * bool(task.settings.where)
    filters += [f"the layout {decoder.vendor.name}"] * bool(decoder.vendor.where)
    report.reading, report.lines = decoder.describe(), table.lines_read
    report.symbol_in_name = None if layout.wide or layout.fields.symbol else layout.symbols[0]
    report.left_out, report.left_out_by = decoder.left_out, " and ".join(filters)
    report.zoneless = decoder.reader.zoneless
    report.bad, report.faults = decoder.faults.count, decoder.faults.first
    report.date_order, report.is_bars = decoder.reader.date_order, decoder.is_bars
