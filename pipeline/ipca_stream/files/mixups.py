"""Checks on a sample for series that are spliced, split or in the wrong unit.

Each stops the reading and names what would settle the matter.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ipca_stream.core.arrays import Flags, Floats, Indices, Ints
from ipca_stream.core.durations import MINUTE
from ipca_stream.core.errors import InputError
from ipca_stream.files import vocabulary as words
from ipca_stream.files.decoder import TableDecoder
from ipca_stream.files.table import Holds, argument, listed, quoted
from ipca_stream.files.vocabulary import key
from ipca_stream.ticks.batch import EARLIEST, LATEST, Kind, Ticks, chosen_ticks
from ipca_stream.ticks.symbols import read_symbols
from ipca_stream.ticks.values import chosen

_SAMPLE = 1 << 15
_MOST_LABELS, _MOST_VALUES = 12, 32  # columns that are looked at, and different values in one
_LEAST_GAP = 1e-3  # between two series; less is the width of a quote
NEARLY_THE_SAME = 0.02  # as a share of a price
_SIDES = {"buy", "sell", "b", "s"}
_KIND_REMEDY = "give one kind of file, with a glob such as '*_trade.zip'"
_NAME_REMEDY = (
    "name symbols after whole file names with --columns symbol=@file, "
    "or after their folders with symbol=@folder"
)
_WIDE_REMEDY = (
    "leave one out, name the price column with --columns price=NAME, "
    "or if each column of both is a symbol's price, say so with price=*"
)


class Cover(NamedTuple):
    """The time that a table covers for one symbol, which another table should not cover too."""

    symbol: str
    first: int
    last: int
    venue: str  # tables of one named venue may overlap
    remedy: str


def lookalikes(symbols: Iterable[str]) -> list[str]:
    """A note, if some differ as a slip of typing would. They stay apart, since BCpC is not BCPC."""
    alike = defaultdict(list)
    for symbol in sorted(symbols):
        alike[unicodedata.normalize("NFKC", symbol).strip().rstrip(".").casefold()].append(symbol)
    groups = [
        " and ".join(map(quoted, group)) for name, group in alike.items() if name and group[1:]
    ]
    return [f"These look alike, but count as different symbols: {listed(groups, 3)}."][
        : len(groups)
    ]


def check_values(decoder: TableDecoder, ticks: Ticks) -> None:
    layout, table, settings = decoder.layout, decoder.table, decoder.settings
    ticks = chosen_ticks(ticks, np.flatnonzero(_are_sound(ticks))[:_SAMPLE])
    are_returns = bool(np.all(ticks.kind == Kind.RETURN))
    names = listed([column.name for column in table.columns], 12)
    if are_returns and len(ticks) >= 20 and not settings.percent:
        is_large = np.quantile(np.abs(ticks.value), 0.9) > 0.5
        if is_large and (settings.returns == "log" or ticks.value.min() < -1):
            raise InputError(
                f"{table.name}: its returns, such as {ticks.value[0]:g} and "
                f"{ticks.value.max():g}, are too large for fractions; if they are in percent, "
                "add --percent, and if they are 1 + r, subtract the 1"
            )
    twice = _second_values(ticks, NEARLY_THE_SAME) if layout.guessed else ()
    if layout.guessed and layout.wide:
        if len(twice) > len(ticks) / 4 or (not are_returns and _are_bars(ticks)):
            raise InputError(
                f"{table.name}: no price column among {names}, and they do not look like symbols; "
                "name it with --columns price=NAME, or price=* if each column is a symbol"
            )
        if not are_returns and (jumpy := _jumpy_symbols(ticks)):
            raise InputError(
                f"{table.name}: {listed(jumpy, 3)} cannot be prices, as they change by so much "
                "from row to row; take out such columns, or if each column is a symbol's price, "
                "say so with --columns 'price=*'"
            )
    elif layout.guessed and len(twice) > len(ticks) / 4:
        raise InputError(
            f"{table.name}: it seems to hold several symbols, but there is no symbol column "
            f"among {names}; name it with --columns symbol=NAME, or use the file's name with "
            "symbol=@file"
        )
    if decoder.is_bars:
        # Within a day a bar may be sent again, mended.
        check_one_value(table.name, ticks, 0 if decoder.are_dates else NEARLY_THE_SAME)


def check_one_value(place: str, bars: Ticks, tolerance: float) -> None:
    bars = chosen_ticks(bars, np.flatnonzero(_are_sound(bars)))
    if len(twice := _second_values(bars, tolerance)):
        when = np.datetime_as_string(np.datetime64(int(bars.ts[twice[0]]), "ns"), "auto")
        raise InputError(
            f"{place}: {quoted(bars.names[bars.symbol[twice[0]]])} has two different values for "
            f"{when}; if there are several tables or series, keep one, as with --where, or if the "
            "last should win, add --stamps instant"
        )


def check_labels(decoder: TableDecoder) -> None:
    """Looks for an unused column that tells instruments, or trades and other rows, apart."""
    table, fields = decoder.table, decoder.layout.in_table
    labels = list(_labels(decoder))[:_MOST_LABELS]
    wider = replace(fields, tested=(*fields.tested, *labels))
    if not labels or (chunk := next(copy(table).chunks(wider), None)) is None:
        return
    ticks, chunk, places = decoder.aside().with_places(chunk)
    rows = np.arange(len(chunk.rows))[places]
    sound = np.flatnonzero(_are_sound(ticks)[: len(rows)] & (ticks.value[: len(rows)] > 0))
    sound = sound[np.broadcast_to(ticks.kind, len(ticks))[sound] != Kind.RETURN][: 2 * _SAMPLE]
    sound = sound[np.lexsort((ticks.ts[sound], ticks.symbol[sound]))]
    ticks = chosen_ticks(ticks, sound)
    twice = _second_values(ticks, 0) if decoder.is_bars else sound[:0]
    for label in labels:
        codes, values = read_symbols([chosen(chunk.cells[label], rows[sound])])
        used = np.unique(codes).tolist()
        shown = [values[code] if code >= 0 else "" for code in used]
        are_events = {"bid", "ask", "trade"} <= {re.sub("^best", "", key(x)) for x in shown}
        are_others = len(twice) and (codes[twice] != codes[twice - 1]).all()
        if 1 < len(used) <= _MOST_VALUES and (
            are_events or are_others or _tells_apart(ticks, codes, used)
        ):
            raise InputError(f"{table.name}: {_mixed(decoder, label, shown)}")


def cover_of(decoder: TableDecoder, ticks: Ticks, before: Cover | None) -> Cover | None:
    """For a symbol that was guessed, or a table of one venue."""
    layout = decoder.layout
    unused = (x for x in decoder.table.columns if x.name not in layout.wanted)
    venue = next((x for x in unused if key(x.name) in words.VENUE and len(x.sample) == 1), None)
    is_named = venue is not None and venue.holds is Holds.TEXT and len(venue.sample[0]) > 1
    if not (layout.guessed or is_named) or not len(ts := ticks.ts[_are_sound(ticks)]):
        return before
    first, last = int(ts.min()), int(ts.max())
    if before:
        return before._replace(first=min(first, before.first), last=max(last, before.last))
    if venue is None or layout.guessed:
        return Cover(
            min(ticks.names),
            first,
            last,
            "",
            _WIDE_REMEDY
            if layout.wide
            else _KIND_REMEDY
            if decoder.vendor.header
            else _NAME_REMEDY,
        )
    joined = (
        argument(f"symbol={layout.fields.symbol[0]}+{venue.name}") if layout.fields.symbol else ""
    )
    remedy = f"their {quoted(venue.name)} differs, so leave one out or add --columns {joined}"
    return Cover(min(ticks.names), first, last, venue.sample[0], remedy) if joined else None


def compare_files(covers: Iterable[tuple[str, Cover]]) -> None:
    """Refuses two tables that cover the same time for one symbol."""
    ordered = sorted(covers, key=lambda named: (named[1].remedy, named[1]))
    for (one, a), (other, b) in pairwise(ordered):
        if one == other or (a.symbol, a.remedy) != (b.symbol, b.remedy) or a.venue == b.venue != "":
            continue
        if min(a.last, b.last) - b.first > min(a.last - a.first, b.last - b.first) / 2:
            raise InputError(
                f"{one} and {other} cover the same time, and both seem to hold "
                f"{quoted(a.symbol)}; {a.remedy}"
            )


def _are_sound(ticks: Ticks) -> Flags:
    known = (ticks.ts >= EARLIEST) & (ticks.ts < LATEST) & (ticks.symbol >= 0)
    return np.asarray(known & np.isfinite(ticks.value) & (ticks.kind < Kind.SPLIT))


def _labels(decoder: TableDecoder) -> Iterator[str]:
    """A trade's side is none, though buys and sells differ by the spread."""
    vendor, names = decoder.vendor, [column.name for column in decoder.table.columns]
    for x in () if decoder.layout.wide else decoder.table.columns:
        if x.name in decoder.layout.wanted or names.count(x.name) > 1:
            continue
        if vendor.labels is not None:
            yield from [x.name] * (key(x.name) in map(key, vendor.labels))
        elif key(x.name) not in words.AMOUNTS and not words.is_unnamed(x.name):
            values = set(map(key, x.sample))
            is_named = re.search("side|maker|taker|buy|aggress|direction|^m$", key(x.name))
            is_side = len(values) <= 2 and (values <= _SIDES or (is_named and "bid" not in values))
            is_amount = re.search("price|px|bid|ask|close|last|size|vol|qty", key(x.name))
            is_code = len(x.sample) <= _MOST_VALUES and (not is_amount or "strike" in key(x.name))
            yield from [x.name] * (not is_side and (is_code or x.holds is Holds.TEXT))


def _closes(ticks: Ticks, among: Flags | slice) -> tuple[Ints, Floats]:
    """A key for each symbol and minute, in order, and its last log price."""
    keys = (ticks.symbol.astype(np.int64) << 32 | (ticks.ts - EARLIEST) // MINUTE)[among]
    is_last = np.diff(keys, append=-1) != 0
    return keys[is_last], np.log(ticks.value[among][is_last])


def _tells_apart(ticks: Ticks, codes: Indices, used: Sequence[int]) -> bool:
    """Whether the rows of one value lie far from the minutes' last prices, or move much less.

    Another instrument lies steadily to one side. A venue that trades at the middle of the quote
    does not, so it takes more than a third less to stop for that.
    """
    all_keys, all_prices = _closes(ticks, slice(None))
    for code in used:
        keys, own = _closes(ticks, codes == code)
        mixed, same = all_prices[all_keys.searchsorted(keys)], np.diff(keys >> 32) == 0
        apart = np.abs(own - mixed)
        if (apart > 0.25).sum() >= max(2, len(keys) / 2):
            return True
        if same.sum() >= max(20, len(all_keys) / 20) and apart.mean() > _LEAST_GAP / 2:
            moves, mixed_moves = (np.abs(np.diff(x))[same].mean() for x in (own, mixed))
            is_steady = np.abs(np.bincount(keys >> 32, own - mixed)).sum() > 0.8 * apart.sum()
            is_far = is_steady and apart.mean() > max(3 * moves, _LEAST_GAP)
            if is_far or moves < (2 / 3 if is_steady else 1 / 2) * mixed_moves:
                return True
    return False


def _mixed(decoder: TableDecoder, label: str, values: Sequence[str]) -> str:
    field = label if re.fullmatch(r"[A-Za-z_][\w.]*", label) else f'"{label}"'
    likely = min(filter(None, values), key=lambda x: key(x) not in ("t", "trade", "eq", "spot"))
    some = argument(f"{field} = '" + likely.replace("'", "''") + "'")
    symbol = decoder.layout.fields.symbol
    apart = symbol and f"keep them apart with --columns {argument(f'symbol={symbol[0]}+{label}')}, "
    return (
        f"the prices of one symbol differ by {quoted(label)} ({listed(values, 5)}), so it seems to "
        f"mix instruments, or trades with other rows; {apart or ''}keep some as with "
        f"--where {some}, or keep all with --where {argument(f'{field} IS NULL OR {field} IS NOT NULL')}"
    )


def _second_values(ticks: Ticks, tolerance: float) -> Ints:
    """The places of ticks that differ from an earlier one of their symbol and stamp."""
    order = np.lexsort((ticks.ts, ticks.symbol))
    ticks = chosen_ticks(ticks, order)
    together = (np.diff(ticks.ts) == 0) & (np.diff(ticks.symbol) == 0)
    change = np.abs(ticks.value[1:] / 2 - ticks.value[:-1] / 2)
    allowed = (
        tolerance
        / 2
        * ticks.value[1:]
        * (np.broadcast_to(ticks.kind, len(ticks))[1:] != Kind.RETURN)
    )
    return np.extract(together & (change > allowed), order[1:])


def _jumpy_symbols(ticks: Ticks) -> list[str]:
    """Those of whole numbers that change by over a tenth in most rows, as volumes do."""
    order = np.argsort(ticks.symbol, kind="stable")
    symbol, value = ticks.symbol[order], ticks.value[order]
    same = np.diff(symbol) == 0
    jumps = np.abs(np.diff(value)) > 0.1 * value[1:]
    rows, jumped, broken = (
        np.bincount(symbol[1:][same & x], minlength=len(ticks.names))
        for x in (same, jumps, value[1:] % 1 > 0)
    )
    return [
        ticks.names[at]
        for at in np.flatnonzero((rows >= 10) & (jumped > rows / 2) & (broken == 0)).tolist()
    ]


def _are_bars(ticks: Ticks) -> bool:
    """Whether two columns closely enclose two others, as a high and a low do."""
    if not 4 <= len(ticks.names) <= 12:
        return False
    times, row = np.unique(ticks.ts, return_inverse=True)
    table = np.full((len(ticks.names), len(times)), np.nan)
    table[ticks.symbol, row] = ticks.value
    above, below = table[:, None], table[None]
    just_above = ((above >= below) & (above / 1.1 <= below)).mean(axis=2) > 0.9
    between = just_above.astype(int) @ just_above * just_above
    # An open and a close cross each other, which prices that merely lie close seldom do.
    crossing = np.minimum((above > below).mean(axis=2), (above < below).mean(axis=2)) > 0.25
    return bool(len(times) >= 20 and between.max() >= 4 and crossing.any())
