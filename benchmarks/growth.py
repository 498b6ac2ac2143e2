"""How a replay's time and memory grow with its input. It needs 10 GB of disk."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.replay import ours_command, timed, write_tape
from benchmarks.table import Row

SYMBOLS = 5000


def measure() -> Iterator[Row]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        files = list(_write_daily_prices(folder))
        timed(folder, *ours_command(folder, files[:2], "1d"))  # compiles
        yield _grown("small files, each a symbol's year of days", files, "1d", 1)
        files = list(write_tape(folder, 20, 50_000_000, SYMBOLS))
        yield _grown(f"million ticks of {SYMBOLS:,} symbols", files, "1m", 50)


def _grown(what: str, files: list[Path], bar: str, each: int) -> Row:
    counts = [len(files) // 4, len(files) // 2, len(files)]
    folder = files[0].parent
    runs = [timed(folder, *ours_command(folder, files[:count], bar)) for count in counts]
    sizes = " / ".join(f"{count * each:,}" for count in counts)
    seconds, peaks = (
        " / ".join(format(x[at], form) for x in runs) for at, form in enumerate((".1f", ".0f"))
    )
    return Row(f"{sizes} {what}", f"{seconds} s, {peaks} MiB")


def _write_daily_prices(folder: Path) -> Iterator[Path]:
    random, days = np.random.default_rng(0), np.busday_offset("2025-01-02", np.arange(250))
    market = random.normal(0, 0.01, len(days))
    for number in range(SYMBOLS):
        close = (50 * np.exp((market + random.normal(0, 0.02, len(days))).cumsum())).round(2)
        bars = dict.fromkeys(("Open", "High", "Low", "Close"), close) | {"Volume": 1000}
        pl.DataFrame({"Date": days} | bars).write_csv(path := folder / f"S{number:04}X.csv")
        yield path
