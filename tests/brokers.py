"""Real Kafka clusters and schema registries for tests, through scripts/kafka and its like."""

import os
import runpy
import shutil
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

SCRIPT = Path(__file__).parents[1] / "scripts" / "kafka"
# Lets a test ask for a short session, and so wait less for a dead worker's lease.
QUICK = ("group.min.session.timeout.ms=1000", "log.cleaner.backoff.ms=1000")


def unique(stem):
    return f"{stem}-{uuid.uuid4().hex[:8]}"


@dataclass
class Cluster:
    name: str
    address: str = ""
    login: dict = field(default_factory=dict)
    environment: dict = field(default_factory=dict)

    def script(self, *arguments):
        command = [sys.executable, SCRIPT, *arguments, "--name", self.name]
        return subprocess.check_output(command, text=True, env=os.environ | self.environment)

    def files(self, partition):
        """The segments that its first broker holds of a partition, such as `ticks-0`."""
        home = runpy.run_path(str(SCRIPT))["CACHE"] / "clusters" / self.name
        return (home / "data-0" / partition).glob("*.log")

    def client(self, **properties):
        return {"bootstrap.servers": self.address, "log_level": 0} | self.login | properties

    def topic(self, partitions=1, name=None, **config):
        """Makes a topic, and gives its name once every partition answers."""
        name = name or unique("ticks")
        admin = AdminClient(self.client())
        admin.create_topics([NewTopic(name, partitions, config=config)])[name].result()
        with self.consumer() as consumer:
            for partition in range(partitions):
                until(partial(_answers, consumer, TopicPartition(name, partition)))
        return name

    @contextmanager
    def consumer(self, **properties):
        fixed = {
            "group.id": unique("reader"),
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "fetch.wait.max.ms": 50,
            "fetch.queue.backoff.ms": 10,
        }
        consumer = Consumer(self.client(**fixed | properties))
        try:
            yield consumer
        finally:
            consumer.close()

    def read(self, topic, **properties):
        """The committed messages that a topic holds now; none if it does not exist yet."""
        with self.consumer(**{"enable.partition.eof": True} | properties) as consumer:
            unread = set(consumer.list_topics(topic, timeout=30).topics[topic].partitions)
            consumer.assign([TopicPartition(topic, partition, -2) for partition in unread])
            # While a worker keeps writing, the end of a partition may never be reported.
            ends = {
                x: until(partial(_answers, consumer, TopicPartition(topic, x)))[1] for x in unread
            }
            messages, deadline = [], time.monotonic() + 60
            while unread:
                assert time.monotonic() < deadline, f"could not read {topic} to its end"
                for message in consumer.consume(10_000, 0.05):
                    if message.error() is None:
                        messages.append(message)
                        if message.offset() >= ends[message.partition()]:
                            unread.discard(message.partition())
                    elif message.error().code() == KafkaError._PARTITION_EOF:
                        unread.discard(message.partition())
            return messages


def _answers(consumer, partition):
    try:
        return consumer.get_watermark_offsets(partition, timeout=5)
    except KafkaException:
        return None


def until(condition, seconds=90):
    """Waits for a true value, and gives it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain"
        time.sleep(0.05)
    return value


@contextmanager
def cluster(nodes=1, properties=QUICK, **environment):
    """A cluster of its own, which ends with the block."""
    started = Cluster(unique("test"), environment=environment)
    try:
        flags = [f"--set={each}" for each in properties]
        started.address = started.script("start", f"--nodes={nodes}", *flags).splitlines()[-1]
        yield started
    finally:
        started.script("stop")


@dataclass
class SchemaRegistry:
    name: str
    url: str = ""

    def script(self, action):
        command = [sys.executable, SCRIPT.with_name("registry"), action, "--name", self.name]
        return subprocess.check_output(command, text=True)

    def client(self):
        from confluent_kafka.schema_registry import SchemaRegistryClient

        return SchemaRegistryClient({"url": self.url})


@contextmanager
def schema_registry():
    started = SchemaRegistry(unique("test"))
    try:
        started.url = started.script("start").splitlines()[-1]
        yield started
    finally:
        started.script("stop")


def need_kafka():
    from tests.conftest import need  # which imports this module

    need(shutil.which("java") and shutil.which("mvn"), "Kafka needs Java and Maven")


@pytest.fixture(scope="session")
def broker():
    """One broker that all tests share, so each names its topics with `unique`."""
    need_kafka()
    with cluster() as shared:
        yield shared
