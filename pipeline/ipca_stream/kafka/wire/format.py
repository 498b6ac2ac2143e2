"""What a wire format must do. Each has a file of its own, and is listed in `decoding.py`."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from ipca_stream.core.arrays import Flags, Ints
from ipca_stream.ticks.actions import Action
from ipca_stream.ticks.batch import NO_TIME, Ticks
from ipca_stream.ticks.json_fields import Fault
from ipca_stream.ticks.verdict import Outcome

FRAME = struct.Struct(">xi")  # what starts a message of Schema Registry: a zero, and a schema's id


@dataclass(slots=True)
class Batch:
    """What cannot be read keeps its place as a blank tick, so each tick traces to its message."""

    ticks: Ticks
    sizes: Ints  # how many ticks each message holds
    faults: dict[int, Fault] = field(default_factory=dict)  # by place in `ticks`
    ends: set[int] = field(default_factory=set)  # the heartbeats that say `end`
    left_out: Flags | None = None  # by `where`
    actions: dict[int, Action] = field(default_factory=dict)  # each in the place of a tick


class WireFormat(Protocol):
    starts: tuple[bytes, ...]  # the first bytes by which its messages are known

    def decode(self, messages: Sequence[Any]) -> Iterator[Batch]:
        """Batches that cover the messages in order. Nothing in a message may make it raise."""


def unreadable(outcome: Outcome, detail: str, count: int = 1) -> Batch:
    """For messages that give no ticks at all."""
    blank = Ticks(np.full(count, NO_TIME), np.full(count, -1, np.int32), (), np.full(count, np.nan))
    return Batch(blank, np.ones(count, np.int64), dict.fromkeys(range(count), (outcome, detail)))
