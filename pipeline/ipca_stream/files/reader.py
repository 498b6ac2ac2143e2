"""The one reader: any tick files or frames in, time-ordered batches out."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ipca_stream.market.ticks import NO_TIME, Kind, Ticks
from ipca_stream.settings import Settings
from ipca_stream.settings.values import DAY, MINUTE, duration_text

Sources = Any  # a path, glob, folder, polars or pandas frame, or a list of them


class TickReader:
    """Iterate for `Ticks` in time order; equal stamps keep the order of their files and rows."""

    def __init__(self, sources: Sources, settings: Settings) -> None:
        frames = []
        for source in sources if isinstance(sources, list | tuple) else [sources]:
            if isinstance(source, pl.DataFrame):
                frames.append(source)
            elif Path(source).suffix == ".parquet":
                frames.append(pl.read_parquet(source))
            else:
                frames.append(pl.read_csv(source, try_parse_dates=True))
        frame = pl.concat(frames).sort("ts", maintain_order=True)
        names = frame["symbol"].drop_nulls().unique().sort().to_list()
        kind = Kind.PRICE if "price" in frame.columns else Kind.RETURN
        self._ticks = Ticks(
            frame["ts"].dt.epoch("ns").fill_null(NO_TIME).to_numpy(),
            frame["symbol"].cast(pl.Enum(names)).to_physical().cast(pl.Int32).to_numpy(),
            names,
            frame[kind.name.lower()].cast(pl.Float64).to_numpy(),
            kind,
        )
        self.notes: list[str] = []
        self.settings = settings
        step = int(np.diff(np.unique(self._ticks.ts)).min(initial=DAY))
        if settings.bar is None and step > MINUTE:
            self.settings = settings.updated({"bar": duration_text(step)})

    def __iter__(self) -> Iterator[Ticks]:
        yield self._ticks


def read_ticks(sources: Sources, settings: Settings) -> TickReader:
    return TickReader(sources, settings)
