"""The messages of our topics, as flat rows."""

from collections.abc import Iterator
from contextlib import closing
from threading import Event
from typing import Any, Literal

import msgspec
from confluent_kafka import KafkaException, Message

from ipca_stream.core.errors import InputError, SettingsError
from ipca_stream.kafka import topics
from ipca_stream.kafka.clients import BrokerError, connect, explain
from ipca_stream.kafka.consume.reader import KafkaReader, Reader
from ipca_stream.kafka.topics import Place
from ipca_stream.kafka.universes import Universe
from ipca_stream.settings import Settings

Row = dict[str, Any]
Subject = Literal["residuals", "models", "dead-letters", "late-ticks"]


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
            for message in _messages(reader, places, start, follow, stop):
                rows = _ROWS[subject](message)
                yield from (row for row in rows if settings.universe in (None, row["universe"]))
    except KafkaException as error:
        raise BrokerError(f"topic {topic}: {explain(error)}") from None
    except (msgspec.DecodeError, LookupError, TypeError):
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


def _residuals(message: Message) -> Iterator[Row]:
    bar = msgspec.json.decode(message.value() or b"")
    bar = {name: x for name, x in bar.items() if name not in ("v", "factor_ids", "factor_returns")}
    columns = {name: cells for name, cells in bar.items() if isinstance(cells, list)}
    for cells in zip(*columns.values(), strict=True) if columns else [()]:
        yield bar | dict(zip(columns, cells, strict=True))


def _models(message: Message) -> Iterator[Row]:
    event = msgspec.json.decode(message.value() or b"")
    row = {name: event[name] for name in ("universe", "ts", "model", "k")}
    followers = dict(zip(event.get("followers", ()), event.get("leaders", ()), strict=True))
    row |= {"symbols": len(event["symbols"]), "heldout": event["heldout"][event["k"]]}
    yield row | event["drift"] | {"followers": followers}


def _dead_letters(message: Message) -> Iterator[Row]:
    headers: Any = message.headers()
    row = {name: value.decode() for name, value in headers if name != "v"}
    yield row | {"value": (message.value() or b"").decode(errors="backslashreplace")}


def _late_ticks(message: Message) -> Iterator[Row]:
    universe = {"universe": (message.key() or b"").decode()}
    return (universe | tick for tick in msgspec.json.decode(message.value() or b""))


_ROWS = {
    "residuals": _residuals,
    "models": _models,
    "dead-letters": _dead_letters,
    "late-ticks": _late_ticks,
}
