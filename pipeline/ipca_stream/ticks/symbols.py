"""Symbols of any type, as places in a list of names."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import numpy as np
import pyarrow as pa

from ipca_stream.core.arrays import Indices
from ipca_stream.ticks.values import FieldValues, as_arrow, as_series, json_text, view
from ipca_stream.ticks.verdict import LONGEST_SYMBOL

_CODED = pa.dictionary(pa.int32(), pa.string())


def read_symbols(columns: Sequence[FieldValues]) -> tuple[Indices, Sequence[str]]:
    """A second column holds suffixes, as in BRK and B. A missing symbol gets the place -1."""
    if len(columns) == 1 and isinstance(cells := columns[0], list):
        numbers: dict[object, int] = defaultdict(count().__next__, {None: -1})
        places = np.fromiter(map(numbers.__getitem__, cells), np.int32, len(cells))
        names = [x if type(x) is str else json_text(x) or "" for x in list(numbers)[1:]]
        return with_clean_names(places, names)
    coded = _coded(columns)
    return with_clean_names(view(coded.indices, np.int32, -1), coded.dictionary.to_pylist())


def with_clean_names(places: Indices, given: Sequence[str]) -> tuple[Indices, Sequence[str]]:
    """Names lose their padding. One that is then empty, or too long, counts as missing."""
    names = list(map(str.strip, given))
    if '="' in "".join(names):  # as in ="0005", which keeps a spreadsheet from making a number
        names = [x[2:-1].strip() if x.startswith('="') and x.endswith('"') else x for x in names]
    if all(names) and max(map(len, names), default=0) <= LONGEST_SYMBOL:
        return places, names
    odd = [place for place, name in enumerate(names) if not 0 < len(name) <= LONGEST_SYMBOL]
    return np.where(np.isin(places, odd), np.int32(-1), places), names


def _coded(columns: Sequence[FieldValues]) -> pa.DictionaryArray:
    cells, *suffixes = columns
    if not suffixes:
        kind = getattr(cells, "type", None)
        if kind == _CODED and not cells.dictionary.null_count:
            return cells
        if kind == pa.string():
            return cells.dictionary_encode()
    text = _text(cells)
    for suffix in map(_text, suffixes):
        suffix = suffix.str.strip_chars()
        text = (text.str.strip_chars() + "." + suffix).zip_with(suffix.fill_null("") != "", text)
    return as_arrow(text).dictionary_encode()


def _text(column: FieldValues) -> FieldValues:
    import polars as pl

    cells = as_series(column)
    if cells.dtype.is_float():  # pandas turns whole numbers into floats when one is missing
        cells = cells.cast(pl.Int64, strict=False)
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        texts = (x.decode(errors="replace") if isinstance(x, bytes) else None for x in cells)
        return pl.Series(texts, dtype=pl.String)
    return cells if cells.dtype == pl.String else cells.cast(pl.String)
