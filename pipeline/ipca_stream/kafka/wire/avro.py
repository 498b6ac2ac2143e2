"""Ticks in Avro, each message under the schema that wrote it."""

import json
from collections.abc import Iterable, Sequence
from io import BytesIO
from typing import Any

import fastavro
import pyarrow as pa

from ipca_stream.kafka.registry import Schema
from ipca_stream.kafka.wire.columns import ColumnReader
from ipca_stream.kafka.wire.format import FRAME, Batch
from ipca_stream.kafka.wire.records import RecordReader, Values, opaque
from ipca_stream.ticks.values import json_text

# fastavro would make a slow object of each logical value, and knows no nanoseconds. So it is given
# the schema with the logical types under this name, and whole columns are converted here.
_LOGICAL = "ipca_stream.logical"
_UNITS = {"millis": "ms", "micros": "us", "nanos": "ns"}
_TYPES = {
    **dict.fromkeys(("int", "long"), pa.int64()),
    **dict.fromkeys(("string", "enum"), pa.string()),
    **{"float": pa.float32(), "double": pa.float64(), "boolean": pa.bool_()},
}
_TIMES = {
    **{f"timestamp-{name}": pa.timestamp(unit, "UTC") for name, unit in _UNITS.items()},
    **{f"local-timestamp-{name}": pa.timestamp(unit) for name, unit in _UNITS.items()},
    **{"date": pa.date32(), "time-millis": pa.time32("ms"), "time-micros": pa.time64("us")},
}


class AvroFormat:
    def __init__(self, schema: Schema, reader: ColumnReader) -> None:
        named: dict[str, Any] = {}
        for _, text in schema.imports:
            fastavro.parse_schema(_plain(text), named)
        plain = _plain(schema.text)
        # Only a record stays parsed from one message to the next, so anything else is put in one.
        is_record = isinstance(plain, dict) and plain["type"] == "record"
        outer = {"type": "record", "name": "_", "fields": [{"name": "value", "type": plain}]}
        parsed: Any = fastavro.parse_schema(plain if is_record else outer, named)
        self._schema = parsed
        if is_record:
            self._records = RecordReader(_Shape([parsed], named), self._parse, reader)
        else:
            shape = _Shape([parsed["fields"][0]["type"]], named)
            self._records = RecordReader(shape, lambda x: self._parse(x)["value"], reader)

    def decode(self, messages: Sequence[bytes]) -> Iterable[Batch]:
        return self._records.decode(messages)

    def _parse(self, message: bytes) -> Any:
        data = BytesIO(message[FRAME.size :])
        record = fastavro.schemaless_reader(data, self._schema)
        if data.read(1):
            raise ValueError("bytes are left over")
        return record


def _plain(text: str) -> Any:
    def renamed(part: dict[str, Any]) -> dict[str, Any]:
        if "logicalType" in part:
            part[_LOGICAL] = part.pop("logicalType"), part.get("scale", 0)
        return part

    return json.loads(text, object_hook=renamed)


class _Shape:
    """All the types that a value may have, but for null."""

    hides_zero = False

    def __init__(self, schemas: list[Any], named: dict[str, Any]) -> None:
        branches = (x for each in schemas for x in (each if isinstance(each, list) else [each]))
        types = (x if isinstance(x, dict) else named.get(x, {"type": x}) for x in branches)
        self._types, self._named = [x for x in types if x["type"] != "null"], named

    def item(self) -> "_Shape | None":
        if {x["type"] for x in self._types} != {"array"}:
            return None
        return _Shape([x["items"] for x in self._types], self._named)

    def field(self, key: str, records: Values) -> "tuple[_Shape, Values] | None":
        """A field that was renamed is still found by its alias."""
        every = [field for x in self._types for field in x.get("fields", ())]
        aliased = (x["name"] for x in every if key in x.get("aliases", ()))
        name = key if any(x["name"] == key for x in every) else next(aliased, key)
        schemas = [x["type"] for x in every if x["name"] == name]
        schemas += [x["values"] for x in self._types if x["type"] == "map"]
        if not schemas:
            return None
        values = [x.get(name) if type(x) is dict else None for x in records]
        return _Shape(schemas, self._named), values

    def filled(self, record: Any) -> dict[str, Any]:
        fields = record.items() if type(record) is dict else ()
        return {name: value for name, value in fields if value is not None}

    def column(self, values: Values) -> pa.Array:
        kinds = set(map(_kind, self._types)) or {pa.null()}
        if len(kinds) > 1:  # only plain values show which branch of a union they took
            if not kinds <= set(_TYPES.values()):
                return opaque(values)
            return pa.array(map(json_text, values), pa.string())
        if (kind := kinds.pop()) is None:
            return opaque(values)
        if not isinstance(kind, int):
            return pa.array(values, kind)
        whole = [None if x is None else int.from_bytes(x, signed=True) for x in values]
        if kind == 0:  # it may be a stamp or an id, and too long for a float
            return pa.array(whole, pa.int64())
        unit = 10**kind
        return pa.array([x and x / unit for x in whole], pa.float64())


def _kind(schema: dict[str, Any]) -> Any:
    """Arrow's type, or a decimal's scale. As Avro says, an unknown logical type is ignored."""
    logical, scale = schema.get(_LOGICAL, (None, 0))
    if logical == "decimal" and schema["type"] in ("bytes", "fixed"):
        return int(scale)
    if logical in _TIMES and schema["type"] in ("int", "long"):
        return _TIMES[logical]
    return _TYPES.get(schema["type"])
