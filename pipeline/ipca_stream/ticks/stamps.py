"""Stamps in any spelling or type, as epoch nanoseconds. What cannot be read is NO_TIME."""

from contextlib import suppress
from functools import cache
from zoneinfo import available_timezones

import numpy as np
import polars as pl
import pyarrow as pa

from ipca_stream.core.arrays import Floats, Ints
from ipca_stream.core.durations import DAY, HOUR, SECOND
from ipca_stream.settings import Settings
from ipca_stream.ticks.batch import NO_TIME
from ipca_stream.ticks.clock_times import clock_text
from ipca_stream.ticks.epochs import (
    COMPACT_DATES,
    NANOSECONDS,
    are_all_epochs,
    compact_range,
    epoch_nanoseconds,
    in_nanoseconds,
)
from ipca_stream.ticks.spellings import Spelling, spelling_of
from ipca_stream.ticks.values import (
    MIDNIGHT,
    FieldValues,
    FileHints,
    UnclearCellError,
    UnclearOrderError,
    Zoneless,
    as_series,
    first_true,
    is_plain,
    view,
)
from ipca_stream.ticks.vendors import UNKNOWN, Vendor

_MOST_SPELLINGS = 64  # in one chunk; more than that is noise, not a format
_SERIAL_1970 = 25_569  # spreadsheets count days from 1900
_FEW = 20  # numbers that are no dates may just be bad ticks
_zone_names = cache(available_timezones)
_REPEATS = {"stop": "null", "reject": "null", "first": "earliest", "second": "latest"}


class StampReader:
    """Reads one table's stamps, or with no `hints`, each stamp by itself."""

    def __init__(
        self, settings: Settings, hints: FileHints | None, vendor: Vendor = UNKNOWN
    ) -> None:
        self._settings, self._hints, self._vendor = settings, hints, vendor
        self.order: str | None = None if settings.date_order == "auto" else settings.date_order
        self.zoneless = Zoneless.NOT
        self.notes: dict[str, None] = {}

    def read(self, cells: FieldValues, clock: FieldValues | None = None) -> Ints:
        stamps = as_series(cells)
        if not len(stamps):
            return _none(stamps)
        if clock is not None:
            times = as_series(clock)
            if unit := self._vendor.since_midnight:
                counts = (times.cast(pl.Float64, strict=False) * unit).round()
                times = counts.cast(pl.Int64, strict=False).cast(pl.Duration("ns"))
            times = clock_text(times, alone=self._hints is None)
            return self._from_text(_date_text(stamps) + " " + times)
        if self._hints and self._hints.at_midnight:
            stamps = _as_written(stamps)
        if stamps.dtype in (pl.Date, pl.Datetime):
            zone = "UTC" if getattr(stamps.dtype, "time_zone", None) else None
            return self._placed(_in_range(stamps), zone, stamps)
        if stamps.dtype.is_numeric():
            return self._from_numbers(stamps)
        return self._from_text(stamps.cast(pl.String)) if is_plain(stamps) else _none(stamps)

    def _unclear(self, cells: pl.Series, place: int, cause: str) -> Ints:
        """A file stops to ask. In messages, these cells are unreadable."""
        if self._hints:
            raise UnclearCellError(place, cells[place], cause)
        return _none(cells)

    def _from_text(self, text: pl.Series) -> Ints:
        """In a file one format nearly always reads all. The rest is tried shape by shape."""
        stamps = self._like_first(text) if self._hints else _none(text)
        left = np.flatnonzero(stamps == NO_TIME)
        if len(left):
            rest = pl.DataFrame({"text": text.gather(left).str.strip_chars(), "at": left})
            shapes = rest.drop_nulls().group_by(
                pl.col("text").str.replace_all("[0-9]", "9").alias("shape"), maintain_order=True
            )
            groups = shapes.all().filter(pl.col("shape").str.contains("99"))
            groups = groups.sort(pl.col("at").list.len(), descending=True, maintain_order=True)
            for group in (groups.head(_MOST_SPELLINGS) if self._hints else groups).iter_slices(1):
                places = group["at"][0].to_numpy()
                try:
                    stamps[places] = self._like_first(group["text"][0])
                except UnclearCellError as unclear:
                    unclear.place = int(places[unclear.place])
                    raise
        return stamps

    def _like_first(self, text: pl.Series) -> Ints:
        first = text[0] or ""
        if first.replace(".", "", 1).isdecimal() or "E+" in first.upper():
            return self._from_number_text(text)
        spelling = spelling_of(first)
        if spelling is None:
            return _none(text)
        return self._placed(self._parse(text, spelling), spelling.zone, text)

    def _parse(self, text: pl.Series, spelling: Spelling) -> Ints:
        if spelling.format.startswith("%Y-%m-%d") and spelling.zone in ("UTC", None):
            with suppress(pa.ArrowInvalid):  # many times quicker, but all or nothing
                exact = text.to_arrow().cast(pa.timestamp("ns", spelling.zone))
                return np.array(view(exact, np.int64, NO_TIME))
        if not spelling.needs_order:
            return _strptime(text, spelling, "")
        if order := self._date_order(text, self._hints) if self._hints else self.order:
            return _strptime(text, spelling, order)
        one, other = _strptime(text, spelling, "dmy"), _strptime(text, spelling, "mdy")
        clear = (one == other) | (one == NO_TIME) | (other == NO_TIME)
        return np.where(clear, np.maximum(one, other), NO_TIME)

    def _date_order(self, text: pl.Series, hints: FileHints) -> str:
        if self._settings.date_order == "auto":
            day_first, month_first = _telling_dates(text)
            for order, place in (("dmy", day_first), ("mdy", month_first)):
                if place is not None and self.order not in (None, order):
                    raise UnclearCellError(
                        place,
                        text[place],
                        "has day and month the other way round from other dates; "
                        "mend it, or choose with --date-order dmy or mdy",
                    )
                self.order = self.order if place is None else order
        self.order = self.order or hints.date_order()
        if self.order is None:
            first, second = _day_and_month(text)
            if (place := first_true(first != second)) is not None:
                cause = "could start with the day or the month; add --date-order dmy or mdy"
                raise UnclearOrderError(place, text[place], cause)
            return "dmy"
        self.notes[f"dates with the {'day' if self.order == 'dmy' else 'month'} first"] = None
        return self.order

    def _from_number_text(self, text: pl.Series) -> Ints:
        whole = text.cast(pl.Int64, strict=False)
        is_day_count = len(text[0]) == 5  # whose first may be a midnight among other times
        if whole.null_count() == text.null_count() or (text[0].isdecimal() and not is_day_count):
            return self._from_numbers(whole)
        if text.str.contains(r"^\d(\.\d{1,5})?[eE]").all():
            cause = "was rounded by a spreadsheet; export it again with all its digits"
            return self._unclear(text, 0, cause)
        return self._from_numbers(text.cast(pl.Float64, strict=False))

    def _from_numbers(self, numbers: pl.Series) -> Ints:
        kind = pl.Int64 if numbers.dtype.is_integer() else pl.Float64
        values = numbers.cast(kind, strict=False).fill_null(0).to_numpy()
        if are_all_epochs(values):
            return np.array(epoch_nanoseconds(values))
        sample = values[values > 0][:: len(values) // 99 + 1]
        typical = float(np.sort(sample)[len(sample) // 2]) if len(sample) else 0
        if self._hints and 20_000 < typical < 80_000:
            if not (self._hints.named_date or self._vendor.day_counts):
                cause = (
                    "may count seconds since midnight, which are not read, or days as a "
                    "spreadsheet does; for days, add --vendor excel"
                )
                return self._unclear(numbers, int(np.argmax(values == typical)), cause)
            self.notes["dates as a spreadsheet's day counts"] = None
            return self._placed(_from_day_counts(values), None, numbers)
        if self._hints and self._hints.named_date and 190_000 < typical < 220_000:
            values = np.where(values < 220_000, values * 100 + 1, values)  # months, as 192607
            numbers = pl.Series(values)
        local, is_date = _none(numbers), np.zeros(len(values), np.bool_)
        for digits, form in COMPACT_DATES.items():
            low, high = compact_range(digits)
            if len(places := np.flatnonzero((values >= low) & (values < high))):
                text = numbers[places].cast(pl.Int64).cast(pl.String)
                local[places] = _in_range(text.str.to_datetime(form, time_unit="us", strict=False))
                # Epoch milliseconds of 1976 have the same length, but few of them spell a date.
                dates = int(np.count_nonzero(local[places] != NO_TIME))
                are_epochs = self._hints and len(places) - dates > max(dates, _FEW)
                is_date[places] = not are_epochs
        local = self._placed(np.where(is_date, local, NO_TIME), None, numbers)
        return np.where(is_date, local, epoch_nanoseconds(values))

    def _placed(self, local: Ints, zone: str | None, cells: pl.Series) -> Ints:
        """Instants, from the readings of a clock in `zone`, or else in the settings' zone."""
        settings, known = self._settings, local != NO_TIME
        if zone == "UTC" or not known.any():
            return local
        timed = known & (local % DAY != 0)
        if has_clock := bool(self._hints and timed.any()):
            timed = known  # among times of day, midnight is one more, and no bare date
        if zone is None or "/" not in zone or zone not in _zone_names():
            # A short name like IST or CST means one zone here and another there.
            if settings.timezone is None and (zone or (has_clock and settings.calendar)):
                cause = "needs a time zone; name it, as in --timezone America/New_York or UTC"
                return self._unclear(cells, int(known.argmax()), cause)
            zone = settings.timezone
            self.zoneless = max(self.zoneless, Zoneless(1 + (has_clock and zone is None)))
            if has_clock:
                self.notes[f"times in {zone or 'UTC (--timezone changes that)'}"] = None
        if zone in (None, "UTC"):
            return local
        stamps = _localised(local, zone, _REPEATS[settings.repeated_hour])
        if len(lost := np.flatnonzero(known & (stamps == NO_TIME))):
            earliest = _localised(local[lost], zone, "earliest")
            # Where the clocks jump at midnight, the day starts at one.
            start = np.where(
                earliest == NO_TIME, _localised(local[lost] + HOUR, zone, "earliest"), earliest
            )
            stamps[lost] = np.where(timed[lost], NO_TIME, start)
            twice = lost[timed[lost] & (earliest != NO_TIME)]
            if len(twice) and settings.repeated_hour == "stop":
                cause = f"occurs twice in {zone}; add --repeated-hour first, second or reject"
                self._unclear(cells, int(twice[0]), cause)
        return stamps


def _as_written(stamps: pl.Series) -> pl.Series:
    """If all say midnight in some zone, they stand for those dates, whatever they are in UTC."""
    if stamps.dtype == pl.Datetime:
        local = stamps.dt.replace_time_zone(None)
        return local if (local == local.dt.truncate("1d")).all() else stamps
    text = stamps.cast(pl.String)
    dates = text.str.replace(MIDNIGHT, "")
    return stamps if dates.str.contains(r"\d:\d\d").any() else dates


def _from_day_counts(values: Floats) -> Ints:
    """To the millisecond, or to the second if they were saved with too few digits for that."""
    unit = SECOND if (values == np.round(values, 8)).all() else SECOND // 1000
    sound = (values > 0) & (values < 10**5)
    counts = np.rint((np.where(sound, values, 0) - _SERIAL_1970) * (DAY // unit))
    return np.where(sound, counts.astype(np.int64) * unit, NO_TIME)


def _strptime(text: pl.Series, spelling: Spelling, order: str) -> Ints:
    form = spelling.in_order(order)
    try:
        # In nanoseconds alone, a year like 9999 would wrap around to a likely one.
        stamps: Ints = _in_range(text.str.to_datetime(form, time_unit="us", strict=False))
    except pl.exceptions.ComputeError:
        return _none(text)
    if spelling.has_nanoseconds:
        finer = text.str.to_datetime(form, time_unit="ns", strict=False, cache=False)
        stamps = np.where(stamps == NO_TIME, NO_TIME, finer.cast(int).fill_null(0).to_numpy())
    return stamps


def date_order_in(cells: FieldValues) -> str | None:
    text = as_series(cells)
    day, month = _telling_dates(text) if text.dtype == pl.String else (None, None)
    return "dmy" if day is not None else "mdy" if month is not None else None


def _telling_dates(text: pl.Series) -> tuple[int | None, int | None]:
    """The place of the first date that must start with its day, and of one with its month."""
    first, second = _day_and_month(text)
    return (
        first_true(first.is_between(13, 31) & (second <= 12)),
        first_true(second.is_between(13, 31) & (first <= 12)),
    )


def _day_and_month(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    runs = text.str.strip_chars_start().str.head(6).rle().struct.unnest()
    parts = runs["value"].str.extract_groups(r"^(?-u)(\d\d?)[-/](\d\d?)[-/]").struct.unnest()
    first, second = parts.cast(pl.Int8)[np.arange(len(runs)).repeat(runs["len"].to_numpy())]
    return first, second


def _none(cells: pl.Series) -> Ints:
    return np.full(len(cells), NO_TIME)


def _in_range(stamps: pl.Series) -> Ints:
    unit = NANOSECONDS.get(getattr(stamps.dtype, "time_unit", ""), DAY)
    return in_nanoseconds(stamps.to_physical().cast(int).fill_null(NO_TIME).to_numpy(), unit)


def _localised(local: Ints, zone: str | None, rule: str) -> Ints:
    naive = pl.Series(local).set(pl.Series(local == NO_TIME), None).cast(pl.Datetime("ns"))
    aware = naive.dt.replace_time_zone(zone, ambiguous=pl.Series([rule]), non_existent="null")
    return aware.cast(int).fill_null(NO_TIME).to_numpy(writable=True)


def _date_text(dates: pl.Series) -> pl.Series:
    if dates.dtype.is_temporal():
        dates = dates.cast(pl.Date, strict=False)
    elif dates.dtype.is_float():
        dates = dates.cast(pl.Int64, strict=False)
    text = dates.cast(pl.String).str.strip_chars()
    has_times = text.str.contains(":", literal=True).any()
    return text.str.replace(r"[ T]\d\d?:[\d:.]+$", "") if has_times else text
