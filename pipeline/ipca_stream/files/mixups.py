"""Checks on a sample for series that are spliced, split or in the wrong unit.

Each stops the reading and names what would settle the matter.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ipca_stream.core.arrays import Flags, Ints
from ipca_stream.core.errors import InputError
from ipca_stream.files import vocabulary as words
from ipca_stream.files.decoder import TableDecoder
from ipca_stream.files.table import Holds, argument, listed, quoted
from ipca_stream.files.vocabulary import key
from ipca_stream.ticks.batch import Kind, Ticks, are_placed, chosen_ticks

_SAMPLE = 1 << 15
NEARLY_THE_SAME = 0.02  # as a share of a price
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
    ticks = chosen_ticks(ticks, np.flatnonzero(are_sound(ticks))[:_SAMPLE])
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
    twice = second_values(ticks, NEARLY_THE_SAME) if layout.guessed else ()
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
    bars = chosen_ticks(bars, np.flatnonzero(are_sound(bars)))
    if len(twice := second_values(bars, tolerance)):
        when = np.datetime_as_string(np.datetime64(int(bars.ts[twice[0]]), "ns"), "auto")
        raise InputError(
            f"{place}: {quoted(bars.names[bars.symbol[twice[0]]])} has two different values for "
            f"{when}; if there are several tables or series, keep one, as with --where, or if the "
            "last should win, add --stamps instant"
        )


def cover_of(decoder: TableDecoder, ticks: Ticks, before: Cover | None) -> Cover | None:
    """For a symbol that was guessed, or a table of one venue."""
    layout = decoder.layout
    unused = (x for x in decoder.table.columns if x.name not in layout.wanted)
    venue = next((x for x in unused if key(x.name) in words.VENUE and len(x.sample) == 1), None)
    is_named = venue is not None and venue.holds is Holds.TEXT and len(venue.sample[0]) > 1
    if not (layout.guessed or is_named) or not len(ts := ticks.ts[are_sound(ticks)]):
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


def are_sound(ticks: Ticks) -> Flags:
    return np.asarray(are_placed(ticks) & np.isfinite(ticks.value) & (ticks.kind < Kind.SPLIT))


def second_values(ticks: Ticks, tolerance: float) -> Ints:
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
