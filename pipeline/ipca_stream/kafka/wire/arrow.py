"""Ticks in Arrow IPC messages, each a stream or a file."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ipca_stream.kafka.wire.arrow_limits import (
    messages_of_file,
    refuse_long_shared_text,
    refuse_too_large,
)
from ipca_stream.kafka.wire.columns import ColumnReader
from ipca_stream.kafka.wire.format import Batch, unreadable
from ipca_stream.ticks.verdict import Outcome

_FILE = b"ARROW1"


class ArrowFormat:
    starts: tuple[bytes, ...] = (b"\xff\xff\xff\xff", _FILE)

    def __init__(self, reader: ColumnReader) -> None:
        self._fields, self._reader = reader.fields, reader
        self._depth = max(name.count(".") for name in self._fields.names)

    def decode(self, messages: Sequence[Any]) -> Iterator[Batch]:
        for message in messages:
            try:
                columns = self._columns(message)
                rows = max(map(len, columns.values()), default=1)
                yield self._reader.batch(columns, np.array([rows]))
            except OverflowError as error:
                yield unreadable(Outcome.TOO_LARGE, str(error))
            except TypeError as error:
                yield unreadable(Outcome.WRONG_TYPE, str(error))
            except Exception as error:  # Arrow and polars raise many kinds for a damaged batch
                yield unreadable(Outcome.MALFORMED, str(error))

    def _columns(self, message: bytes) -> dict[str, pa.Array]:
        data, is_file = pa.py_buffer(message), message.startswith(_FILE)
        list_messages = messages_of_file if is_file else pa.ipc.MessageReader.open_stream
        refuse_too_large(list_messages(data))
        table = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(data).read_all()
        table.validate(full=True)
        for _ in range(self._depth):
            table = table.flatten()
        columns = dict(zip(table.column_names, table.columns, strict=True))
        return {name: _whole(columns[name]) for name in self._fields.names if name in columns}


def _whole(column: pa.ChunkedArray) -> pa.Array:
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    refuse_long_shared_text(array)
    return array
