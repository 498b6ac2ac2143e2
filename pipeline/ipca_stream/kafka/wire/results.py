"""Residuals and model events as messages, in JSON or Avro. docs/kafka.md gives the formats.

One that is too large for its topic goes in parts. Each part has every small field, and a share of
the arrays that go by symbol.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from math import ceil
from typing import Any

import numpy as np

from ipca_stream.core.arrays import Floats
from ipca_stream.engine.output import Bars, Output
from ipca_stream.kafka.universes import Universe
from ipca_stream.kafka.wire.encoding import VERSION, Record, encode_json, rfc3339
from ipca_stream.kafka.wire.format import FRAME
from ipca_stream.model.events import SPLIT_FIELDS
from ipca_stream.model.status import STATUS_NAMES

Message = dict[str, Any]
Encode = Callable[[Message], bytes]


class ResultWriter:
    def __init__(self, universe: Universe, register: Callable[[str, str], int] | None) -> None:
        """`register` gives the id of an Avro schema, for a topic."""
        self._universe, self._key = universe, universe.name.encode()
        self._by_bar = universe.settings.output_by == "bar"
        self._is_avro = universe.settings.output_format == "avro"
        schemas = {universe.output: "bar" if self._by_bar else "row", universe.models: "model"}
        self._encode: dict[str, Encode] = dict.fromkeys(schemas, encode_json)
        if self._is_avro:
            from ipca_stream.kafka.wire.own_avro import avro_writer

            assert register is not None
            self._encode = {x: avro_writer(name, x, register) for x, name in schemas.items()}

    def records(self, output: Output, confirmed: int) -> Iterator[Record]:
        """Every partition with ticks has passed `confirmed`. Later bars closed without waiting."""
        topic, bars = self._universe.output, output.bars
        for bar, ts in enumerate(bars.ts.tolist()):
            head = self._head(ts, None if bars.date is None else int(bars.date[bar]))
            head |= {"forced": ts > confirmed, "late": int(bars.late[bar])}
            head |= {"k": int(bars.k[bar]), "model": int(bars.model[bar])}
            columns = self._columns(bars, slice(bars.starts[bar], bars.starts[bar + 1]))
            if self._by_bar:
                yield from self._in_parts(topic, head | _factors(bars, bar) | columns, columns)
                continue
            for row in zip(*columns.values(), strict=True):
                message = head | dict(zip(columns, row, strict=True))
                yield Record(topic, message["symbol"].encode(), self._encode[topic](message))
        for event in output.events:
            message = self._head(event.ts, event.date) | event.model.to_event()
            message["drift"] = asdict(event.drift)
            yield from self._in_parts(self._universe.models, message, SPLIT_FIELDS)

    def _head(self, ts: int, date: int | None) -> Message:
        head: Message = {"v": VERSION, "universe": self._universe.name}
        head["ts"] = ts // 1000 if self._is_avro else rfc3339(ts)
        if date is not None:
            head["date"] = date if self._is_avro else str(np.datetime64(date, "D"))
        return head

    def _columns(self, bars: Bars, rows: slice) -> dict[str, list[Any]]:
        return {
            "symbol": list(map(bars.names.__getitem__, bars.symbol[rows].tolist())),
            "ret": self._numbers(bars.ret[rows]),
            "gap": [gap or None for gap in bars.gap[rows].tolist()],
            **{name: self._numbers(part[rows]) for name, part in bars.parts._asdict().items()},
            "status": list(map(STATUS_NAMES.__getitem__, bars.status[rows].tolist())),
        }

    def _numbers(self, values: Floats) -> list[Any]:
        """NaN is written as null, which JSON's encoder does by itself."""
        cells = np.where(np.isnan(values), np.array(None), values) if self._is_avro else values
        return list(cells.tolist())

    def _in_parts(self, topic: str, message: Message, shared: Iterable[str]) -> list[Record]:
        """The size before compression counts, as a broker may store a batch unpacked."""
        encode, room = self._encode[topic], max(self._universe.room(topic) - len(self._key), 1)
        arrays = {name: message[name] for name in shared}
        values, most = [encode(message)], max(map(len, arrays.values()))
        while (largest := max(map(len, values))) > room and len(values) < most:
            parts = min(ceil(1.05 * len(values) * largest / room), most)
            values = [encode(message | _part(arrays, part, parts)) for part in range(parts)]
        return [Record(topic, self._key, value) for value in values]


def is_result_of(universe: str, message: bytes) -> bool:
    """In either format, a message starts with the version and the universe's name."""
    name = universe.encode()
    twice = 2 * len(name)  # Avro gives a length doubled, seven bits to a byte
    length = bytes([twice] if twice < 128 else [twice % 128 + 128, twice // 128])
    if message.startswith(b"\0"):
        return message.startswith(length + name, FRAME.size + 1)
    return b'"universe":"%s"' % name in message[:300]


def _part(arrays: dict[str, list[Any]], part: int, parts: int) -> Message:
    shares = {
        x: y[len(y) * part // parts : len(y) * (part + 1) // parts] for x, y in arrays.items()
    }
    return {"part": part, "parts": parts} | shares


def _factors(bars: Bars, bar: int) -> Message:
    used = bar, slice(bars.k[bar])
    return {
        "factor_ids": bars.factor_ids[used].tolist(),
        "factor_returns": bars.factor_returns[used].tolist(),
    }
