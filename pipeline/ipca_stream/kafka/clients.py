"""How every Kafka client is made, and how its troubles become errors."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from ipca_stream.core.errors import IpcaError, SettingsError
from ipca_stream.kafka.tokens import token_source
from ipca_stream.settings import Settings
from ipca_stream.settings.environment import client_properties

Client = TypeVar("Client")

PATIENCE = 10.0  # seconds that the brokers get to answer a question
LARGEST_MESSAGE = 32 << 20  # a model event of 10,000 symbols takes 7 MB at k = 32
_ENVIRONMENT = "IPCA_STREAM_KAFKA_"
_DEFAULTS = {
    "client.id": "ipca-stream",
    "allow.auto.create.topics": False,
    "reconnect.backoff.max.ms": 1000,
    "socket.keepalive.enable": True,
}
# librdkafka would write a line for every reconnection, and in a format of its own.
_FATAL_ONLY = {"log_level": 0, "logger": logging.getLogger(__name__)}
# Delivery rests on these, so each client sets its own.
_RESERVED = {
    *("acks", "request.required.acks", "enable.idempotence", "transactional.id"),
    *("auto.offset.reset", "enable.auto.commit", "enable.partition.eof", "isolation.level"),
    *("group.id", "group.protocol", "partition.assignment.strategy"),
    *("bootstrap.servers", "metadata.broker.list"),
}
_NO_KERBEROS = (
    "sasl.mechanism is GSSAPI (Kerberos), the default, which this build of confluent-kafka lacks;"
    " name another, or build it against a librdkafka that has Kerberos"
)


class BrokerError(IpcaError):
    """Kafka cannot be reached, or refuses something until a person steps in."""


class Setback(BrokerError):
    """What is in memory can no longer be trusted, but a restore from Kafka may well succeed."""


def make(
    kind: Callable[[dict[str, Any]], Client], settings: Settings, own: Mapping[str, Any]
) -> Client:
    """A client with its `own` properties, under those of the file and the environment."""
    if not settings.brokers:
        raise SettingsError("no broker is named; give --brokers HOST:PORT")
    given = client_properties(settings.kafka, _ENVIRONMENT)
    if reserved := sorted(_RESERVED & given.keys()):
        raise SettingsError(
            f"kafka: remove {', '.join(reserved)}, which ipca-stream sets itself"
            " (the address and the group are --brokers and --group)"
        )
    logs = {} if "debug" in given else _FATAL_ONLY
    if settings.oauth_function:
        given["oauth_cb"] = token_source(settings.oauth_function)
    try:
        return kind({**_DEFAULTS, **logs, **own, **given, "bootstrap.servers": settings.brokers})
    except (KafkaException, TypeError, ValueError) as error:
        cause = explain(error)
        if "No provider for SASL mechanism GSSAPI" in cause:
            cause = _NO_KERBEROS
        raise SettingsError(f"kafka: {cause}") from None


def connect(settings: Settings) -> AdminClient:
    """An admin client that has heard from the cluster."""
    if settings.oauth_function:  # a client would wait 10 s, and not say what went wrong
        config = client_properties(settings.kafka, _ENVIRONMENT).get("sasl.oauthbearer.config")
        token_source(settings.oauth_function)(config)
    troubles: dict[int, str] = {}
    remember = {"error_cb": lambda error: troubles.update({error.code(): error.str()})}
    admin = make(AdminClient, settings, remember)
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        try:
            admin.cluster_id(timeout=0.5)
        except KafkaException:
            admin.poll(0)
        else:
            return admin
        if KafkaError._AUTHENTICATION in troubles:
            raise BrokerError(
                f"Kafka at {settings.brokers} refused the login; check the sasl properties"
                f" ({troubles[KafkaError._AUTHENTICATION]})"
            )
    troubles.pop(KafkaError._ALL_BROKERS_DOWN, None)
    cause = next(iter(troubles.values()), f"no answer in {PATIENCE:.0f} s")
    raise BrokerError(
        f"cannot reach Kafka at {settings.brokers}; check --brokers and security.protocol ({cause})"
    )


def send(producer: Producer, topic: str, value: bytes | None, **details: Any) -> None:
    """Queues a message, waiting for room if need be."""
    while True:
        try:
            return producer.produce(topic, value, **details)
        except BufferError:
            producer.poll(0.02)


def explain(error: BaseException) -> str:
    cause = error.args[0] if error.args else error
    return cause.str() if isinstance(cause, KafkaError) else str(error)
