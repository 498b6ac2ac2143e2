"""Lets each worker know who owns every universe and how it fares, through Kafka alone.

The group itself says which member has each lease. That member posts a bulletin as the metadata
of an offset on the universe's state topic, in a second group that has no members. A bulletin
starts with its author's member id, so that one from an earlier owner is never believed.
"""

import time
from collections.abc import Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from math import inf
from threading import Event, Thread
from typing import Any

from confluent_kafka import (
    ConsumerGroupState,
    ConsumerGroupTopicPartitions,
    KafkaError,
    KafkaException,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient

from ipca_stream.engine.observer import Holder, Observer
from ipca_stream.kafka import topics
from ipca_stream.kafka.universes import Universe

# In seconds.
_EVERY = _ANSWER_WITHIN = 2.0
# librdkafka aborts the process if a group's coordinator appears just after a question to it has
# timed out. So these questions get the longest timeout that it allows.
_NEVER = 3600.0
_AFTER_REFUSAL = 300.0  # brokers log each refusal


class Roster(Thread):
    """A thread of its own, so that a slow answer holds up no rebalance."""

    def __init__(
        self, universes: Sequence[Universe], admin: AdminClient, observer: Observer
    ) -> None:
        super().__init__(name="roster", daemon=True)
        self.member = ""  # this worker's id in the group
        self.leave = Event()
        self._topics = {universe.name: universe.state for universe in universes}
        self._group = universes[0].group
        self._board = f"{self._group}.status"
        self._admin = admin
        self._observer = observer
        self._refused_at = -inf

    def run(self) -> None:
        while not self.leave.wait(_EVERY):
            holders = None
            try:
                with suppress(KafkaException):
                    holders = self._holders()
            finally:  # whatever went wrong, the last survey must not pass for a fresh one
                self._observer.surveyed(holders)

    def _holders(self) -> dict[str, Holder] | None:
        asked = self._admin.describe_consumer_groups([self._group], request_timeout=_NEVER)
        group = self._answer(asked[self._group])
        if group.state != ConsumerGroupState.STABLE:  # in a rebalance, brokers list no leases
            return None
        members = {
            lease.topic: member
            for member in group.members
            for lease in member.assignment.topic_partitions
            if lease.partition == 0
        }
        posts, holders = self._exchange(), {}
        for name, topic in self._topics.items():
            if member := members.get(topic):
                author, _, bulletin = posts.get(topic, "").partition("\n")
                current = author == member.member_id
                holders[name] = Holder(member.host.lstrip("/"), bulletin if current else None)
        return holders

    def _exchange(self) -> dict[str, str]:
        """Posts this worker's bulletins, and gives everybody's by topic."""
        if time.monotonic() - self._refused_at < _AFTER_REFUSAL:
            return {}
        try:
            self._post()
            request = [ConsumerGroupTopicPartitions(self._board)]
            asked = self._admin.list_consumer_group_offsets(request, request_timeout=_NEVER)
            return {
                x.topic: x.metadata or "" for x in self._answer(asked[self._board]).topic_partitions
            }
        except KafkaException as error:
            if error.args[0].code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
                self._refused_at = time.monotonic()
            return {}

    def _post(self) -> None:
        bulletins = {self._topics[name]: text for name, text in self._observer.bulletins().items()}
        if not bulletins:
            return
        # At the topics' ends, so that lag monitors find nothing wrong with this group.
        ends = topics.end_offsets(self._admin, [(topic, 0) for topic in bulletins], _ANSWER_WITHIN)
        posts = [
            TopicPartition(topic, 0, end, f"{self.member}\n{text}")
            for (topic, text), end in zip(bulletins.items(), ends, strict=True)
        ]
        request = [ConsumerGroupTopicPartitions(self._board, posts)]
        sent = self._admin.alter_consumer_group_offsets(request, request_timeout=_NEVER)
        self._answer(sent[self._board])

    def _answer(self, asked: Future[Any]) -> Any:
        while not wait([asked], _ANSWER_WITHIN).done:
            self._observer.surveyed(None)
            if self.leave.is_set():
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
        return asked.result()
