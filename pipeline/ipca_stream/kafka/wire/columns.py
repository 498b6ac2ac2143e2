"""Ticks from typed columns, for the formats that have a schema."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ipca_stream.core.arrays import Ints
from ipca_stream.kafka.wire.format import Batch, unreadable
from ipca_stream.ticks.fields import RECORD_TIME, Fields
from ipca_stream.ticks.reading import FieldReader
from ipca_stream.ticks.values import is_text
from ipca_stream.ticks.verdict import Outcome

if TYPE_CHECKING:  # it imports polars
    from ipca_stream.ticks.where import Where


class ColumnReader:
    def __init__(self, fields: Fields, reader: FieldReader, where: "Where | None") -> None:
        self.fields, self.reader, self._where = fields, reader, where

    def batch(self, columns: Mapping[str, pa.Array], sizes: Ints) -> Batch:
        """`sizes` counts each message's rows. Raises TypeError if the columns hold no ticks."""
        left_out = None
        if RECORD_TIME in self.fields.ts:
            columns = {**columns, RECORD_TIME: pa.nulls(sizes.sum())}
        if self._where:
            tested = [columns.get(name, pa.nulls(sizes.sum())) for name in self._where.names]
            left_out = ~self._where.keeps(tested, None)
        try:
            self._check(columns)
        except TypeError as error:
            if left_out is None:
                raise
            # Another kind of event may have any columns.
            owners = np.repeat(np.arange(len(sizes)), sizes)
            misfits = unreadable(Outcome.WRONG_TYPE, str(error), len(sizes))
            return replace(misfits, left_out=~np.isin(np.arange(len(sizes)), owners[~left_out]))
        return Batch(self.reader.ticks(columns), sizes, left_out=left_out)

    def _check(self, columns: Mapping[str, pa.Array]) -> None:
        fields = self.fields
        for role, names in (("ts", fields.ts), ("symbol", fields.symbol), ("id", fields.id)):
            if absent := [name for name in names if name not in columns]:
                raise TypeError(f"no column {absent[0]}; name it with --columns {role}=NAME")
        for name in filter(columns.__contains__, fields.of_the_tick):
            if not _can_serve(kind := columns[name].type, is_stamp=name in fields.ts):
                raise TypeError(f"column {name}, of type {kind}, holds no part of a tick")


def _can_serve(kind: pa.DataType, is_stamp: bool) -> bool:
    types = pa.types
    kind = kind.value_type if types.is_dictionary(kind) else kind
    is_number = types.is_floating(kind) or types.is_integer(kind) or types.is_decimal(kind)
    is_time = is_stamp and types.is_temporal(kind) and not types.is_interval(kind)
    return bool(is_number or is_time or is_text(kind) or types.is_null(kind))
