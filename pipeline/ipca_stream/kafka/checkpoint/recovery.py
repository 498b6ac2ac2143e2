"""Brings a universe to where its last transaction left it, or to its first start."""

import logging
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from confluent_kafka import Message

from ipca_stream.core.errors import StateError
from ipca_stream.engine.engine import Engine
from ipca_stream.kafka import topics
from ipca_stream.kafka.checkpoint.earlier import read_state_topic, refuse_repeating_output
from ipca_stream.kafka.checkpoint.journal import Entry, Snapshot
from ipca_stream.kafka.checkpoint.transactions import Lease
from ipca_stream.kafka.clients import BrokerError
from ipca_stream.kafka.consume.processor import Processor
from ipca_stream.kafka.consume.reader import Reader
from ipca_stream.kafka.consume.sources import Source
from ipca_stream.kafka.registry import Schema
from ipca_stream.kafka.universes import Universe
from ipca_stream.settings import Settings
from ipca_stream.state.files import state_file
from ipca_stream.state.loading import read_state
from ipca_stream.state.schema import SavedEngine

Origin = Literal["nothing", "file", "kafka"]

log = logging.getLogger(__name__)


def first_start(universe: Universe, reader: Reader) -> tuple[Processor, Origin]:
    sources = _new_sources(universe, reader, reader.input_places())
    origin: Origin = "nothing" if universe.settings.load_state is None else "file"
    return Processor(universe, first_engine(universe.settings), sources), origin


def first_engine(settings: Settings) -> Engine:
    if settings.load_state is None:
        return Engine(settings, events=True, timer=time.perf_counter)
    with state_file(Path(settings.load_state)) as data:
        return _loaded(data, settings, resume=False)


def _loaded(data: bytes, settings: Settings, resume: bool = True) -> Engine:
    return Engine.from_bytes(data, settings, resume, events=True, timer=time.perf_counter)


def _new_sources(universe: Universe, reader: Reader, places: list[topics.Place]) -> list[Source]:
    offsets = reader.start_offsets(places, universe.settings.start)
    return [Source(*x, at) for x, at in zip(places, offsets, strict=True)]


@contextmanager
def _naming(universe: Universe) -> Iterator[None]:
    try:
        yield
    except StateError as error:
        raise StateError(
            f"topic {universe.state}: {error}. To start over, use another --output-topic,"
            " or stop the workers, delete the state topic and give --start-over"
        ) from None


class Recovery:
    """An owner has fenced the last one first. With no lease it only reads, and disturbs nobody."""

    def __init__(self, universe: Universe, reader: Reader, lease: Lease | None) -> None:
        self._universe = universe
        self._reader = reader
        self._lease = lease
        reader.input_places()  # to name a missing topic
        self.topic_ids = reader.input_ids()

    def restore(self) -> tuple[Processor, Origin]:
        universe, from_file = self._universe, self._universe.settings.load_state
        with _naming(universe):
            state = read_state_topic(self._reader, universe.state, self._lease)
            processor = state and self.committed(*state)
        if processor is None:
            refuse_repeating_output(universe, self._reader, self._lease)
            return first_start(universe, self._reader)
        if from_file:
            log.info("%s: has committed state, so %s is ignored", universe.name, from_file)
        return processor, "kafka"

    def check(self) -> None:
        """Raises if `restore` would refuse these settings."""
        with _naming(self._universe):
            if state := read_state_topic(self._reader, self._universe.state, self._lease):
                self._refuse_dropped_inputs(state[0])
                _loaded(state[0].engine, self._universe.settings)

    def _refuse_dropped_inputs(self, snapshot: Snapshot) -> None:
        if dropped := sorted(snapshot.topic_ids.keys() - set(self._universe.inputs)):
            raise StateError(f"it also reads {', '.join(dropped)}, which input_topic lacks")

    def committed(self, snapshot: Snapshot, entries: list[Entry]) -> Processor:
        universe, settings = self._universe, self._universe.settings
        self._refuse_dropped_inputs(snapshot)
        # A snapshot of version 1 names no lateness, and then none was learned.
        then = {"lateness": settings.lateness or "1s"} | snapshot.settings
        then |= read_state(snapshot.engine, SavedEngine).settings
        engine = _loaded(snapshot.engine, settings.updated(then))
        past = Processor(universe, engine, snapshot.sources, snapshot.ids)
        self._catch_up(past, snapshot, entries)
        engine = _loaded(engine.to_bytes(), settings)
        processor = Processor(universe, engine, snapshot.sources, past.repeats.save())
        places = self._reader.input_places()
        if added := [place for place in places if place[0] not in snapshot.topic_ids]:
            processor.sources += _new_sources(universe, self._reader, added)
        return processor

    def _catch_up(self, processor: Processor, snapshot: Snapshot, entries: list[Entry]) -> None:
        sources = processor.sources
        places = [source.place for source in sources]
        firsts = self._reader.first_offsets(places)
        ends = self._reader.end_offsets(places)
        reached = entries[-1].offsets if entries else [source.offset for source in sources]
        losses, onward, repeatable = [], [], True
        for source, first, end, offset in zip(sources, firsts, ends, reached, strict=True):
            where = f"topic {source.topic} partition {source.partition}"
            remade = snapshot.topic_ids[source.topic] != self.topic_ids[source.topic]
            if remade:
                losses.append(f"{where} was deleted and made again")
            elif offset > end:
                losses.append(f"{where} ends at offset {end}, but was read up to {offset}")
            elif source.offset < first:
                losses.append(f"{where} has lost offsets {source.offset} to {first - 1}")
            onward.append(first if remade else min(max(offset, first), end))
            held = not remade and first <= source.offset and offset <= end
            repeatable &= held or offset == source.offset
        if repeatable and not self._repeat(processor, entries):
            losses.append(
                "the messages since the last snapshot are not those that were read, as happens"
                " when a topic is compacted"
            )
        if losses:
            self._accept(losses)
            closed = [x.until for entry in entries for x in entry.steps if x.until is not None]
            if closed:
                processor.engine.close(max(closed))  # those bars are already out
        for source, offset in zip(sources, onward, strict=True):
            source.offset = offset

    def _accept(self, losses: list[str]) -> None:
        told = "; ".join(losses[:6]) + (f"; and {len(losses) - 6} more" if losses[6:] else "")
        if not self._universe.settings.skip_lost:
            raise BrokerError(
                f"ticks are gone: {told}. To keep the model and go on without them, start once"
                " with --skip-lost"
            )
        log.warning("%s: going on without lost ticks: %s", self._universe.name, told)

    def _repeat(self, processor: Processor, entries: list[Entry]) -> bool:
        """Takes the journal's steps again, emitting nothing. False if the messages differ."""
        if not entries:
            return True
        feed = _Feed(self._reader, processor.sources, entries[-1].offsets, self._lease or Lease())
        schemas: dict[int, Schema] = {}
        try:
            for entry in entries:
                for step in entry.steps:
                    schemas |= step.schemas
                    reads = {source: feed.take(source, count) for source, count in step.reads}
                    if not all(reads.values()):
                        return False
                    if reads:
                        processor.take(reads, step.now, schemas.get)
                    if step.until is not None:
                        processor.close(step.until)
                # Had messages been removed, taking as many would have led further.
                reached = zip(processor.sources, entry.offsets, strict=True)
                overshot = any(source.offset > offset for source, offset in reached)
                if overshot or entry.checksum not in (None, processor.checksum()):
                    return False
            return True
        finally:
            processor.checksum()
            self._reader.stop()


class _Feed:
    """Hands out the messages of a stretch of each source, in whatever order they are asked for."""

    def __init__(
        self, reader: Reader, sources: Sequence[Source], ends: Sequence[int], lease: Lease
    ) -> None:
        self._reader = reader
        self._lease = lease
        self._places = [source.place for source in sources]
        self._ends = dict(zip(self._places, ends, strict=True))
        self._next = {source.place: source.offset for source in sources}
        self._waiting: dict[topics.Place, deque[Message]] = {x: deque() for x in self._places}
        reader.start({x: at for x, at in self._next.items() if at < self._ends[x]})

    def take(self, source: int, count: int) -> list[Message]:
        """Empty if the stretch holds too few."""
        place = self._places[source]
        waiting = self._waiting[place]
        while len(waiting) < count:
            if self._next[place] >= self._ends[place]:
                return []
            self._fill()
        self._lease.check()
        return [waiting.popleft() for _ in range(count)]

    def _fill(self) -> None:
        """Memory is bounded by the stretch, which snapshots keep to about a second of work."""
        self._lease.check()
        read = self._reader.read(0.1)
        for place, messages in read.messages.items():
            self._waiting[place] += messages
            self._next[place] = (messages[-1].offset() or 0) + 1
        for place in read.messages.keys() | read.ends.keys():
            self._next[place] = max(self._next[place], read.ends.get(place, 0))
            if self._next[place] >= self._ends[place]:
                self._reader.stop(place)
