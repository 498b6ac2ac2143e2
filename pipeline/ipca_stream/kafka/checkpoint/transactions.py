"""A universe's transactions. Each holds, in this order:

1. residuals, model events and dead letters;
2. a journal entry or a snapshot, in the state topic, with the offsets reached;
3. if there is no output to keep waiting, the group's offsets, under the lease's generation.

The transactional id alone makes this exactly once: an owner fences the last one before it reads the
state. The generation stops a worker that has lost its lease from starting over, since every owner
begins with a snapshot. The group's offsets are for lag monitors, but for that of the state topic,
which points to the last snapshot and so shortens a restore.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from threading import Event, Thread, Timer
from typing import Any, Protocol

from confluent_kafka import KafkaError, KafkaException, Message, Producer, TopicPartition

from ipca_stream.kafka.checkpoint.journal import Entry, Snapshot, entry_record, snapshot_records
from ipca_stream.kafka.clients import LARGEST_MESSAGE, BrokerError, Setback, make, send
from ipca_stream.kafka.consume.sources import Source
from ipca_stream.kafka.universes import Universe
from ipca_stream.kafka.wire.encoding import Record

_ATTEMPTS = 5
_GRACE = 5.0  # seconds for a last commit, once the universe is told to stop
_COORDINATOR_WAIT = 60.0  # seconds; a new cluster must first make its topic of transactions
_PRODUCER = {
    "linger.ms": 0,
    "compression.type": "zstd",
    "compression.level": 1,
    "partitioner": "murmur2_random",  # as Java's clients
    "message.max.bytes": LARGEST_MESSAGE,
    "transaction.timeout.ms": 30_000,
    "retry.backoff.ms": 10,
}
_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
_FORBIDDEN = (
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
)


@dataclass
class Lease:
    """A worker's hold on a universe."""

    group_metadata: Callable[[], Any] = lambda: None
    leave: Event = field(default_factory=Event)  # commit and stop
    lost: bool = False  # stop at once: another worker may be the owner

    def check(self) -> None:
        if self.leave.is_set():
            raise Setback("told to stop")


class Committer(Protocol):
    """Where the loop's work goes."""

    def commit(
        self, records: Sequence[Record], entry: Entry, sources: Sequence[Source]
    ) -> None: ...

    def save(self, snapshot: Snapshot) -> None: ...


class Transactions:
    def __init__(self, universe: Universe, lease: Lease, suffix: str = "") -> None:
        self._universe = universe
        self._lease = lease
        self._id = f"ipca-stream.{universe.state}{suffix}"
        # A topic's limit holds for a whole batch of messages.
        batch = min(10**6, *map(universe.room, universe.own_topics))
        own = {"transactional.id": self._id, "batch.size": batch}
        self._producer = make(Producer, universe.settings, _PRODUCER | own)
        self._entries = 0
        self._snapshot_offset = 0

    def open(self) -> None:
        """Fences the last owner and settles its open transaction, so it needs the lease."""
        self._lease.check()
        try:
            self._insist(self._producer.init_transactions)
        except KafkaException as error:
            raise self._failure(error.args[0]) from None

    def close(self) -> None:
        self._producer.purge(blocking=False)
        del self._producer  # its `close` would wait for brokers that may be gone

    def commit(self, records: Sequence[Record], entry: Entry, sources: Sequence[Source]) -> None:
        journal = Record(self._universe.state, *entry_record(self._entries, entry))
        self._transact([*records, journal], sources)
        self._entries += 1

    def save(self, snapshot: Snapshot) -> None:
        state = self._universe.state
        pieces = snapshot_records(snapshot, self._universe.room(state))
        self._transact([Record(state, *piece) for piece in pieces], snapshot.sources)
        self._entries = 0

    def _transact(self, records: Sequence[Record], sources: Sequence[Source]) -> None:
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                return self._attempt(records, sources)
            except KafkaException as exception:
                error = exception.args[0]
            if error.fatal() or attempt == _ATTEMPTS or error.code() in _TOO_LARGE + _FORBIDDEN:
                self._abort()
                raise self._failure(error)
            if not self._abort():
                raise self._failure(error)
            time.sleep(0.1 * attempt)  # after a rebalance, the lease's metadata needs a moment
        return None

    def _attempt(self, records: Sequence[Record], sources: Sequence[Source]) -> None:
        producer, state = self._producer, self._universe.state
        producer.begin_transaction()
        for topic, key, value, headers in records:
            details: dict[str, Any] = {"key": key, "headers": headers}
            if topic == state:
                details["partition"] = 0
                if key == b"snapshot/0":
                    details["on_delivery"] = self._note_snapshot
            try:
                send(producer, topic, value, **details)
            except KafkaException as error:
                if error.args[0].code() != KafkaError._STATE:
                    raise
                break  # the transaction has already failed, and the next call says why
        if records[0].topic == state:
            self._send_offsets(sources)
        self._insist(producer.commit_transaction)

    def _send_offsets(self, sources: Sequence[Source]) -> None:
        self._producer.flush(1.0)  # to learn a snapshot's offset; an older one would do
        # Two universes would overwrite each other's offsets in a topic that both read.
        own = [x for x in sources if x.topic not in self._universe.shared_inputs]
        offsets = [TopicPartition(*source.place, source.offset) for source in own]
        offsets.append(TopicPartition(self._universe.state, 0, self._snapshot_offset))
        metadata = self._lease.group_metadata()
        call = partial(self._producer.send_offsets_to_transaction, offsets, metadata)
        # This one outlasts its timeout for as long as no broker answers, and would hold up a stop.
        self._insist(_in_a_thread(partial(self._insist, call)))

    def _note_snapshot(self, error: KafkaError | None, message: Message) -> None:
        if error is None:
            self._snapshot_offset = message.offset() or 0

    def _abort(self) -> bool:
        try:
            self._insist(self._producer.abort_transaction)
        except KafkaException:
            return False
        return True

    def _insist(self, call: Callable[[float], object]) -> None:
        """Repeats a call for as long as that may help, and the universe is wanted."""
        waited = 0.0
        while not self._lease.lost and waited < _GRACE:
            began = time.monotonic()
            try:
                call(1.0)
            except KafkaException as error:
                if not error.args[0].retriable():
                    raise
            else:
                return
            time.sleep(0.01)
            waited += (time.monotonic() - began) * self._lease.leave.is_set()
        raise Setback("stopped before a transaction ended; its next owner will settle it")

    def _failure(self, error: KafkaError) -> BrokerError:
        if error.code() in _TOO_LARGE:
            return BrokerError(
                f"{error.str()}; allow messages of 1 MB on topic {self._universe.output} and those"
                " named after it, or grant DescribeConfigs, so that their limits are kept to"
            )
        if error.code() == KafkaError.INVALID_TRANSACTION_TIMEOUT:
            return BrokerError(
                "the brokers refuse the transactions' timeout; set"
                " IPCA_STREAM_KAFKA_TRANSACTION_TIMEOUT_MS to their transaction.max.timeout.ms"
            )
        if error.code() in _FORBIDDEN:
            return BrokerError(
                f"{error.str()}; grant this login the group {self._universe.group}, the topics that"
                f" start with {self._universe.output}, and the transactional ids that start with"
                f" ipca-stream.{self._universe.output}"
            )
        return Setback(f"a transaction failed: {error.str()}")


def _in_a_thread(call: Callable[[], object]) -> Callable[[float], None]:
    """Starts it. What this gives waits for its end, and times out as a producer's calls do."""
    errors: list[Exception] = []

    def run() -> None:
        try:
            call()
        except Exception as error:
            errors.append(error)

    def wait(seconds: float) -> None:
        thread.join(seconds)
        if thread.is_alive():
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT, retriable=True))
        if errors:
            raise errors.pop()

    (thread := Thread(target=run, daemon=True)).start()
    return wait


def try_transactions(universe: Universe) -> None:
    """Raises if an owner could not open them. No universe has this id, so nobody is fenced."""
    lease = Lease()
    timer = Timer(_COORDINATOR_WAIT, lambda: setattr(lease, "lost", True))
    timer.start()
    try:
        with closing(Transactions(universe, lease, "+check")) as transactions:
            transactions.open()
    except Setback:  # unless it is late, another worker's check got in the way
        if lease.lost:
            raise BrokerError(
                f"no transaction could be opened in {_COORDINATOR_WAIT:.0f} s; check that there are"
                " as many brokers as their transaction.state.log.replication.factor"
            ) from None
    finally:
        timer.cancel()
