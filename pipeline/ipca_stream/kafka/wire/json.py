"""Ticks, heartbeats and corporate actions in JSON messages."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ipca_stream.kafka.wire.format import Batch, unreadable
from ipca_stream.ticks.actions import Action
from ipca_stream.ticks.batch import Kind
from ipca_stream.ticks.fields import Fields
from ipca_stream.ticks.json_fields import JsonParser
from ipca_stream.ticks.reading import FieldReader
from ipca_stream.ticks.verdict import Outcome

if TYPE_CHECKING:  # it imports polars
    from ipca_stream.ticks.where import Where

LONGEST_MESSAGE = 16 << 20  # bytes
MOST_VALUES = 1_000_000  # in one message, counted by its commas
_LONG_BATCH = 1 << 20  # bytes, past which a batch is halved, to bound the memory


class JsonFormat:
    starts: tuple[bytes, ...] = ()  # it takes whatever no other format claims, and tombstones

    def __init__(self, fields: Fields, reader: FieldReader, where: "Where | None") -> None:
        self._parser, self._reader, self._where = JsonParser(fields), reader, where

    def decode(self, messages: Sequence[Any]) -> Iterator[Batch]:
        if len(messages) == 1 and (size := len(text := messages[0] or b"")) > _LONG_BATCH:
            if size > LONGEST_MESSAGE or text.count(b",") > MOST_VALUES:
                limit = f"{LONGEST_MESSAGE >> 20} MiB or {MOST_VALUES:,} values"
                yield unreadable(Outcome.TOO_LARGE, f"the message has over {limit}; split it")
            else:
                yield self._batch(messages)
        elif sum(map(len, filter(None, messages))) > _LONG_BATCH:
            yield from self.decode(messages[: len(messages) // 2])
            yield from self.decode(messages[len(messages) // 2 :])
        else:
            yield self._batch(messages)

    def _batch(self, messages: Sequence[Any]) -> Batch:
        cells = self._parser.parse(messages)
        ticks, left_out = self._reader.ticks(cells), None
        beats = self._parser.heartbeats(cells, np.flatnonzero(ticks.symbol < 0))
        if beats:
            kind = np.full(len(ticks), ticks.kind, np.uint8)
            kind[list(beats)] = Kind.HEARTBEAT
            ticks = replace(ticks, kind=kind)
        actions = cells.actions(np.flatnonzero(np.isnan(ticks.value)))
        if self._where:
            broken = np.isin(np.arange(len(ticks)), list(cells.faults))
            left_out = ~self._where.keeps([cells[name] for name in self._where.names], broken)
            left_out[[*beats, *actions]] = False
        ends = {place for place, says_end in beats.items() if says_end}
        faults = cells.faults | {at: x for at, x in actions.items() if isinstance(x, tuple)}
        sound = {at: x for at, x in actions.items() if isinstance(x, Action)}
        return Batch(ticks, cells.sizes, faults, ends, left_out, sound)
