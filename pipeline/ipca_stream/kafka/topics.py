"""Asking the cluster about topics, and creating our own."""

import logging
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache

from confluent_kafka import (
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AclOperation,
    AdminClient,
    ConfigResource,
    NewTopic,
    OffsetSpec,
)

from ipca_stream.kafka.clients import LARGEST_MESSAGE, PATIENCE, BrokerError, explain
from ipca_stream.kafka.universes import Universe
from ipca_stream.settings.live import start_time

Place = tuple[str, int]  # a topic and a partition
Wishes = Sequence[dict[str, str]]  # configurations for a new topic

_FIRST, _END = OffsetSpec.earliest(), OffsetSpec.latest()  # type: ignore[no-untyped-call]
# What to ask for, from the best to the least that will do. Confluent Cloud and MSK Serverless allow
# messages of 8 MiB at most. Only closed segments are compacted, so small ones keep the state topic
# small: Confluent Cloud's least is 50 MiB, and MSK Serverless lets nobody choose.
_OUTPUT: Wishes = [*({"max.message.bytes": str(x)} for x in (LARGEST_MESSAGE, 8 << 20)), {}]
_COMPACT = {"cleanup.policy": "compact"}
_STATE: Wishes = [_COMPACT | {"segment.bytes": str(50 << 20)}, _COMPACT]

log = logging.getLogger(__name__)


def partition_count(admin: AdminClient, topic: str, seconds: float = PATIENCE) -> int:
    """0 if there is no such topic."""
    found = admin.list_topics(topic, timeout=seconds).topics[topic]
    if found.error and found.error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
        raise BrokerError(f"topic {topic}: this login may not use it; grant it access")
    return len(found.partitions)


def input_places(admin: AdminClient, universe: Universe, seconds: float = PATIENCE) -> list[Place]:
    places: list[Place] = []
    for topic in universe.inputs:
        count = partition_count(admin, topic, seconds)
        if not count:
            raise BrokerError(
                f"there is no topic {topic} at {universe.settings.brokers};"
                " check --input-topic, or create it (`ipca-stream publish` does)"
            )
        places += [(topic, partition) for partition in range(count)]
    return places


def topic_ids(admin: AdminClient, topics: Iterable[str]) -> dict[str, str]:
    """A topic that is deleted and made again has a new id, and its offsets mean something else."""
    asked = admin.describe_topics(TopicCollection(list(topics)), request_timeout=PATIENCE)
    return {topic: str(answer.result().topic_id) for topic, answer in asked.items()}


def first_offsets(admin: AdminClient, places: Iterable[Place]) -> list[int]:
    return _offsets(admin, places, _FIRST, PATIENCE)


def end_offsets(
    admin: AdminClient, places: Iterable[Place], seconds: float = PATIENCE
) -> list[int]:
    """Past every record, even those of open transactions, which may yet turn out to be ticks."""
    return _offsets(admin, places, _END, seconds)


def stable_offsets(admin: AdminClient, places: Iterable[Place]) -> list[int]:
    return _offsets(admin, places, _END, PATIENCE, IsolationLevel.READ_COMMITTED)


def start_offsets(admin: AdminClient, places: Sequence[Place], start: str) -> list[int]:
    """A time goes by the records' Kafka timestamps."""
    if start == "earliest":
        return first_offsets(admin, places)
    ends = end_offsets(admin, places)
    if (moment := start_time(start)) is None:
        return ends
    spec = OffsetSpec.for_timestamp(max(round(moment.timestamp() * 1000), 0))
    found = _offsets(admin, places, spec, PATIENCE)
    return [end if offset < 0 else offset for offset, end in zip(found, ends, strict=True)]


def all_topics(admin: AdminClient) -> dict[str, int]:
    found = admin.list_topics(timeout=PATIENCE).topics
    return {name: len(topic.partitions) for name, topic in found.items()}


def _offsets(
    admin: AdminClient,
    places: Iterable[Place],
    spec: OffsetSpec,
    seconds: float,
    level: IsolationLevel = IsolationLevel.READ_UNCOMMITTED,
) -> list[int]:
    asked = {TopicPartition(*place): spec for place in places}
    if not asked:
        return []
    answers = admin.list_offsets(asked, isolation_level=level, request_timeout=seconds)
    return [answers[partition].result().offset for partition in asked]


def create_own(admin: AdminClient, universe: Universe) -> None:
    outputs = (universe.output, universe.models, universe.dead_letters)
    create(admin, dict.fromkeys(outputs, _OUTPUT) | {universe.state: _STATE})
    try:
        create(admin, {universe.late_ticks: [{}]})
    except BrokerError as error:
        log.warning("%s: late ticks will only be counted: %s", universe.name, error)


def checked(admin: AdminClient, universe: Universe) -> Universe:
    """Refuses topics that would lose ticks or state, or fail later. Notes what they allow."""
    input_places(admin, universe)
    late = universe.late_ticks
    try:
        has_late_topic = partition_count(admin, late) > 0 and not _denied(admin, [late], "Write")
    except BrokerError:
        has_late_topic = False
    written = [topic for topic in universe.own_topics if topic != late or has_late_topic]
    for right, names in (("Read", [*universe.inputs, universe.state]), ("Write", written)):
        if denied := _denied(admin, names, right):
            raise BrokerError(
                f"this login lacks the right {right} on {', '.join(denied)}; grant it"
            )
    configs = _configs(admin, (*universe.inputs, *written))
    harms = dict.fromkeys(universe.inputs, "drops ticks unseen")
    for topic, harm in (harms | {universe.dead_letters: "refuses a message with no key"}).items():
        if "compact" in configs[topic].get("cleanup.policy", ""):
            raise BrokerError(
                f"topic {topic} is compacted, which {harm}; set cleanup.policy=delete"
            )
    if configs[universe.state].get("cleanup.policy", "compact") != "compact":
        raise BrokerError(
            f"topic {universe.state} would delete the state in time; set cleanup.policy=compact"
        )
    known = {x: limit for x in written if (limit := configs[x].get("max.message.bytes"))}
    limits = {topic: min(int(limit), LARGEST_MESSAGE) for topic, limit in known.items()}
    return replace(universe, limits=limits, has_late_topic=has_late_topic)


def _denied(admin: AdminClient, topics: list[str], right: str) -> list[str]:
    """By the brokers' own word. Some do not list a login's rights, and then none is denied."""
    asked = admin.describe_topics(
        TopicCollection(topics), include_authorized_operations=True, request_timeout=PATIENCE
    )
    rights = {topic: answer.result().authorized_operations for topic, answer in asked.items()}
    return [x for x in topics if rights[x] and AclOperation[right.upper()] not in rights[x]]


def _configs(admin: AdminClient, topics: Iterable[str]) -> dict[str, dict[str, str]]:
    """Empty for a topic that this login may not describe, as nothing else needs that right."""
    resources = [ConfigResource("topic", topic) for topic in topics]
    configs: dict[str, dict[str, str]] = {}
    for resource, answer in admin.describe_configs(resources, request_timeout=PATIENCE).items():
        error = answer.exception()
        if error and error.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            _warn_unchecked(resource.name)
            configs[resource.name] = {}
        else:
            configs[resource.name] = {name: x.value for name, x in answer.result().items()}
    return configs


@cache
def _warn_unchecked(topic: str) -> None:
    log.warning("topic %s is not checked for compaction or size; grant DescribeConfigs", topic)


def create(admin: AdminClient, wanted: Mapping[str, Wishes], partitions: int = 1) -> None:
    """Creates those that are missing, each with the first of its wishes that is granted."""
    missing = [topic for topic in wanted if not partition_count(admin, topic)]
    refusals = {}
    for topic in missing:
        for config in wanted[topic]:
            new = [NewTopic(topic, partitions, config=config)]
            error = admin.create_topics(new, request_timeout=3 * PATIENCE)[topic].exception()
            if not error or error.args[0].code() == KafkaError.TOPIC_ALREADY_EXISTS:
                break
            if error.args[0].code() == KafkaError._TIMED_OUT:  # which is no reason to ask for less
                raise error
            cause = explain(error)
        else:
            refusals[topic] = cause
    if refusals:
        recipes = "; ".join(_recipe(topic, partitions, wanted[topic][-1]) for topic in refusals)
        cause = next(iter(refusals.values()))
        raise BrokerError(f"cannot create topics ({cause}); ask for these: {recipes}")
    for topic in missing:
        _wait_for_leaders(admin, topic)


def _recipe(topic: str, partitions: int, config: Mapping[str, str]) -> str:
    flags = "".join(f" --config {name}={value}" for name, value in config.items())
    return f"--topic {topic} --partitions {partitions}{flags}"


def _wait_for_leaders(admin: AdminClient, topic: str) -> None:
    deadline = time.monotonic() + 3 * PATIENCE
    while time.monotonic() < deadline:
        try:
            if count := partition_count(admin, topic):
                end_offsets(admin, [(topic, partition) for partition in range(count)])
                return
        except KafkaException:
            pass  # not yet
        time.sleep(0.05)
    raise BrokerError(f"topic {topic} was created, but no broker serves it; check the cluster")
