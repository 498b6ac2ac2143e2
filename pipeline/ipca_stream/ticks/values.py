"""One field's values over many ticks, in whichever container their format gives them.

polars takes long to import, and clean Parquet or JSON messages can do without it. So it is only
imported for cells that need it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from itertools import repeat
from operator import is_
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ipca_stream.core.arrays import Flags, Ints

if TYPE_CHECKING:
    import polars as pl

FieldValues = Any  # an Arrow array, a polars Series, or a list of JSON values
MIDNIGHT = r"[ T]00:00(:00(\.0+)?)? ?(Z|UTC|[+-]\d\d:?\d\d)\s*$"  # in a zone
# What programs and spreadsheets write in a cell that has no value.
BLANKS = ("", "-", "--", ".", "na", "n/a", "nan", "null", "none", "#n/a", "#n/a n/a", "<na>")


class Zoneless(IntEnum):
    """How far some stamps depended on the `timezone` setting."""

    NOT = 0
    PLACED = 1  # dates, or times that were put in a zone that was given
    ASSUMED = 2  # times that were taken for UTC


class UnclearCellError(Exception):
    """A cell has more than one reading. The table's decoder adds its file and line."""

    def __init__(self, place: int, value: object, cause: str) -> None:
        self.place, self.value, self.cause = place, value, cause
        self.columns: Sequence[str] = ()


class UnclearOrderError(UnclearCellError):
    """A date that other files may settle."""


@contextmanager
def naming(columns: Sequence[str]) -> Iterator[None]:
    """Tells an unclear cell which columns were being read."""
    try:
        yield
    except UnclearCellError as unclear:
        unclear.columns = columns
        raise


@dataclass(frozen=True)
class FileHints:
    """What a file says about its stamps, beyond the rows at hand."""

    named_date: bool  # the column's name says that it holds dates
    date_order: Callable[[], str | None]  # searches the input for a date that shows it
    are_dates: bool = False  # they have no time of day
    at_midnight: bool = False  # the first of them all say midnight in a zone that they name


def view(array: pa.Array, dtype: Any, missing: float) -> Any:
    """An array's numbers, with `missing` for null. `to_numpy` would import pandas."""
    _, data = array.buffers()
    values = np.frombuffer(data, dtype, len(array) + array.offset)[array.offset :]
    if not array.null_count:
        return values
    valid = np.unpackbits(np.frombuffer(array.buffers()[0], np.uint8), bitorder="little")
    return np.where(valid[array.offset :][: len(array)], values, missing)


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def as_series(cells: FieldValues) -> "pl.Series":
    import polars as pl

    if isinstance(cells, pl.Series):
        return cells
    if isinstance(cells, list):
        return pl.Series(map(json_text, cells), dtype=pl.String)
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(pa.dictionary(pa.int64(), _plain_type(cells.type.value_type)))
        cells = cells.dictionary_decode()
    return pl.Series(cells.cast(pa.string()) if pa.types.is_decimal256(cells.type) else cells)


def as_arrow(cells: "pl.Series") -> pa.Array:
    """Text stays as polars holds it, which saves copying it."""
    import polars as pl

    return cells.to_arrow(compat_level=pl.CompatLevel.newest())


def is_plain(cells: "pl.Series") -> bool:
    """Whether it holds text or numbers."""
    import polars as pl

    return cells.dtype in (pl.String, pl.Null) or cells.dtype.is_numeric()


def chosen(cells: FieldValues, places: Ints) -> FieldValues:
    if isinstance(cells, list):
        return [cells[place] for place in places.tolist()]
    if isinstance(cells, pa.Array):
        # Arrow cannot take from string views.
        return (cells.cast(pa.large_string()) if cells.type == pa.string_view() else cells).take(
            places
        )
    return cells.gather(places)


def first_true(flags: "pl.Series") -> int | None:
    return flags.fill_null(False).arg_max() if flags.any() else None


def blank(cells: FieldValues, marked: bool) -> Flags:
    """The empty cells, and with `marked` also those that say that they have no value."""
    words = BLANKS if marked else ("",)
    if isinstance(cells, list):
        if str not in set(map(type, cells)):
            return np.fromiter(map(is_, cells, repeat(None)), np.bool_, len(cells))
        found = (x is None or (type(x) is str and x.strip().lower() in words) for x in cells)
        return np.fromiter(found, np.bool_, len(cells))
    if marked and getattr(cells, "type", None) == pa.float64():
        return np.asarray(np.isnan(view(cells, np.float64, np.nan)))
    import polars as pl

    cells = as_series(cells)
    if cells.dtype == pl.String:
        return np.asarray(cells.str.strip_chars().str.to_lowercase().is_in(words).fill_null(True))
    empty = cells.is_nan().fill_null(True) if marked and cells.dtype.is_float() else cells.is_null()
    return np.asarray(empty)


def _plain_type(kind: pa.DataType) -> pa.DataType:
    """Arrow cannot decode a dictionary of string views."""
    return pa.large_string() if is_text(kind) else kind


def json_text(value: object) -> str | None:
    """A number is spelled as polars spells it when it reads JSON as text: 7203.0 is 7203."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return np.format_float_positional(value, trim="-")
    return None if value is None else str(value)
