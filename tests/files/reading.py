"""Small invented ticks, and a way to see what the reader makes of a text."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
from typer.testing import CliRunner

from ipca_stream import Settings
from ipca_stream.cli.main import build
from ipca_stream.core.durations import DAY
from ipca_stream.files.reader import read_ticks
from ipca_stream.ticks.batch import NO_TIME


def at(text):
    """Epoch nanoseconds of an ISO time, which is UTC unless it says otherwise."""
    moment = datetime.fromisoformat(text)
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return int(moment.replace(microsecond=0).timestamp()) * 10**9 + moment.microsecond * 1000


def read(sources, **overrides):
    return read_ticks(sources, Settings().updated(overrides), thin=False)


def rows(reader):
    """(stamp, symbol, value) for each tick, with None for what could not be read.

    A bar's close has the stamp of its start, as in its file.
    """
    return [
        (
            None
            if ts == NO_TIME
            else int(ts) - (ticks.span if ticks.span < DAY and ts % 10 == 9 else 0),
            None if symbol < 0 else ticks.names[symbol],
            None if np.isnan(value) else float(value),
        )
        for ticks in reader
        for ts, symbol, value in zip(ticks.ts, ticks.symbol, ticks.value, strict=True)
    ]


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def command(words):
    """What the command prints. Its errors are raised."""
    app = build(("replay", "bars"))
    return CliRunner().invoke(app, words.split(), catch_exceptions=False).stdout


def days_of_ticks():
    """Twelve symbols around New York's close on three days, with equal stamps among them."""
    random, count = np.random.default_rng(0), 36_000
    seconds = np.sort(random.integers(0, 3 * 5400 * 4, count)) / 4
    days, symbol = seconds // 5400, random.integers(0, 12, count)
    moves = random.normal(0, 1e-4, (3 * 5400, 12)) + random.normal(0, 1e-4, (3 * 5400, 1))
    ts = at("2024-02-05T19:50") + ((days * 86_400 + seconds % 5400) * 1e9).astype(np.int64)
    price = (
        50 * np.exp(moves.cumsum(0))[seconds.astype(int), symbol]
        + random.integers(0, 2, count) / 100
    )
    return pl.DataFrame(
        {
            "ts": pl.Series(ts).cast(pl.Datetime("ns", "UTC")),
            "symbol": [f"S{x:02}" for x in symbol],
            "price": price.round(4),
        }
    )
