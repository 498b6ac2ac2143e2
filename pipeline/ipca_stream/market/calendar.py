"""An exchange's regular hours, with its holidays, half days and clock changes."""

from datetime import date
from typing import Any

import numpy as np

from ipca_stream.core.arrays import Codes, Ints
from ipca_stream.core.durations import DAY, MINUTE, SECOND
from ipca_stream.core.errors import SettingsError
from ipca_stream.settings.market import MarketSettings
from ipca_stream.ticks.batch import EARLIEST, LATEST, NO_TIME
from ipca_stream.ticks.verdict import Outcome

_PAGE = 2048 * DAY  # schedules are slow to build, so only those that ticks ask for are built
# After the close, in which its auction is reported. New York goes on trading at once, and
# elsewhere the auction takes some minutes.
CLOSING_PRINTS, _CLOSING_AUCTION = 5 * SECOND, 12 * MINUTE
_MARGIN = 7 * DAY
_NOTICE = 180 * DAY  # of a calendar's end
_UPGRADE = "upgrade exchange-calendars, whose releases add years"


class TradingHours:
    def __init__(self, settings: MarketSettings) -> None:
        import exchange_calendars

        try:
            usual = exchange_calendars.get_calendar((settings.calendar or "").upper())
        except exchange_calendars.errors.InvalidCalendarName:
            raise SettingsError(
                f"calendar is {settings.calendar!r}, but must be an exchange's code, such as XNYS"
            ) from None
        self.name = usual.name
        self._causes: set[str] = set()  # for which ticks were rejected
        self._kind = type(usual)
        self._daily = settings.bar_ns >= DAY
        # A daily bar must hold a whole session, which in Sydney crosses midnight in UTC.
        crosses = (_stamps(usual.opens) // DAY != (_stamps(usual.closes) - 1) // DAY).any()
        self.zone: str | None = settings.timezone or (str(usual.tz) if crosses else None)
        # Where a session opens on the evening before its date, so does its daily bar.
        opening = usual.opens.iloc[-1].tz_convert(usual.tz).tz_localize(None)
        self.head_start = max(int((usual.sessions[-1] - opening).as_unit("ns").value), 0)
        self.zone = str(usual.tz) if self.head_start else self.zone
        self.own_zone = settings.timezone or str(usual.tz)
        self._first = _stamp(usual.bound_min(), EARLIEST)
        self._last = _stamp(usual.bound_max(), LATEST)
        self._ends_soon = False
        self._pages: dict[int, tuple[Ints, Ints]] = {}

    def judge(self, ts: Ints) -> Codes:
        """USED inside regular hours, OUT_OF_HOURS outside, BAD_STAMP beyond the calendar."""
        covered = (ts >= self._first) & (ts < self._last + DAY)
        if len(beyond := ts[~covered & (ts >= EARLIEST) & (ts < LATEST)]):
            self._causes.update(filter(None, map(self.excuse, (beyond.min(), beyond.max()))))
        self._ends_soon |= bool((covered & (ts >= self._last - _NOTICE)).any())
        outcomes = np.where(covered, Outcome.OUT_OF_HOURS, Outcome.BAD_STAMP).astype(np.uint8)
        pages = ts // _PAGE
        for page in np.flatnonzero(np.bincount(pages[covered] - EARLIEST // _PAGE)).tolist():
            page += EARLIEST // _PAGE
            if page not in self._pages:
                self._pages[page] = self._hours(page)
            opens, closes = self._pages[page]
            started = np.searchsorted(opens, ts, "right") > np.searchsorted(closes, ts, "right")
            outcomes[started & covered & (pages == page)] = Outcome.USED
        return outcomes

    def excuse(self, ts: int) -> str | None:
        """Why a sound stamp is rejected, if it is."""
        if EARLIEST <= ts < self._first:
            return f"the {self.name} calendar starts on {_day(self._first)}"
        if self._last + DAY <= ts < LATEST:
            return f"the {self.name} calendar ends on {_day(self._last)}; {_UPGRADE}"
        return None

    def advice(self) -> list[str]:
        ending = f"The {self.name} calendar ends on {_day(self._last)}, and later ticks"
        notes = [f"{ending} will be rejected; {_UPGRADE}."] if self._ends_soon else []
        return notes + [f"Some ticks are bad stamps, as {cause}." for cause in sorted(self._causes)]

    def _hours(self, page: int) -> tuple[Ints, Ints]:
        """Sorted starts, and sorted ends, of the stretches of time whose ticks count."""
        first, last = max(page * _PAGE - _MARGIN, self._first), (page + 1) * _PAGE + _MARGIN
        calendar = self._kind(start=_day(first), end=_day(min(last, self._last)))
        opens, closes = _stamps(calendar.opens), _stamps(calendar.closes)
        if self._daily:
            # A daily price is stamped with its date or the usual close, even on a half day.
            days = calendar.sessions
            midnights = days.tz_localize(
                self.zone or "UTC", ambiguous=False, nonexistent="shift_forward"
            )
            clock = calendar.closes.dt.tz_convert(calendar.tz).dt.tz_localize(None) - days
            usual = (days + clock.mode()[0]).tz_localize(calendar.tz, "NaT", "NaT")
            moments = np.concatenate([_stamps(midnights), _stamps(usual), closes])
            lengths = np.where(
                np.arange(len(moments)) < len(moments) - len(closes),
                1,
                CLOSING_PRINTS if str(calendar.tz) == "America/New_York" else _CLOSING_AUCTION,
            )
            if self.head_start:  # there the close is already the next date's first moment
                moments, lengths = moments[: len(days)], lengths[: len(days)]
            opens, closes = np.append(opens, moments), np.append(closes, moments + lengths)
        else:
            opens = np.append(opens, _stamps(calendar.break_ends))
            closes = np.append(closes, _stamps(calendar.break_starts))
        return np.sort(opens), np.sort(closes)


def _stamps(times: Any) -> Ints:
    stamps: Ints = times.to_numpy("datetime64[ns]").view(np.int64)
    return np.extract(stamps != NO_TIME, stamps)


def _stamp(bound: Any, default: int) -> int:
    return default if bound is None else int(bound.as_unit("ns").value)


def _day(ts: int) -> str:
    return date.fromordinal(date(1970, 1, 1).toordinal() + ts // DAY).isoformat()
