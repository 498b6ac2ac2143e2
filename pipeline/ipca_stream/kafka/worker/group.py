"""A worker: it joins a consumer group, and runs the universes whose leases the group gives it."""

import logging
import time
from collections.abc import Iterable
from math import inf
from threading import Event
from typing import Any

from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient

from ipca_stream.engine.observer import Observer
from ipca_stream.kafka.checkpoint.transactions import Lease
from ipca_stream.kafka.clients import BrokerError, connect, explain, make
from ipca_stream.kafka.universes import Universe, universes_of
from ipca_stream.kafka.worker.owner import Owner
from ipca_stream.kafka.worker.preflight import prepare
from ipca_stream.kafka.worker.preload import warmed_up
from ipca_stream.kafka.worker.roster import Roster
from ipca_stream.settings import Settings

_PROPERTIES = {
    "group.protocol": "classic",  # the newer one allows no session under 45 s
    "partition.assignment.strategy": "cooperative-sticky",  # a rebalance stops only what it moves
    "session.timeout.ms": 6000,
    "heartbeat.interval.ms": 300,
    "enable.auto.commit": False,
}
_REFUSALS = (KafkaError.GROUP_AUTHORIZATION_FAILED, KafkaError.INCONSISTENT_GROUP_PROTOCOL)

log = logging.getLogger(__name__)


def run(settings: Settings, observer: Observer, stop: Event, greeting: str = "started") -> None:
    """Works until `stop` is set. Raises if every universe has failed.

    `greeting` is logged once the cluster proves usable, so a false start prints only its error.
    """
    universes = universes_of(settings)
    observer.configured({universe.name: universe.settings for universe in universes})
    observer.starting("connecting to Kafka and checking its topics")
    admin = connect(settings)
    try:
        prepare(admin, universes, observer)
    except KafkaException as error:
        raise BrokerError(f"Kafka at {settings.brokers}: {explain(error)}") from None
    log.info("%s", greeting)
    observer.starting("compiling the model, or loading it from the cache")
    with warmed_up():
        _Worker(settings, universes, admin, observer).run(stop)


class _Worker:
    def __init__(
        self, settings: Settings, universes: list[Universe], admin: AdminClient, observer: Observer
    ) -> None:
        self._universes = {universe.state: universe for universe in universes}
        self._group = universes[0].group
        self._admin = admin
        self._observer = observer
        self._consumer = make(Consumer, settings, _PROPERTIES | {"group.id": self._group})
        self._roster = Roster(universes, admin, observer)
        self._owners: dict[str, Owner] = {}
        self._reported: dict[str, str] = {}
        self._metadata: Any = None
        self._assigned = self._leaving = False
        self._reachable, self._probed_at = True, -inf

    def run(self, stop: Event) -> None:
        log.info("joining group %s", self._group)
        self._consumer.subscribe(
            list(self._universes), on_assign=self._gain, on_revoke=self._revoke, on_lost=self._lose
        )
        self._roster.start()
        try:
            while not stop.is_set():
                self._poll()
                self._tend()
                self._roster.member = self._consumer.memberid() or ""
                joined = self._assigned and bool(self._roster.member)
                self._observer.alive(self._probe(), joined)
        finally:
            self._leaving = True
            self._roster.leave.set()
            self._release(list(self._owners))
            self._consumer.close()
            self._roster.join()
        log.info("left the group")

    def _poll(self) -> None:
        event = self._consumer.poll(0.1)
        self._refresh_metadata()
        error = None if event is None else event.error()
        if error and error.code() == KafkaError.INVALID_SESSION_TIMEOUT:
            raise BrokerError(
                f"group {self._group}: the brokers refuse its session timeout; set"
                " IPCA_STREAM_KAFKA_SESSION_TIMEOUT_MS between their group.min.session.timeout.ms"
                " and group.max.session.timeout.ms (45000 is Kafka's usual value)"
            )
        if error and (error.code() in _REFUSALS or error.fatal()):
            raise BrokerError(
                f"group {self._group}: {error.str()}; check its rights, or choose another --group"
            )

    def _refresh_metadata(self) -> None:
        """Universes read it from here, as a call to the consumer would wait for the poll."""
        self._metadata = self._consumer.consumer_group_metadata()

    def _tend(self) -> None:
        failed = {topic: x for topic, x in self._owners.items() if x.failure}
        if len(failed) == len(self._universes):
            *others, last = failed.values()
            for owner in others:
                owner.report()
            assert last.failure is not None
            raise last.failure
        for topic, owner in failed.items():
            if self._reported.get(topic) != str(owner.failure):
                self._reported[topic] = str(owner.failure)
                owner.report()
        for topic, owner in list(self._owners.items()):
            if time.monotonic() >= owner.retry_at:
                self._start(topic)

    def _probe(self) -> bool:
        if time.monotonic() - self._probed_at >= 1:
            self._admin.poll(0)
            try:
                self._admin.list_topics(next(iter(self._universes)), timeout=2)
                reachable = True
            except KafkaException:
                reachable = False
            if reachable != self._reachable:
                log.warning("Kafka answers again" if reachable else "Kafka does not answer")
            self._reachable, self._probed_at = reachable, time.monotonic()
        return self._reachable

    def _start(self, topic: str) -> None:
        lease = Lease(lambda: self._metadata)
        self._owners[topic] = Owner(self._universes[topic], lease, self._admin, self._observer)
        self._owners[topic].start()

    def _gain(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        leases = [TopicPartition(x.topic, x.partition, OFFSET_END) for x in partitions]
        consumer.incremental_assign(leases)
        consumer.pause(leases)
        self._refresh_metadata()
        if not self._leaving:
            for topic in _leased(partitions):
                self._start(topic)
        if not self._assigned and not self._owners:
            log.info("standing by")
        self._assigned = True

    def _revoke(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        if not self._leaving:
            self._refresh_metadata()
            self._release(_leased(partitions))

    def _lose(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._assigned = False
        self._release(_leased(partitions), lost=True)

    def _release(self, leased: Iterable[str], lost: bool = False) -> None:
        owners = [self._owners.pop(topic) for topic in leased if topic in self._owners]
        for owner in owners:
            owner.lease.lost = lost
            owner.lease.leave.set()
        for owner in owners:
            owner.join()
            self._observer.lost(owner.name)
            if not owner.failure:
                log.info("%s: %s", owner.name, "the lease ran out" if lost else "handed back")


def _leased(partitions: list[TopicPartition]) -> list[str]:
    """A state topic that someone made with more partitions still has one owner."""
    return [each.topic for each in partitions if each.partition == 0]
