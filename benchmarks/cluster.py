"""`replay --cluster`: what a second worker gains, and the work that stays in one process."""

import os
import resource
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from distributed import Client, LocalCluster

from benchmarks.replay import SYMBOLS, as_polygon, gzipped, ours_command, timed, write_tape
from benchmarks.table import Row

DAYS, TICKS_A_SYMBOL = 20, 10_000
_LOCAL = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}


def measure() -> Iterator[Row]:
    with TemporaryDirectory() as name:
        folder, ticks = Path(name), DAYS * SYMBOLS * TICKS_A_SYMBOL
        sessions = write_tape(folder, DAYS, ticks // DAYS)
        days = [gzipped(as_polygon(path)) for path in sessions]
        os.environ["POLARS_MAX_THREADS"] = "1"  # for the workers; polars has started here
        (one, _, _), (two, here, there) = (_on_workers(count, days) for count in (1, 2))
        del os.environ["POLARS_MAX_THREADS"]
    what = f"{ticks // 10**6} million gzipped trades"
    yield Row(f"{what}, on two Dask workers", f"{two:.1f} s", f"on one: {one:.1f} s", one / two)
    share = f"{here:.1f} of {here + there:.1f} CPU-seconds, or {here / (here + there):.1%}"
    yield Row("Of that, in the one filtering process", share)


def _on_workers(count: int, days: list[Path]) -> tuple[float, float, float]:
    """Seconds, and CPU-seconds in the replay's process and in the workers."""
    with LocalCluster(n_workers=count, **_LOCAL) as cluster, Client(cluster) as client:

        def replay(files: list[Path]) -> float:
            words = ours_command(days[0].parent, files, "1m")
            return timed(days[0].parent, *words, "--cluster", cluster.scheduler_address)[0]

        def spent() -> tuple[float, float]:
            children = resource.getrusage(resource.RUSAGE_CHILDREN)
            workers = sum(client.run(time.process_time).values())
            return children.ru_utime + children.ru_stime, workers

        replay(days[: 2 * count])  # so that the workers have their imports
        before, seconds, after = spent(), replay(days), spent()
    return seconds, after[0] - before[0], after[1] - before[1]
