"""The files that `ipca-stream bars` writes: one day's thinned ticks, as Parquet."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from ipca_stream.core.durations import duration_text
from ipca_stream.core.errors import InputError
from ipca_stream.files.table import Part, Table
from ipca_stream.market.thinning import Grain
from ipca_stream.settings import Settings
from ipca_stream.ticks.batch import NO_ID, NO_TIME, Kind, Ticks
from ipca_stream.ticks.fields import Fields
from ipca_stream.ticks.symbols import read_symbols
from ipca_stream.ticks.values import Zoneless, view

VERSION = 1
_LABEL = b"ipca_stream.bars"
_COLUMNS = ("ts", "symbol", "value", "kind", "ticks")


class Making(msgspec.Struct, frozen=True):
    """What a replay must agree with, to get what it would from the ticks."""

    version: int
    grain: int
    returns: str
    stamps: str
    timezone: str | None  # in which dates, and times that named no zone, were placed
    zoneless: Zoneless = Zoneless.NOT


def kept_table(ticks: Ticks, making: Making, batch: int) -> pa.Table:
    """`batch` tells the rows of one run of `bars` from those of others."""
    used, places = np.unique(ticks.symbol, return_inverse=True)
    names = pa.array([ticks.names[at] for at in used.tolist()], pa.string())
    columns = {
        "ts": pa.array(ticks.ts, pa.timestamp("ns", "UTC")),
        "symbol": pa.DictionaryArray.from_arrays(places.astype(np.int32), names),
        "value": ticks.value,
        "kind": np.full(len(ticks), ticks.kind, np.uint8),
        "ticks": np.ones(len(ticks), np.int64) if ticks.counts is None else ticks.counts,
        "id": pa.nulls(len(ticks), pa.int64()) if ticks.ids is None else ticks.ids,
        "batch": np.full(len(ticks), batch, np.int32),
    }
    return pa.table(columns, metadata={_LABEL: msgspec.json.encode(making)})


def is_kept_schema(schema: pa.Schema) -> bool:
    return _LABEL in (schema.metadata or {})


def holds_kept_bars(table: Table) -> bool:
    return _LABEL in getattr(table, "labels", ())


def kept_ticks(
    table: Any, part: Part, grain: Grain | None, settings: Settings
) -> Iterator[tuple[Ticks, float]]:
    """Each batch, with the share of the file that is read."""
    _refuse_mismatch(table.name, table.labels[_LABEL], grain, settings)
    has_ids = any(column.name == "id" and column.sample for column in table.columns)
    for chunk in table.chunks(Fields((), tested=_COLUMNS + ("id",) * has_ids), part):
        cells = chunk.cells
        kinds = view(cells["kind"], np.uint8, 0)
        ticks = Ticks(
            view(cells["ts"], np.int64, NO_TIME),
            *read_symbols([cells["symbol"]]),
            view(cells["value"], np.float64, np.nan),
            kinds if kinds.any() else Kind.PRICE,
            view(cells["id"], np.int64, NO_ID) if has_ids else None,
            view(cells["ticks"], np.int64, 1),
        )
        yield ticks, chunk.done


def _refuse_mismatch(name: str, label: bytes, grain: Grain | None, settings: Settings) -> None:
    if msgspec.json.decode(label)["version"] > VERSION:
        raise InputError(f"{name}: a later release wrote these bars; upgrade ipca-stream")
    making = msgspec.json.decode(label, type=Making)
    if grain and grain.length % making.grain:
        length = duration_text(making.grain)
        raise InputError(
            f"{name}: it keeps one price in {length}, so --bar must be a multiple of that"
        )
    for setting in ("returns", "stamps", "timezone"):
        if (made := getattr(making, setting)) != getattr(settings, setting) and made is not None:
            raise InputError(
                f"{name}: these bars were made with --{setting} {made}; give that here too"
            )
    is_assumed = making.zoneless is Zoneless.ASSUMED and settings.calendar
    if making.timezone is None and ((making.zoneless and settings.timezone) or is_assumed):
        raise InputError(f"{name}: its stamps named no zone; make the bars again with --timezone")
    for setting in ("where", "columns", "vendor", "percent"):
        if getattr(settings, setting):
            raise InputError(f"{name}: its rows have been read already; leave out --{setting}")
