"""Sends historical ticks to a topic, with heartbeats, as fast as asked."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import call
from threading import Event
from typing import Any, Literal

import msgspec
import numpy as np
import pyarrow as pa
from confluent_kafka import KafkaError, KafkaException, Message, Producer, murmur2

from ipca_stream.core.arrays import Flags, Floats, Indices, Ints
from ipca_stream.kafka import topics
from ipca_stream.kafka.clients import BrokerError, connect, explain, make, send
from ipca_stream.kafka.publish.pacing import paced
from ipca_stream.kafka.registry import Registry
from ipca_stream.kafka.universes import check_topic_name
from ipca_stream.kafka.wire.encoding import rfc3339
from ipca_stream.settings import Settings
from ipca_stream.ticks.actions import Action
from ipca_stream.ticks.batch import NO_TIME, Kind, Ticks

Format = Literal["json", "arrow", "avro"]

_SLICE = 10_000  # ticks for each partition between two heartbeats, at most
_LARGEST_BATCH = 900_000  # bytes; brokers take 1 MB by default
_PLAIN_EPOCH = 10**17  # an earlier count of nanoseconds would be read as microseconds
_PRODUCER = {
    "enable.idempotence": True,  # which also keeps the order
    "compression.type": "lz4",
    "linger.ms": 5,
    "message.timeout.ms": 60_000,
    "queue.buffering.max.kbytes": 64 << 10,
    "delivery.report.only.error": True,
}


_VALUES = "price", "return"
_encode = msgspec.json.Encoder().encode
_Price, _Return = (
    msgspec.defstruct("Tick", ["ts", "symbol", "value"], rename={"value": name}, gc=False)
    for name in _VALUES
)


def publish(
    batches: Iterable[Ticks],
    settings: Settings,
    topic: str,
    partitions: int | None = None,
    speed: float | None = None,
    stop: Event | None = None,
    mock: bool = False,
    format: Format = "json",
) -> int:
    """Sends time-ordered batches at `speed` times their own pace (None: at once); gives the count.

    A missing topic is created. Bad ticks go too, so that `run` accounts for them.
    """
    check_topic_name("topic", topic)
    if mock:
        settings = settings.updated({"kafka": {"allow.auto.create.topics": True}})
    stop = stop or Event()
    try:
        sender = _Sender(settings, topic, _partitions(settings, topic, partitions), format)
        reached = NO_TIME
        for ticks, rows, reached in paced(batches, speed, stop, sender.slice):
            sender.ticks(ticks, rows)
            sender.heartbeat(reached)
        sender.flush()
        # `end` closes the last bar, which must stay open if the rest of it may yet be sent.
        if not stop.is_set():
            sender.heartbeat(reached, end=True)
            sender.flush()
    except KafkaException as error:
        raise BrokerError(f"topic {topic}: {explain(error)}") from None
    return sender.sent


def _partitions(settings: Settings, topic: str, wanted: int | None) -> int:
    admin = connect(settings)
    topics.create(admin, {topic: [{}]}, wanted or 1)
    count = topics.partition_count(admin, topic)
    if wanted not in (None, count):
        raise BrokerError(f"topic {topic} has {count} partitions; leave out --partitions {wanted}")
    return count


def _avro_writer(settings: Settings, topic: str) -> Callable[[Mapping[str, Any]], bytes]:
    with Registry(settings) as registry:
        from ipca_stream.kafka.wire.own_avro import avro_writer

        return avro_writer("tick", topic, registry.register)


def _stamp(ts: int) -> int | str | None:
    return ts if ts >= _PLAIN_EPOCH else None if ts == NO_TIME else rfc3339(ts)


class _Sender:
    def __init__(self, settings: Settings, topic: str, partitions: int, format: Format) -> None:
        self.sent = 0
        self.slice = _SLICE * (partitions if format == "arrow" else 1)
        self._topic = topic
        self._partitions = partitions
        self._send = {"json": self._json, "arrow": self._arrow, "avro": self._avro}[format]
        self._write_avro = _avro_writer(settings, topic) if format == "avro" else None
        self._producer = make(Producer, settings, _PRODUCER | {"on_delivery": self._delivered})
        self._failure: KafkaError | None = None
        self._given: Sequence[str] | None = None
        self._announced: Sequence[Action] = ()
        # By symbol; the last is for ticks that have none.
        self._names = np.array([None])
        self._places = np.zeros(1, np.int32)

    def ticks(self, ticks: Ticks, rows: slice) -> None:
        if ticks.names is not self._given or len(ticks.names) + 1 != len(self._names):
            self._given, self._names = ticks.names, np.array([*ticks.names, None], object)
            places = [murmur2(name.encode(), self._partitions) for name in ticks.names]
            self._places = np.array([*places, 0], np.int32)  # as Java's client chooses
        if ticks.actions is not self._announced:
            self._announced = ticks.actions
            for action in ticks.actions:  # always as JSON, and before the symbol's ticks
                place = murmur2(action.symbol.encode(), self._partitions)
                send(
                    self._producer, self._topic, _encode(action), key=action.symbol, partition=place
                )
        returns = np.broadcast_to(ticks.kind, len(ticks))[rows] == Kind.RETURN
        self._send(ticks.ts[rows], ticks.symbol[rows], ticks.value[rows], returns)
        self.sent += len(returns)

    def heartbeat(self, ts: int, end: bool = False) -> None:
        # A stamp in the future would be rejected, and its `end` with it.
        if ts != NO_TIME and (ts := min(ts, time.time_ns())):
            last: dict[str, Any] = {"end": True} if end else {}
            write = self._write_avro
            beat = write({"ts": ts} | last) if write else _encode({"ts": _stamp(ts)} | last)
            for partition in range(self._partitions):
                send(self._producer, self._topic, beat, partition=partition)
        self._producer.poll(0)
        self._check()

    def flush(self) -> None:
        while self._producer.flush(0.5):
            self._check()
        self._check()

    def _json(self, ts: Ints, symbol: Indices, value: Floats, returns: Flags) -> None:
        stamps = ts.tolist() if (ts >= _PLAIN_EPOCH).all() else map(_stamp, ts.tolist())
        names, kinds = (
            self._names[symbol].tolist(),
            map((_Price, _Return).__getitem__, returns.tolist()),
        )
        self._keyed(map(_encode, map(call, kinds, stamps, names, value.tolist())), names, symbol)

    def _avro(self, ts: Ints, symbol: Indices, value: Floats, returns: Flags) -> None:
        assert self._write_avro is not None
        names = self._names[symbol].tolist()
        rows = zip(ts.tolist(), names, value.tolist(), returns.tolist(), strict=True)
        ticks = (
            {"ts": None if at == NO_TIME else at, "symbol": name, _VALUES[is_return]: number}
            for at, name, number, is_return in rows
        )
        self._keyed(map(self._write_avro, ticks), names, symbol)

    def _keyed(self, lines: Iterable[bytes], names: list[Any], symbol: Indices) -> None:
        partitions = self._places[symbol].tolist()
        produce, topic = self._producer.produce, self._topic
        for line, key, partition in zip(lines, names, partitions, strict=True):
            try:
                produce(topic, line, key, partition)
            except BufferError:
                send(self._producer, topic, line, key=key, partition=partition)

    def _arrow(self, ts: Ints, symbol: Indices, value: Floats, returns: Flags) -> None:
        places = self._places[symbol]
        for partition in np.flatnonzero(np.bincount(places)).tolist():
            pending = [np.flatnonzero(places == partition)]
            while pending:
                rows = pending.pop()
                message = self._batch(ts[rows], symbol[rows], value[rows], returns[rows])
                if len(message) > _LARGEST_BATCH and len(rows) > 1:
                    pending += reversed(np.array_split(rows, 2))
                else:
                    send(self._producer, self._topic, message, partition=partition)

    def _batch(self, ts: Ints, symbol: Indices, value: Floats, returns: Flags) -> bytes:
        coded = pa.array(symbol, mask=symbol < 0).dictionary_encode()
        names = pa.array(self._names[np.asarray(coded.dictionary)], pa.string())
        columns = {
            "ts": pa.array(ts, pa.timestamp("ns", "UTC"), mask=ts == NO_TIME),
            "symbol": pa.DictionaryArray.from_arrays(coded.indices, names),
        }
        for name, absent in (("price", returns), ("return", ~returns)):
            if not absent.all():
                columns[name] = pa.array(value, mask=absent)
        batch, sink = pa.record_batch(columns), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write(batch)
        return bytes(sink.getvalue())

    def _delivered(self, error: KafkaError | None, _: Message) -> None:
        self._failure = self._failure or error

    def _check(self) -> None:
        if self._failure:
            self._producer.purge()
            raise BrokerError(
                f"topic {self._topic}: not every tick arrived ({self._failure.str()});"
                " check the brokers, then publish again"
            )
