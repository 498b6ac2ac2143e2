"""The one definition of how fields become ticks, for files and for messages.

The two differ in a single way. Some values have two readings, such as 03/04/2025 or 1,234. In a
file the other rows may settle which is meant, and if they do not, the reader stops to ask. A
message has no other rows and must never stop its feed, so there such a value is unreadable.
"""

from array import array
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from types import NoneType
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ipca_stream.core.arrays import Codes, Flags, Floats, Ints
from ipca_stream.core.durations import HOUR
from ipca_stream.settings import Settings
from ipca_stream.ticks.batch import EARLIEST, NO_TIME, Kind, Ticks
from ipca_stream.ticks.epochs import NANOSECONDS, are_all_epochs, epoch_nanoseconds, in_nanoseconds
from ipca_stream.ticks.fields import Fields, Names
from ipca_stream.ticks.repeats import read_ids
from ipca_stream.ticks.symbols import read_symbols
from ipca_stream.ticks.values import (
    FieldValues,
    FileHints,
    UnclearCellError,
    Zoneless,
    blank,
    is_text,
    naming,
    view,
)
from ipca_stream.ticks.vendors import UNKNOWN, Vendor

if TYPE_CHECKING:  # they import polars
    from ipca_stream.ticks.numbers import NumberReader
    from ipca_stream.ticks.stamps import StampReader
    from ipca_stream.ticks.where import Where

KINDS = {"price": Kind.PRICE, "quotes": Kind.PRICE, "return": Kind.RETURN}
_ZERO_EPOCH = 14 * HOUR  # a zero, of 1970 or 1900, printed in one zone and read in another
_INSTANT = pa.timestamp("ns", "UTC")
_ARROW_TYPES = {int: pa.int64(), float: pa.float64(), str: pa.string()}


class FieldReader:
    """Without `hints`, each value is read alone, and its neighbours change only the speed.

    What cannot be read keeps its place, as NO_TIME, -1 or NaN, for `verdict` to reject.
    """

    def __init__(
        self,
        fields: Fields,
        settings: Settings,
        hints: FileHints | None = None,
        vendor: Vendor = UNKNOWN,
    ) -> None:
        self._fields, self._settings, self._hints, self._vendor = fields, settings, hints, vendor

    @property
    def date_order(self) -> str | None:
        """Whether the day or the month came first, if that mattered."""
        return self._stamps.order if "_stamps" in vars(self) else None

    @property
    def zoneless(self) -> Zoneless:
        return self._stamps.zoneless if "_stamps" in vars(self) else Zoneless.NOT

    @property
    def notes(self) -> list[str]:
        """How values with two readings were read."""
        notes = list(self._stamps.notes) if "_stamps" in vars(self) else []
        commas = "_numbers" in vars(self) and self._numbers.mark == "comma"
        return notes + ["decimal commas"] * commas

    def ticks(self, cells: Mapping[str, FieldValues]) -> Ticks:
        """`cells` may lack some of the kinds of value. A lazy one is asked only what is needed."""
        ts = self.stamps(cells)
        columns = [cells[name] for name in self._fields.symbol]
        symbol, names = read_symbols(columns) if columns else (np.zeros(len(ts), np.int32), ())
        ids = next((read_ids(cells[name]) for name in self._fields.id if name in cells), None)
        return Ticks(ts, symbol, names, *self._values(cells, symbol >= 0), ids)

    def stamps(self, cells: Mapping[str, FieldValues], names: Names = ()) -> Ints:
        """From the fields of `ts`, unless `names` gives others."""
        day, *clock = (cells[name] for name in names or self._fields.ts)
        are_dates = self._hints and self._hints.are_dates
        is_usual = not (clock or (self._hints and self._hints.at_midnight))
        with naming(names or self._fields.ts):
            ts = self._whole_stamps(day) if is_usual else self._stamps.read(day, *clock)
        if len(ts) and ts.min() <= _ZERO_EPOCH:
            ts = np.where((np.abs(ts) <= _ZERO_EPOCH) | (ts <= EARLIEST + _ZERO_EPOCH), NO_TIME, ts)
        # A bar that ends at 16:00 belongs before 16:00. One that ends on a date includes it.
        return ts - (ts != NO_TIME) if self._settings.stamps == "end" and not are_dates else ts

    def meant(self, role: str, numbers: Floats) -> Floats:
        """Prices or returns, without their codes for no value and in the engine's units."""
        vendor, settings = self._vendor, self._settings
        if vendor.missing:
            numbers = np.where(np.isin(numbers, vendor.missing), np.nan, numbers)
        if role != "return":
            numbers = np.abs(numbers) if vendor.signed_prices else numbers
            return numbers if vendor.unit == 1 else numbers * vendor.unit
        numbers = numbers / 100 if settings.percent else numbers
        numbers = np.where((numbers <= -9) | (numbers >= 99), np.inf, numbers)  # such as −99
        if settings.returns == "log" and (settings.percent or vendor.returns == "simple"):
            with np.errstate(all="ignore"):
                return np.log1p(numbers)
        return numbers

    def numbers(self, cells: FieldValues) -> Floats:
        if isinstance(cells, list):
            kinds = set(map(type, cells))
            if str not in kinds:
                with suppress(OverflowError):
                    return np.array(cells, np.float64)
            elif len(kinds) > 1:
                return _by_type(cells, self.numbers, np.float64)
        elif getattr(cells, "type", None) == pa.float64():
            return np.asarray(view(cells, np.float64, np.nan))
        return self._numbers.read(cells)

    def ratios(self, cells: FieldValues) -> Floats:
        """Numbers, which may also be written as 3:2, 3/2 or 3-for-2."""
        from ipca_stream.ticks.numbers import ratio_parts

        new, old = map(self.numbers, ratio_parts(cells))
        with np.errstate(all="ignore"):
            return new / old

    def _whole_stamps(self, cells: FieldValues) -> Ints:
        """The usual forms need no polars: epochs, instants, and RFC 3339."""
        if isinstance(cells, list):
            with suppress(TypeError, OverflowError):  # unless all are whole numbers
                whole = pa.py_buffer(array("q", cells))
                cells = pa.Array.from_buffers(pa.int64(), len(cells), [None, whole])
        if isinstance(cells, list):
            kinds = set(map(type, cells))
            if len(kinds) > 1:
                return _by_type(cells, self._whole_stamps, np.int64)
            if kinds <= {NoneType}:
                return np.full(len(cells), NO_TIME)
            with suppress(OverflowError):
                cells = pa.array(cells, _ARROW_TYPES[kinds.pop()])
        kind = getattr(cells, "type", None)
        if isinstance(kind, pa.TimestampType) and kind.tz:
            counts: Ints = view(cells, np.int64, NO_TIME)
            return counts if kind.unit == "ns" else in_nanoseconds(counts, NANOSECONDS[kind.unit])
        if kind in (pa.int64(), pa.float64()) and len(cells):
            numbers = view(cells, np.int64 if kind == pa.int64() else np.float64, 0)
            if are_all_epochs(numbers):
                return epoch_nanoseconds(numbers)
        elif kind is not None and is_text(kind):
            with suppress(pa.ArrowException):
                return np.asarray(view(cells.cast(_INSTANT), np.int64, NO_TIME))
        return self._stamps.read(cells)

    def _values(
        self, cells: Mapping[str, FieldValues], named: Flags
    ) -> tuple[Floats, Kind | Codes]:
        """A tick's price, or if it has none the middle of its quote, or else its return.

        Only ticks that are `named` are worth a second look, so a heartbeat does not slow its batch.
        """
        given = [x for x in self._fields.values.items() if all(name in cells for name in x[1])]
        if not given:
            return np.full(len(named), np.nan), Kind.PRICE
        role, names = given[0]
        value, lacking = self._value(cells, role, names), named
        kind: Any = KINDS[role]
        for role, next_names in given[1:]:
            if not (lacking := lacking & np.isnan(value)).any():
                break
            # A price that is there but unreadable is a fault, and no reason to use the quote.
            lacking &= np.any([blank(cells[name], marked=True) for name in names], axis=0)
            names = next_names
            value = np.where(lacking, self._value(cells, role, names), value)
            kind = np.where(lacking & ~np.isnan(value), KINDS[role], kind).astype(np.uint8)
        return value, kind

    def _value(self, cells: Mapping[str, FieldValues], role: str, names: Names) -> Floats:
        sides = []
        for name in names:
            with naming([name]):
                sides.append(self.meant(role, self.numbers(cells[name])))
        if role != "quotes":
            return sides[0]
        bid, ask = sides  # half of one side is no price
        return np.where((bid > 0) & (ask > 0), 0.5 * bid + 0.5 * ask, np.nan)

    @cached_property
    def _stamps(self) -> "StampReader":
        from ipca_stream.ticks.stamps import StampReader

        return StampReader(self._settings, self._hints, self._vendor)

    @cached_property
    def _numbers(self) -> "NumberReader":
        from ipca_stream.ticks.numbers import NumberReader

        return NumberReader(self._settings, alone=self._hints is None)


def where_of(
    settings: Settings, vendor: Vendor = UNKNOWN, has: Callable[[str], bool] = bool
) -> "Where | None":
    """The user's condition, and the vendor's on those other fields that the source `has`."""
    if not (settings.where or vendor.where):
        return None
    from ipca_stream.ticks.where import Where, condition

    given = [condition(settings.where)] if settings.where else []
    taken = {name.lower() for x in given for name in x.names}
    usual = [x for x in map(condition, vendor.where) if x.names[0].lower() not in taken]
    conditions = given + [x for x in usual if has(x.names[0])]
    return Where(conditions) if conditions else None


def _by_type(
    values: Sequence[object], read: Callable[[FieldValues], Any], dtype: type
) -> NDArray[Any]:
    """Reads the JSON values of each type apart, so that none is converted to suit another."""
    result: NDArray[Any] = np.empty(len(values), dtype)
    for kind in set(map(type, values)):
        places = [place for place, value in enumerate(values) if type(value) is kind]
        try:
            result[places] = read([values[place] for place in places])
        except UnclearCellError as unclear:
            unclear.place = places[unclear.place]
            raise
    return result
