"""A folder of thinned ticks, a file a day, which grows as the input does.

The input is taken in batches of files. Each row names its batch, and `_bars.json`, which is
written last, lists the batches that are complete. So a run that stops halfway, or a file that
has changed, costs only the rows of one batch.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ipca_stream.core.arrays import Ints
from ipca_stream.core.atomic import atomic_path, make_folder, write_whole
from ipca_stream.core.durations import DAY, duration_text
from ipca_stream.core.errors import InputError
from ipca_stream.core.stores import exists, read_whole, shown, whole_path
from ipca_stream.files.formats.streams import File, open_native, reading
from ipca_stream.files.gathering import READING, Means
from ipca_stream.files.kept_bars import VERSION, Making, is_kept_schema, kept_table
from ipca_stream.files.reader import Sources, TickReader
from ipca_stream.files.sources import expand
from ipca_stream.market.grid import dates_of, new_grid
from ipca_stream.market.thinning import grain_for
from ipca_stream.settings import Settings
from ipca_stream.ticks.batch import Ticks, chosen_ticks, no_ticks, runs_of
from ipca_stream.ticks.values import Zoneless
from ipca_stream.ticks.verdict import verdict

BATCH = 16 << 30  # bytes of input, after which the work so far is kept
_INDEX = "_bars.json"
# Stamps that rise are short as differences, and floats are quickest left as they are.
_WRITING = {
    "compression": "zstd",
    "use_dictionary": ["symbol", "kind", "ticks", "batch"],
    "column_encoding": {"ts": "DELTA_BINARY_PACKED"},
}


class _Batch(msgspec.Struct):
    number: int
    files: dict[str, tuple[int, int]]  # each one's size and time of change
    days: list[str]


class _Index(msgspec.Struct):
    version: int
    settings: dict[str, Any]
    batches: list[_Batch] = []
    zoneless: Zoneless = Zoneless.NOT


@dataclass
class Added:
    files: int = 0
    unchanged: int = 0  # files that the folder already held
    ticks: int = 0
    rows: int = 0
    days: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


def keep_bars(sources: Sources, folder: Path, settings: Settings, means: Means) -> Added:
    return _Folder(folder, settings, means).add(expand(sources))


class _Folder:
    def __init__(self, folder: Path, settings: Settings, means: Means) -> None:
        self._folder, self._settings, self._means = folder, settings, means
        self._grain = grain_for(settings.bar_ns, keep_closes=True)
        kept = self._grain.length, settings.returns, settings.stamps, settings.timezone
        self._making, self._added = Making(VERSION, *kept), Added()
        wanted = settings.values_of(READING) | {"bar": duration_text(self._grain.length)}
        self._index = _Index(VERSION, wanted)
        make_folder(folder)
        with reading(shown(folder / _INDEX)):
            if exists(folder / _INDEX):
                self._index = self._read_index(wanted)

    def add(self, files: Sequence[File]) -> Added:
        given = {_name(file): (file.size, file.changed) for file in files}
        if inside := [x for x in files if x.path.is_relative_to(whole_path(self._folder))]:
            raise InputError(f"{inside[0]}: an input lies in --out; write elsewhere")
        stale_days = set()
        for batch in list(self._index.batches):
            changed = [x for x, facts in batch.files.items() if given.get(x, facts) != facts]
            days = (self._folder / f"{day}.parquet" for day in batch.days)
            if changed or (given.keys() >= batch.files.keys() and not all(map(exists, days))):
                if absent := [name for name in batch.files if name not in given]:
                    raise InputError(
                        f"{changed[0]} has changed, so the files that were read with it must be "
                        f"given again too, such as {absent[0]}"
                    )
                self._index.batches.remove(batch)
                stale_days.update(batch.days)
        if stale_days:
            for day in sorted(stale_days):
                self._write_day(day, (), 0)
            self._write_index()
        held = {name for batch in self._index.batches for name in batch.files}
        fresh = [file for file in files if _name(file) not in held]
        self._added.files, self._added.unchanged = len(fresh), len(files) - len(fresh)
        before = np.cumsum([0, *(file.size for file in fresh)])[:-1] // BATCH
        for _, some in groupby(zip(before, fresh, strict=True), itemgetter(0)):
            self._add_batch([file for _, file in some])
        return self._added

    def _add_batch(self, files: list[File]) -> None:
        reader = TickReader(files, self._settings, self._grain, self._means)
        self._index.zoneless = max(self._index.zoneless, reader.zoneless)
        number = 1 + max((batch.number for batch in self._index.batches), default=0)
        batch = _Batch(number, {_name(x): (x.size, x.changed) for x in files}, [])
        for date, parts in groupby(self._by_date(reader), itemgetter(0)):
            batch.days.append(day := str(np.datetime64(date, "D")))
            self._write_day(day, (ticks for _, ticks in parts), number)
        if not batch.days:
            raise InputError(f"no tick can be used; {reader.faults[1][0]}")
        self._index.batches.append(batch)
        self._write_index()
        self._added.days.update(batch.days)
        self._added.notes += reader.reading_notes

    def _by_date(self, reader: TickReader) -> Iterator[tuple[int, Ticks]]:
        days = new_grid(DAY, self._settings.timezone)
        for load in reader.windows:
            ticks = load()
            faults = verdict(ticks.ts, ticks.symbol >= 0, ticks.value, ticks.kind)
            ticks = chosen_ticks(ticks, np.flatnonzero(faults == 0))
            self._added.ticks += len(ticks) if ticks.counts is None else int(ticks.counts.sum())
            self._added.rows += len(ticks)
            yield from runs_of(ticks, dates_of(days, ticks.ts))

    def _write_day(self, day: str, parts: Iterable[Ticks], number: int) -> None:
        """The day's rows of complete batches, and then these."""
        path, complete = self._folder / f"{day}.parquet", [x.number for x in self._index.batches]
        making = msgspec.structs.replace(self._making, zoneless=self._index.zoneless)
        schema, held = kept_table(no_ticks(), making, number).schema, [np.zeros(0, np.int64)]
        with (
            atomic_path(path) as draft,
            reading(shown(path)),
            pq.ParquetWriter(draft, schema, **_WRITING) as writer,
        ):
            if exists(path):
                with open_native(path) as file:
                    old = pq.ParquetFile(file)
                    if not is_kept_schema(old.schema_arrow):
                        raise InputError(f"{shown(path)}: `bars` did not write this; move it away")
                    for rows in old.iter_batches(1 << 18):
                        rows = rows.filter(pc.field("batch").isin(complete or [-1]))
                        writer.write_batch(rows)
                        held.append(_keys(rows))
            known = np.concatenate(held)
            for ticks in parts:
                table = kept_table(ticks, making, number).combine_chunks()
                if len(known) and np.isin(_keys(table.to_batches()[0]), known).mean() > 0.5:
                    raise InputError(
                        f"{shown(path)}: it has these ticks already, from a file of another name "
                        "or place; give only new files, or make the folder again"
                    )
                writer.write_table(table)

    def _read_index(self, wanted: dict[str, Any]) -> _Index:
        try:
            index = msgspec.json.decode(read_whole(self._folder / _INDEX), type=_Index)
        except msgspec.DecodeError as error:
            raise InputError(f"{shown(self._folder / _INDEX)}: it is damaged: {error}") from None
        if index.version > VERSION:
            raise InputError(
                f"{shown(self._folder)}: a later release wrote it; upgrade ipca-stream"
            )
        for name, value in index.settings.items():
            if wanted.get(name) != value:
                raise InputError(
                    f"{shown(self._folder)}: it was made with {name} = {value or 'unset'}; "
                    "give the same, or write elsewhere"
                )
        return index

    def _write_index(self) -> None:
        write_whole(self._folder / _INDEX, msgspec.json.encode(self._index))


def _keys(rows: Any) -> Ints:
    """One number for each row's symbol and stamp."""
    symbols = rows["symbol"]
    codes = np.array(list(map(hash, symbols.dictionary.to_pylist())), np.int64)
    return np.asarray(codes[symbols.indices.to_numpy()] ^ rows["ts"].cast("int64").to_numpy())


def _name(file: File) -> str:
    return shown(file.path) + (f"/{file.member}" if file.member else "")
