"""Dead letters and late ticks as messages. docs/kafka.md gives the formats."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import msgspec
import numpy as np
from confluent_kafka import Message

from ipca_stream.core.arrays import Codes
from ipca_stream.kafka.universes import Universe
from ipca_stream.ticks.batch import Kind, Ticks
from ipca_stream.ticks.verdict import OUTCOMES

VERSION = 1
_LATE_TICKS = 500  # in one message, at most
_LONGEST_LATE_TICK = 1800  # bytes, with every character of its symbol escaped
_MOST_PLACES = 1000  # listed in a dead letter's header

encode_json = msgspec.json.Encoder().encode  # NaN becomes null


class Record(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None
    headers: dict[str, Any] | None = None


def dead_letter(
    universe: Universe, message: Message, reason: str, detail: str, places: Sequence[int]
) -> Record:
    """The message as it came, cut to fit its topic.

    `places` are its rejected ticks, and the reason is the first one's.
    """
    headers = {
        "v": VERSION,
        "universe": universe.name,
        "topic": message.topic(),
        "partition": message.partition(),
        "offset": message.offset(),
        "reason": reason,
        "detail": detail[:500],
        "rejected": len(places),
        "places": ",".join(map(str, places[:_MOST_PLACES])),
    }
    texts = {name: str(value) for name, value in headers.items()}
    key, value = message.key(), message.value()
    room = universe.room(universe.dead_letters) - sum(len(x.encode()) for x in texts.values())
    room = max(room, 0)
    if (size := len(key or b"") + len(value or b"")) > room:
        texts["cut"] = str(size)
        key = key and key[: room // 2]
        value = value and value[: room - len(key or b"")]
    return Record(universe.dead_letters, key, value, texts)


def late_records(universe: Universe, ticks: Ticks, outcomes: Codes) -> Iterator[Record]:
    """Arrays of ticks in the form that `run` reads, each with what became of it."""
    kinds = np.full(len(ticks), ticks.kind).tolist()
    columns = (
        ticks.ts.tolist(),
        ticks.symbol.tolist(),
        ticks.value.tolist(),
        kinds,
        outcomes.tolist(),
    )
    late = (
        {"ts": rfc3339(ts), "symbol": ticks.names[symbol], Kind(kind).name.lower(): value}
        | {"outcome": OUTCOMES[outcome]}
        for ts, symbol, value, kind, outcome in zip(*columns, strict=True)
    )
    count = min(universe.room(universe.late_ticks) // _LONGEST_LATE_TICK, _LATE_TICKS)
    while some := list(islice(late, max(count, 1))):
        yield Record(universe.late_ticks, universe.name.encode(), encode_json(some))


def rfc3339(ts: int) -> str:
    unit: Any = "s" if ts % 10**9 == 0 else "ms" if ts % 10**6 == 0 else "ns"
    return str(np.datetime_as_string(np.datetime64(ts, "ns"), unit, "UTC"))
