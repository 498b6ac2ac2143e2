"""CSV and its relatives."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ipca_stream.core.arrays import Ints
from ipca_stream.core.errors import InputError
from ipca_stream.files.formats.header import find_header, split_rows
from ipca_stream.files.formats.text import Block, Text
from ipca_stream.files.table import WHOLE, Chunk, Column, Holds, NotInPartsError, Part, text_column
from ipca_stream.files.vocabulary import DATE, key
from ipca_stream.ticks.fields import Fields

_EMPTY_LINE = re.compile(rb"^[ \t,;\r]*\n", re.MULTILINE)
_MISTAKEN_STARTS = (b"\x1f", b"x", b"(", b"\xef")  # which polars takes for compression or a mark


class DelimitedTable:
    unit = "line"
    has_open_fields = False
    flaw = "has more fields than the header; a value that holds the separator needs quotes"

    def __init__(
        self, text: Text, head: Sequence[str], named: Collection[str], decimal_comma: bool
    ) -> None:
        self.name = str(text.file)
        self.path: Path | None = text.file.inner_path
        try:
            header = find_header(head, named)
        except csv.Error as error:
            raise InputError(f"{self.name}: this is not a table: {error}") from None
        self._text, self._separator, self._skip = text, header.separator, header.lines
        self._decimal_comma = decimal_comma
        self.title = "".join(head[: header.lines])
        self.ends_at_empty_line = False
        self.lines_read = 0
        self.columns: Sequence[Column] = _with_dates_apart(
            text_column(name, (row[at] for row in header.sample if at < len(row)))
            for at, name in enumerate(header.names)
        )

    def chunks(self, fields: Fields, part: Part = WHOLE) -> Iterator[Chunk]:
        if self.ends_at_empty_line and part.of > 1:
            raise NotInPartsError(f"{self.name}: it may hold several tables")
        wanted = fields.names
        place = {column.name: at for at, column in enumerate(self.columns)}
        places = [*(place[name] for name in wanted), len(self.columns)]
        types = {place[name]: kind for name, kind in self._types(fields).items()}
        scale = min(1 + len(wanted) // 3000, 4)  # each column of a block has a cost of its own
        for block in self._text.blocks(part, self._skip, True, scale):
            if end := self.ends_at_empty_line and _EMPTY_LINE.search(block.text):
                text = block.text[: end.start()]
                block = block._replace(text=text, lines=block.lines[: text.count(b"\n")])
            if block.lines:
                cells = self._split(block, places, types) if types else None
                types = types if cells else {}  # one odd cell is a sign of more
                cells = cells or self._split(block, places, {})
                cells, rows = (cells, block.lines) if cells else self._split_slowly(block, places)
                overflow, broken = cells.pop(), None
                if overflow.null_count() < len(overflow):
                    broken = (overflow.str.strip_chars().fill_null("") != "").to_numpy()
                self.lines_read = block.lines[-1]
                # Numbers are then read without a further call to polars, whose threads are busy.
                cells = [x if x.dtype == pl.String else x.to_arrow() for x in cells]
                yield Chunk(dict(zip(wanted, cells, strict=True)), rows, block.done, broken)
            if end:
                return

    def _types(self, fields: Fields) -> dict[str, Any]:
        """Those columns whose first rows hold plain numbers, which are quickest read as such."""
        samples = {x.name: " ".join(x.sample) for x in self.columns}
        types: dict[str, Any] = {}
        numbers = fields.value_names + fields.beside.get("volume", ())
        for name in () if self._decimal_comma or self._separator == ";" else numbers:
            if re.fullmatch(r"[-\d. e]*\d", samples[name]):
                types[name] = pl.Float64
        if len(fields.ts) == 1 and re.fullmatch(r"(\d{10,19} ?)++", samples[fields.ts[0]]):
            types[fields.ts[0]] = pl.Int64
        texts = {*fields.symbol, *fields.tested}
        return {name: kind for name, kind in types.items() if name not in texts}

    def _split(
        self, block: Block, places: Sequence[int], types: Mapping[int, Any]
    ) -> list[pl.Series] | None:
        """polars is quick, but gives no line numbers, and takes only quotes that are in order."""
        if block.has_loose_quotes and f'{self._separator} "'.encode() in block.text:
            return None
        padding = block.text.startswith(_MISTAKEN_STARTS)
        with suppress(pl.exceptions.ComputeError):
            frame = pl.scan_csv(
                b"\n" + block.text if padding else block.text,
                has_header=False,
                separator=self._separator,
                schema={str(at): types.get(at, pl.String) for at in range(len(self.columns) + 1)},
                truncate_ragged_lines=True,
                missing_columns="insert",
                extra_columns="ignore",
            )
            cells = frame.select(map(str, places)).collect()
            cells = cells[1:] if padding else cells
            if cells.height == len(block.lines):
                return cells.get_columns()
        return None

    def _split_slowly(self, block: Block, places: Sequence[int]) -> tuple[list[pl.Series], Ints]:
        text = io.StringIO(block.text.decode(), newline=None)
        reader = split_rows(text, self._separator, strict=True)
        rows, starts = [], [block.lines.start]
        try:
            for row in reader:
                rows.append([row[at] or None if at < len(row) else None for at in places])
                starts.append(block.lines.start + reader.line_num)
        except csv.Error:
            raise InputError(
                f"{self.name} line {starts[-1]:,}: a quote is not closed where its field ends; "
                "mend or remove it"
            ) from None
        columns = [pl.Series(cells, dtype=pl.String) for cells in zip(*rows, strict=True)]
        return columns, np.array(starts[:-1])


def _with_dates_apart(columns: Iterator[Column]) -> list[Column]:
    """A table with a column of dates for each symbol may give them all one name."""
    uses: Counter[str] = Counter()
    apart = []
    for column in columns:
        repeats = uses[column.name] if column.holds is not Holds.TEXT else 0
        is_date = repeats and (column.holds is Holds.STAMP or key(column.name) in DATE)
        apart.append(replace(column, name=f"{column.name}.{repeats}") if is_date else column)
        uses[column.name] += 1
    return apart
