"""Running a task for each part of each source, here or on a cluster, and spooling their ticks."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from threading import Event
from typing import Any

import pyarrow as pa

from ipca_stream.core.errors import InputError
from ipca_stream.files.ahead import ahead
from ipca_stream.files.cluster import Workers, cluster_workers
from ipca_stream.files.decoder import UnclearDatesError
from ipca_stream.files.finished_parts import FinishedParts
from ipca_stream.files.formats.streams import File, UnreadableError
from ipca_stream.files.parts import Host, Piece, Report, Task, read_part
from ipca_stream.files.spool import Spool
from ipca_stream.files.table import WHOLE, NotInPartsError, Part, listed
from ipca_stream.market.thinning import Grain
from ipca_stream.settings import Settings, names_in
from ipca_stream.settings.files import TickSettings

Progress = Callable[[str, float], None]  # a stage, and the share of it that is done
PART = 64 << 20  # bytes of a file that one task reads, if the file can be split
MOST_SYMBOLS = 2_000_000  # far more than the engine takes, since --symbols may pick among them
_MOST_THREADS = 32
_LABELS_CHECKED = 8  # sources, spread over the input
# All that a task needs. The rest may hold secrets, which must not go to other machines.
READING = (*names_in(TickSettings), "encoding", "timezone", "calendar", "returns")


@dataclass(frozen=True)
class Means:
    """How the sources are read. None of it changes the result."""

    progress: Progress | None = None
    workers: Workers | None = None  # else this machine's cores
    finished: FinishedParts | None = None
    meanwhile: Callable[[], object] | None = None  # called once several tasks are under way


class _StartAgainError(Exception):
    def __init__(self, **changes: Any) -> None:
        self.changes = changes


def gather(
    sources: Sequence[Any], settings: Settings, grain: Grain | None, means: Means
) -> tuple[Spool, list[Report]]:
    """The ticks, and a report on each part, in order."""
    if settings.cluster and not means.workers:
        with cluster_workers(settings.cluster) as workers:
            return gather(sources, settings, grain, replace(means, workers=workers))
    settings = Settings(**settings.values_of(READING))
    every = -(-len(sources) // _LABELS_CHECKED)
    tasks = [
        Task(source, at + 1, part, settings, grain, None, at % every == 0)
        for at, source in enumerate(sources)
        for part in _parts(source)
    ]
    while True:
        try:
            return _Gathering(tasks, means).run()
        except _StartAgainError as again:
            tasks = [replace(task, **again.changes) for task in tasks]
            if "part" in again.changes:
                tasks = list({task.number: task for task in tasks}.values())


def _parts(source: Any) -> list[Part]:
    count = -(-source.size // PART) if isinstance(source, File) and not source.is_compressed else 1
    return [Part(number, count) for number in range(count)] or [WHOLE]


class _Gathering:
    def __init__(self, tasks: Sequence[Task], means: Means) -> None:
        self._tasks, self._means, self._spool = tasks, means, Spool()
        # With two for each core, one can run while the other waits for the GIL or for polars.
        self._count = min(2 * pa.cpu_count(), _MOST_THREADS)
        self._threads, self._stop = ThreadPoolExecutor(self._count), Event()
        self._done = 0

    def run(self) -> tuple[Spool, list[Report]]:
        means, reports, unclear = self._means, [], None
        depth = 2 * (means.workers.threads if means.workers else self._count)
        with self._threads, closing(ahead(self._start, self._tasks, depth)) as futures:
            try:
                for task, future in zip(self._tasks, futures, strict=True):
                    if means.meanwhile and not self._done and len(self._tasks) > 1:
                        means.meanwhile()
                    try:
                        reports.append(self._take(task, future))
                    except UnclearDatesError as error:
                        unclear = unclear or error
                    self._done += 1
                    self._advance(0)
            finally:
                self._stop.set()
        if unclear:
            orders = {report.date_order for report in reports} - {None}
            if len(orders) != 1 or self._tasks[0].date_order:
                raise unclear
            raise _StartAgainError(date_order=orders.pop())
        return self._spool, reports

    def _start(self, task: Task) -> Future[Piece]:
        workers, finished = self._means.workers, self._means.finished
        if finished and finished.has(task):
            return self._threads.submit(finished.load, task)
        if workers and isinstance(task.source, File):
            return workers.executor.submit(read_part, task)
        host = Host(self._spool.folder, partial(self._task_advanced, task))
        return self._threads.submit(read_part, task, host)

    def _take(self, task: Task, future: Future[Piece]) -> Report:
        try:
            piece = future.result()
        except InputError as error:
            if task.part.of == 1 or isinstance(error, UnclearDatesError | UnreadableError):
                raise
            if not isinstance(error, NotInPartsError):  # only the whole file has its line numbers
                self._start(replace(task, part=WHOLE)).result()
            raise _StartAgainError(part=WHOLE) from None
        if (finished := self._means.finished) and not finished.has(task):
            finished.save(task, piece)
        for run in piece.runs:
            self._spool.add(run)
        if len(names := self._spool.names) > MOST_SYMBOLS:
            raise InputError(
                f"over {MOST_SYMBOLS:,} different symbols, such as {listed(names[:3])}; "
                "if that is the wrong column, name the right one with --columns symbol=NAME"
            )
        return piece.report

    def _task_advanced(self, task: Task, done: float) -> None:
        if self._stop.is_set():
            raise CancelledError
        if task.part.of == 1 and task is self._tasks[min(self._done, len(self._tasks) - 1)]:
            self._advance(done)

    def _advance(self, share: float) -> None:
        if self._means.progress:
            self._means.progress("Reading", (self._done + share) / len(self._tasks))
