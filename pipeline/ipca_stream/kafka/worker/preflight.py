"""What a worker checks before it joins its group, so that no standby fails when it is needed."""

import logging
import sys
from contextlib import closing

from confluent_kafka.admin import AdminClient

from ipca_stream.core.errors import IpcaError
from ipca_stream.engine.observer import Observer
from ipca_stream.kafka import topics
from ipca_stream.kafka.checkpoint.recovery import Recovery, first_engine
from ipca_stream.kafka.checkpoint.transactions import try_transactions
from ipca_stream.kafka.clients import PATIENCE, BrokerError
from ipca_stream.kafka.consume.reader import KafkaReader
from ipca_stream.kafka.registry import RegistryDown, registry_of
from ipca_stream.kafka.universes import Universe
from ipca_stream.kafka.wire.results import ResultWriter

# File descriptors. A client has a pipe for each broker and each coordinator, and a socket for some.
_SPARE_FILES, _FILES_A_UNIVERSE, _FILES_A_BROKER = 100, 12, 6

log = logging.getLogger(__name__)


def prepare(admin: AdminClient, universes: list[Universe], observer: Observer) -> None:
    """Makes our topics. Raises if no universe could run, and reports those that could not."""
    brokers = len(admin.describe_cluster(request_timeout=PATIENCE).result().nodes)
    _allow_files(_SPARE_FILES + len(universes) * (_FILES_A_UNIVERSE + brokers * _FILES_A_BROKER))
    failures = {}
    tried: set[str] = set()
    down: set[str] = set()
    for universe in universes:
        try:
            if len(universes) == 1:
                topics.input_places(admin, universe)  # a mistyped name should leave no topics
            topics.create_own(admin, universe)
            topics.checked(admin, universe)
            _check_state(admin, universe)
            if universe.output not in tried:  # rights go by the output topic's name
                try_transactions(universe)
                tried.add(universe.output)
            _check_registry(universe, down)
        except IpcaError as error:
            failures[universe.name] = error
    if len(failures) == len(universes):
        raise BrokerError(". ".join(dict.fromkeys(map(str, failures.values()))))
    for name, failure in failures.items():
        log.error("%s: %s", name, failure)
        observer.refused(name, str(failure))


def _check_state(admin: AdminClient, universe: Universe) -> None:
    if topics.end_offsets(admin, [(universe.state, 0)]) == [0]:
        first_engine(universe.settings)
        return
    with closing(KafkaReader(universe, admin)) as reader:
        Recovery(universe, reader, None).check()


def _check_registry(universe: Universe, down: set[str]) -> None:
    """One that is `down` is not asked again. The universe will wait for it if need be."""
    with registry_of(universe.settings) as registry:
        if registry is None or registry.name in down:
            return
        try:
            registry.check()
            ResultWriter(universe, registry.register)
        except RegistryDown as error:
            down.add(registry.name)
            log.warning("%s", error)


def _allow_files(needed: int) -> None:
    """A worker may come to own every universe. Out of descriptors, librdkafka hangs in silence."""
    if sys.platform == "win32":
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < needed:
        raise IpcaError(
            f"these universes need up to {needed:,} open files, and the limit is {hard:,};"
            " raise it with ulimit -n, or give each worker fewer universes"
        )
    if 0 <= soft < needed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
