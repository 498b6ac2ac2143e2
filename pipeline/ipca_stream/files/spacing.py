"""What the spacing of the stamps shows: the bar that suits them, and whether they are bars.

A bar's close is known only at its end. So rows that are bars stamped at their start are stamped
again, with the last nanosecond that they cover.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import gcd

import numpy as np

from ipca_stream.core.arrays import Flags, Ints
from ipca_stream.core.durations import DAY, HOUR, MINUTE, SECOND, duration_text
from ipca_stream.core.errors import InputError
from ipca_stream.market.grid import dates_of, new_grid, starts_of
from ipca_stream.settings import Settings
from ipca_stream.ticks.batch import EARLIEST, LATEST, Ticks, chosen_ticks, joined_ticks

SAMPLE = 1 << 15
_WEEK, _MONTH = 7 * DAY, 28 * DAY
_NIGHTLY = 20 * HOUR  # early closes and clock changes shorten some days
_FRIDAY, _SATURDAY, _SUNDAY = 4, 5, 6


class Spacing:
    """From `samples` of ticks in time order. `settings` then have the bar, and `notes` say why."""

    def __init__(self, samples: Sequence[Ticks], settings: Settings) -> None:
        self._step = step = min(filter(None, map(_usual_step, samples)), default=MINUTE)
        sample = _sound(joined_ticks(samples))
        self._days = new_grid(DAY, settings.timezone if step >= DAY else None)
        self._unit = min(step, MINUTE)  # bars start on whole ones
        is_single = sample.counts is None or _mostly(sample.counts == 1)
        if settings.stamps == "start" and is_single:
            self._unit = 1
        self._starts = settings.stamps in ("auto", "start") and _mostly(self._aligned(sample.ts))
        dates = dates_of(self._days, sample.ts) if step >= DAY else sample.ts[:0]
        self._are_days = step == DAY and self._starts
        if step == DAY and settings.timezone is None:
            _refuse_shifted_days(sample.ts, dates)
        if step > DAY and settings.stamps == "auto":
            self._starts &= not _end_their_periods(dates, step)
        self.settings, self.notes = settings, []
        if settings.bar is None and (bar := self._bar(sample.ts, dates)) != MINUTE:
            self.settings = settings.updated({"bar": duration_text(bar)})
            self.notes.append(
                f"The data is coarser than a minute, so it sets the bar: {duration_text(bar)}."
            )
        self._starts &= not (step == DAY and self.settings.bar_ns >= DAY)
        if self._starts and step > self.settings.bar_ns and settings.stamps == "auto":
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


def exact_step(ticks: Ticks) -> int | None:
    """The length of one table's bars, if it is plain that its rows are bars."""
    ticks = _sound(chosen_ticks(ticks, slice(4096)))
    if (ticks.ts % MINUTE).any() or len(gaps := _gaps(ticks)) < 20:
        return None
    if (gaps >= _NIGHTLY).all():
        return DAY if gaps.min() < 5 * DAY else None
    return int(np.gcd.reduce(short)) if len(short := gaps[gaps < _NIGHTLY]) >= 20 else None


def _sound(ticks: Ticks) -> Ticks:
    sound = (ticks.ts >= EARLIEST) & (ticks.ts < LATEST) & (ticks.symbol >= 0)
    return chosen_ticks(ticks, np.flatnonzero(sound))


def _mostly(flags: Flags) -> bool:
    return bool(len(flags) and flags.mean() >= 0.9)


def _weekdays(dates: Ints) -> Ints:
    return (dates + 3) % 7


def _gaps(ticks: Ticks) -> Ints:
    """Between each symbol's stamps, to the second."""
    order = np.argsort(ticks.symbol.astype(np.min_scalar_type(len(ticks.names))), kind="stable")
    gaps = np.diff(ticks.ts[order])[np.diff(ticks.symbol[order]) == 0]
    gaps = (gaps + SECOND // 2) // SECOND * SECOND
    return np.asarray(gaps[gaps > 0])


def _usual_step(ticks: Ticks) -> int | None:
    if not len(gaps := _gaps(_sound(ticks))):
        return None
    if _mostly(gaps >= _NIGHTLY):
        days = round(float(np.median(gaps)) / DAY)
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
    shares = np.bincount(_weekdays(np.unique(dates)), minlength=7)
    if shares[_SUNDAY] and not shares[_FRIDAY : _SATURDAY + 1].any() and (ts % DAY).all():
        raise InputError(
            "in UTC these daily prices fall on Sundays and on no Friday, so they may be stamped at "
            "midnight further east; name the market's zone, as in --timezone Europe/Paris"
        )
