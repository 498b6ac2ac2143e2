"""Ticks in Protobuf. After the frame, a message says which of its schema's types it has."""

from collections.abc import Callable, Iterable, Sequence
from datetime import date
from operator import attrgetter
from typing import Any

import pyarrow as pa
from google.protobuf import message_factory
from google.protobuf.descriptor import FieldDescriptor as Field

from ipca_stream.kafka.registry import Schema
from ipca_stream.kafka.wire.columns import ColumnReader
from ipca_stream.kafka.wire.format import FRAME, Batch, unreadable
from ipca_stream.kafka.wire.proto_files import described
from ipca_stream.kafka.wire.records import RecordReader, Values, opaque
from ipca_stream.kafka.wire.sorting import read_by_kind
from ipca_stream.ticks.batch import EARLIEST, LATEST
from ipca_stream.ticks.verdict import Outcome

_Type = tuple[tuple[int, ...], int]  # the indexes of a type within others, and where the data start

_FIRST_TYPE: _Type = (0,), FRAME.size + 1
_NO_TYPE: _Type = (1 << 32,), 0
_LONGEST_HEAD = 100  # bytes
_TYPES = {
    **dict.fromkeys((Field.CPPTYPE_INT32, Field.CPPTYPE_INT64, Field.CPPTYPE_UINT32), pa.int64()),
    Field.CPPTYPE_UINT64: pa.uint64(),
    Field.CPPTYPE_FLOAT: pa.float32(),
    Field.CPPTYPE_DOUBLE: pa.float64(),
    Field.CPPTYPE_BOOL: pa.bool_(),
    Field.CPPTYPE_STRING: pa.string(),
}


def _instant(stamp: Any) -> int | None:
    ts: int = stamp.seconds * 10**9 + stamp.nanos
    return ts if EARLIEST <= ts < LATEST else None


def _decimal(number: Any) -> float:
    return float(f"{int.from_bytes(number.value, signed=True)}e{-number.scale}")


# The messages that stand for one value.
_WELL_KNOWN: dict[str, tuple[Callable[[Any], object], pa.DataType]] = {
    "google.protobuf.Timestamp": (_instant, pa.timestamp("ns", "UTC")),
    "google.type.Date": (lambda x: date(x.year, x.month, x.day), pa.date32()),
    "google.type.Decimal": (attrgetter("value"), pa.string()),
    "google.type.Money": (lambda x: (x.units * 10**9 + x.nanos) / 10**9, pa.float64()),
    "confluent.type.Decimal": (_decimal, pa.float64()),
}


class ProtobufFormat:
    def __init__(self, schema: Schema, reader: ColumnReader) -> None:
        self._file, self._reader = described(schema), reader

    def decode(self, messages: Sequence[bytes]) -> Iterable[Batch]:
        return read_by_kind(messages, list(map(_type_of, messages)), self._read)

    def _read(self, kind: _Type, messages: Sequence[bytes]) -> Iterable[Batch]:
        (first, *nested), start = kind
        try:
            descriptor = list(self._file.message_types_by_name.values())[first]
            for index in nested:
                descriptor = list(descriptor.nested_types)[index]
        except IndexError:
            detail = "the message names no type of its schema"
            return [unreadable(Outcome.MALFORMED, detail, len(messages))]
        parse = message_factory.GetMessageClass(descriptor).FromString
        records = RecordReader(_Shape(descriptor), lambda x: parse(x[start:]), self._reader)
        return records.decode(messages)


def _type_of(message: bytes) -> _Type:
    """A count and that many indexes, as zigzag varints. A count of 0 stands for the first type."""
    if message[FRAME.size : FRAME.size + 1] == b"\0":
        return _FIRST_TYPE
    numbers: list[int] = []
    number = shift = 0
    for end, byte in enumerate(message[FRAME.size : _LONGEST_HEAD], FRAME.size + 1):
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            if number & 1:  # negative
                break
            numbers.append(number >> 1)
            number = shift = 0
            if len(numbers) > max(numbers[0], 1):
                return tuple(numbers[1:]), end
    return _NO_TYPE


class _Shape:
    def __init__(self, message: Any, field: Any = None, is_item: bool = False) -> None:
        """`message` describes it unless it is a plain value; `field`, unless it is the whole."""
        self._message, self._field = message, field
        self._is_array = field is not None and field.is_repeated and not is_item
        self.hides_zero = field is not None and not field.has_presence

    def item(self) -> "_Shape | None":
        return _Shape(self._message, self._field, is_item=True) if self._is_array else None

    def field(self, key: str, records: Values) -> "tuple[_Shape, Values] | None":
        if not (field := self._message and self._message.fields_by_name.get(key)):
            return None
        if field.has_presence:
            values = [
                None if x is None or not x.HasField(key) else getattr(x, key) for x in records
            ]
        else:
            values = [None if x is None else getattr(x, key) for x in records]
        return _Shape(field.message_type, field), values

    def filled(self, record: Any) -> dict[str, Any]:
        return {field.name: value for field, value in record.ListFields()}

    def column(self, values: Values) -> pa.Array:
        message, field = self._message, self._field
        if field.type == Field.TYPE_BYTES:
            return opaque(values)
        if field.enum_type:
            names = {x.number: x.name for x in field.enum_type.values} | {None: None}
            return pa.array([names.get(x, str(x)) for x in values], pa.string())
        if message is None:
            return pa.array(values, _TYPES[field.cpp_type])
        if message.file.name == "google/protobuf/wrappers.proto":
            inner = _Shape(None, message.fields_by_name["value"])
            return inner.column([None if x is None else x.value for x in values])
        if message.full_name not in _WELL_KNOWN:
            return opaque(values)
        read, kind = _WELL_KNOWN[message.full_name]
        return pa.array([None if x is None else read(x) for x in values], kind)
