"""Finding the unused column that tells instruments apart, or trades from other rows."""

import re
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from ipca_stream.core.arrays import Flags, Floats, Indices, Ints
from ipca_stream.core.durations import MINUTE
from ipca_stream.core.errors import InputError
from ipca_stream.files import vocabulary as words
from ipca_stream.files.decoder import TableDecoder
from ipca_stream.files.mixups import are_sound, second_values
from ipca_stream.files.table import Holds, argument, listed, quoted
from ipca_stream.files.vocabulary import key
from ipca_stream.ticks.batch import EARLIEST, Kind, Ticks, chosen_ticks
from ipca_stream.ticks.symbols import read_symbols
from ipca_stream.ticks.values import chosen

_SAMPLE = 1 << 16
_MOST_LABELS, _MOST_VALUES = 12, 32  # columns that are looked at, and different values in one
_LEAST_GAP = 1e-3  # between two series; less is the width of a quote
_SIDES = {"buy", "sell", "b", "s"}


def check_labels(decoder: TableDecoder) -> None:
    """Stops the reading if the table's first rows show one."""
    table, fields = decoder.table, decoder.layout.in_table
    labels = list(_labels(decoder))[:_MOST_LABELS]
    wider = replace(fields, tested=(*fields.tested, *labels))
    if not labels or (chunk := next(copy(table).chunks(wider), None)) is None:
        return
    ticks, chunk, places = decoder.aside().with_places(chunk)
    rows = np.arange(len(chunk.rows))[places]
    sound = np.flatnonzero(are_sound(ticks)[: len(rows)] & (ticks.value[: len(rows)] > 0))
    sound = sound[np.broadcast_to(ticks.kind, len(ticks))[sound] != Kind.RETURN][:_SAMPLE]
    sound = sound[np.lexsort((ticks.ts[sound], ticks.symbol[sound]))]
    ticks = chosen_ticks(ticks, sound)
    twice = second_values(ticks, 0) if decoder.is_bars else sound[:0]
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
    every = argument(f"{field} IS NULL OR {field} IS NOT NULL")
    symbol = decoder.layout.fields.symbol
    apart = symbol and f"keep them apart with --columns {argument(f'symbol={symbol[0]}+{label}')}, "
    return (
        f"the prices of one symbol differ by {quoted(label)} ({listed(values, 5)}), so it seems to "
        f"mix instruments, or trades with other rows; {apart or ''}keep some as with "
        f"--where {some}, or keep all with --where {every}"
    )
