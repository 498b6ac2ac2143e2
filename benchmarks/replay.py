"""`replay` as a whole process, beside the same job done with polars and river."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from isal import igzip

from benchmarks.table import Row

SYMBOLS, FACTORS, BLOCK = 500, 15, 32
STAMP = "%Y-%m-%dT%H:%M:%S.%9fZ"  # of fixed width, which polars parses fastest
PROGRAM = Path(sys.executable).with_name("ipca-stream")
SCANS = {
    ".gz": pl.scan_csv,
    ".parquet": pl.scan_parquet,
    ".csv": pl.scan_csv,
    ".jsonl": pl.scan_ndjson,
}


def measure() -> Iterator[Row]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        tape = list(write_tape(folder, files=5, ticks_a_file=20_000_000))
        small = folder / "small.parquet"
        pl.scan_parquet(tape[0]).gather_every(1000).sink_parquet(small)
        timed(folder, *ours_command(folder, [small], "1m"))  # compiles
        yield _compare("20,000 ticks of Parquet", [small], runs=3)
        yield _compare("100 million ticks of Parquet", tape, runs=3)
        timed(folder, PROGRAM, "bars", *tape, "--out", folder / "bars")
        yield _compare("the same again, from `bars`", tape, runs=3, own=[folder / "bars"])
        days = [as_polygon(path, 4) for path in tape[:4]]
        yield _compare("20 million trades in Polygon's CSV", days, runs=3)
        yield _compare("the same, gzipped", [gzipped(path) for path in days], runs=3)

        for millions in (1, 10):
            ticks = pl.scan_parquet(tape[0]).head(millions * 10**6).collect()
            size = f"{millions} million ticks"
            ticks.write_parquet(path := folder / "ticks.parquet")
            yield _compare(f"{size} of Parquet, one-second bars", [path], bar="1s")
            ticks = ticks.with_columns(pl.col("ts").dt.strftime(STAMP))
            ticks.write_csv(path := folder / "ticks.csv")
            yield _compare(f"{size} of CSV", [path])
            ticks.sort("symbol", maintain_order=True).write_csv(path)
            yield _compare(f"{size} of CSV, sorted by symbol", [path])
            ticks.write_ndjson(path := folder / "ticks.jsonl")
            yield _compare(f"{size} of JSON Lines", [path])


def write_tape(folder: Path, files: int, ticks_a_file: int, count: int = SYMBOLS) -> Iterator[Path]:
    """A session of 390 minutes to a file, with trades at random times."""
    from ipca_stream.market.simulator import SimulatedMarket

    market, random = SimulatedMarket(count, 10, bar=10**9), np.random.default_rng(0)
    level, seconds = np.full(count, 100.0), 390 * 60
    for number in range(files):
        start = market.now
        prices = level * np.exp(np.cumsum(market.sample(seconds).returns / 8, axis=0))
        level = prices[-1]
        offsets = np.sort(random.integers(0, seconds * 10**9, ticks_a_file))
        symbols = random.integers(0, count, ticks_a_file)
        columns = {
            "ts": pl.Series(start + offsets).cast(pl.Datetime("ns", "UTC")),
            "symbol": pl.Series(market.names).gather(symbols),
            "price": prices.round(2)[offsets // 10**9, symbols],
        }
        pl.DataFrame(columns).write_parquet(path := folder / f"session{number}.parquet")
        yield path


def as_polygon(session: Path, every: int = 1) -> Path:
    """Thirteen columns, sorted by symbol, with a mix of conditions as on a real tape."""
    number, nanos = pl.int_range(pl.len()), pl.col("ts").dt.epoch("ns")
    conditions = pl.lit(pl.Series([None, "37", "14,37,41", "14,41", "37", "12,37", None]))
    ticks = pl.scan_parquet(session).gather_every(every).sort("symbol", maintain_order=True)
    ticks.select(
        ticker="symbol", conditions=conditions.gather(number.hash() % 7), correction=0,
        exchange=number % 19, id=number, participant_timestamp=nanos, price="price",
        sequence_number=number, sip_timestamp=nanos, size=100, tape=1, trf_id=0, trf_timestamp=0,
    ).sink_csv(path := session.with_suffix(".csv"))  # fmt: skip
    return path


def gzipped(path: Path) -> Path:
    with path.open("rb") as source, igzip.open(packed := Path(f"{path}.gz"), "wb") as target:
        shutil.copyfileobj(source, target, 1 << 22)
    path.unlink()
    return packed


def _compare(
    what: str, files: list[Path], bar: str = "1m", runs: int = 2, own: list[Path] | None = None
) -> Row:
    folder = files[0].parent
    peer = [sys.executable, "-m", "benchmarks.replay", bar, folder / "peer.parquet", *files]
    pairs = [
        (timed(folder, *ours_command(folder, own or files, bar)), timed(folder, *peer))
        for _ in range(runs)
    ]
    ours, theirs = (min(results) for results in zip(*pairs, strict=True))
    return Row(
        f"`replay`, {what}",
        "{:.2f} s, {:.0f} MiB".format(*ours),
        "polars with river: {:.2f} s, {:.0f} MiB".format(*theirs),
        theirs[0] / ours[0],
    )


def ours_command(folder: Path, files: list[Path], bar: str) -> list[object]:
    return [PROGRAM, "replay", *files, "--bar", bar, "--out", folder / "ours.parquet"]


def timed(folder: Path, *words: object) -> tuple[float, float]:
    """Seconds and peak MiB by GNU time, since a direct child would inherit our own peak."""
    figures = folder / "time.txt"
    command = ["/usr/bin/time", "--format=%e %M", f"--output={figures}", *map(str, words)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    seconds, kibibytes = map(float, figures.read_text().split())
    return seconds, kibibytes / 1024


def _peer(bar: str, out: str, *files: str) -> None:
    """It is told k, checks no tick, takes a missing trade for a zero, and writes one column."""
    from river.preprocessing import SVD

    ticks = SCANS[Path(files[0]).suffix](list(files))
    if "sip_timestamp" in ticks.collect_schema():
        ticks = ticks.select("price", ts=pl.from_epoch("sip_timestamp", "ns"), symbol="ticker")
    elif ticks.collect_schema()["ts"] == pl.String:
        ticks = ticks.with_columns(pl.col("ts").str.to_datetime(STAMP, cache=False))
    closes = ticks.group_by("symbol", ts=pl.col("ts").dt.truncate(bar)).agg(pl.last("price"))
    prices = closes.collect(engine="streaming").pivot("symbol", index="ts").sort("ts")
    returns = prices.select(pl.exclude("ts").log().forward_fill().diff().fill_null(0))
    residuals, svd = returns.to_numpy(order="c", writable=True), SVD(FACTORS, seed=0)
    for number, block in enumerate(returns.iter_slices(BLOCK)):
        if number:
            rows = residuals[number * BLOCK :][:BLOCK]
            rows -= rows @ svd.V @ svd.V.T
        svd.learn_many(block)
    table = pl.from_numpy(residuals, returns.columns, orient="row").with_columns(prices["ts"])
    table.unpivot(index="ts").write_parquet(out)


if __name__ == "__main__":
    _peer(*sys.argv[1:])
