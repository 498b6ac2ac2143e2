"""Running the engine over files or frames."""

import polars as pl

from ipca_stream.engine import Engine
from ipca_stream.files.reader import Sources, read_ticks
from ipca_stream.files.tables import residual_table
from ipca_stream.settings import Settings


def replay(sources: Sources, settings: Settings | None = None, **overrides: object) -> pl.DataFrame:
    reader = read_ticks(sources, (settings or Settings()).updated(overrides))
    engine = Engine(reader.settings)
    for ticks in reader:
        engine.add(ticks)
    return residual_table(engine.flush().bars)


def bar_returns(sources: Sources, settings: Settings) -> pl.DataFrame:
    return replay(sources, settings, k=0).select("ts", "symbol", "ret", "gap", "status")
