"""Writing tables as Parquet, CSV or JSON Lines, whole or not at all."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from ipca_stream.core.atomic import atomic_path
from ipca_stream.core.errors import IpcaError
from ipca_stream.core.stores import shown

if TYPE_CHECKING:
    import polars as pl

_FORMATS = {".parquet": "parquet", ".pq": "parquet", ".csv": "csv"}
_FORMATS |= {".jsonl": "json", ".ndjson": "json"}
_ROWS, _BYTES = 1 << 17, 32 << 20  # written at a time, whichever comes first


@contextmanager
def table_writer(path: Path) -> Iterator[Callable[[Any], None]]:
    """Gives a function to call at least once, with polars or Arrow tables of one schema.

    The path is checked on entry. Writing goes on behind the caller's work.
    """
    form = format_of(path)
    with atomic_path(path) as draft, ExitStack() as stack:
        sink = _Sink(path, form, stack.enter_context(pa.OSFile(bytes(draft), "wb")), stack)
        yield sink.add
        sink.finish()


def format_of(path: Path) -> str:
    if path.suffix.lower() not in _FORMATS:
        raise IpcaError(f"{shown(path)}: the name must end in .parquet, .csv or .jsonl")
    return _FORMATS[path.suffix.lower()]


def as_frame(table: Any) -> "pl.DataFrame":
    import polars as pl

    return pl.DataFrame(table).with_columns(pl.col(pl.Categorical).cast(pl.String))


class _Sink:
    def __init__(self, path: Path, form: str, file: pa.OSFile, stack: ExitStack) -> None:
        self._path, self._form, self._file = path, form, file
        self._thread = ThreadPoolExecutor(1)
        stack.callback(self._close)
        self._parquet: pq.ParquetWriter | None = None
        self._writing: Future[None] | None = None
        self._waiting: list[pa.Table] = []
        self._rows = self._bytes = 0

    def add(self, table: Any) -> None:
        self._waiting.append(table if isinstance(table, pa.Table) else table.to_arrow())
        self._rows += len(table)
        self._bytes += self._waiting[-1].get_total_buffer_size()
        if self._rows >= _ROWS or self._bytes >= _BYTES:
            self._hand_over()

    def finish(self) -> None:
        if self._waiting:
            self._hand_over()
        self._wait()
        if self._parquet:
            self._writing = self._thread.submit(self._parquet.close)
            self._wait()

    def _hand_over(self) -> None:
        self._wait()
        table, self._waiting = pa.concat_tables(self._waiting), []
        self._rows = self._bytes = 0
        self._writing = self._thread.submit(self._write, table)

    def _write(self, table: pa.Table) -> None:
        (self._write_parquet if self._form == "parquet" else self._write_text)(table)
        os.fsync(self._file.fileno())  # here it overlaps with the work; at the end it would not

    def _wait(self) -> None:
        try:
            if self._writing:
                self._writing.result()
        except OSError as error:
            raise IpcaError(f"{self._path}: cannot write there: {error}") from None

    def _close(self) -> None:
        self._thread.shutdown()
        if self._parquet:
            with suppress(OSError):  # only after a failure, when the draft is thrown away
                self._parquet.close()

    def _write_parquet(self, table: pa.Table) -> None:
        if self._parquet is None:
            # Floats neither repeat nor compress. Without Arrow's schema, text reads back as text.
            coded = [x.name for x in table.schema if not pa.types.is_floating(x.type)]
            self._parquet = pq.ParquetWriter(
                self._file,
                table.schema,
                compression="none",
                use_dictionary=coded,
                write_statistics=table.column_names[:1],
                write_batch_size=1 << 14,
                store_schema=False,
            )
        self._parquet.write_table(table.unify_dictionaries().combine_chunks())

    def _write_text(self, table: pa.Table) -> None:
        import polars as pl

        frame = as_frame(table)
        frame = frame.with_columns(_rfc_3339(x) for x in frame if x.dtype == pl.Datetime)
        if self._form == "json":
            frame.write_ndjson(self._file)
            return
        # A spreadsheet would run text that starts like a formula.
        texts = pl.col(pl.String).str.replace(r"^(\s*[-=+@]|[\t\r])", "'$1")
        lists = (
            pl.col(pl.List(pl.Float64), pl.List(pl.Int64)).cast(pl.List(pl.String)).list.join(",")
        )
        frame = frame.with_columns(_as_json(x) for x in frame if x.dtype == pl.List(pl.String))
        frame = frame.with_columns(texts, ("[" + lists + "]").name.keep())
        frame.write_csv(self._file, include_header=self._file.tell() == 0)


def _as_json(lists: "pl.Series") -> "pl.Series":
    import polars as pl

    texts = [msgspec.json.encode(names).decode() for names in lists.to_list()]
    return pl.Series(lists.name, texts, pl.String)


def _rfc_3339(stamps: "pl.Series") -> "pl.Series":
    """Each bar's stamp is spelled once, which is far quicker than once a row."""
    runs = stamps.rle().struct.field("value")
    return runs.dt.strftime("%Y-%m-%dT%H:%M:%S%.fZ").gather(stamps.rle_id()).alias(stamps.name)
