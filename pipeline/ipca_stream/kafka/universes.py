"""The universes that some settings describe, and the names that each uses in Kafka.

Every name starts from the output topic, so pipelines that write apart share nothing.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ipca_stream.core.errors import SettingsError
from ipca_stream.settings import Settings
from ipca_stream.settings.values import require
from ipca_stream.ticks.fields import message_fields
from ipca_stream.ticks.reading import where_of
from ipca_stream.ticks.vendors import message_vendor, with_vendor

_OF_THE_WORKER = {
    *("brokers", "kafka", "oauth_function", "group", "host", "port", "log_format", "universes")
}
_USUAL_LIMIT = 1_000_000  # bytes of a message, which any broker allows by default
_FRAMING = 400  # bytes that a record and its batch take besides


@dataclass(frozen=True)
class Universe:
    name: str
    settings: Settings
    inputs: tuple[str, ...]
    output: str
    group: str
    shared_inputs: frozenset[str] = frozenset()  # another universe reads these too
    siblings: frozenset[str] = frozenset()  # the state topics of all that are configured with it
    # What its topics turn out to allow.
    limits: Mapping[str, int] = field(default_factory=dict)  # max.message.bytes, where it is known
    has_late_topic: bool = True

    @property
    def models(self) -> str:
        return f"{self.output}.models"

    @property
    def dead_letters(self) -> str:
        return f"{self.output}.dead-letters"

    @property
    def late_ticks(self) -> str:
        return f"{self.output}.late-ticks"

    @property
    def state(self) -> str:
        """Its one partition is also the lease: the worker that is assigned it owns the universe."""
        return f"{self.output}.state.{self.name}"

    @property
    def own_topics(self) -> tuple[str, ...]:
        return self.output, self.models, self.dead_letters, self.late_ticks, self.state

    def room(self, topic: str) -> int:
        """Bytes for the key, the value and the headers' values of one message."""
        return max(self.limits.get(topic, _USUAL_LIMIT) - _FRAMING, 1)


def universes_of(settings: Settings) -> list[Universe]:
    if len(settings.universes) > 1 and settings.load_state:
        raise SettingsError("a state belongs to one universe; move load_state into its table")
    found = [_listed(settings, name) for name in settings.universes] or [_universe(settings)]
    group = settings.group or f"ipca-stream.{settings.output_topic or found[0].output}"
    inputs = [topic for universe in found for topic in universe.inputs]
    shared = frozenset(topic for topic in inputs if inputs.count(topic) > 1)
    states = frozenset(universe.state for universe in found)
    return [
        replace(universe, group=group, shared_inputs=shared, siblings=states) for universe in found
    ]


def check_topic_name(setting: str, name: str) -> None:
    legal = re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name)
    require(bool(legal), setting, name, "1 to 249 of A-Z, a-z, 0-9, dots, hyphens and underscores")


def _listed(settings: Settings, name: str) -> Universe:
    table = settings.universes[name]
    try:
        if misplaced := sorted(_OF_THE_WORKER & {key.replace("-", "_") for key in table}):
            raise SettingsError(f"{misplaced[0]} holds for a whole worker; set it at the top")
        return _universe(settings.updated(table | {"universe": name, "universes": {}}))
    except SettingsError as error:
        raise SettingsError(f"universes.{name}: {error}") from None


def _universe(settings: Settings) -> Universe:
    if not settings.input_topic or not settings.output_topic:
        raise SettingsError("name both topics, with --input-topic and --output-topic")
    inputs = tuple(sorted(set(settings.input_topic)))
    name = settings.universe or settings.input_topic[0]
    universe = Universe(name, settings, inputs, settings.output_topic, group="")
    for topic in inputs:
        check_topic_name("input_topic", topic)
    check_topic_name("output_topic", universe.output)
    check_topic_name("universe", name)
    check_topic_name("the state topic's name", universe.state)
    for own in universe.own_topics:
        require(own not in inputs, "input_topic", own, "a topic that this universe does not write")
    if settings.actions:
        raise SettingsError("actions is for files; send corporate actions to the topic as messages")
    vendor = message_vendor(settings)
    where = where_of(settings, vendor)
    message_fields(with_vendor(settings, vendor).columns, where.names if where else ())
    return universe
