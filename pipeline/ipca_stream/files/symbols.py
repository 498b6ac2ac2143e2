"""Symbols of any type, as places in a list of names."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from ipca_stream.arrays import Indices
from ipca_stream.files.stamps import as_series
from ipca_stream.files.table import Cells


def coded_symbols(columns: Sequence[Cells], trim: bool) -> tuple[Indices, list[str]]:
    """A second column holds suffixes, as in BRK and B. Missing symbols get -1."""
    text, *suffixes = (_text(as_series(column)) for column in columns)
    for suffix in suffixes:
        suffix = suffix.str.strip_chars()
        joined = text.str.strip_chars() + "." + suffix
        text = joined.zip_with(suffix.fill_null("") != "", text)
    distinct = text.drop_nulls().unique(maintain_order=True)
    codes = text.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).fill_null(-1)
    names: list[str] = distinct.to_list()
    return codes.to_numpy().astype(np.int32, copy=False), list(
        map(_unwrapped, names)
    ) if trim else names


def _text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_float():  # pandas turns whole numbers into floats when one is missing
        cells = cells.cast(pl.Int64, strict=False)
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        texts = (x.decode(errors="replace") if isinstance(x, bytes) else None for x in cells)
        return pl.Series(texts, dtype=pl.String)
    return cells.cast(pl.String)


def _unwrapped(name: str) -> str:
    """Without padding, or the `="0005"` that keeps a spreadsheet from making a number of it."""
    return re.sub(r'^="(.*)"$', r"\1", name.strip())
