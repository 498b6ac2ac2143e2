"""Positions as users hold them: by symbol or by time, in mappings, frames and files."""

from collections import Counter
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from ipca_stream.api.moments import instants
from ipca_stream.core.arrays import Ints
from ipca_stream.core.errors import InputError
from ipca_stream.files import vocabulary
from ipca_stream.files.small_table import numbers_in, read_small_table
from ipca_stream.model.frames import labelled
from ipca_stream.model.risk import amounts_of
from ipca_stream.research.attribution import Holdings
from ipca_stream.settings import Settings
from ipca_stream.ticks.batch import NO_TIME

# Columns by their names without case or punctuation; the best comes first.
_AMOUNT = ("marketvalue", "notional", "value", "exposure", "position", "amount", "weight")
_DATE = (*vocabulary.DATE, "asof", "asofdate")
_ALWAYS = np.array([NO_TIME])


def read_holdings(positions: Any, settings: Settings) -> Holdings:
    if hasattr(positions, "keys") and not hasattr(positions, "columns"):
        found = _from_mapping(positions, settings)
    elif hasattr(positions, "columns") and not _has_symbol_column(positions):
        found = _from_wide(positions, settings)
    else:
        found = _from_long(positions, settings)
    times, places = np.unique(found.times, return_inverse=True)
    if len(times) < len(places):
        raise InputError("the positions hold two books for one time")
    books, held = places[found.book], np.flatnonzero(found.amount)
    held = held[np.argsort(books[held], kind="stable")]
    return Holdings(times, found.names, books[held], found.symbol[held], found.amount[held])


def with_names(holdings: Holdings, names: list[str]) -> Holdings:
    """Refuses a position in any other symbol, unless only its letter case is amiss."""
    exact, uses = {name: at for at, name in enumerate(names)}, Counter(map(str.lower, names))
    loose = {name.lower(): at for name, at in exact.items() if uses[name.lower()] == 1}
    places = np.array([exact.get(x, loose.get(x.lower(), -1)) for x in holdings.names], np.int64)
    symbol = places[holdings.symbol]
    if lost := [holdings.names[at] for at in np.unique(holdings.symbol[symbol < 0])]:
        shown = ", ".join(map(repr, lost[:5]))
        raise InputError(f"there are no ticks for {len(lost):,} of the positions' symbols: {shown}")
    return holdings._replace(names=names, symbol=symbol)


def _from_mapping(positions: Mapping[Any, Any], settings: Settings) -> Holdings:
    if any(hasattr(book, "keys") for _, book in positions.items()):
        times = instants(pl.Series([str(when) for when, _ in positions.items()]), settings)
        books = [amounts_of(book) for _, book in positions.items()]
    else:
        times, books = _ALWAYS, [amounts_of(positions)]
    place_of = {name: at for at, name in enumerate(dict.fromkeys(chain(*books)))}
    return Holdings(
        times,
        list(map(str, place_of)),
        np.arange(len(books)).repeat([len(book) for book in books]),
        np.fromiter(map(place_of.__getitem__, chain(*books)), np.int64),
        np.fromiter(chain(*map(dict.values, books)), float),
    )


def _has_symbol_column(frame: Any) -> bool:
    """A wide frame may hold a ticker such as CODE, but then its other columns are no amounts."""
    keys = {vocabulary.key(str(name)) for name in getattr(frame, "column_names", frame.columns)}
    return "symbol" in keys or bool(keys & {*vocabulary.SYMBOL} and keys & {*_AMOUNT})


def _from_wide(frame: Any, settings: Settings) -> Holdings:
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
    names, amounts = list(map(str, wide.symbols)), wide.values[book, column]
    return Holdings(instants(moments, settings), names, book, column, amounts)


def _from_long(source: Any, settings: Settings) -> Holdings:
    roles = vocabulary.SYMBOL, _AMOUNT, vocabulary.TIME, _DATE
    table = read_small_table(source, [name for role in roles for name in role], settings)
    symbol, amount, time, day = (
        next((table[x] for x in role if x in table), None) for role in roles
    )
    if symbol is None or amount is None or table.is_empty():
        raise InputError(
            "the positions need the columns symbol and position, in money, and a row for each"
        )

    def refuse(rows: Any, fault: str) -> None:
        if rows.any():
            raise InputError(f"{table['place'].filter(rows)[0]}: {fault}")

    amounts = numbers_in(table, amount.name, settings)
    refuse(np.isnan(amounts), "the position is empty; give 0 for none")
    refuse(symbol.is_null(), "the symbol is empty")
    moments = day if time is None else time
    if day is not None and time is not None and time.str.contains(r"^\d\d?:").all():
        moments = day + " " + time
    times, books = _ALWAYS, np.zeros(len(table), np.int64)
    if moments is not None:
        refuse(moments.is_null(), "the time is empty")
        spellings, places = _coded(moments)
        times, book_of = np.unique(instants(spellings, settings), return_inverse=True)
        books = book_of[places]
    names, symbols = _coded(symbol)
    refuse(
        ~pl.Series(books * len(names) + symbols).is_first_distinct(),
        "a second position in this symbol; add the two up, or give each a date or ts",
    )
    return Holdings(times, names.to_list(), books, symbols, amounts)


def _coded(texts: pl.Series) -> tuple[pl.Series, Ints]:
    distinct = texts.unique(maintain_order=True)
    return distinct, texts.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64).to_numpy()
