"""Asking the cluster about topics, and creating our own."""

import time
from collections.abc import Iterable, Mapping

from confluent_kafka import (
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    ConfigResource,
    NewTopic,
    OffsetSpec,
)

from ipca_stream.kafka.clients import LARGEST_MESSAGE, PATIENCE, BrokerError, explain
from ipca_stream.kafka.universes import Universe

Place = tuple[str, int]  # a topic and a partition

_FIRST, _END = OffsetSpec.earliest(), OffsetSpec.latest()  # type: ignore[no-untyped-call]
_LARGE = {"max.message.bytes": str(LARGEST_MESSAGE)}
# Only closed segments are compacted, so small ones keep the topic small.
_STATE = {"cleanup.policy": "compact", "segment.bytes": str(32 << 20)}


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


def _offsets(
    admin: AdminClient, places: Iterable[Place], spec: OffsetSpec, seconds: float
) -> list[int]:
    asked = {TopicPartition(*place): spec for place in places}
    level = IsolationLevel.READ_UNCOMMITTED
    answers = admin.list_offsets(asked, isolation_level=level, request_timeout=seconds)
    return [answers[partition].result().offset for partition in asked]


def create_own(admin: AdminClient, universe: Universe) -> None:
    outputs = (universe.output, universe.models, universe.dead_letters)
    create(admin, dict.fromkeys(outputs, (1, _LARGE)) | {universe.state: (1, _STATE)})
    resource = ConfigResource("topic", universe.state)
    try:
        config = admin.describe_configs([resource], request_timeout=PATIENCE)[resource].result()
    except KafkaException:
        return  # the check is a courtesy, and needs a right that nothing else does
    if config["cleanup.policy"].value != "compact":
        raise BrokerError(
            f"topic {universe.state} would delete the state in time; set cleanup.policy=compact"
        )


def create(admin: AdminClient, wanted: Mapping[str, tuple[int, dict[str, str]]]) -> None:
    """Creates those that are missing, each from its partition count and its configuration."""
    missing = [topic for topic in wanted if not partition_count(admin, topic)]
    if not missing:
        return
    new = [NewTopic(topic, wanted[topic][0], config=wanted[topic][1]) for topic in missing]
    refusals = {}
    for topic, answer in admin.create_topics(new, request_timeout=3 * PATIENCE).items():
        error = answer.exception()
        if error and error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
            refusals[topic] = explain(error)
    if refusals:
        recipes = "; ".join(_recipe(topic, *wanted[topic]) for topic in refusals)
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
