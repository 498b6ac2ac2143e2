"""The engine's output as Arrow tables, whose text columns are dictionaries."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import pyarrow as pa

from ipca_stream.core.arrays import Flags, Floats
from ipca_stream.engine.output import Bars, Output
from ipca_stream.model.factors import ARRAY_NAMES
from ipca_stream.model.status import STATUS_NAMES

_STAMP = pa.timestamp("ns", "UTC")


def residual_table(bars: Bars) -> pa.Table:
    """One row for each symbol that ticked in each bar."""
    rows = np.diff(bars.starts)
    columns = _times(bars, rows)
    columns["symbol"] = _coded(bars.symbol, bars.names)
    columns["ret"] = _floats(bars.ret)
    columns["gap"] = _array(bars.gap, pa.int32(), bars.gap != 0)
    columns |= {name: _floats(part) for name, part in bars.parts._asdict().items()}
    columns["k"] = _array(bars.k.repeat(rows), pa.int32())
    columns["model"] = _array(bars.model.repeat(rows), pa.int32())
    columns["status"] = _coded(bars.status, STATUS_NAMES)
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def factor_table(bars: Bars) -> pa.Table:
    """One row for each bar and factor, in the order of the loadings."""
    used = np.arange(bars.factor_ids.shape[1]) < bars.k[:, None]
    columns = _times(bars, bars.k)
    columns["model"] = _array(bars.model.repeat(bars.k), pa.int32())
    columns["factor"] = _array(bars.factor_ids[used], pa.int64())
    columns["ret"] = _array(bars.factor_returns[used], pa.float64())
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def model_table(output: Output) -> pa.Table:
    """One row for each refit, from which `FactorModel.from_event` rebuilds its model."""
    from ipca_stream.model.drift.watch import Drift

    events = output.events
    models = [event.model for event in events]
    columns = {
        "ts": pa.array([event.ts for event in events], _STAMP),
        "model": pa.array([model.number for model in models], pa.int32()),
        "k": pa.array([model.k for model in models], pa.int32()),
        "symbols": pa.array([len(model.symbols) for model in models], pa.int32()),
    }
    for name in ("heldout", "raw", "eigenvalues"):
        columns[name] = _lists([getattr(model, name) for model in models])
    for field in fields(Drift):
        figures = [getattr(event.drift, field.name) for event in events]
        columns[field.name] = pa.array(figures, pa.from_numpy_dtype(field.type))
    names = pa.list_(pa.string())
    columns["followers"] = pa.array([list(model.followers) for model in models], names)
    columns["leaders"] = pa.array([list(model.followers.values()) for model in models], names)
    if output.bars.date is not None:
        columns["date"] = pa.array([event.date for event in events], pa.date32())
    columns["factor_ids"] = pa.array([model.factor_ids for model in models], pa.list_(pa.int64()))
    columns["labels"] = pa.array([model.labels for model in models], names)
    columns["names"] = pa.array([model.symbols for model in models], names)
    columns["bars_per_row"] = pa.array([model.bars_per_row for model in models], pa.int32())
    columns["noise"] = pa.array([model.noise for model in models], pa.float64())
    for name in ARRAY_NAMES:
        if name not in columns:
            columns[name] = _lists([getattr(model, name) for model in models])
    return pa.table(columns)


def _times(bars: Bars, rows: Any) -> dict[str, pa.Array]:
    columns = {"ts": _array(bars.ts.repeat(rows), _STAMP)}
    if bars.date is not None:
        columns["date"] = _array(bars.date.repeat(rows), pa.date32())
    return columns


def _lists(arrays: Sequence[Floats]) -> pa.Array:
    """A matrix is laid out row after row, since CSV could not hold a list of lists."""
    return pa.array([array.ravel() for array in arrays], pa.list_(pa.float64()))


def _array(values: Any, kind: pa.DataType, valid: Flags | None = None) -> pa.Array:
    """From buffers, since `pa.array` imports pandas, which takes longer than a small replay."""
    bits = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    dtype = float if kind == pa.float64() else f"i{kind.byte_width}"
    data = pa.py_buffer(np.ascontiguousarray(values, dtype))
    return pa.Array.from_buffers(kind, len(values), [bits, data])


def _floats(values: Any) -> pa.Array:
    return _array(values, pa.float64(), ~np.isnan(values))


def _coded(places: Any, names: Sequence[str]) -> pa.Array:
    encoded = [name.encode() for name in names]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(b"".join(encoded))]
    texts = pa.Array.from_buffers(pa.string(), len(names), buffers)
    return pa.DictionaryArray.from_arrays(_array(places, pa.int32()), texts, safe=False)
