"""The moments at which users ask for a model or hold positions, as epoch nanoseconds.

They are spelled as ticks' stamps are, but a date stands for the end of its day. What is known on a
date takes in that day's close, so it must not earn that day's return. pandas holds a date as a
midnight with no zone, so that is a date too where the bars are daily, or all the stamps are such.
"""

from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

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
    is_daily = settings.bar_ns >= DAY
    if not isinstance(when, date):
        text = str(when)
        return int(instants(pl.Series([text]), settings, is_daily or ":" not in text)[0])
    # These come one at a time in loops, for which polars is a thousand times too slow.
    stamp = when if isinstance(when, datetime) else datetime.combine(when, time())
    if stamp.tzinfo is None:
        is_date = stamp is not when or (is_daily and stamp.time() == time())
        stamp = (stamp + timedelta(is_date)).replace(tzinfo=ZoneInfo(settings.timezone or "UTC"))
    return (stamp - _EPOCH) // timedelta(microseconds=1) * 1000


def instants(moments: pl.Series, settings: Settings, may_be_dates: bool = True) -> Ints:
    if settings.date_order == "auto":
        settings = settings.updated({"date_order": date_order_in(moments) or "auto"})

    def read(cells: pl.Series, zone: str) -> Ints:
        found = StampReader(settings.updated({"timezone": zone}), None).read(cells)
        if len(unread := np.flatnonzero(found == NO_TIME)):
            raise InputError(
                f"{moments[int(unread[0])]!r} is no clear date or time; "
                "write it like 2025-03-04 or 2025-03-04T14:30:00Z"
            )
        return found

    in_utc = read(moments, "UTC")
    are_dates = may_be_dates and not (in_utc % DAY).any()
    # A stamp that names no zone is another instant in another zone.
    if are_dates and (in_utc != read(moments, "Etc/GMT-1")).all():
        moments = pl.Series(in_utc + DAY).cast(pl.Datetime("ns"))
    return read(moments, settings.timezone or "UTC")
