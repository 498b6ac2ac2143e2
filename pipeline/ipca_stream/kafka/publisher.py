"""Sends historical ticks to a topic, with heartbeats, as fast as asked."""

import time
from collections.abc import Iterable, Iterator
from threading import Event
from typing import Any, Literal

import msgspec
import numpy as np
import polars as pl
from confluent_kafka import KafkaError, KafkaException, Message, Producer, murmur2

from ipca_stream.arrays import Ints
from ipca_stream.kafka import topics
from ipca_stream.kafka.clients import BrokerError, connect, explain, make, send
from ipca_stream.kafka.encoding import rfc3339
from ipca_stream.kafka.universes import check_topic_name
from ipca_stream.market.ticks import NO_TIME, Kind, Ticks
from ipca_stream.settings import Settings
from ipca_stream.settings.values import HOUR

Format = Literal["json", "arrow"]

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
        for ticks, rows, reached in _paced(batches, speed, stop, sender.slice):
            sender.ticks(ticks, rows)
            sender.heartbeat(reached)
        # `end` closes the last bar, which must stay open if the rest of it may yet be sent.
        if not stop.is_set():
            sender.heartbeat(reached, end=True)
        sender.flush()
    except KafkaException as error:
        raise BrokerError(f"topic {topic}: {explain(error)}") from None
    return sender.sent


def _partitions(settings: Settings, topic: str, wanted: int | None) -> int:
    admin = connect(settings)
    topics.create(admin, {topic: (wanted or 1, {})})
    count = topics.partition_count(admin, topic)
    if wanted not in (None, count):
        raise BrokerError(f"topic {topic} has {count} partitions; leave out --partitions {wanted}")
    return count


def _paced(
    batches: Iterable[Ticks], speed: float | None, stop: Event, most: int
) -> Iterator[tuple[Ticks, slice, int]]:
    """Slices as they fall due, each with a time that no later tick comes before."""
    reached, origin = NO_TIME, None
    for ticks in batches:
        due = np.maximum(np.maximum.accumulate(ticks.ts), reached)
        start = 0
        while start < len(ticks):
            if stop.is_set():
                return
            end, upcoming = min(start + most, len(ticks)), int(due[start])
            if speed is not None and upcoming != NO_TIME:
                if origin is None or upcoming - reached > HOUR:  # nobody wants to sit out a night
                    origin = (
                        upcoming,
                        time.monotonic() + (origin is not None) * min(1, 3600 / speed),
                    )
                    reached = upcoming
                now = origin[0] + int((time.monotonic() - origin[1]) * speed * 1e9)
                end = min(end, max(start, int(due.searchsorted(now, "right"))))
                if end == start:
                    reached = max(reached, now)
                    yield ticks, slice(0), reached
                    stop.wait(min(max((upcoming - now) / speed / 1e9, 0.01), 0.1))
                    continue
            elif speed is not None:
                end = start + 1
            reached = int(due[end - 1])
            yield ticks, slice(start, end), reached
            start = end


class _Sender:
    def __init__(self, settings: Settings, topic: str, partitions: int, format: Format) -> None:
        self.sent = 0
        self.slice = _SLICE * (partitions if format == "arrow" else 1)
        self._topic = topic
        self._partitions = partitions
        self._format = format
        self._producer = make(Producer, settings, _PRODUCER | {"on_delivery": self._delivered})
        self._failure: KafkaError | None = None
        self._names: Any = ()
        self._symbols = pl.DataFrame()

    def ticks(self, ticks: Ticks, rows: slice) -> None:
        if not len(ts := ticks.ts[rows]):
            return
        symbols = self._symbol_table(ticks)[ticks.symbol[rows] + 1]
        value = pl.Series(ticks.value[rows])
        kind = np.broadcast_to(ticks.kind, len(ticks))[rows]
        values = {
            name: value.set(pl.Series(kind != each), None)
            for name, each in (("price", Kind.PRICE), ("return", Kind.RETURN))
            if (kind == each).any()
        }
        frame = pl.DataFrame({"ts": self._stamps(ts), "symbol": symbols["symbol"], **values})
        if self._format == "arrow":
            for partition in range(self._partitions):
                self._arrow(frame.filter(symbols["partition"] == partition), partition)
        else:
            self._json(frame, symbols)
        self.sent += len(ts)

    def heartbeat(self, ts: int, end: bool = False) -> None:
        # A stamp in the future would be rejected, and its `end` with it.
        if ts != NO_TIME and (ts := min(ts, time.time_ns())):
            stamp = ts if ts >= _PLAIN_EPOCH else rfc3339(ts)
            beat = msgspec.json.encode({"ts": stamp} | ({"end": True} if end else {}))
            for partition in range(self._partitions):
                send(self._producer, self._topic, beat, partition=partition)
        self._producer.poll(0)
        self._check()

    def flush(self) -> None:
        while self._producer.flush(0.5):
            self._check()
        self._check()

    def _json(self, frame: pl.DataFrame, symbols: pl.DataFrame) -> None:
        produce, topic = self._producer.produce, self._topic
        lines = frame.write_ndjson().encode().splitlines()
        keys, partitions = symbols["symbol"].to_list(), symbols["partition"].to_list()
        for line, key, partition in zip(lines, keys, partitions, strict=True):
            try:
                produce(topic, line, key, partition)
            except BufferError:
                send(self._producer, topic, line, key=key, partition=partition)

    def _arrow(self, frame: pl.DataFrame, partition: int) -> None:
        if not len(frame):
            return
        coded = frame.with_columns(
            pl.col("symbol").cast(pl.Enum(frame["symbol"].unique().drop_nulls()))
        )
        message = coded.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest()).getvalue()
        if len(message) > _LARGEST_BATCH and len(frame) > 1:
            for half in frame.iter_slices((len(frame) + 1) // 2):
                self._arrow(half, partition)
        else:
            send(self._producer, self._topic, message, partition=partition)

    def _stamps(self, ts: Ints) -> pl.Series:
        stamps = pl.Series(ts).replace(NO_TIME, None)
        if self._format == "json" and (ts[ts != NO_TIME] >= _PLAIN_EPOCH).all():
            return stamps
        return stamps.cast(pl.Datetime("ns", "UTC"))

    def _symbol_table(self, ticks: Ticks) -> pl.DataFrame:
        """Row 0 is for ticks with no symbol. The partitions are those that Java would choose."""
        if ticks.names is not self._names or len(ticks.names) + 1 != len(self._symbols):
            self._names = ticks.names
            places = [murmur2(name.encode(), self._partitions) for name in ticks.names]
            names = pl.Series([None, *ticks.names], dtype=pl.String)
            self._symbols = pl.DataFrame({"symbol": names, "partition": [0, *places]})
        return self._symbols

    def _delivered(self, error: KafkaError | None, _: Message) -> None:
        self._failure = self._failure or error

    def _check(self) -> None:
        if self._failure:
            self._producer.purge()
            raise BrokerError(
                f"topic {self._topic}: not every tick arrived ({self._failure.str()});"
                " check the brokers, then publish again"
            )
