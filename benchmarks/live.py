"""`run` and `publish` on a real broker: 500 symbols, and 50,000 ticks to a second of event time."""

import json
import os
import subprocess
import sys
import time
import venv
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import numpy as np
from confluent_kafka import Producer, TopicPartition

from benchmarks.table import Row
from ipca_stream.engine.observer import Commit, Restore
from ipca_stream.kafka.worker import group
from ipca_stream.monitor.service import Monitor
from ipca_stream.settings import Settings
from tests.brokers import Cluster, cluster, schema_registry, until
from tests.kafka.desk import Desk, frame_of, market

SECOND = 10**9
PEERS = Path(__file__).with_name("live_peers.py")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ipca-stream"
QUIX = "quixstreams==3.28.1"
# Short bars, each learned from, so that a short run holds many bars and refits.
BRISK = {"bar": "100ms", "learn_every": "100ms", "lateness": "0", "warm_up": 32}


def measure() -> Iterator[Row]:
    with cluster() as brokers:
        warm_up(brokers)
        yield from json_rows(brokers)
        yield from avro_rows(brokers)
        yield from arrow_rows(brokers)
        yield latency_row(brokers)
        yield restore_row(brokers)


def warm_up(brokers: Cluster) -> None:
    """The monitor loads or compiles its code at its first bars. A peer's start is left out too."""
    with Desk(brokers) as desk:
        ticks_a_cpu_second(desk, desk.publish(market(500, bar=SECOND).ticks(70)))


def json_rows(brokers: Cluster) -> Iterator[Row]:
    with Desk(brokers, partitions=4) as desk:
        count, row = published(desk, "json", 4, 40)
        ours, theirs = ticks_a_cpu_second(desk, count), quix(desk, 300_000)
        yield Row(
            "`run`, exactly once, one JSON tick a message",
            f"{ours:,.0f} ticks a CPU-second",
            f"Quix Streams, keeping a last price: {theirs:,.0f}",
            ours / theirs,
        )
        yield row


def avro_rows(brokers: Cluster) -> Iterator[Row]:
    with schema_registry() as registry, Desk(brokers, partitions=4) as desk:
        count, row = published(desk, "avro", 4, 20, registry=registry.url)
        ours = ticks_a_cpu_second(desk, count, schema_registry=registry.url)
        theirs = quix(desk, 200_000, registry.url)
        yield Row(
            "`run`, exactly once, one Avro tick a message",
            f"{ours:,.0f} ticks a CPU-second",
            f"Quix Streams, the same: {theirs:,.0f}",
            ours / theirs,
        )
        yield row


def arrow_rows(brokers: Cluster) -> Iterator[Row]:
    with Desk(brokers, partitions=4) as desk:
        count, row = published(desk, "arrow", 30, 300)
        ours = f"{ticks_a_cpu_second(desk, count) / 1e6:.1f} million ticks a CPU-second"
        yield Row("`run`, Arrow batches of 10,000 ticks", ours)
        yield row


def published(desk: Desk, format: str, *lengths: int, **options: str) -> tuple[int, Row]:
    source, counts, rates = market(500, bar=SECOND), [], []
    for seconds in lengths:
        batches = [source.ticks(2, per_bar=100) for _ in range(seconds // 2)]
        began = time.perf_counter()
        counts.append(desk.publish(*batches, format=format, **options))
        rates.append(f"{counts[-1] / (time.perf_counter() - began):,.0f}")
    sizes = " / ".join(f"{count:,}" for count in counts)
    row = Row(f"`publish`, {format}, {sizes} ticks", f"{' / '.join(rates)} ticks a second")
    return sum(counts), row


class Meter(Monitor):
    """Takes this process's CPU time from a universe's start until it has used `count` ticks."""

    def __init__(self, settings: Settings, count: int) -> None:
        super().__init__(settings)
        self.left, self.done, self.cpu = count, Event(), 0.0

    def restored(self, universe: str, restore: Restore) -> None:
        super().restored(universe, restore)
        self.began = time.process_time()

    def committed(self, universe: str, commit: Commit) -> None:
        super().committed(universe, commit)
        self.left -= commit.ticks.get("used", 0)
        if not self.left and not self.done.is_set():
            self.cpu = time.process_time() - self.began
            self.done.set()


def ticks_a_cpu_second(desk: Desk, count: int, **more: str) -> float:
    settings = desk.settings(port=0, bar="1s", learn_every="1s", warm_up=32, **more)
    with Meter(settings, count) as meter:
        group.run(settings, meter, meter.done)
    return count / meter.cpu


def quix(desk: Desk, count: int, *registry: str) -> float:
    """It needs an older confluent-kafka than ours, so it has an environment of its own."""
    python = CACHE / QUIX.replace("==", "-") / "bin" / "python"
    if not python.exists():
        venv.create(python.parents[1], with_pip=True)
    subprocess.run(
        [python, "-m", "pip", "install", "-q", QUIX.replace("==", "[avro]==")],
        check=True,
        capture_output=True,
    )
    arguments = ["quix", desk.cluster.address, desk.input, str(count), *registry]
    return float(subprocess.check_output([python, PEERS, *arguments], cwd=desk.folder))


def latency_row(brokers: Cluster, bars: int = 300) -> Row:
    with Desk(brokers, partitions=1) as desk:
        desk.process(**BRISK).says("starts afresh")
        ours = latencies(desk, bars)
    with Desk(brokers, partitions=1) as desk:
        brokers.topic(name=desk.output)
        arguments = [sys.executable, PEERS, "echo", brokers.address, desk.input, desk.output]
        echo = desk.enter_context(subprocess.Popen(arguments, stdout=subprocess.PIPE))
        desk.callback(echo.kill)
        echo.stdout.readline()
        theirs = latencies(desk, bars)
    return Row(
        "Closing tick to a `read_committed` consumer, p50 / p99, a refit every 32 bars",
        "{:.1f} / {:.1f} ms".format(*ours),
        "a transactional echo of the closing tick alone: {:.1f} / {:.1f} ms".format(*theirs),
        theirs[1] / ours[1],
    )


def latencies(desk: Desk, bars: int, settling: int = 40) -> np.ndarray:
    """Sends ticks in real time, 100 every 2 ms. A bar's first tick closes the bar before it."""
    ticks = market(500, bar=SECOND // 10).ticks(bars + settling + 1, per_bar=10)
    lines = frame_of(ticks).with_columns(ts=ticks.ts).write_ndjson().encode().splitlines()
    producer = Producer(desk.cluster.client(**{"linger.ms": 0, "enable.idempotence": True}))
    sent, received = [], []

    def feed() -> None:
        began = time.perf_counter()
        for first in range(0, len(lines), 100):
            time.sleep(max(began + first / 50_000 - time.perf_counter(), 0))
            closing = first > 0 and first % 5000 == 0
            if closing:
                sent.append(time.perf_counter())
            producer.produce(desk.input, lines[first], b"closing" if closing else None, 0)
            for line in lines[first + 1 : first + 100]:
                producer.produce(desk.input, line, None, 0)
            producer.poll(0)
        producer.flush()

    with desk.cluster.consumer() as consumer, ThreadPoolExecutor() as pool:
        consumer.assign([TopicPartition(desk.output, 0, 0)])
        feeding = pool.submit(feed)
        while len(received) < bars + settling:
            message = consumer.poll(30)
            received.append(time.perf_counter())
            json.loads(message.value())
        feeding.result()
    return np.percentile(np.subtract(received, sent)[settling:] * 1e3, [50, 99])


def restore_row(brokers: Cluster) -> Row:
    seconds = []
    for symbols in (500, 5000):
        with Desk(brokers) as desk:
            desk.publish(market(symbols).ticks(170), format="arrow")
            with desk.worker() as first:
                until(lambda watch=first: watch.bars() == 170)
                first.crash()
            with desk.worker() as second:
                seconds.append(until(lambda watch=second: watch.restores)[0].seconds)
    return Row("Restore after a crash, 500 / 5,000 symbols", "{:.2f} / {:.2f} s".format(*seconds))
