"""The engine's output as tables."""

import numpy as np
import polars as pl

from ipca_stream.model.status import STATUS_NAMES
from ipca_stream.output import Bars


def residual_table(bars: Bars) -> pl.DataFrame:
    """One row for each symbol that ticked in each bar."""
    rows = np.diff(bars.starts)
    gap = pl.Series(bars.gap)
    columns = {
        "ts": pl.Series(bars.ts.repeat(rows)).cast(pl.Datetime("ns", "UTC")),
        "date": None if bars.date is None else pl.Series(bars.date.repeat(rows)).cast(pl.Date),
        "symbol": pl.Series(list(bars.names), dtype=pl.String).gather(bars.symbol),
        "ret": pl.Series(bars.ret, nan_to_null=True),
        "gap": gap.set(gap == 0, None),
        "systematic": pl.Series(bars.systematic, nan_to_null=True),
        "residual": pl.Series(bars.residual, nan_to_null=True),
        "market": pl.Series(bars.market, nan_to_null=True),
        "zscore": pl.Series(bars.zscore, nan_to_null=True),
        "k": pl.Series(bars.k.repeat(rows)),
        "model": pl.Series(bars.model.repeat(rows)),
        "status": pl.Series(STATUS_NAMES).gather(bars.status),
    }
    return pl.DataFrame({name: column for name, column in columns.items() if column is not None})
