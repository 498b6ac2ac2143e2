"""Ticks from records that a schema describes: what Avro and Protobuf have in common.

A field's name may pass through one array, each of whose items is then a tick. A record that fills
in nothing but its stamp, and perhaps `end`, is a heartbeat. One that has no price or return, but a
split, a dividend or a new symbol, is a corporate action.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain
from typing import Any, Protocol

import msgspec
import numpy as np
import pyarrow as pa

from ipca_stream.core.arrays import Ints
from ipca_stream.kafka.wire.columns import ColumnReader
from ipca_stream.kafka.wire.format import Batch, unreadable
from ipca_stream.kafka.wire.sorting import read_by_kind
from ipca_stream.ticks.actions import Action
from ipca_stream.ticks.batch import Kind, Ticks
from ipca_stream.ticks.verdict import Outcome

Values = Sequence[Any]  # as the format's library gives them, with None for a missing one
Way = tuple[str, ...]  # the keys that lead to a field

_TICKS, _HEARTBEATS, _ACTIONS = "ticks", "heartbeats", "actions"
_OF_AN_ACTION = "split", "dividend", "new_symbol"


class Shape(Protocol):
    """What a schema says of a record, or of a field in one."""

    hides_zero: bool  # a zero cannot be told from a value that was not set

    def item(self) -> "Shape | None":
        """That of its items, if it is an array."""

    def field(self, key: str, records: Values) -> "tuple[Shape, Values] | None":
        """None if there is no such field."""

    def filled(self, record: Any) -> dict[str, Any]:
        """The fields that hold a value."""

    def column(self, values: Values) -> pa.Array: ...


class RecordReader:
    def __init__(self, shape: Shape, parse: Callable[[bytes], Any], reader: ColumnReader) -> None:
        self._shape, self._parse, self._reader = shape, parse, reader
        self._fields = fields = reader.fields
        prices = (fields.values.get(kind, ()) for kind in ("price", "quotes"))
        self._never_zero = {*fields.ts, *chain.from_iterable(prices)}

    def decode(self, messages: Sequence[bytes]) -> Iterable[Batch]:
        records, kinds = [], [_TICKS] * len(messages)
        for message in messages:
            try:
                records.append(self._parse(message))
            except Exception as error:  # the libraries raise many kinds for damaged bytes
                kinds[len(records)] = f"the message does not fit its schema ({error!r})"
                records.append(None)
        for place in self._heartbeats(records):
            kinds[place] = _HEARTBEATS
        for place in self._actions(records):
            kinds[place] = _ACTIONS
        return read_by_kind(records, kinds, self._read)

    def _heartbeats(self, records: Values) -> list[int]:
        found = self._shape.field(self._fields.sign_of_a_tick.partition(".")[0], records)
        signs = found[1] if found else [None] * len(records)
        if all(signs):
            return []
        stamp = set(self._fields.ts)
        suspects = (at for at, x in enumerate(signs) if not x and records[at] is not None)
        return [at for at in suspects if self._shape.filled(records[at]).keys() - {"end"} == stamp]

    def _actions(self, records: Values) -> list[int]:
        found = filter(None, (self._shape.field(name, records) for name in _OF_AN_ACTION))
        suspects = {at for _, values in found for at, value in enumerate(values) if value}
        priced = {name.partition(".")[0] for name in self._fields.value_names}
        return [at for at in suspects if priced.isdisjoint(self._shape.filled(records[at]))]

    def _read(self, kind: str, records: Values) -> Iterator[Batch]:
        """Any other kind says what is wrong with the messages."""
        if kind == _ACTIONS:
            yield from map(self._action, records)
            return
        if kind not in (_TICKS, _HEARTBEATS):
            yield unreadable(Outcome.MALFORMED, kind, len(records))
            return
        try:
            yield self._ticks(records) if kind == _TICKS else self._beats(records)
        except TypeError as error:  # the schema's fault, so the same for all
            yield unreadable(Outcome.WRONG_TYPE, str(error), len(records))
        except Exception as error:  # one value's, which must not take its neighbours with it
            if len(records) == 1:
                yield unreadable(Outcome.MALFORMED, str(error))
                return
            yield from self._read(kind, records[: len(records) // 2])
            yield from self._read(kind, records[len(records) // 2 :])

    def _ticks(self, records: Values) -> Batch:
        return self._reader.batch(*self._columns(self._fields.names, records))

    def _beats(self, records: Values) -> Batch:
        columns, sizes = self._columns(self._fields.ts, records)
        ts = self._reader.reader.stamps(columns)
        beats = Ticks(
            ts, np.full(len(ts), -1, np.int32), (), np.full(len(ts), np.nan), Kind.HEARTBEAT
        )
        ends = {at for at, x in enumerate(records) if self._shape.filled(x).get("end") is True}
        return Batch(beats, sizes, ends=ends)

    def _action(self, record: Any) -> Batch:
        names = self._shape.filled(record).keys() & Action.__struct_fields__
        try:
            given = {name: x[0].as_py() for name, x in self._columns(names, [record])[0].items()}
            action = msgspec.convert(given, Action, strict=False)
        except (OverflowError, TypeError, ValueError) as error:
            return unreadable(Outcome.BAD_ACTION, str(error))
        return replace(unreadable(Outcome.ACTION, ""), actions={0: action})

    def _columns(self, names: Iterable[str], records: Values) -> tuple[dict[str, pa.Array], Ints]:
        """A row for each tick, and how many of them each record holds."""
        arrays: dict[Way, Ints] = {}
        columns = {}
        for name in names:
            passed: dict[Way, Ints] = {}
            if found := self._follow(tuple(name.split(".")), records, passed):
                shape, values = found
                if shape.hides_zero and name in self._never_zero:
                    values = [value or None for value in values]
                columns[name], arrays = (_column(shape, values), bool(passed)), arrays | passed
        if len(arrays) > 1:
            raise TypeError("a tick's fields lie in more than one array; see --columns")
        sizes = next(iter(arrays.values()), np.ones(len(records), np.int64))
        owners = np.repeat(np.arange(len(records)), sizes)
        return {
            name: column.take(owners) if arrays and not is_within else column
            for name, (column, is_within) in columns.items()
        }, sizes

    def _follow(
        self, way: Way, values: Values, passed: dict[Way, Ints]
    ) -> tuple[Shape, Values] | None:
        """Notes in `passed` the lengths of the arrays on the way."""
        shape = self._shape
        for depth, key in enumerate(way):
            if item := shape.item():
                passed[way[:depth]] = np.array([len(x or ()) for x in values], np.int64)
                shape, values = item, list(chain.from_iterable(filter(None, values)))
            if not (found := shape.field(key, values)):
                return None
            shape, values = found
        return shape, values


def _column(shape: Shape, values: Values) -> pa.Array:
    """An array, such as a trade's conditions, is there for `where` to look into."""
    if not (item := shape.item()):
        return shape.column(values)
    offsets = pa.array([0, *accumulate(len(x or ()) for x in values)], pa.int32())
    items = item.column(list(chain.from_iterable(filter(None, values))))
    return pa.ListArray.from_arrays(offsets, items, mask=pa.array([x is None for x in values]))


def opaque(values: Values) -> pa.Array:
    """For a field that is no part of a tick. `where` can still ask whether it is null."""
    return pa.array([None if value is None else b"" for value in values], pa.binary())
