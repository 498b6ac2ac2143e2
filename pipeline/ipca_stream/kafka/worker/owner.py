"""One spell of owning a universe, in a thread of its own, so that no universe holds up another."""

import logging
import time
from contextlib import closing
from math import inf
from threading import Thread

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from ipca_stream.core.errors import IpcaError
from ipca_stream.engine.observer import Observer, Restore
from ipca_stream.kafka import topics
from ipca_stream.kafka.checkpoint.recovery import Recovery
from ipca_stream.kafka.checkpoint.transactions import Lease, Transactions
from ipca_stream.kafka.clients import Setback, explain
from ipca_stream.kafka.clock import LoopClock
from ipca_stream.kafka.consume.reader import KafkaReader
from ipca_stream.kafka.consume.schemas import Schemas
from ipca_stream.kafka.registry import registry_of
from ipca_stream.kafka.universes import Universe
from ipca_stream.kafka.worker.loop import Loop

# Long enough for a worker that was frozen to learn that its lease is gone, and not fence the owner.
_RETRY_SETBACK = 2.0
_RETRY_FAILURE = 30.0
_RETRY_REGISTRY, _COMPLAIN_EVERY = 1.0, 60.0
_ORIGINS = {"nothing": "starts afresh", "file": "starts from its file", "kafka": "restored"}

log = logging.getLogger(__name__)


class Owner(Thread):
    def __init__(
        self, universe: Universe, lease: Lease, admin: AdminClient, observer: Observer
    ) -> None:
        super().__init__(name=universe.name, daemon=True)
        self.lease = lease
        self.failure: Exception | None = None  # one that a restore will not mend
        self.retry_at = inf
        self._universe = universe
        self._complained_at = -inf
        self._admin = admin  # the worker's own; a producer and a consumer cannot be shared
        self._observer = observer

    def run(self) -> None:
        name = self._universe.name
        self._observer.gained(name)
        try:
            self._serve()
        except (Setback, KafkaException) as error:
            reason, wait = explain(error), _RETRY_SETBACK
            if not self.lease.leave.is_set():
                log.warning("%s: %s; will restore", name, reason)
        except Exception as error:
            self.failure, reason, wait = error, str(error), _RETRY_FAILURE
        else:
            return
        self._observer.failed(name, reason)
        self.retry_at = time.monotonic() + wait

    def report(self) -> None:
        """Logs the failure, with a traceback if the fault is ours."""
        fault = None if isinstance(self.failure, IpcaError) else self.failure
        log.error("%s: stopped: %s", self._universe.name, self.failure, exc_info=fault)

    def _wait(self, reason: str) -> None:
        """Between two questions to the registry."""
        if time.monotonic() - self._complained_at >= _COMPLAIN_EVERY:
            self._complained_at = time.monotonic()
            log.warning("%s: waiting, as %s", self._universe.name, reason)
        self._observer.blocked(self._universe.name, reason)
        self.lease.leave.wait(_RETRY_REGISTRY)
        self.lease.check()

    def _serve(self) -> None:
        admin, began = self._admin, time.monotonic()
        universe = topics.checked(admin, self._universe)
        with (
            closing(Transactions(universe, self.lease)) as transactions,
            closing(KafkaReader(universe, admin)) as reader,
            registry_of(universe.settings) as registry,
        ):
            log.info("%s: taking over", universe.name)
            transactions.open()
            recovery = Recovery(universe, reader, self.lease)
            processor, origin = recovery.restore()
            engine, seconds = processor.engine, time.monotonic() - began
            restore = Restore(origin, seconds, engine.model, engine.settings)
            log.info("%s: %s in %.2f s", universe.name, _ORIGINS[origin], restore.seconds)
            for note in engine.notes:
                log.info("%s: %s", universe.name, note)
            self._observer.restored(universe.name, restore)
            loop = Loop(
                universe,
                processor,
                reader,
                transactions,
                self._observer,
                recovery.topic_ids,
                LoopClock(),
                Schemas(registry, self._wait) if registry else None,
            )
            loop.run(self.lease)
