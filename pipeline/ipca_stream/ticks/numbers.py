"""Prices and returns as people and spreadsheets write them. What cannot be read is NaN."""

import numpy as np
import polars as pl

from ipca_stream.core.arrays import Floats
from ipca_stream.settings import Settings
from ipca_stream.ticks.values import FieldValues, UnclearCellError, as_series, is_plain

_MARKS = {"point": (r"\.", ","), "comma": (",", r"\.")}  # the decimal mark, and that of thousands
_COMMA = r"\d,\d"
_SAMPLE = 2000


class NumberReader:
    """A table keeps to the decimal mark that its numbers show. `alone`, each must show its own."""

    def __init__(self, settings: Settings, alone: bool) -> None:
        self.mark: str | None = None if settings.decimal == "auto" else settings.decimal
        self._alone = alone

    def read(self, cells: FieldValues) -> Floats:
        cells = as_series(cells)
        if not is_plain(cells):
            return np.full(len(cells), np.nan)
        numbers = cells.cast(pl.Float64, strict=False)
        if cells.dtype != pl.String:
            return np.asarray(numbers)
        odd = (numbers.is_null() & cells.is_not_null()).arg_true()
        if self.mark is None and self._alone:
            return np.asarray(
                numbers.scatter(odd, _by_own_mark(cells[odd])) if len(odd) else numbers
            )
        if self.mark is None:
            sample = cells.gather_every(len(cells) // _SAMPLE + 1)
            self.mark = _mark_in(sample) or _mark_in(cells.gather(odd))
        if self.mark is None and len(unclear := odd.filter(cells[odd].str.contains(_COMMA))):
            cause = "could hold a decimal comma or thousands; add --decimal comma or point"
            raise UnclearCellError(unclear[0], cells[unclear[0]], cause)
        if self.mark == "comma":
            numbers = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
            pointed = cells.str.contains(".", literal=True)
            odd = (numbers.is_null() & cells.is_not_null() | pointed).arg_true()
        if len(odd):
            numbers = numbers.scatter(odd, _decorated(cells.gather(odd), self.mark or "point"))
        return np.asarray(numbers)


def joined(columns: list[FieldValues]) -> pl.Series:
    """A wide table's columns, one after the other."""
    series = [as_series(column) for column in columns]
    kind = pl.String if any(x.dtype == pl.String for x in series) else pl.Float64
    return pl.concat([x if x.dtype == kind else x.cast(kind) for x in series], rechunk=True)


def ratio_parts(cells: FieldValues) -> tuple[pl.Series, pl.Series]:
    text = as_series(cells).cast(pl.String).str.replace(r"(?i)\s*(:|/|-?for-?)\s*", ":")
    new, old = text.str.splitn(":", 2).struct.unnest()
    return new, old.fill_null("1")


def _bare(cells: pl.Series) -> pl.Series:
    """Without currency signs, and without the spaces and apostrophes between thousands."""
    text = cells.str.normalize("NFKC").str.replace("−", "-", literal=True).str.strip_chars()
    text = text.str.replace(r"^([-(]?)\s*\p{Sc}\s*|\s*\p{Sc}$", "$1")
    return text.str.replace_all(r"[ '\u2019](\d{3})\b", "$1")


def _shows(cells: pl.Series, name: str) -> pl.Series:
    """The cells that can only be using this mark for decimals, as in `1,5` or `1.234,567`."""
    mark, other = _MARKS[name]
    return cells.str.contains(
        rf"{mark}(\d\d?|\d{{4,}})(\D?$|[eE ])|(\b0|\d{{4}}|{other}\d{{3}}){mark}\d"
    )


def _mark_in(cells: pl.Series) -> str | None:
    votes = {name: _shows(cells, name).sum() for name in _MARKS}
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def _by_own_mark(cells: pl.Series) -> pl.Series:
    unclear = cells.str.contains(_COMMA) & ~_shows(cells, "point")
    pointed = _decorated(cells, "point").set(unclear, None)
    return _decorated(cells, "comma").zip_with(unclear & _shows(cells, "comma"), pointed)


def _decorated(cells: pl.Series, mark: str) -> pl.Series:
    decimal, thousands = _MARKS[mark]
    text = _bare(cells).str.replace(r"^\((.*)\)$|^(.*)-$", "-$1$2")
    digits = rf"(\d*|[1-9]\d?\d?({thousands}\d\d\d?)*{thousands}\d{{3}})"
    sound = text.str.contains(rf"^[-+]?{digits}({decimal}\d*)?([eE][-+]?\d+)? ?%?$")
    plain = text.str.replace_all(f"{thousands}| ", "").str.replace(decimal, ".")
    numbers = plain.str.replace("%", "e-2").cast(pl.Float64, strict=False)
    return numbers.set(~sound, None)
