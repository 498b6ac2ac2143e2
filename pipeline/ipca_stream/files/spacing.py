"""What the spacing of the stamps shows: the bar that suits them, and whether they are bars.

A bar's close is known only at its end. So rows that are bars stamped at their start are stamped
again, with the last nanosecond that they cover.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import gcd

import numpy as np

from ipca_stream.core.arrays import Flags, Indices, Ints
from ipca_stream.core.durations import DAY, HOUR, MINUTE, SECOND, duration_text
from ipca_stream.core.errors import InputError
from ipca_stream.market.grid import dates_of, new_grid, starts_of
from ipca_stream.settings import Settings
from ipca_stream.ticks.batch import (
    EARLIEST,
    LATEST,
    Ticks,
    are_placed,
    chosen_ticks,
    in_time_order,
    joined_ticks,
)

SAMPLE = 1 << 15
_WEEK, _MONTH = 7 * DAY, 28 * DAY
_NIGHTLY = 20 * HOUR  # early closes and clock changes shorten some days
_TELLING_GAPS = 32  # so many cannot all be multiples of a longer step by chance
_FRIDAY, _SATURDAY, _SUNDAY = 4, 5, 6


class Spacing:
    """From `samples` of ticks in time order. `settings` then have the bar, and `notes` say why."""

    def __init__(self, samples: Sequence[Ticks], settings: Settings) -> None:
        self._step = step = min(filter(None, map(_usual_step, samples)), default=MINUTE)
        sample = _placed(joined_ticks(samples))
        self._days = new_grid(DAY, settings.timezone if step >= DAY else None)
        self._unit = min(step, MINUTE)  # bars start on whole ones
        is_single = sample.counts is None or _mostly(sample.counts == 1)
        if settings.stamps == "start" and is_single:
            self._unit = 1
        self._starts = settings.stamps in ("auto", "start") and _mostly(self._aligned(sample.ts))
        dates = dates_of(self._days, sample.ts) if step >= DAY else sample.ts[:0]
        self._are_days = step == DAY and self._starts
        # A market that trades at weekends has days of 24 hours, wherever they start.
        self._all_day = settings.stamps == "start" or _share(dates, _SATURDAY) > 0.1
        self._utc_dates = not self._all_day and not (sample.ts % DAY).any()
        if step == DAY and settings.timezone is None and settings.stamps == "auto":
            _refuse_shifted_days(sample.ts, dates)
        if step >= _WEEK and settings.stamps == "auto":
            self._starts &= not _end_their_periods(dates, step)
        self.settings, self.notes = settings, []
        if settings.bar is None and (bar := self._bar(sample.ts, dates)) != MINUTE:
            self.settings = settings.updated({"bar": duration_text(bar)})
            self.notes.append(
                f"The data is coarser than a minute, so it sets the bar: {duration_text(bar)}."
            )
        is_moved = step > self.settings.bar_ns
        if self._are_days and not is_moved:  # most days lie within a daily bar as they are
            after = starts_of(self._days, dates + 1)
            self._starts = bool((self._ends(sample.ts) != after).any())
            is_moved = self._all_day
        if self._starts and is_moved and settings.stamps == "auto":
            length = "a month or more" if step >= _MONTH else duration_text(step)
            self.notes.append(
                f"The rows are taken for bars of {length} that are stamped at their start, so each "
                "price counts from its bar's end; --stamps end or instant changes that."
            )

    def restamped(self, ticks: Ticks) -> Ticks:
        """They stay in time order, bar by bar."""
        if self._step >= DAY:
            ticks = replace(ticks, span=self._step if self._are_days or self._step > DAY else 0)
        if not self._starts:
            return ticks
        moved = self._aligned(ticks.ts) & (ticks.ts >= EARLIEST) & (ticks.ts < LATEST)
        ts = np.maximum.accumulate(np.where(moved, self._ends(ticks.ts) - 1, ticks.ts))
        return replace(ticks, ts=ts, span=ticks.span or self._step - 1)

    def _aligned(self, ts: Ints) -> Flags:
        return np.asarray(ts % self._unit == 0)

    def _ends(self, starts: Ints) -> Ints:
        if self._step < DAY:
            return starts + self._step
        dates = dates_of(self._days, starts)
        if self._step == DAY and self._all_day:
            is_midnight = starts == starts_of(self._days, dates)
            return np.where(is_midnight, starts_of(self._days, dates + 1), starts + DAY)
        dates = starts // DAY if self._utc_dates else dates
        if self._step >= _MONTH:
            months = dates.astype("datetime64[D]").astype("datetime64[M]")
            after = (months + round(self._step / DAY / 30.4)).astype("datetime64[D]").astype(int)
        else:  # a week whose Monday was a holiday may be stamped on its Tuesday
            late = (self._step == _WEEK) * np.isin(_weekdays(dates), (1, 2)) * _weekdays(dates)
            after = dates - late + self._step // DAY
        return np.asarray(starts_of(self._days, after))

    def _bar(self, ts: Ints, dates: Ints) -> int:
        """The longest whose ends are those of the data's own bars."""
        if self._step >= DAY:
            is_weeks = self._step == _WEEK and self._starts and _mostly(_weekdays(dates) <= 2)
            return _WEEK if is_weeks else DAY
        edges = (ts + 1) // MINUTE * MINUTE  # one that is stamped at its end lies just before it
        if self._step <= MINUTE or not _mostly(edges >= ts):
            return max(self._step, MINUTE)
        offsets, counts = np.unique(edges % self._step, return_counts=True)
        return max(gcd(self._step, int(offsets[counts.argmax()])), MINUTE)


def exact_steps(ticks: Ticks) -> set[int]:
    """The lengths of bars that these rows plainly are, by each symbol's first and last rows."""
    if ((ticks.ts[:: len(ticks) // 16 + 1] % MINUTE != 0).sum()) > 1:  # ticks, as most input is
        return set()
    ticks = in_time_order(_placed(ticks))
    gaps, symbols = _gaps_by_symbol(ticks)
    if (ticks.ts % MINUTE).any() or len(gaps) < _TELLING_GAPS:
        return set()
    if (gaps >= _NIGHTLY).all():
        return {DAY} if gaps.min() < 5 * DAY else set()
    gaps, counts = gaps[gaps < _NIGHTLY], np.bincount(symbols[gaps < _NIGHTLY])
    ends, enough = counts.cumsum(), counts >= _TELLING_GAPS
    firsts = np.concatenate([(ends - counts)[enough], ends[enough] - _TELLING_GAPS])
    return set(np.gcd.reduce(gaps[firsts[:, None] + np.arange(_TELLING_GAPS)], axis=1).tolist())


def _placed(ticks: Ticks) -> Ticks:
    return chosen_ticks(ticks, np.flatnonzero(are_placed(ticks)))


def _mostly(flags: Flags) -> bool:
    return bool(len(flags) and flags.mean() >= 0.9)


def _weekdays(dates: Ints) -> Ints:
    return (dates + 3) % 7


def _share(dates: Ints, weekday: int) -> float:
    return float(np.mean(_weekdays(np.unique(dates)) == weekday)) if len(dates) else 0


def _gaps_by_symbol(ticks: Ticks) -> tuple[Ints, Indices]:
    """Between each symbol's stamps, to the second, and whose each is."""
    order = np.argsort(ticks.symbol.astype(np.min_scalar_type(len(ticks.names))), kind="stable")
    gaps, symbols = (np.diff(ticks.ts[order]) + SECOND // 2) // SECOND * SECOND, ticks.symbol[order]
    kept = (np.diff(symbols) == 0) & (gaps > 0)
    return gaps[kept], symbols[1:][kept]


def _usual_step(ticks: Ticks) -> int | None:
    if not len(gaps := _gaps_by_symbol(_placed(ticks))[0]):
        return None
    if _mostly(gaps >= _NIGHTLY):
        days = round(float(np.median(gaps)) / DAY)
        if 1 < days < 7 and (gaps == days * DAY).all() and len(np.unique(ticks.ts)) > 3:
            return days * DAY
        # One holiday can make the only gap of a short file as long as a week.
        is_long = days >= 5 and _mostly(gaps >= 4 * DAY) and (len(gaps) > 1 or days % 7 == 0)
        return (
            (days if days * DAY >= _MONTH else max(round(days / 7), 1) * 7) * DAY
            if is_long
            else DAY
        )
    lengths, counts = np.unique(gaps, return_counts=True)
    # The shortest of the common steps, since with two bars a day the night is as common.
    step = int(lengths[np.argmax(counts >= counts.max() / 2)])
    # Sparse ticks are not coarse bars: their gaps fall on no grid.
    fits = step > MINUTE or _mostly(ticks.ts % step == 0)
    return step if step < DAY and fits and np.mean(gaps % step == 0) > 0.6 else MINUTE


def _end_their_periods(dates: Ints, step: int) -> bool:
    """A Friday ends its week, and the last days of a month end that."""
    if step < _MONTH:
        return _mostly(np.isin(_weekdays(dates), (_FRIDAY - 1, _FRIDAY, _SATURDAY))) and bool(
            np.mean(_weekdays(dates) >= _FRIDAY) > 0.5
        )
    days = dates.astype("datetime64[D]")
    return _mostly((days - days.astype("datetime64[M]")).astype(int) >= 24)


def _refuse_shifted_days(ts: Ints, dates: Ints) -> None:
    if _share(dates[ts % DAY > 0], _SUNDAY) > 0.05 and not _share(dates, _SATURDAY):
        raise InputError(
            "in UTC these daily prices fall on Sundays but on no Saturday; name the zone of their "
            "dates with --timezone, or if each is stamped as its 24 hours begin, add --stamps start"
        )
