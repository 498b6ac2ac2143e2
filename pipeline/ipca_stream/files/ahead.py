"""Starting the next pieces of work, while their results are used in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from itertools import islice
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


def ahead(
    start: Callable[[Job], Future[Result]], jobs: Iterable[Job], depth: int
) -> Generator[Future[Result], None, None]:
    """Keeps `depth` jobs started, so that memory is bounded. Closing it cancels those that wait."""
    waiting = iter(jobs)
    started = deque(map(start, islice(waiting, depth)))
    try:
        while started:
            started.extend(map(start, islice(waiting, 1)))
            yield started.popleft()
    finally:
        for future in started:
            future.cancel()
