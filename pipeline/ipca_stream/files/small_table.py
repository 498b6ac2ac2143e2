"""Short tables that go with the ticks, such as corporate actions or positions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl

from ipca_stream.core.arrays import Flags, Floats, Ints
from ipca_stream.core.errors import InputError
from ipca_stream.files.sources import expand, open_table
from ipca_stream.files.table import listed, quoted
from ipca_stream.files.vocabulary import key
from ipca_stream.settings import Settings
from ipca_stream.ticks.batch import NO_TIME
from ipca_stream.ticks.fields import Fields
from ipca_stream.ticks.reading import FieldReader
from ipca_stream.ticks.values import MIDNIGHT, FileHints, UnclearCellError, as_series, blank

MOST_ROWS = 20_000_000


def read_small_table(
    source: Any, wanted: Sequence[str], settings: Settings | None = None
) -> pl.DataFrame:
    """Those of the `wanted` columns that a file or frame has, as text without padding.

    It is found as a table of ticks is. An empty cell is null, and empty rows are left out. The
    column `place` says where each row stands, as in `actions.csv line 4`.
    """
    found, *others = expand(source)
    settings = (settings or Settings()).updated({"columns": {}})
    table = open_table(found, 1, settings, wanted)
    if others:
        raise InputError(f"{table.name} and {len(others):,} more: give one table")
    names = {key(column.name): column.name for column in reversed(table.columns)}
    own = {name: names[key(name)] for name in wanted if key(name) in names}
    if not own:
        given = listed([column.name for column in table.columns]) or "nothing"
        raise InputError(f"{table.name}: expected the columns {listed(wanted, 6)}; found {given}")
    parts, rows = [pl.DataFrame(schema=dict.fromkeys([*own, "place"], pl.String))], 0
    for chunk in table.chunks(Fields((), tested=tuple(own.values()))):
        places = f"{table.name} {table.unit} " + pl.Series("place", chunk.rows).cast(pl.String)
        if chunk.broken is not None and chunk.broken.any():
            raise InputError(f"{places[int(chunk.broken.argmax())]} {table.flaw}")
        if (rows := rows + len(places)) > MOST_ROWS:
            raise InputError(f"{table.name}: over {MOST_ROWS:,} rows")
        cells = {name: as_series(chunk.cells[column]) for name, column in own.items()}
        texts = pl.DataFrame(cells).select(pl.all().cast(pl.String).str.strip_chars())
        parts.append(texts.select(pl.all().replace("", None)).with_columns(place=places))
    return pl.concat(parts).filter(pl.any_horizontal(pl.exclude("place").is_not_null()))


def numbers_in(rows: pl.DataFrame, name: str, settings: Settings, ratios: bool = False) -> Floats:
    """NaN for an empty cell. With `ratios`, 3:2 is a number too."""
    with _reader(rows, name, settings) as reader:
        numbers = (reader.ratios if ratios else reader.numbers)(rows[name])
        _refuse(rows[name], ~np.isfinite(numbers) & ~blank(rows[name], True), "a number")
    return numbers


def stamps_in(rows: pl.DataFrame, name: str, settings: Settings) -> Ints:
    """In epoch nanoseconds."""
    with _reader(rows, name, settings) as reader:
        stamps = reader.stamps({name: rows[name]})
        _refuse(rows[name], stamps == NO_TIME, "a date or a time")
    return stamps


@contextmanager
def _reader(rows: pl.DataFrame, name: str, settings: Settings) -> Iterator[FieldReader]:
    at_midnight = bool(rows[name].str.contains(MIDNIGHT).all())
    hints = FileHints(True, lambda: None, at_midnight=at_midnight)
    try:
        yield FieldReader(Fields((name,)), settings.updated({"stamps": "auto"}), hints)
    except UnclearCellError as unclear:
        cell = "an empty cell" if unclear.value is None else quoted(unclear.value)
        place = rows["place"][unclear.place]
        raise InputError(f"{place}: {cell} in column {quoted(name)} {unclear.cause}") from None


def _refuse(cells: pl.Series, bad: Flags, wanted: str) -> None:
    if bad.any():
        raise UnclearCellError(int(bad.argmax()), cells[int(bad.argmax())], f"is not {wanted}")
