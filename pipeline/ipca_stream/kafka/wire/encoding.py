"""What we write: residuals, model events and dead letters. docs/kafka.md gives the formats."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import islice
from typing import Any, NamedTuple

import msgspec
import numpy as np
from confluent_kafka import Message

from ipca_stream.core.arrays import Codes
from ipca_stream.engine.output import Bars, Output
from ipca_stream.kafka.universes import Universe
from ipca_stream.model.status import STATUS_NAMES
from ipca_stream.ticks.batch import Kind, Ticks
from ipca_stream.ticks.verdict import OUTCOMES

VERSION = 1
_LATE_TICKS = 500  # in one message
_FRAMING = (
    400  # bytes of a record and its batch, besides the key, the value and the headers' values
)
_MOST_PLACES = 1000  # listed in a dead letter's header

_encode = msgspec.json.Encoder().encode  # NaN becomes null


class Record(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None
    headers: dict[str, Any] | None = None


def output_records(universe: Universe, output: Output, confirmed: int) -> Iterator[Record]:
    """Every partition with ticks has passed `confirmed`. Later bars closed without waiting."""
    key = universe.name.encode()
    for bar, (head, columns) in enumerate(_bars(universe.name, output.bars, confirmed)):
        if universe.settings.output_by == "bar":
            yield Record(universe.output, key, _encode(head | _factors(output.bars, bar) | columns))
            continue
        for row in zip(*columns.values(), strict=True):
            message = head | dict(zip(columns, row, strict=True))
            yield Record(universe.output, message["symbol"].encode(), _encode(message))
    for event in output.events:
        message = _head(universe.name, event.ts, event.date) | event.model.to_event()
        yield Record(universe.models, key, _encode(message | {"drift": asdict(event.drift)}))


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
    room = max(
        universe.largest_dead_letter - _FRAMING - sum(len(x.encode()) for x in texts.values()), 0
    )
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
    while some := list(islice(late, _LATE_TICKS)):
        yield Record(universe.late_ticks, universe.name.encode(), _encode(some))


def rfc3339(ts: int) -> str:
    unit: Any = "s" if ts % 10**9 == 0 else "ms" if ts % 10**6 == 0 else "ns"
    return str(np.datetime_as_string(np.datetime64(ts, "ns"), unit, "UTC"))


def _head(universe: str, ts: int, date: int | None) -> dict[str, Any]:
    head = {"v": VERSION, "universe": universe, "ts": rfc3339(ts)}
    return head if date is None else head | {"date": str(np.datetime64(date, "D"))}


def _factors(bars: Bars, bar: int) -> dict[str, list[Any]]:
    used = bar, slice(bars.k[bar])
    return {
        "factor_ids": bars.factor_ids[used].tolist(),
        "factor_returns": bars.factor_returns[used].tolist(),
    }


def _bars(
    universe: str, bars: Bars, confirmed: int
) -> Iterator[tuple[dict[str, Any], dict[str, list[Any]]]]:
    for bar, ts in enumerate(bars.ts.tolist()):
        head = _head(universe, ts, None if bars.date is None else int(bars.date[bar]))
        rows = slice(bars.starts[bar], bars.starts[bar + 1])
        columns = {
            "symbol": list(map(bars.names.__getitem__, bars.symbol[rows].tolist())),
            "ret": bars.ret[rows].tolist(),
            "gap": [gap or None for gap in bars.gap[rows].tolist()],
            **{name: part[rows].tolist() for name, part in bars.parts._asdict().items()},
            "status": list(map(STATUS_NAMES.__getitem__, bars.status[rows].tolist())),
        }
        head |= {"forced": ts > confirmed, "late": int(bars.late[bar])}
        yield head | {"k": int(bars.k[bar]), "model": int(bars.model[bar])}, columns
