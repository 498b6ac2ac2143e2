"""Positions as users hold them: by symbol or by time, in mappings, frames and files."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from ipca_stream.api.moments import instants
from ipca_stream.core.errors import InputError
from ipca_stream.files import vocabulary
from ipca_stream.files.small_table import read_small_table
from ipca_stream.model.frames import labelled
from ipca_stream.model.risk import amounts_of
from ipca_stream.research.attribution import Holdings
from ipca_stream.settings import Settings
from ipca_stream.ticks.batch import NO_TIME
from ipca_stream.ticks.numbers import NumberReader
from ipca_stream.ticks.values import UnclearCellError

# Columns by their names without case or punctuation; the best comes first.
_AMOUNT = ("marketvalue", "notional", "value", "exposure", "position", "amount", "weight")
_DATE = (*vocabulary.DATE, "asof", "asofdate")
_ALWAYS = np.array([NO_TIME])


def read_holdings(positions: Any, settings: Settings) -> Holdings:
    """The positions' symbols are as they were given."""
    if hasattr(positions, "keys") and not hasattr(positions, "columns"):
        times, table = _from_mapping(positions, settings)
    elif hasattr(positions, "columns") and not _has_symbol_column(positions):
        times, table = _from_wide(positions, settings)
    else:
        times, table = _from_long(positions, settings)
    if len(np.unique(times)) < len(times):
        raise InputError("the positions hold two books for one time")
    order = np.argsort(times)
    books = pl.lit(pl.Series(np.argsort(order))).gather("book")
    table = table.filter(pl.col("amount") != 0).with_columns(book=books)
    return Holdings(times[order], table.sort("book", maintain_order=True))


def with_symbols_of(holdings: Holdings, symbols: pl.Series) -> Holdings:
    """Refuses a symbol that never traded, unless only its letter case is amiss."""
    table = holdings.positions
    if not (unknown := sorted(set(table["symbol"].unique()) - set(symbols))):
        return holdings
    lower = symbols.str.to_lowercase()
    by_lower = dict(
        zip(lower.filter(lower.is_unique()), symbols.filter(lower.is_unique()), strict=True)
    )
    if lost := [x for x in unknown if x.lower() not in by_lower]:
        shown = ", ".join(map(repr, lost[:5]))
        raise InputError(f"there are no ticks for {len(lost):,} of the positions' symbols: {shown}")
    table = table.with_columns(pl.col("symbol").replace({x: by_lower[x.lower()] for x in unknown}))
    return holdings._replace(positions=table.group_by("book", "symbol", maintain_order=True).sum())


def _from_mapping(positions: Mapping[Any, Any], settings: Settings) -> tuple[Any, pl.DataFrame]:
    if any(hasattr(book, "keys") for _, book in positions.items()):
        times = instants(pl.Series([str(when) for when, _ in positions.items()]), settings)
        books = [amounts_of(book) for _, book in positions.items()]
    else:
        times, books = _ALWAYS, [amounts_of(positions)]
    columns = {
        "book": np.arange(len(books)).repeat([len(book) for book in books]),
        "symbol": pl.Series([str(symbol) for book in books for symbol in book], dtype=pl.String),
        "amount": np.array([amount for book in books for amount in book.values()], float),
    }
    return times, pl.DataFrame(columns)


def _has_symbol_column(frame: Any) -> bool:
    """A wide frame may hold a ticker such as CODE, but then its other columns are no amounts."""
    keys = {vocabulary.key(str(name)) for name in getattr(frame, "column_names", frame.columns)}
    return "symbol" in keys or bool(keys & {*vocabulary.SYMBOL} and keys & {*_AMOUNT})


def _from_wide(frame: Any, settings: Settings) -> tuple[Any, pl.DataFrame]:
    if (wide := labelled(frame)) is None:
        raise InputError(f"positions cannot be read from a {type(frame).__name__}")
    if wide.times:
        moments = wide.source.select(wide.times[0]).to_polars().to_series()
    elif hasattr(frame, "index") and frame.index.dtype.kind in "MO":
        moments = pl.Series(frame.index.astype(str).tolist())
    else:
        raise InputError("positions need a column of symbols, or else a column or index of times")
    if np.isinf(wide.values).any():
        raise InputError("a position is infinite")
    book, column = np.nonzero(np.nan_to_num(wide.values))
    symbols = pl.Series(map(str, wide.symbols), dtype=pl.String).gather(column)
    table = pl.DataFrame({"book": book, "symbol": symbols, "amount": wide.values[book, column]})
    return instants(moments, settings), table


def _from_long(source: Any, settings: Settings) -> tuple[Any, pl.DataFrame]:
    roles = vocabulary.SYMBOL, _AMOUNT, vocabulary.TIME, _DATE
    table = read_small_table(source, [name for role in roles for name in role], settings)
    symbol, amount, time, day = (
        next((table[x] for x in role if x in table), None) for role in roles
    )
    if symbol is None or amount is None or table.is_empty():
        raise InputError(
            "the positions need the columns symbol and position, in money, and a row for each"
        )
    try:
        amounts = NumberReader(settings, alone=False).read(amount)
    except UnclearCellError as unclear:
        raise InputError(
            f"{table['place'][unclear.place]}: {unclear.value!r} {unclear.cause}"
        ) from None
    moments = day if time is None else time
    if day is not None and time is not None and time.str.contains(r"^\d\d?:").all():
        moments = day + " " + time
    cells = pl.DataFrame({"when": moments, "symbol": symbol, "amount": amounts})
    faults = {
        "has no symbol": symbol.is_null(),
        f"has no amount of money under {amount.name!r}": ~cells["amount"].is_finite(),
        "has no time": cells["when"].is_null() & (moments is not None),
    }
    for fault, rows in faults.items():
        if rows.any():
            raise InputError(f"{table['place'].filter(rows)[0]} {fault}")
    times, books = _ALWAYS, np.zeros(len(cells), np.int64)
    if moments is not None:
        spellings = moments.unique()
        times, places = np.unique(instants(spellings, settings), return_inverse=True)
        books = moments.replace_strict(spellings, places).to_numpy()
    cells = cells.select("symbol", "amount", book=books)
    if (again := ~cells.select(pl.struct("book", "symbol").is_first_distinct()).to_series()).any():
        raise InputError(
            f"{table['place'].filter(again)[0]}: a second position in {symbol.filter(again)[0]!r}; "
            "add the two up, or tell them apart in a column named date or ts"
        )
    return times, cells
