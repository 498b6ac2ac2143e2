"""The moments at which users ask for a model or hold positions, as epoch nanoseconds."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl

from ipca_stream.core.arrays import Ints
from ipca_stream.core.durations import DAY
from ipca_stream.core.errors import InputError
from ipca_stream.settings import Settings
from ipca_stream.ticks.batch import NO_TIME
from ipca_stream.ticks.stamps import StampReader, date_order_in

Moment = datetime | date | str | np.datetime64
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def instant(when: Moment, settings: Settings) -> int:
    if isinstance(when, datetime) and when.tzinfo:  # as from a column `ts`, so worth a short cut
        return (when - _EPOCH) // timedelta(microseconds=1) * 1000
    values = np.array([when], "datetime64[ns]") if isinstance(when, np.datetime64) else [when]
    return int(instants(pl.Series(values), settings)[0])


def instants(moments: pl.Series, settings: Settings) -> Ints:
    """They are spelled as ticks' stamps are, but a date stands for the end of its day.

    What is known on a date takes in that day's close, so it must not earn that day's return.
    pandas holds dates as midnights with no zone, so those are dates too.
    """
    if settings.date_order == "auto":
        settings = settings.updated({"date_order": date_order_in(moments) or "auto"})

    def read(cells: pl.Series, zone: str) -> Ints:
        return StampReader(settings.updated({"timezone": zone}), None).read(cells)

    in_utc = read(moments, "UTC")
    are_dates = not (in_utc % DAY).any() and (in_utc != read(moments, "Etc/GMT-1")).all()
    cells = pl.Series(in_utc + DAY).cast(pl.Datetime("ns")) if are_dates else moments
    found = read(cells, settings.timezone or "UTC")
    if len(unread := np.flatnonzero(found == NO_TIME)):
        raise InputError(
            f"{moments[int(unread[0])]!r} is no clear date or time; "
            "write it like 2025-03-04 or 2025-03-04T14:30:00Z"
        )
    return found
