"""One step of a universe: messages through the engine. It does no I/O, so a restore repeats it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from operator import itemgetter

import numpy as np
from confluent_kafka import Message

from ipca_stream.core.arrays import Codes, Indices, Ints
from ipca_stream.core.durations import nanoseconds
from ipca_stream.engine.engine import Engine
from ipca_stream.engine.output import Output
from ipca_stream.kafka.consume.sources import Source
from ipca_stream.kafka.universes import Universe
from ipca_stream.kafka.wire.decoding import MessageDecoder
from ipca_stream.kafka.wire.encoding import Record, dead_letter, late_records
from ipca_stream.kafka.wire.format import Batch
from ipca_stream.kafka.wire.framed import FindSchema
from ipca_stream.ticks.batch import LATEST, NO_TIME, chosen_ticks
from ipca_stream.ticks.epochs import in_nanoseconds
from ipca_stream.ticks.repeats import Repeats
from ipca_stream.ticks.verdict import FIRST_REJECTION, LONGEST_SYMBOL, OUTCOMES, Outcome

Reads = Mapping[int, Sequence[Message]]  # by source

_DETAILS = {
    "bad_stamp": "ts is missing or is no single instant; see --vendor, --columns and --timezone",
    "bad_symbol": f"symbol is missing, empty or over {LONGEST_SYMBOL} characters; see --columns",
    "bad_price": "no positive price, no positive bid and ask, and no return; see --columns",
    "bad_return": "no price can move by this return; see --returns",
    "symbol_limit": "the universe is full; see --symbols and --max-symbols",
    "future_stamp": "ts is far past the record's time or the clock; see --timezone and --max-ahead",
}
_TOO_LATE = "its symbol has had a bar since that date began"
_LATE = [Outcome.LATE, Outcome.LATE_DROPPED]
_MOVES_TIME = np.array([x < Outcome.LEFT_OUT or x is Outcome.SYMBOL_LIMIT for x in Outcome])


@dataclass(slots=True)
class Taken:
    """What became of one step's messages."""

    sent_at: float | None  # the newest record's Kafka timestamp, in seconds
    counts: Ints = field(default_factory=lambda: np.zeros(len(Outcome), np.int64))
    dead_letters: list[Record] = field(default_factory=list)
    late_ticks: list[Record] = field(default_factory=list)
    heard: set[int] = field(default_factory=set)  # sources that gave a sound tick or a heartbeat


class Processor:
    def __init__(
        self,
        universe: Universe,
        engine: Engine,
        sources: list[Source],
        ids: Mapping[int, Ints] | None = None,
    ) -> None:
        self.engine = engine
        self.sources = sources
        self.repeats = Repeats(engine.settings.bar_ns, ids)
        self._universe = universe
        self._decoder = MessageDecoder(engine.settings)
        self._max_ahead = min(
            nanoseconds(engine.settings.max_ahead), np.iinfo(np.int64).max - LATEST
        )

    def take(self, reads: Reads, now: int | None, find: FindSchema | None) -> Taken:
        """`now` is the wall clock in epoch nanoseconds, which a restore gives as it was."""
        messages = list(chain.from_iterable(reads.values()))
        values = list(map(Message.value, messages))
        stamps = map(itemgetter(1), map(Message.timestamp, messages))
        sent = np.fromiter(stamps, np.int64, len(messages))  # in ms; -1 where there is none
        latest = np.where(sent > 0, np.minimum(sent, LATEST // 10**6) * 10**6, LATEST)
        latest = np.minimum(latest, now or LATEST) + self._max_ahead
        source = np.repeat(np.array(list(reads), np.int32), list(map(len, reads.values())))
        taken, first = Taken(int(sent.max()) / 1e3 if sent.max() > 0 else None), 0
        for batch in self._decoder.decode(values, find):
            span = slice(first, first := first + len(batch.sizes))
            if self._decoder.lacks_stamps:
                stamped = in_nanoseconds(np.where(sent[span] > 0, sent[span], NO_TIME), 10**6)
                batch.ticks = replace(batch.ticks, ts=stamped.repeat(batch.sizes))
            self._take_batch(batch, messages[span], source[span], latest[span], now, taken)
        for number, read in reads.items():
            self.sources[number].offset = (read[-1].offset() or 0) + 1
        return taken

    def close(self, until: int) -> Output:
        output = self.engine.close(until)
        # A return that is up to a bar late still counts, so its id must still be known.
        self.repeats.forget_before(until - 2 * self.engine.settings.bar_ns)
        return output

    def checksum(self) -> int:
        """Of the messages since the last call."""
        checksum, self._decoder.checksum = self._decoder.checksum, 0
        return checksum

    def _take_batch(
        self,
        batch: Batch,
        messages: Sequence[Message],
        source: Indices,
        latest: Ints,
        now: int | None,
        taken: Taken,
    ) -> None:
        """`source`, and the `latest` stamp that may be believed, go by message."""
        if not len(batch.ticks):
            return
        source = np.repeat(source, batch.sizes)
        for place, action in batch.actions.items():
            acts = self.engine.announce(action)
            batch.faults[place] = (Outcome.ACTION, "") if acts else (Outcome.BAD_ACTION, _TOO_LATE)
        withheld = self._withhold(batch, latest)
        waits = None
        if now is not None:
            waits = np.array([max(now - (x.heard_at or now), 0) for x in self.sources])
        outcomes = self.engine.add(batch.ticks, source, waits)
        if withheld is not None:
            outcomes = np.where(withheld > 0, withheld, outcomes)
        counts = np.bincount(outcomes, minlength=len(Outcome))
        taken.counts += counts

        sound = np.flatnonzero(_MOVES_TIME[outcomes]) if counts[Outcome.LEFT_OUT :].any() else None
        numbers = source if sound is None else source[sound]
        for last in np.flatnonzero(numbers != np.append(numbers[1:], -1)).tolist():
            taken.heard.add(number := int(numbers[last]))
            self.sources[number].ended = (last if sound is None else sound[last]) in batch.ends
            self.sources[number].heard_at = now
        if counts[FIRST_REJECTION:].any():
            taken.dead_letters += self._dead_letters(messages, batch, outcomes)
        if self._universe.has_late_topic and counts[_LATE].any():
            late = np.flatnonzero(np.isin(outcomes, _LATE))
            taken.late_ticks += late_records(
                self._universe, chosen_ticks(batch.ticks, late), outcomes[late]
            )

    def _withhold(self, batch: Batch, latest: Ints) -> Codes | None:
        """Blanks any ticks that the engine must not see, and gives their outcomes."""
        ticks = batch.ticks
        ahead = ticks.ts.max() > latest.min()
        if not (ahead or batch.faults or batch.left_out is not None or ticks.ids is not None):
            return None
        outcomes = np.zeros(len(ticks), np.uint8)
        outcomes[(ticks.ts > np.repeat(latest, batch.sizes)) & (ticks.ts < LATEST)] = (
            Outcome.FUTURE_STAMP
        )
        for place, (outcome, _) in batch.faults.items():
            outcomes[place] = outcome
        if batch.left_out is not None:
            outcomes[batch.left_out] = Outcome.LEFT_OUT
        # A copy, as the stamps may be a read-only view of Arrow's memory.
        batch.ticks = replace(ticks, ts=np.where(outcomes > 0, NO_TIME, ticks.ts))
        repeats = self.repeats.among(batch.ticks)
        outcomes[repeats], batch.ticks.ts[repeats] = Outcome.REPEATED, NO_TIME
        return outcomes

    def _dead_letters(
        self, messages: Sequence[Message], batch: Batch, outcomes: Codes
    ) -> Iterator[Record]:
        starts = np.concatenate(([0], batch.sizes.cumsum()))
        rejects = np.flatnonzero(outcomes >= FIRST_REJECTION)
        owners, firsts = np.unique(starts.searchsorted(rejects, "right") - 1, return_index=True)
        for owner, places in zip(owners.tolist(), np.split(rejects, firsts[1:]), strict=True):
            reason, within = OUTCOMES[outcomes[places[0]]], places - starts[owner]
            detail = self._detail(batch, int(places[0]), reason)
            yield dead_letter(self._universe, messages[owner], reason, detail, within.tolist())

    def _detail(self, batch: Batch, place: int, reason: str) -> str:
        if fault := batch.faults.get(place):
            return fault[1]
        hours = self.engine.hours if reason == "bad_stamp" else None
        return (hours and hours.excuse(int(batch.ticks.ts[place]))) or _DETAILS[reason]
