"""Parquet, Arrow and frames in memory: the sources whose columns have types."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ipca_stream.core.durations import DAY, MINUTE
from ipca_stream.core.errors import InputError
from ipca_stream.core.stores import is_remote
from ipca_stream.files.formats.streams import File, open_bytes, open_native, reading
from ipca_stream.files.table import SAMPLE_ROWS, WHOLE, Chunk, Column, Holds, Part, text_column
from ipca_stream.files.vocabulary import SYMBOL, key
from ipca_stream.ticks.epochs import NANOSECONDS
from ipca_stream.ticks.fields import Fields
from ipca_stream.ticks.values import as_series, is_text, view

_CELLS = 1 << 20  # in one chunk
_INT96: dict[str, Any] = {"coerce_int96_timestamp_unit": "us"}  # so that year 9999 cannot wrap
_UTC = pa.timestamp("us", "UTC")


class _ArrowTable:
    unit = "row"
    flaw = ""
    has_open_fields = False
    lines_read = 0

    def __init__(self, name: str, path: Path | None, schema: pa.Schema, head: Any) -> None:
        self.name, self.path = name, path
        self.columns: Sequence[Column] = [
            _column(field, None if head is None else head.column(at).slice(0, SAMPLE_ROWS))
            for at, field in enumerate(schema)
        ]

    def _batches(self, wanted: Sequence[str]) -> Iterator[tuple[pa.RecordBatch, float]]:
        raise NotImplementedError

    def chunks(self, fields: Fields, part: Part = WHOLE) -> Iterator[Chunk]:
        """The first part has it all."""
        wanted = fields.names
        row, step = 1, _chunk_rows(wanted)
        for batch, done in () if part.number else self._batches(wanted):
            for at in range(0, len(batch), step):
                yield _chunk(batch.slice(at, step), wanted, row + at, done)
            row += len(batch)


class FrameTable(_ArrowTable):
    def __init__(self, frame: Any, name: str) -> None:
        library = type(frame).__module__.partition(".")[0]
        try:
            if library == "pandas":
                frame = pa.Table.from_pandas(frame if frame.ndim == 2 else frame.to_frame())
            elif library == "polars":
                frame = frame.lazy().collect().to_arrow()
        except (pa.ArrowException, ValueError, TypeError) as error:
            raise InputError(f"{name}: each column needs one name and one type: {error}") from None
        self._table = frame
        super().__init__(name, None, frame.schema, frame)

    def _batches(self, wanted: Sequence[str]) -> Iterator[tuple[pa.RecordBatch, float]]:
        table, step = self._table.select(wanted), _chunk_rows(wanted)
        for at in range(0, len(table), step):
            for batch in table.slice(at, step).combine_chunks().to_batches():
                yield batch, at / len(table)


class IpcTable(_ArrowTable):
    def __init__(self, file: File) -> None:
        self._file = file
        head = next((batch for batch, _ in self._batches(()) if len(batch)), None)
        schema = pa.schema([]) if head is None else head.schema
        super().__init__(str(file), file.inner_path, schema, head)

    def _batches(self, wanted: Sequence[str]) -> Iterator[tuple[pa.RecordBatch, float]]:
        with _seekable(self._file) as source:
            is_file = source.read(6) == b"ARROW1"
            size = source.seek(0, 2)
            source.seek(0)
            if is_file:
                reader = pa.ipc.open_file(source)
                for at in range(reader.num_record_batches):
                    yield reader.get_batch(at), (at + 1) / reader.num_record_batches
            else:
                yield from ((batch, source.tell() / size) for batch in pa.ipc.open_stream(source))


class ParquetTable(_ArrowTable):
    def __init__(self, file: File) -> None:
        self._file = file
        with _seekable(file) as source:
            parquet = pq.ParquetFile(source, pre_buffer=False, buffer_size=1 << 16, **_INT96)
            self._metadata, schema = parquet.metadata, parquet.schema_arrow
            head = next(parquet.iter_batches(SAMPLE_ROWS, use_threads=False), None)
        # Spark and Impala write these, in UTC, and they have no way to say so.
        self._in_utc = {x.path for x in self._metadata.schema if x.physical_type == "INT96"}
        super().__init__(str(file), file.inner_path, schema, head)
        self.labels: Mapping[bytes, bytes] = self._metadata.metadata or {}
        texts = {field.name for field in schema if is_text(field.type)}
        # Symbols are stored as a dictionary, and keeping that saves hashing each tick's name.
        self._coded = [
            x.name
            for x in self.columns
            if x.name in texts and (x.holds is Holds.TEXT or key(x.name) in SYMBOL)
        ]

    def chunks(self, fields: Fields, part: Part = WHOLE) -> Iterator[Chunk]:
        """A part has its share of the row groups."""
        wanted, metadata = fields.names, self._metadata
        first, end = (metadata.num_row_groups * (part.number + x) // part.of for x in (0, 1))
        row = 1 + sum(metadata.row_group(at).num_rows for at in range(first))
        with _seekable(self._file) as source:
            # Object storage is quickest asked for whole column chunks, and a disk needs no more.
            far = is_remote(self._file.path)
            options = {"pre_buffer": far, "buffer_size": 0 if far else 1 << 20} | _INT96
            parquet = pq.ParquetFile(
                source, metadata=metadata, read_dictionary=self._coded, **options
            )
            for group in range(first, end):
                for batch in parquet.iter_batches(_chunk_rows(wanted), [group], wanted, False):
                    chunk = _chunk(batch, wanted, row, (row + len(batch)) / metadata.num_rows)
                    zoned = {x: batch.column(x).cast(_UTC) for x in self._in_utc & {*wanted}}
                    yield replace(chunk, cells={**chunk.cells, **zoned}) if zoned else chunk
                    row += len(batch)


@contextmanager
def _seekable(file: File) -> Iterator[Any]:
    if file.is_compressed:
        with open_bytes(file) as (unpacked, _), TemporaryFile() as copy:
            copyfileobj(unpacked, copy)
            copy.seek(0)
            yield copy
    else:
        with reading(file), open_native(file.path) as source:
            yield source


def _chunk_rows(wanted: Sequence[str]) -> int:
    return max(_CELLS // len(wanted), 256)


def _chunk(batch: pa.RecordBatch, wanted: Sequence[str], row: int, done: float) -> Chunk:
    return Chunk({name: batch.column(name) for name in wanted}, range(row, row + len(batch)), done)


def _column(field: pa.Field, sample: Any) -> Column:
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return Column(field.name, Holds.STAMP, (), pa.types.is_date(kind), _at_midnight(sample))
    if pa.types.is_time(kind) or pa.types.is_duration(kind):
        return Column(field.name, Holds.CLOCK)
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    if sample is not None and (is_number or is_text(kind)):
        values = sample.slice(0, 9 if is_number else SAMPLE_ROWS).to_pylist()
        return text_column(field.name, (str(value) for value in values if value is not None))
    return Column(field.name, Holds.TEXT)


def _at_midnight(sample: Any) -> bool:
    if sample is None or not getattr(sample.type, "tz", None) or not len(sample):
        return False
    stamps = sample.combine_chunks() if isinstance(sample, pa.ChunkedArray) else sample
    counts = view(stamps, np.int64, 0) * NANOSECONDS[stamps.type.unit]
    if (counts % (15 * MINUTE)).any():  # which spares nearly all files the import of polars
        return False
    if stamps.type.tz == "UTC":
        return not (counts % DAY).any()
    return bool((as_series(stamps).dt.time().to_physical() == 0).all())
