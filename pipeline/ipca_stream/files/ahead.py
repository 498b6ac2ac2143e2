"""Doing the next pieces of work on other threads, while their results are used in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice, repeat, takewhile
from typing import TypeVar

T = TypeVar("T")


def ahead(jobs: Iterable[Callable[[], T]], threads: int, depth: int) -> Iterator[T]:
    """Starts `depth` jobs at once, and one more for each result that is taken."""
    pool, waiting = ThreadPoolExecutor(threads), iter(jobs)
    started: deque[Future[T]] = deque(map(pool.submit, islice(waiting, depth)))

    def results() -> Iterator[T]:
        try:
            while started:
                result = started.popleft().result()
                started.extend(map(pool.submit, islice(waiting, 1)))
                yield result
        finally:
            pool.shutdown(cancel_futures=True)

    return results()


def read_ahead(items: Iterator[T]) -> Iterator[T]:
    jobs = repeat(lambda: next(items, None))
    return takewhile(lambda item: item is not None, ahead(jobs, 1, 2))  # type: ignore[arg-type]
