"""`where`: an SQL condition that tells ticks from a feed's other events.

The same field may come as text or as a number, so the condition decides each field's type:
`size > 100` reads it as a number, and `side = 'B'` as text.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, reduce
from itertools import product
from operator import and_
from typing import Any

import numpy as np
import polars as pl

from ipca_stream.core.arrays import Flags
from ipca_stream.core.errors import SettingsError
from ipca_stream.settings.values import require
from ipca_stream.ticks.values import FieldValues, as_arrow, as_series, view

_MOST_FIELDS = 8
_MOST_VALUES = 2000  # of one field, whose answers are remembered
_TYPES = {pl.Float64: 1.0, pl.String: "1", pl.Boolean: True}  # by preference, each with a sample
# Quoted text, or a name with dots, which is a nested field here but a table's column in SQL.
_DOTTED = re.compile(r"""('[^']*'|"[^"]*")|\b([A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+)""")


class Where:
    """Conditions that must all hold."""

    def __init__(self, conditions: Sequence["Condition"]) -> None:
        self._conditions = conditions
        self.names = tuple(dict.fromkeys(name for x in conditions for name in x.names))

    def keeps(self, columns: Sequence[FieldValues], broken: Flags | None) -> Flags:
        """`columns` follow `names`. As in SQL, a row whose answer is null is left out.

        A broken row that shows none of the fields is kept, so that it is reported.
        """
        series = dict(zip(self.names, map(as_series, columns), strict=True))
        kept = reduce(and_, (x.holds([series[name] for name in x.names]) for x in self._conditions))
        if broken is not None:
            kept |= broken & reduce(and_, (cells.is_null() for cells in series.values())).to_numpy()
        return kept


class Condition:
    def __init__(self, sql: str) -> None:
        try:
            self._condition = pl.sql_expr(_DOTTED.sub(lambda x: x[1] or f'"{x[2]}"', sql))
        except pl.exceptions.PolarsError as error:
            raise SettingsError(f"where: {' '.join(str(error).split())}") from None
        self.names = tuple(dict.fromkeys(self._condition.meta.root_names()))
        self._known: dict[object, bool] = {}
        count = len(self.names)
        require(0 < count <= _MOST_FIELDS, "where", sql, f"about 1 to {_MOST_FIELDS} fields")
        # Beside a default in quotes any type would pass, as SQL turns it into text.
        texts = re.findall(r"(?i)\b(?:coalesce|ifnull)\(\s*\"?([^\",]+?)\"?\s*,\s*'", sql)
        choices = ([pl.String] if name in texts else _TYPES for name in self.names)
        fitting = filter(self._fits, product(*choices))
        self._types = next(fitting, ())
        hint = "true or false for each row by itself, with text in single quotes: side = 'B'"
        require(bool(self._types), "where", sql, hint)

    def holds(self, columns: Sequence[pl.Series]) -> Flags:
        """Flags and codes have few values, so each is tested once."""
        if len(columns) > 1 or not (columns[0].dtype == pl.String or columns[0].dtype.is_integer()):
            return self._for_each(columns)
        coded = as_arrow(columns[0]).dictionary_encode()
        if len(coded.dictionary) > _MOST_VALUES:
            return self._for_each(columns)
        values, known = [*coded.dictionary.to_pylist(), None], self._known
        if not known.keys() >= set(values):
            answers = dict(
                zip(
                    values, self._for_each([pl.Series(values, dtype=columns[0].dtype)]), strict=True
                )
            )
            known = self._known = answers | known if len(known) < _MOST_VALUES else answers
        passes = np.array([known[value] for value in values], np.bool_)
        if passes[: len(values) - (not coded.null_count)].all():
            return np.ones(len(coded), np.bool_)
        return np.asarray(passes.take(view(coded.indices, np.int32, -1)))

    def _for_each(self, columns: Sequence[pl.Series]) -> Flags:
        typed = map(_typed, columns, self._types)
        return self._answers(pl.DataFrame(dict(zip(self.names, typed, strict=True))))

    def _answers(self, rows: pl.DataFrame) -> Flags:
        """A row on which the condition fails, as a cast may, is left out. Halving finds it."""
        with suppress(pl.exceptions.PolarsError):
            return np.array(rows.select(self._condition.fill_null(False)).to_series())
        if rows.height < 2:
            return np.zeros(rows.height, np.bool_)
        half = rows.height // 2
        return np.concatenate([self._answers(rows[:half]), self._answers(rows[half:])])

    def _fits(self, types: Sequence[Any]) -> bool:
        sample = pl.DataFrame(
            {x: [_TYPES[kind]] for x, kind in zip(self.names, types, strict=True)}
        )
        try:
            answer = sample.select(self._condition)
            alone = self._condition.meta.is_row_separable(schema=sample.schema)
        except pl.exceptions.PolarsError:
            return False
        return alone and answer.dtypes == [pl.Boolean]


condition = lru_cache(64)(Condition)  # finding its types takes milliseconds


def _typed(cells: pl.Series, kind: Any) -> pl.Series:
    if isinstance(cells.dtype, pl.List) and not cells.dtype.inner.is_nested():
        cells = cells.cast(pl.List(pl.String), strict=False).list.join(",")
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        cells = pl.Series(["…"] * len(cells)).set(cells.is_null(), None)
    if kind == pl.String:
        return cells.cast(pl.String).str.strip_chars()
    if cells.dtype == pl.String:
        words = (
            cells.str.strip_chars()
            .str.to_lowercase()
            .replace({"true": "1", "false": "0", "": None})
        )
        # Text that is no number is still not null, and equals no number.
        cells = words.cast(pl.Float64, strict=False).fill_null(-np.inf).set(words.is_null(), None)
    return cells.cast(kind, strict=False)
