"""Layouts with a column, or several, for each symbol."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from ipca_stream.core.errors import InputError
from ipca_stream.files import vocabulary as words
from ipca_stream.files.layout.choices import (
    NUMBERS,
    UNKNOWN_VALUES,
    Choices,
    Layout,
    has_text_symbol,
    has_unknown_labels,
    like_ticker,
)
from ipca_stream.files.table import Column, Holds, listed
from ipca_stream.files.vocabulary import field_and_symbol, is_unnamed, key
from ipca_stream.ticks.fields import Fields, Names


def wide_by_field(choices: Choices, ts: Names, rest: Sequence[Column]) -> Layout | None:
    """A table with several columns for each symbol, such as `AAPL.Close` and `AAPL.Volume`."""
    has_price = any(key(x.name) in words.PRICE and not like_ticker(x.name) for x in rest)
    if "symbol" in choices.given or has_text_symbol(rest) or has_price:
        return None
    series = [x.name for x in rest if x.holds in NUMBERS and not is_unnamed(x.name)]
    parts = {x: field_and_symbol(x) for x in series if key(x) not in words.KNOWN}
    pairs = {name: pair for name, pair in parts.items() if pair}
    role = next((role for role in ("price", "return") if role in choices.given), None)
    if 2 * len(pairs) <= len(series) or (role and choices.given[role] in ("*", *series)):
        return None
    fields = list(dict.fromkeys(field for field, _ in pairs.values()))
    accepted = (key(choices.given[role]),) if role else (*words.PRICE, *words.RETURN, "adjusted")
    likely = [field for field in fields if key(field) in accepted]
    if {*map(key, likely)} == {"close", "adjclose"} and len(fields) == 6:  # as yfinance writes
        likely = [field for field in likely if key(field) == "adjclose"]
    if not likely:
        raise choices.error(f"no price among {listed(fields)}; choose with --columns price=NAME")
    if len(likely) > 1:
        raise choices.unclear(likely, "price", "price")
    chosen = {name: symbol for name, (field, symbol) in pairs.items() if field == likely[0]}
    role = role or ("return" if key(likely[0]) in words.RETURN else "price")
    volumes = {symbol: name for name, (field, symbol) in pairs.items() if key(field) == "volume"}
    paired = role == "price" and volumes.keys() >= set(chosen.values())
    beside = {"volume": tuple(map(volumes.__getitem__, chosen.values()))} if paired else {}
    columns = Fields(ts, (), {role: tuple(chosen)}, beside=beside)
    return Layout(columns, symbols=tuple(chosen.values()), wide=True)


def wide_layout(choices: Choices, ts: Names, rest: Sequence[Column]) -> Layout:
    role = next((role for role in ("price", "return") if choices.given.get(role) == "*"), None)
    rest = [x for x in rest if x.holds is Holds.STAMP or not _holds_dates(x)]
    names = tuple(x.name for x in rest if not is_unnamed(x.name) and x.holds in NUMBERS)
    # Beside `AAPL`, `AAPL Volume` is no symbol.
    known = set(names)
    extras = {x for x in names if (pair := field_and_symbol(x)) and pair[1] in known}
    extras = {x for x in extras if not like_ticker(x.rpartition(".")[2])}  # not BRK.PER
    names = tuple(name for name in names if name not in extras)
    fields = sum(key(name) in words.KNOWN for name in names)
    is_long = (
        "symbol" in choices.given
        or has_text_symbol(rest)
        or (has_unknown_labels(rest) and len(names) < 8)
        or 2 * fields > len(names)
        or {"o", "h", "l", "c"} <= set(names)
    )
    if not names or (is_long and role is None):
        hint = "" if has_text_symbol(rest) else ", or price=* if each column is a symbol"
        raise InputError(f"{choices.missing('price', 'price')}{hint}")
    left = (x for x in rest if x.holds not in NUMBERS or is_unnamed(x.name) or x.name in extras)
    skipped = tuple(x.name for x in left if x.holds is not Holds.NOTHING)
    symbols = tuple(map(str.strip, names))
    columns = Fields(ts, (), {role or UNKNOWN_VALUES: names})
    return Layout(columns, symbols=symbols, wide=True, skipped=skipped, guessed=not role)


def with_own_dates(choices: Choices, layout: Layout) -> Layout:
    """Where dates stand between a wide table's symbols, each has those on its left."""
    (ts, *clock), dates = layout.fields.ts, {}
    for column in choices.table.columns:
        ts = column.name if _holds_dates(column) else ts
        dates[column.name] = ts
    own = tuple(dates[name] for name in layout.fields.value_names)
    if clock or len(set(own)) < 2:
        return layout
    skipped = tuple(name for name in layout.skipped if name not in own)
    return replace(layout, own_dates=own, skipped=skipped)


def _holds_dates(column: Column) -> bool:
    """They may be numbers, under a name such as `Date.1`."""
    repeat = re.fullmatch(r"(\D+)\d+", key(column.name))
    return column.holds is Holds.STAMP or bool(repeat and repeat[1] in ("date", "dates"))


def dates_alternate(columns: Sequence[Column]) -> bool:
    """Whether there are several columns of stamps, each followed by a symbol's numbers."""
    filled = [x for x in columns if x.holds is not Holds.NOTHING]
    after = [next_ for x, next_ in pairwise([*filled, columns[0]]) if x.holds is Holds.STAMP]
    return len(after) > 1 and all(
        x.holds in NUMBERS and key(x.name) not in words.KNOWN for x in after
    )
