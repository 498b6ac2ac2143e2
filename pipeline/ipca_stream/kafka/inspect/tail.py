"""The messages of our topics, as flat rows."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import chain
from threading import Event
from typing import Any, Literal

import msgspec
from confluent_kafka import KafkaException, Message

from ipca_stream.core.errors import InputError, SettingsError
from ipca_stream.kafka import topics
from ipca_stream.kafka.clients import BrokerError, connect, explain
from ipca_stream.kafka.consume.reader import KafkaReader, Reader
from ipca_stream.kafka.registry import Registry
from ipca_stream.kafka.topics import Place
from ipca_stream.kafka.universes import Universe
from ipca_stream.kafka.wire.format import FRAME
from ipca_stream.model.events import SPLIT_FIELDS
from ipca_stream.settings import Settings

Row = dict[str, Any]
Subject = Literal["residuals", "models", "dead-letters", "late-ticks"]

_NOT_IN_A_ROW = "v", "part", "parts", "factor_ids", "factor_returns"


def tail(
    settings: Settings, subject: Subject, start: str, follow: bool, stop: Event
) -> Iterator[Row]:
    """Without `follow`, it ends at what was committed when it began."""
    if not settings.output_topic:
        raise SettingsError("name the topic of residuals, with --output-topic")
    topic = settings.output_topic + f".{subject}" * (subject != "residuals")
    group = settings.group or f"ipca-stream.{settings.output_topic}"
    admin, universe = connect(settings), Universe("", settings, (), settings.output_topic, group)
    try:
        places = [(topic, number) for number in range(topics.partition_count(admin, topic))]
        if not places:
            raise BrokerError(f"there is no topic {topic}; check --output-topic")
        with closing(KafkaReader(universe, admin)) as reader:
            decoder = _Decoder(settings)
            for message in _messages(reader, places, start, follow, stop):
                rows = _ROWS[subject](message, decoder)
                yield from (row for row in rows if settings.universe in (None, row["universe"]))
    except KafkaException as error:
        raise BrokerError(f"topic {topic}: {explain(error)}") from None
    except (msgspec.DecodeError, EOFError, LookupError, TypeError):
        raise InputError(f"topic {topic} holds a message that `run` did not write") from None


def _messages(
    reader: Reader, places: list[Place], start: str, follow: bool, stop: Event
) -> Iterator[Message]:
    reached = dict(zip(places, reader.start_offsets(places, start), strict=True))
    ends = dict(zip(places, reader.stable_offsets(places), strict=True))
    reader.start(reached)
    while not stop.is_set() and (follow or any(reached[x] < ends[x] for x in places)):
        read = reader.read(0.1)
        for place, messages in read.messages.items():
            yield from messages
            reached[place] = (messages[-1].offset() or 0) + 1
        reached |= read.ends


class _Decoder:
    """Gives an Avro message as it would have been in JSON."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._readers: dict[int, Callable[[bytes], Any]] = {}
        self._parts: dict[bytes | None, list[Row]] = defaultdict(list)

    def decode(self, message: Message) -> Any:
        value = message.value() or b""
        if not value.startswith(b"\0") or len(value) < FRAME.size:
            return msgspec.json.decode(value)
        (number,) = FRAME.unpack_from(value)
        if number not in self._readers:
            with Registry(self._settings) as registry:
                from ipca_stream.kafka.wire.own_avro import avro_reader

                if (schema := registry.schema(number)) is None:
                    raise InputError(f"{registry.name} has no schema {number}; check its URL")
            self._readers[number] = avro_reader(schema.text)
        record = msgspec.to_builtins(self._readers[number](value))
        return {name: x for name, x in record.items() if name != "date" or x}

    def whole_event(self, message: Message) -> Row | None:
        """None until its last part, and for one whose first parts came before the start."""
        part = self.decode(message)
        parts = self._parts[message.key()]
        parts[:] = [*parts, part] if part.get("part") else [part]
        if len(parts) < part.get("parts", 1):
            return None
        return {**part, **{x: [*chain(*(y[x] for y in parts))] for x in part.keys() & SPLIT_FIELDS}}


def _residuals(message: Message, decoder: _Decoder) -> Iterator[Row]:
    bar = {name: x for name, x in decoder.decode(message).items() if name not in _NOT_IN_A_ROW}
    columns = {name: cells for name, cells in bar.items() if isinstance(cells, list)}
    for cells in zip(*columns.values(), strict=True) if columns else [()]:
        yield bar | dict(zip(columns, cells, strict=True))


def _models(message: Message, decoder: _Decoder) -> Iterator[Row]:
    if (event := decoder.whole_event(message)) is None:
        return
    row = {name: event[name] for name in ("universe", "ts", "model", "k")}
    followers = dict(zip(event.get("followers", ()), event.get("leaders", ()), strict=True))
    row |= {"symbols": len(event["symbols"]), "heldout": event["heldout"][event["k"]]}
    yield row | event["drift"] | {"followers": followers}


def _dead_letters(message: Message, _: _Decoder) -> Iterator[Row]:
    headers: Any = message.headers()
    row = {name: value.decode() for name, value in headers if name != "v"}
    yield row | {"value": (message.value() or b"").decode(errors="backslashreplace")}


def _late_ticks(message: Message, decoder: _Decoder) -> Iterator[Row]:
    universe = {"universe": (message.key() or b"").decode()}
    return (universe | tick for tick in decoder.decode(message))


_ROWS = {
    "residuals": _residuals,
    "models": _models,
    "dead-letters": _dead_letters,
    "late-ticks": _late_ticks,
}
