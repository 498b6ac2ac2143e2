"""Settings of the live pipeline."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from ipca_stream.core.durations import nanoseconds
from ipca_stream.settings.values import require, setting


@dataclass(frozen=True, kw_only=True)
class BrokerSettings:
    brokers: str | None = setting(None, "Kafka's address: HOST:PORT, or several with commas.")
    kafka: dict[str, Any] = setting(
        {}, "librdkafka properties, such as those of SASL and TLS.", flag=False, secret=True
    )
    oauth_function: str | None = setting(None, "MODULE:FUNCTION that gives Kafka's OAuth tokens.")
    schema_registry: str | None = setting(
        None, "Schema Registry's URL, or several with commas.", secret=True
    )
    registry: dict[str, Any] = setting(
        {}, "Schema Registry client properties, such as its login.", flag=False, secret=True
    )

    def __post_init__(self) -> None:
        pass


@dataclass(frozen=True, kw_only=True)
class TopicSettings(BrokerSettings):
    """Where a universe's output is."""

    output_topic: str | None = setting(
        None, "Topic of residuals. The names of our other topics start with it."
    )
    universe: str | None = setting(None, "Name in messages and metrics. Unset: the input topic's.")
    group: str | None = setting(
        None, "Consumer group of the workers. Unset: ipca-stream. and the output topic's name."
    )


@dataclass(frozen=True, kw_only=True)
class LiveSettings(TopicSettings):
    input_topic: tuple[str, ...] = setting((), "Topic of ticks, or several with commas.")
    output_by: Literal["bar", "symbol"] = setting(
        "bar", "Write one message a bar, or one for each symbol in it."
    )
    output_format: Literal["json", "avro"] = setting(
        "json", "Of residuals and model events. avro needs a schema registry."
    )
    start: str = setting(
        "earliest", "Where a universe with no committed state begins: earliest, latest or a time."
    )
    start_over: bool = setting(
        False, "Let a universe with no state write after its earlier output."
    )
    load_state: str | None = setting(
        None, "A state saved by replay, for a universe with no committed state."
    )
    lateness: str | None = setting(
        None, "How far a tick may be behind its partition. Unset: learned, from 1s to 1m."
    )
    idle_after: str | None = setting(
        None, "Silence after which a partition holds no bar back. Unset: 5s, or 1m for a busy one."
    )
    max_ahead: str = setting("1m", "Reject a stamp this far past its record's time or the clock.")
    skip_lost: bool = setting(False, "Go on past ticks that Kafka no longer holds.")
    log_format: Literal["plain", "json"] = setting("plain", "How log lines are written.")
    universes: dict[str, dict[str, Any]] = setting(
        {}, "For each universe's name, the settings in which it differs.", flag=False, secret=True
    )

    def __post_init__(self) -> None:
        for name in ("lateness", "max_ahead", "idle_after"):
            length = None if (text := getattr(self, name)) is None else nanoseconds(text, name)
            require(length != 0 or name != "idle_after", name, text, "longer than 0")
        start_time(self.start)


def start_time(start: str) -> datetime | None:
    """None for earliest and latest."""
    if start in ("earliest", "latest"):
        return None
    try:
        moment = datetime.fromisoformat(start)
    except ValueError:
        moment = None
    expected = "earliest, latest, or a time with its zone, such as 2026-01-05T14:30:00Z"
    require(moment is not None and moment.tzinfo is not None, "start", start, expected)
    return moment
