"""A live universe's state, as of its last transaction."""

from contextlib import closing
from dataclasses import replace

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from ipca_stream.core.errors import SettingsError, StateError
from ipca_stream.kafka import topics
from ipca_stream.kafka.checkpoint.earlier import read_state_topic
from ipca_stream.kafka.checkpoint.recovery import Recovery
from ipca_stream.kafka.clients import BrokerError, connect, explain
from ipca_stream.kafka.consume.processor import Processor
from ipca_stream.kafka.consume.reader import KafkaReader
from ipca_stream.kafka.universes import Universe
from ipca_stream.settings import Settings


def committed_state(settings: Settings) -> tuple[Universe, Processor]:
    """It needs the brokers, the output topic, and the universe's name if there are several."""
    admin = connect(settings)
    try:
        universe = _universe(admin, settings)
        with closing(KafkaReader(universe, admin)) as reader:
            state = read_state_topic(reader, universe.state, None)
        if state is None:
            raise StateError(f"topic {universe.state} holds no state yet")
        inputs = tuple(sorted(state[0].topic_ids))
        universe = replace(universe, inputs=inputs)
        with closing(KafkaReader(universe, admin)) as reader:
            return universe, Recovery(universe, reader, None).committed(*state)
    except KafkaException as error:
        raise BrokerError(f"Kafka at {settings.brokers}: {explain(error)}") from None


def _universe(admin: AdminClient, settings: Settings) -> Universe:
    if (table := settings.universes.get(settings.universe or "")) is not None:
        output = table.get("output_topic") or table.get("output-topic") or settings.output_topic
    else:
        output = settings.output_topic
    if not output:
        raise SettingsError("name the topic of residuals, with --output-topic")
    prefix = f"{output}.state."
    names = sorted(x.removeprefix(prefix) for x in topics.all_topics(admin) if x.startswith(prefix))
    if not names:
        raise StateError(f"there is no topic {prefix}*; check --output-topic")
    if settings.universe not in names and (settings.universe or len(names) > 1):
        raise SettingsError(f"name one of {', '.join(names)} with --universe")
    # Only the login is the caller's. The state supplies the rest, so nothing can conflict.
    login = Settings(**settings.values_of(["brokers", "kafka", "oauth_function"]))
    group = settings.group or f"ipca-stream.{settings.output_topic or output}"
    return Universe(settings.universe or names[0], login, (), output, group)
