"""Messages of any format in, batches of ticks out."""

import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any

from ipca_stream.kafka.wire.arrow import ArrowFormat
from ipca_stream.kafka.wire.columns import ColumnReader
from ipca_stream.kafka.wire.format import Batch, WireFormat
from ipca_stream.kafka.wire.framed import FindSchema, FramedFormat
from ipca_stream.kafka.wire.json import JsonFormat
from ipca_stream.settings import Settings
from ipca_stream.ticks.fields import RECORD_TIME, message_fields
from ipca_stream.ticks.reading import FieldReader, where_of
from ipca_stream.ticks.vendors import message_vendor, with_vendor


class MessageDecoder:
    def __init__(self, settings: Settings) -> None:
        vendor = message_vendor(settings)
        settings, where = with_vendor(settings, vendor), where_of(settings, vendor)
        fields = message_fields(settings.columns, where.names if where else ())
        parts = fields, FieldReader(fields, settings, None, vendor), where
        self.lacks_stamps = fields.ts == (RECORD_TIME,)  # so the records' own must serve
        self.checksum = 0  # of all messages since it was last reset
        self._json, columns = JsonFormat(*parts), ColumnReader(*parts)
        self._framed = FramedFormat(self._json.decode, columns)
        self._others: list[WireFormat] = [ArrowFormat(columns)]
        self._other_starts = tuple(start for each in self._others for start in each.starts)

    def decode(self, messages: Sequence[Any], find: FindSchema | None = None) -> Iterator[Batch]:
        """`messages` are the records' values: bytes, or None for a tombstone."""
        joined = b"".join(filter(None, messages))
        self.checksum = zlib.crc32(joined, self.checksum)
        # A search for one byte is quickest, and nearly always settles it. JSON has no zero.
        rest = partial(self._framed.decode, find=find) if b"\0" in joined else self._json.decode
        if not any(start[:1] in joined and start in joined for start in self._other_starts):
            yield from rest(messages)
            return
        for wire_format, run in groupby(messages, self._format_of):
            yield from (wire_format.decode if wire_format else rest)(list(run))

    def _format_of(self, message: bytes | None) -> WireFormat | None:
        claiming = (each for each in self._others if message and message.startswith(each.starts))
        return next(claiming, None)
