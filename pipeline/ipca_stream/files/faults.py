"""Counting a table's bad ticks, and saying what is wrong with the first of them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ipca_stream.core.arrays import Floats, Indices, Ints
from ipca_stream.files.table import Chunk, Table, quoted
from ipca_stream.settings import Settings
from ipca_stream.ticks.batch import Kind, Ticks
from ipca_stream.ticks.fields import Fields, Names
from ipca_stream.ticks.values import FieldValues, json_text
from ipca_stream.ticks.verdict import Outcome, verdict

FAULTS_SHOWN = 5
_EMPTY = "an empty cell"


class Faults:
    def __init__(self, table: Table, fields: Fields, settings: Settings) -> None:
        self.count = 0
        self.first: list[tuple[int, str]] = []  # the row, and the words that follow its number
        self._flaw, self._fields, self._settings = table.flaw, fields, settings
        seen = {column.name for column in table.columns}
        # The kinds of value that the table's first rows show.
        self.seen_values: Mapping[str, Names] = {
            role: names for role, names in fields.values.items() if seen.issuperset(names)
        } or fields.values

    def among(self, ticks: Ticks) -> Ints | None:
        """Each tick's verdict; None if all are sound, which their extremes show at once."""

        def judged(ts: Ints, symbol: Indices, value: Floats) -> Ints:
            if self._settings.returns == "simple":
                with np.errstate(all="ignore"):
                    value = np.where(ticks.kind == Kind.RETURN, np.log1p(value), value)
            return np.asarray(verdict(ts, symbol >= 0, value, ticks.kind))

        columns: list[Any] = [ticks.ts, ticks.symbol, ticks.value]
        if not len(ticks) or (
            isinstance(ticks.kind, Kind)
            and not judged(*(np.array([x.min(), x.max()]) for x in columns)).any()
        ):
            return None
        faults = judged(*columns)
        return faults if faults.any() else None

    def record(self, chunk: Chunk, faults: Ints, row: Ints, column: Ints | None = None) -> None:
        """Each tick has its `row` in the chunk, and in a wide table its `column`."""
        bad = np.flatnonzero(faults)
        self.count += len(bad)
        for x in bad[: FAULTS_SHOWN - len(self.first)]:
            at = int(row[x])
            why = self._explained(chunk, at, faults[x], None if column is None else column[x])
            self.first = list(dict.fromkeys([*self.first, (int(chunk.rows[at]), why)]))

    def _explained(self, chunk: Chunk, at: int, fault: int, column: int | None) -> str:
        if chunk.broken is not None and chunk.broken[at]:
            return f" {self._flaw}"
        fields = self._fields
        if fault == Outcome.BAD_STAMP:
            names, wanted = fields.ts, "a time"
        elif fault == Outcome.BAD_SYMBOL:
            names, wanted = fields.symbol, "a symbol"
        elif column is not None:
            names = (fields.value_names[column],)
            wanted = "a return" if fault == Outcome.BAD_RETURN else "a price"
        else:
            filled = (
                (role, names)
                for role, names in fields.values.items()
                if any(_shown(chunk.cells[name], at) != _EMPTY for name in names)
            )
            role, names = next(filled, next(iter(self.seen_values.items())))
            wanted = "a return" if role == "return" else "a price"
        cells = " and ".join(_shown(chunk.cells[name], at) for name in names)
        return f": {cells} in {columns_text(names)} is not {wanted}"


def names_text(names: Sequence[str]) -> str:
    return " and ".join(map(quoted, names))


def columns_text(names: Sequence[str]) -> str:
    return f"column{'s' * (len(names) > 1)} {names_text(names)}"


def _shown(cells: FieldValues, at: int) -> str:
    value = cells[at]
    if isinstance(value, pa.Scalar):
        is_time = isinstance(value, pa.TimestampScalar | pa.Date32Scalar)
        value = value.value if is_time else value.as_py()  # Python's dates end at year 9999
    return _EMPTY if value in (None, "") else quoted(json_text(value))
