"""A universe's input partitions: which to read, and how far event time has come in them."""

import logging
from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from confluent_kafka import KafkaException

from ipca_stream.core.durations import nanoseconds
from ipca_stream.engine.observer import Progress
from ipca_stream.kafka.clients import BrokerError, Setback
from ipca_stream.kafka.clock import LoopClock
from ipca_stream.kafka.consume.idleness import Idleness, passed_by
from ipca_stream.kafka.consume.processor import Processor, Taken
from ipca_stream.kafka.consume.reader import Reader
from ipca_stream.kafka.consume.sources import Source
from ipca_stream.kafka.universes import Universe
from ipca_stream.kafka.wire.framed import FindSchema
from ipca_stream.market.watermarks import Position
from ipca_stream.ticks.batch import LATEST, NO_TIME

MOST_OPEN_CELLS = 400_000  # past this, partitions that are ahead wait for the others
_WAIT = 0.05  # seconds, for a message, and between two checks of a claim
_ANSWER_WITHIN = 2.0

log = logging.getLogger(__name__)


class Reading(NamedTuple):
    counts: list[tuple[int, int]]  # sources, each with its number of messages
    epoch: int  # the wall clock, in nanoseconds
    taken: Taken | None
    behind: bool  # more is waiting


class Inputs:
    def __init__(
        self, universe: Universe, processor: Processor, reader: Reader, clock: LoopClock
    ) -> None:
        self._universe = universe
        self._processor = processor
        self._reader = reader
        self._now, self._epoch = clock.now, clock.epoch
        self._engine = processor.engine
        self._sources = processor.sources
        self._numbers = {source.place: number for number, source in enumerate(self._sources)}
        self._paused: set[int] = set()
        given = universe.settings.idle_after
        idle_after = None if given is None else nanoseconds(given) / 1e9
        self._idleness = Idleness(len(self._sources), idle_after, self._now())
        self._checked_at = -inf
        reader.start({source.place: source.offset for source in self._sources})
        self.add_partitions()

    def read(self, find: FindSchema | None) -> Reading:
        """Feeds the engine."""
        read = self._reader.read(_WAIT)
        epoch = round(self._epoch() * 1e9)
        reads = {self._numbers[place]: messages for place, messages in read.messages.items()}
        taken = None
        if reads:
            had_ended = all(source.ended for source in self._sources)
            taken = self._processor.take(reads, epoch, find)
            self._idleness.hear(taken.heard, self._now(), had_ended)
        for place, end in read.ends.items():
            source = self._sources[self._numbers[place]]
            source.offset = max(source.offset, end)
        behind = read.full or (taken is not None and taken.counts.sum() > 20_000)
        counts = [(number, len(messages)) for number, messages in reads.items()]
        return Reading(counts, epoch, taken, bool(behind))

    def closable(self) -> int | None:
        """The time up to which bars may close now; None if that would close none."""
        first, last = self._engine.next_close, self._engine.pending_until
        if first is None or last is None:
            return None
        positions, now = self._positions(), self._now()
        passed = passed_by(positions)
        if passed is not None and passed >= first:
            return passed
        if now - self._checked_at < _WAIT:
            return None
        reached = [x.reached for x in positions if x.reached is not None]
        # Past the watermarks lie only jumps that nothing has confirmed.
        last_end = self._engine.bar_end(max(reached)) if reached else last
        claim = self._idleness.claim(now, positions, self._ended(), self._paused, last_end)
        if claim is None or claim.until < first:
            return None
        self._checked_at = now
        return min(claim.until, last) if self._unread(claim.quiet) == 0 else None

    def confirmed(self) -> int:
        """The time that every partition has passed, but for those that are empty or have ended."""
        both = zip(self._positions(), self._ended(), strict=True)
        waiting = [x.passed or NO_TIME for x, ended in both if x.reached is not None and not ended]
        return min(waiting, default=LATEST)

    def throttle(self) -> None:
        """Bounds memory by reading only the partitions that hold the next bar back."""
        cells, first = self._engine.open_cells, self._engine.next_close
        if cells <= MOST_OPEN_CELLS and not self._paused:
            return
        ahead = {
            number
            for number, (_, passed, _) in enumerate(self._positions())
            if passed is not None and first is not None and passed >= first
        }
        resumed = self._paused - ahead if cells > MOST_OPEN_CELLS // 2 else set(self._paused)
        stopped = ahead - self._paused if cells > MOST_OPEN_CELLS else set()
        if stopped:
            self._reader.stop(*(self._sources[number].place for number in stopped))
        self._reader.start({self._sources[x].place: self._sources[x].offset for x in resumed})
        self._idleness.hear(resumed, self._now())
        self._paused = (self._paused | stopped) - resumed

    def add_partitions(self) -> bool:
        """Starts to read those that have appeared. True if there were any."""
        try:
            places = self._reader.input_places(_ANSWER_WITHIN)
        except KafkaException:
            self._idleness.restart(self._now())
            return False
        except BrokerError as error:  # one broker may lag behind the rest; a restore asks again
            raise Setback(str(error)) from None
        added = {place: 0 for place in places if place not in self._numbers}
        for place in added:
            log.info("%s: now also reads topic %s partition %d", self._universe.name, *place)
            self._numbers[place] = len(self._sources)
            self._sources.append(Source(*place, 0))
        if added:
            self._reader.start(added)
            self._idleness.restart(self._now(), len(self._sources))
        return bool(added)

    def progress(self) -> Progress:
        lag = self._unread(range(len(self._sources)))
        positions = self._positions()
        quiet = set(self._idleness.quiet(self._now(), positions, self._ended(), self._paused))
        marks = {at: x.reached for at, x in enumerate(positions) if x.reached is not None}
        allowed = [x.reached - x.passed for x in positions if x.reached and x.passed]
        holding = [mark for number, mark in marks.items() if number not in quiet]
        watermark = min(holding, default=max(marks.values(), default=None))
        return Progress(
            lag,
            watermark,
            len(self._sources),
            len(quiet),
            len(self._paused),
            max(allowed, default=0),
        )

    def _positions(self) -> list[Position]:
        return list(map(self._engine.position, range(len(self._sources))))

    def _ended(self) -> list[bool]:
        return [source.ended for source in self._sources]

    def _unread(self, numbers: Sequence[int]) -> int | None:
        """Asks the brokers. While they do not answer, silence says nothing about the feed."""
        sources = [self._sources[number] for number in numbers]
        try:
            ends = self._reader.end_offsets([x.place for x in sources], _ANSWER_WITHIN)
        except KafkaException:
            self._idleness.restart(self._now())
            return None
        return sum(max(end - x.offset, 0) for end, x in zip(ends, sources, strict=True))
