"""What earlier runs left in Kafka: a state, or output whose state is gone."""

from collections.abc import Iterator

from confluent_kafka import Message

from ipca_stream.core.errors import StateError
from ipca_stream.kafka.checkpoint.journal import Entry, Snapshot, latest_state
from ipca_stream.kafka.checkpoint.transactions import Lease
from ipca_stream.kafka.consume.reader import Reader
from ipca_stream.kafka.topics import Place
from ipca_stream.kafka.universes import Universe
from ipca_stream.kafka.wire.results import is_result_of

_LAST_RECORDS = 1000  # of each partition, in which to look for a universe's own output


def read_state_topic(
    reader: Reader, topic: str, lease: Lease | None
) -> tuple[Snapshot, list[Entry]] | None:
    """With no lease, another worker may be writing, and this reads what it has committed."""
    place = topic, 0
    (first,) = reader.first_offsets([place])
    (end,) = reader.end_offsets([place]) if lease else reader.stable_offsets([place])
    hint = reader.committed(place) if first < end else first
    for start in dict.fromkeys([hint, first]):
        records = ((x.key(), x.value()) for x in _messages(reader, place, start, end, lease))
        if first <= start < end and (state := latest_state(records)):
            return state
    return None


def refuse_repeating_output(universe: Universe, reader: Reader, lease: Lease | None) -> None:
    """For a universe with no state, which would write its bars from the beginning."""
    if universe.settings.start_over:
        return
    partitions, prefix = reader.all_topics(), f"{universe.output}.state."
    for topic in sorted(partitions.keys() - universe.siblings):
        state = topic.startswith(prefix) and read_state_topic(reader, topic, None)
        if state and (shared := state[0].topic_ids.keys() & universe.inputs):
            name = topic.removeprefix(prefix)
            raise StateError(
                f"{universe.output} already has bars of topic {min(shared)}, from universe {name}."
                f" To go on from its state, give --universe {name}; to write them all again as"
                f" {universe.name}, give --start-over"
            )
    places = [
        (x, n) for x in (universe.output, universe.models) for n in range(partitions.get(x, 0))
    ]
    spans = zip(places, reader.first_offsets(places), reader.stable_offsets(places), strict=True)
    for place, first, end in spans:
        latest = _messages(reader, place, max(first, end - _LAST_RECORDS), end, lease)
        if any(is_result_of(universe.name, message.value() or b"") for message in latest):
            raise StateError(
                f"{place[0]} has output of universe {universe.name}, but {universe.state} holds no"
                " state. Give --start-over to write its bars again, or that and --start latest"
            )


def _messages(
    reader: Reader, place: Place, start: int, end: int, lease: Lease | None
) -> Iterator[Message]:
    """A new leader may show an early end for a moment, so this waits for the real one."""
    reader.start({place: start})
    try:
        while start < end:
            if lease:
                lease.check()
            read = reader.read(0.1)
            messages = read.messages.get(place, [])
            yield from (message for message in messages if (message.offset() or 0) < end)
            # Others may go on writing, so that the end is never reported.
            past = messages and (messages[-1].offset() or 0) >= end
            start = end if past else read.ends.get(place, start)
    finally:
        reader.stop()
