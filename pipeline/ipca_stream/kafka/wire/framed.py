"""Messages in Schema Registry's frame: a zero byte, a schema's id, and data under that schema."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from ipca_stream.kafka.registry import Schema, needing_the_extra
from ipca_stream.kafka.wire.columns import ColumnReader
from ipca_stream.kafka.wire.format import FRAME, Batch, unreadable
from ipca_stream.kafka.wire.sorting import read_by_kind
from ipca_stream.ticks.verdict import Outcome

FindSchema = Callable[[int], Schema | None]
Decode = Callable[[Sequence[Any]], Iterable[Batch]]

LONGEST_RECORD = 4 << 20  # bytes of Avro or Protobuf, which take far more room as objects
_LONG_BATCH = 1 << 20  # bytes, past which a batch is halved, to bound the memory


class FramedFormat:
    """It also takes the plain JSON that comes among them, so that a batch stays whole."""

    def __init__(self, json: Decode, reader: ColumnReader) -> None:
        self._json, self._reader = json, reader
        self._decoders: dict[Schema, Decode] = {}

    def decode(self, messages: Sequence[Any], find: FindSchema | None) -> Iterator[Batch]:
        """`find` is None where no registry is set."""
        if len(messages) > 1 and sum(map(len, filter(None, messages))) > _LONG_BATCH:
            yield from self.decode(messages[: len(messages) // 2], find)
            yield from self.decode(messages[len(messages) // 2 :], find)
        else:
            size = FRAME.size
            frames = [x[:size] if x and not x[0] and len(x) >= size else None for x in messages]
            yield from read_by_kind(messages, frames, partial(self._read, find))

    def _read(
        self, find: FindSchema | None, frame: bytes | None, messages: Sequence[Any]
    ) -> Iterable[Batch]:
        if frame is None:
            return self._json(messages)
        (number,) = FRAME.unpack(frame)
        if find is None:
            detail = (
                f"this is Schema Registry's format, with schema {number}; give --schema-registry"
            )
        elif (schema := find(number)) is None:
            detail = f"the registry has no schema {number}; check --schema-registry"
        elif schema.kind != "JSON" and len(messages[0]) > LONGEST_RECORD:
            limit = f"the message has over {LONGEST_RECORD >> 20} MiB; split it"
            return [unreadable(Outcome.TOO_LARGE, limit)]
        else:
            if schema not in self._decoders:
                self._decoders[schema] = self._decoder(schema)
            return self._decoders[schema](messages)
        return [unreadable(Outcome.MALFORMED, detail, len(messages))]

    def _decoder(self, schema: Schema) -> Decode:
        if schema.kind == "JSON":  # it names its own fields, so the schema adds nothing
            return lambda messages: self._json([x[FRAME.size :] for x in messages])
        with needing_the_extra():
            from ipca_stream.kafka.wire.avro import AvroFormat
            from ipca_stream.kafka.wire.protobuf import ProtobufFormat

        formats: dict[str, Any] = {"AVRO": AvroFormat, "PROTOBUF": ProtobufFormat}
        try:
            decode: Decode = formats[schema.kind](schema, self._reader).decode
        except OSError:  # this machine's fault, and not the schema's
            raise
        except Exception as error:  # the libraries raise many kinds
            detail = f"its {schema.kind} schema cannot be read ({error!r})"
            return lambda messages: [unreadable(Outcome.MALFORMED, detail, len(messages))]
        return decode
