"""Holding thinned ticks until they can be given out in time order, in bounded memory."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from uuid import uuid4

import msgspec
import numpy as np
import pyarrow as pa

from ipca_stream.core.arrays import Indices, Ints
from ipca_stream.core.errors import IpcaError
from ipca_stream.ticks.batch import (
    NO_TIME,
    Kind,
    SharedNames,
    Ticks,
    chosen_ticks,
    in_time_order,
    joined_ticks,
    no_ticks,
)

RUN = 1 << 20  # ticks sorted at a time
WINDOW = 1 << 18  # ticks given out at a time, roughly
IN_MEMORY = 3 << 20  # ticks; the rest wait in temporary files
_PAGE = 1 << 12  # ticks read from such a file at a time


class StoredRun(msgspec.Struct):
    """Ticks in time order, in an Arrow file."""

    path: str
    names: list[str]
    marks: Ints  # the first stamp of each page, and the last of all


Run = Ticks | StoredRun


def stored(ticks: Ticks, folder: Path) -> StoredRun:
    columns = {"ts": ticks.ts, "symbol": ticks.symbol, "value": ticks.value}
    columns["kind"] = np.full(len(ticks), ticks.kind, np.uint8)
    columns |= {name: x for name in ("ids", "counts") if (x := getattr(ticks, name)) is not None}
    table, path = pa.table(columns), folder / f"{uuid4().hex}.arrow"
    try:
        with pa.OSFile(bytes(path), "wb") as file, pa.ipc.new_file(file, table.schema) as writer:
            writer.write_table(table, _PAGE)
    except OSError as error:
        remedy = "; set TMPDIR to a folder with more room" * folder.is_relative_to(gettempdir())
        raise IpcaError(f"{folder}: cannot keep the ticks there: {error}{remedy}") from None
    return StoredRun(str(path), list(ticks.names), _marks(ticks))


def loaded(run: StoredRun, first: int = 0, end: int | None = None) -> Ticks:
    """Those pages of it."""
    with pa.OSFile(run.path) as file:
        reader = pa.ipc.open_file(file)
        pages = range(reader.num_record_batches)[first:end]
        table = pa.Table.from_batches(map(reader.get_batch, pages), reader.schema)
    ticks = Ticks(names=run.names, **{x: table[x].to_numpy() for x in table.column_names})
    return replace(ticks, kind=Kind.PRICE) if not np.any(ticks.kind) else ticks


@dataclass(frozen=True, slots=True)
class _Held:
    run: Run
    marks: Ints
    numbers: Indices  # for each of its own names, and last for none


class Spool:
    """Takes runs that are each in time order. Equal stamps stay in the order of their adding."""

    def __init__(self) -> None:
        self._shared = SharedNames()
        self.names = self._shared.names
        self._temporary = TemporaryDirectory(prefix="ipca-stream-", ignore_cleanup_errors=True)
        self.folder = Path(self._temporary.name)
        self._held: list[_Held] = []
        self._short: list[Ticks] = []  # that wait to be made into one run
        self._waiting = self._in_memory = 0

    def add(self, run: Run) -> None:
        if isinstance(run, StoredRun) and len(run.marks) * _PAGE < RUN // 8:
            run = loaded(run)
        if isinstance(run, StoredRun) or len(run) >= RUN // 8:
            self._join_short()
            self._hold(run)
        elif len(run):
            self._short.append(self._shared.adopt(run))
            self._waiting += len(run)
            if self._waiting >= RUN:
                self._join_short()

    def windows(self) -> list[Callable[[], Ticks]]:
        """Each loads one stretch of time, in order."""
        self._join_short()
        if not self._held:
            return []
        marks = np.sort(np.concatenate([held.marks for held in self._held]))
        spans = np.array([held.marks[[0, -1]] for held in self._held])
        # A read brings up to a page too many from each run, so windows grow with their overlap.
        overlap = np.sort(spans[:, 0]).searchsorted(spans[:, 1], "right") - np.sort(
            spans[:, 1]
        ).searchsorted(spans[:, 0])
        step = max(WINDOW // _PAGE, min(2 * int(np.median(overlap)), 2 * RUN // _PAGE), 1)
        edges = np.unique([NO_TIME, *marks[step::step], np.iinfo(np.int64).max]).tolist()
        return [partial(self._window, spans, *span) for span in pairwise(edges)]

    def _join_short(self) -> None:
        if self._short:
            run, self._short, self._waiting = in_time_order(joined_ticks(self._short)), [], 0
            self._hold(run)

    def _hold(self, run: Run) -> None:
        numbers = self._shared.numbers(run.names)
        if isinstance(run, Ticks):
            self._in_memory += len(run)
            run = stored(run, self.folder) if self._in_memory > IN_MEMORY else run
        if isinstance(run, StoredRun):  # thousands of runs need not each keep thousands of names
            self._held.append(_Held(msgspec.structs.replace(run, names=[]), run.marks, numbers))
        else:
            self._held.append(_Held(run, _marks(run), numbers))

    def _window(self, spans: Ints, since: int, until: int) -> Ticks:
        parts = []
        for at in np.flatnonzero((spans[:, 0] < until) & (spans[:, 1] >= since)).tolist():
            held = self._held[at]
            if isinstance(ticks := held.run, StoredRun):
                first, end = held.marks.searchsorted([since, until]).tolist()
                ticks = loaded(ticks, max(first - 1, 0), end)
            ticks = chosen_ticks(ticks, slice(*ticks.ts.searchsorted([since, until])))
            parts.append(replace(ticks, symbol=held.numbers.take(ticks.symbol), names=self.names))
        return in_time_order(joined_ticks(parts or [replace(no_ticks(), names=self.names)]))


def _marks(ticks: Ticks) -> Ints:
    return np.append(ticks.ts[::_PAGE], ticks.ts[-1])
