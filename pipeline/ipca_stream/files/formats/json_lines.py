"""JSON Lines, where a line is a tick or an array of ticks, and files that are one such array."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import islice
from operator import and_
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl
import pyarrow as pa

from ipca_stream.core.errors import InputError
from ipca_stream.files.formats.text import LONGEST_LINE, Text
from ipca_stream.files.table import SAMPLE_ROWS, WHOLE, Chunk, Column, Part, text_column
from ipca_stream.ticks.fields import Fields, Names
from ipca_stream.ticks.json_fields import JsonParser, Keys, with_standard_numbers
from ipca_stream.ticks.values import as_arrow, blank

_ROWS = 1 << 16


class JsonTable:
    flaw = "is not a JSON object whose fields hold text or numbers"
    has_open_fields = True

    def __init__(self, text: Text, head: Sequence[str], decimal_comma: bool) -> None:
        self._decimal_comma = decimal_comma
        self.name = str(text.file)
        self.path: Path | None = text.file.inner_path
        self._text = text
        first = next(line for line in head if line.strip())
        self._is_array = first.lstrip().startswith("[") and _records(first) == [None]
        self.unit = "item" if self._is_array else "line"
        records = (
            x for text in (self._array() if self._is_array else head) for x in _records(text)
        )
        sample: dict[Keys, list[str]] = {}
        for record in islice(records, SAMPLE_ROWS):
            for keys, value in _fields(record):
                sample.setdefault(keys, []).append("" if value is None else str(value))
        if not sample and not self._is_array:
            raise InputError(f"{self.name}: expected JSON with a tick a line, or an array of ticks")
        self.lines_read = 0
        self._keys = {".".join(keys): keys for keys in sample}
        self.columns: Sequence[Column] = [text_column(".".join(k), v) for k, v in sample.items()]

    def chunks(self, fields: Fields, part: Part = WHOLE) -> Iterator[Chunk]:
        keys = {name: self._keys.get(name, tuple(name.split("."))) for name in fields.names}
        parser = JsonParser(fields, keys)
        if self._is_array:
            if not part.number:
                yield from _as_messages(parser, fields, enumerate(self._array(), 1), 1)
            return
        # Where every line has a price that is a number, no other kind of value is looked at.
        price = next(iter(fields.values.values()), ())
        unused = [name for name in fields.value_names if name not in price + fields.tested]
        usual = {name: way for name, way in keys.items() if name not in unused}
        for block, lines, done, _ in self._text.blocks(part):
            self.lines_read = lines[-1]
            frame = _plain_lines(block, fields, usual, price) if usual else pl.DataFrame()
            if frame.height == len(lines) and not any(frame[x].has_nulls() for x in price):
                cells = frame.to_dict() | {name: frame[name].to_arrow() for name in price}
                yield Chunk(dict.fromkeys(unused, pa.nulls(len(lines))) | cells, lines, done)
                continue
            usual = {}
            # A JSON number has a decimal point, so it must not be read as text that has commas.
            frame = pl.DataFrame() if self._decimal_comma else _plain_lines(block, fields, keys)
            if frame.height == len(lines):
                yield Chunk(frame.to_dict(), lines, done)
            else:
                numbered = zip(lines, block.split(b"\n"), strict=False)
                yield from _as_messages(parser, fields, (x for x in numbered if x[1].strip()), done)

    def _array(self) -> Iterator[bytes]:
        whole = bytearray()
        for block, *_ in self._text.blocks():
            whole += block
            if len(whole) > LONGEST_LINE:
                raise InputError(f"{self.name}: an array over 256 MiB; save it as JSON Lines")
        try:
            items = msgspec.json.decode(with_standard_numbers(bytes(whole)), type=list[msgspec.Raw])
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError(f"{self.name}: {error}") from None
        return map(bytes, items)


def _plain_lines(
    block: bytes, fields: Fields, keys: Mapping[str, Keys], numbers: Names = ()
) -> pl.DataFrame:
    """The quick way. Empty unless every line is one tick, with text or numbers in its fields."""
    columns, tops = [], _top_keys(keys.values())
    for name, (top, *below) in keys.items():
        column = pl.nth(tops.index(top))
        for key in below:
            column = column.struct.field(key)
        columns.append(column.alias(name))
    try:
        lines = pl.scan_ndjson(
            block, schema=_schema(list(keys.values()), [keys[x] for x in numbers])
        )
        frame = lines.select(columns).collect()
    except pl.exceptions.PolarsError:
        return pl.DataFrame()
    # polars gives true, false, arrays and objects as text, which could pass for a symbol.
    symbols = (x for name in fields.symbol for x in as_arrow(frame[name]).unique().to_pylist())
    odd = any(x and (x in ("true", "false") or x[0] in "[{") for x in symbols)
    # A line with no value may be a heartbeat, or have its ticks in nested arrays.
    values = [frame[name] for name in fields.value_names if name in keys]
    if values and all(cells.has_nulls() for cells in values):
        odd |= reduce(and_, (cells.is_null() for cells in values)).any()
    return pl.DataFrame() if odd else frame


def _as_messages(
    parser: JsonParser, fields: Fields, texts: Iterator[tuple[int, bytes]], done: float
) -> Iterator[Chunk]:
    """Reads numbered texts as `run` would. Heartbeats are no ticks, and are left out."""
    while some := list(islice(texts, _ROWS)):
        parsed = parser.parse([text for _, text in some])
        cells, rows = dict(parsed), np.repeat([number for number, _ in some], parsed.sizes)
        broken = np.isin(np.arange(len(rows)), list(parsed.faults))
        suspects = np.flatnonzero(blank(cells[fields.sign_of_a_tick], marked=False))
        for place in parser.heartbeats(parsed, suspects):
            for name in fields.ts:
                cells[name][place] = None
        if len(rows):
            yield Chunk(cells, rows, done, broken)


def _records(line: str | bytes) -> list[Any]:
    if not line.strip():
        return []
    try:
        value = msgspec.json.decode(
            with_standard_numbers(line.encode() if isinstance(line, str) else line)
        )
    except (msgspec.DecodeError, RecursionError):
        return [None]
    return value if isinstance(value, list) else [value]


def _fields(record: Any, above: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    if isinstance(record, dict) and len(above) < 8:
        for key, value in record.items():
            yield from _fields(value, (*above, key))
    elif above and isinstance(record, list) and record and isinstance(record[0], dict):
        for item in record[:9]:
            yield from _fields(item, above)
    elif above:
        yield above, record


def _top_keys(fields: Iterable[Keys]) -> list[str]:
    return list(dict.fromkeys(keys[0] for keys in fields))


def _schema(fields: Sequence[Keys], numbers: Sequence[Keys]) -> dict[str, Any]:
    """Every other value is read as text, since feeds send numbers both ways."""
    schema: dict[str, Any] = {}
    for top in _top_keys(fields):
        below, inner = ([x[1:] for x in ways if x[0] == top] for ways in (fields, numbers))
        nested = [x for x in below if x]
        plain = pl.Float64 if inner else pl.String
        schema[top] = pl.Struct(_schema(nested, list(filter(None, inner)))) if nested else plain
    return schema
