"""What a user has: workers as processes, a feed, and a consumer to compare with a replay."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

import msgspec
import polars as pl
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from polars.testing import assert_frame_equal

from ipca_stream import IpcaError, Settings, replay
from ipca_stream.engine.observer import Observer
from ipca_stream.kafka.publish.publisher import publish
from ipca_stream.kafka.worker import group
from ipca_stream.market.simulator import SimulatedMarket
from tests.brokers import unique, until

COMMAND = [sys.executable, "-c", "from ipca_stream.cli.main import main; main()"]
START = 1_600_000_020 * 10**9  # on a whole minute, and long enough ago for any fast feed
COLUMNS = {
    "symbol": pl.String,
    "ret": pl.Float64,
    "gap": pl.Int64,
    **dict.fromkeys(("systematic", "residual", "market", "zscore"), pl.Float64),
    "status": pl.String,
}


def market(symbols=20, seed=0, **options):
    return SimulatedMarket(symbols, min(3, symbols), seed=seed, start=START, **options)


def tick(seconds, symbol=None, price=None, **more):
    """With no symbol, a heartbeat."""
    named = {} if symbol is None else {"symbol": symbol, "price": price}
    return {"ts": START + round(seconds * 10**9)} | named | more


def messages_of(ticks):
    return frame_of(ticks).with_columns(pl.col("ts").cast(pl.Int64)).to_dicts()


def frame_of(*batches):
    return pl.concat(
        pl.DataFrame(
            {
                "ts": pl.Series(ticks.ts).cast(pl.Datetime("ns", "UTC")),
                "symbol": pl.Series(ticks.names)[ticks.symbol],
                "price": ticks.value,
            }
        )
        for ticks in batches
    )


def rows_of(messages):
    """Bar messages as the table that `replay` gives, in the order in which they came."""
    schema = {"ts": pl.String, "k": pl.Int64, "model": pl.Int64}
    schema |= {name: pl.List(kind) for name, kind in COLUMNS.items()}
    bars = [msgspec.json.decode(message.value()) for message in messages]
    table = pl.DataFrame({name: [bar[name] for bar in bars] for name in schema}, schema)
    stamps = pl.col("ts").str.to_datetime("%+", time_unit="ns", time_zone="UTC")
    return table.with_columns(stamps).explode(*COLUMNS, empty_as_null=False)


def assert_same(messages, expected):
    """Every bit, once, in order."""
    got = rows_of(messages)
    assert_frame_equal(got, expected.select(got.columns).cast(got.schema), check_exact=True)


def bars_in(table):
    return table["ts"].n_unique()


def command(*arguments, **environment):
    arguments = [*COMMAND, *map(str, arguments)]
    return subprocess.run(
        arguments, capture_output=True, text=True, timeout=180, env=os.environ | environment
    )


class Process:
    """`ipca-stream run`."""

    def __init__(self, log, arguments, environment):
        self._log = log
        with log.open("w") as file:
            self.child = subprocess.Popen(
                [*COMMAND, "run", "--port=0", *map(str, arguments)],
                stdout=file,
                stderr=file,
                env=os.environ | environment,
            )

    @property
    def log(self):
        return self._log.read_text()

    def says(self, pattern, seconds=180):
        def found():
            ended = self.child.poll() is not None
            match = re.search(pattern, self.log)
            assert match or not ended, self.log
            return match

        return until(found, seconds)

    def get(self, path):
        url = self.says(r"(?<=are at )http://127\.0\.0\.1:\d+")[0]
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(url + path, timeout=30) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def resident_mib(self):
        shown = subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.child.pid)])
        return round(int(shown) / 1024, 1)

    def stop(self, number=signal.SIGTERM):
        self.child.send_signal(number)
        return self.child.wait(60)

    def kill(self):
        self.child.kill()
        self.child.wait()


class Crash(Exception):
    pass


@dataclass
class Watch(Observer):
    """A worker in this process, and all that it reported."""

    restores: list = field(default_factory=list)
    commits: list = field(default_factory=list)
    progress: list = field(default_factory=list)
    blocks: list = field(default_factory=list)
    failures: dict = field(default_factory=dict)
    crashing: bool = False

    def restored(self, universe, restore):
        self.restores.append(restore)

    def committed(self, universe, commit):
        self.commits.append(commit)

    def progressed(self, universe, progress):
        self.progress.append(progress)
        if self.crashing:
            raise Crash

    def blocked(self, universe, reason):
        self.blocks.append(reason)

    def failed(self, universe, reason):
        self.failures[universe] = reason

    def ticks(self, *outcomes):
        return sum(commit.ticks.get(name, 0) for commit in self.commits for name in outcomes)

    def bars(self):
        return sum(len(output.bars) for commit in self.commits for output in commit.outputs)

    def crash(self):
        """Ends the universe with no last snapshot."""
        self.crashing = True
        assert isinstance(self.running.exception(60), Crash)

    def refusal(self):
        error = self.running.exception(90)
        assert isinstance(error, IpcaError), error
        return str(error)

    def wait(self, condition):
        def met():
            if self.running.done():
                self.running.result()
            return condition()

        return until(met)


class Feed:
    """Publishes a simulated market until it is finished."""

    def __init__(self, pool, settings, topic, source, bars_a_second, format):
        self.batches, self._finish = [], Event()
        speed = bars_a_second * source.bar / 1e9
        batches = self._batches(source, max(bars_a_second // 5, 1))
        self._sending = pool.submit(publish, batches, settings, topic, speed=speed, format=format)

    def _batches(self, source, bars):
        while not self._finish.is_set():
            self.batches.append(source.ticks(bars, per_bar=2, activity=0.8))
            yield self.batches[-1]

    def finish(self):
        self._finish.set()
        self._sending.result()
        return frame_of(*self.batches)


class Desk(ExitStack):
    """A pair of topics, and whatever is started for them, which ends when the desk closes."""

    def __init__(self, cluster, partitions=3, stem="residuals"):
        super().__init__()
        self.cluster, self._watch = cluster, None
        self.input, self.output = cluster.topic(partitions), unique(stem)
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.pool = self.enter_context(ThreadPoolExecutor(16))

    @property
    def state(self):
        return f"{self.output}.state.{self.input}"

    def values(self, **overrides):
        topics = {"input_topic": self.input, "output_topic": self.output}
        return {"brokers": self.cluster.address} | topics | overrides

    def settings(self, **overrides):
        return Settings(kafka=self.cluster.login).updated(self.values(**overrides))

    def process(self, environment=None, **overrides):
        values = self.values(**overrides).items()
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in values]
        started = Process(self.folder / unique("log"), flags, environment or {})
        self.callback(started.kill)
        return started

    @contextmanager
    def worker(self, **overrides):
        watch, stop = Watch(), Event()
        watch.running = self.pool.submit(group.run, self.settings(**overrides), watch, stop)
        self._watch = watch
        try:
            yield watch
        finally:
            self._watch = None
            stop.set()
            if not watch.running.done():
                watch.running.result(60)

    def feed(self, source, bars_a_second=50, topic=None, format="json"):
        feed = Feed(self.pool, self.settings(), topic or self.input, source, bars_a_second, format)
        self.callback(feed._finish.set)
        return feed

    def publish(self, *batches, registry=None, **options):
        settings = self.settings(schema_registry=registry)
        return publish(batches, settings, self.input, **options)

    def send(self, messages, partition=0, topic=None, **details):
        """Bytes and None go as they are, and anything else as JSON."""
        producer = Producer(self.cluster.client(**{"enable.idempotence": True}))
        for message in messages:
            raw = message is None or isinstance(message, bytes)
            value = message if raw else json.dumps(message)
            producer.produce(topic or self.input, value, partition=partition, **details)
        assert producer.flush(60) == 0

    def admin(self):
        return self.enter_context(AdminClient(self.cluster.client()))

    def bars(self, universe=None):
        messages = self.cluster.read(self.output)
        return [x for x in messages if universe is None or x.key() == universe.encode()]

    def dead_letters(self):
        return self.cluster.read(f"{self.output}.dead-letters")

    def check(self, ticks, universe=None, **settings):
        """Waits for the last bar, then compares all with a replay, which it returns."""
        expected = replay(ticks, **{"bar": "1m"} | settings)

        def complete():
            if self._watch and self._watch.running.done():
                self._watch.running.result()
            messages = self.bars(universe)
            done = messages and rows_of(messages[-1:])["ts"][0] >= expected["ts"].max()
            return done and messages

        assert_same(until(complete, 180), expected)
        return expected
