"""The loop of one universe: read, close bars, commit."""

import logging
from collections import Counter
from dataclasses import dataclass, field, replace
from math import inf

import numpy as np

from ipca_stream.core.arrays import Ints
from ipca_stream.engine.observer import Commit, Observer
from ipca_stream.engine.output import Output
from ipca_stream.kafka.checkpoint.journal import READING_SETTINGS, Entry, Snapshot, Step
from ipca_stream.kafka.checkpoint.transactions import Committer, Lease
from ipca_stream.kafka.clock import LoopClock
from ipca_stream.kafka.consume.inputs import Inputs
from ipca_stream.kafka.consume.processor import Processor
from ipca_stream.kafka.consume.reader import Reader
from ipca_stream.kafka.consume.schemas import Schemas
from ipca_stream.kafka.universes import Universe
from ipca_stream.kafka.wire.encoding import Record
from ipca_stream.kafka.wire.results import ResultWriter
from ipca_stream.ticks.verdict import OUTCOMES

# In seconds.
_COMMIT_EVERY = 1.0  # when there is no bar to show
_COMMIT_EVERY_BEHIND = 0.25  # in a backlog; otherwise a bar is committed at once
_SNAPSHOT_EVERY = 30.0
_SNAPSHOT_AFTER_WORK = 0.7  # of CPU, which is what a restore would have to do again
_WARN_EVERY = 60.0
_REJECT = "{topic} partition {partition} offset {offset} ({reason}: {detail})"
_ODD = {
    "stray_stamp": "%d ticks were stamped ahead of their feed; each counts towards its own bar",
    "tie_across_partitions": "%d prices have the symbol and stamp of one in another partition;"
    " key messages by symbol, or name a sequence number with --columns id=NAME",
}

log = logging.getLogger(__name__)


@dataclass
class _Work:
    """What the next transaction will hold."""

    steps: list[Step] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    released_at: list[float] = field(default_factory=list)
    forced_bars: int = 0
    rejection: str = ""
    ticks: Ints = field(default_factory=lambda: np.zeros(len(OUTCOMES), np.int64))


class Loop:
    def __init__(
        self,
        universe: Universe,
        processor: Processor,
        reader: Reader,
        committer: Committer,
        observer: Observer,
        topic_ids: dict[str, str],
        clock: LoopClock,
        schemas: Schemas | None = None,
    ) -> None:
        self._universe = universe
        self._processor = processor
        self._clock = clock
        self._inputs = Inputs(universe, processor, reader, clock)
        self._schemas = schemas
        self._results = ResultWriter(universe, schemas.register if schemas else None)
        self._committer = committer
        self._observer = observer
        self._topic_ids = topic_ids
        self._work = _Work()
        self._group_offsets: list[int] | None = None  # None while the group's are behind
        self._committed_at = self._saved_at = self._surveyed_at = -inf
        self._warned_at: dict[str, float] = {}
        self._unsaved = False
        self._save_after_work = 0.0
        self._advice: list[str] = []
        self._oddities: Counter[str] = Counter()

    def run(self, lease: Lease) -> None:
        self.begin()
        while not lease.leave.is_set():
            self.turn()
        if not lease.lost:
            self.finish()

    def begin(self) -> None:
        self._save()  # pins the start, and spares the next restore this one's journal

    def turn(self) -> None:
        """Reads once, and does whatever has fallen due."""
        behind = self._step()
        now = self._clock.now()
        urgent = _COMMIT_EVERY_BEHIND if behind else 0.0
        if now - self._committed_at >= (urgent if self._work.outputs else _COMMIT_EVERY):
            self._commit()
            worked = self._clock.cpu() >= self._save_after_work
            if self._unsaved and (worked or now - self._saved_at >= _SNAPSHOT_EVERY):
                self._save()
            # Just after a commit, the next bar is furthest away.
            if now - self._surveyed_at >= 0.9:
                self._survey()

    def finish(self) -> None:
        self._commit()
        if self._unsaved:
            self._save()

    def _step(self) -> bool:
        """True if more is waiting."""
        work, schemas = self._work, self._schemas
        reads, epoch, taken, behind = self._inputs.read(schemas.find if schemas else None)
        if taken:
            work.ticks += taken.counts
            work.records += taken.dead_letters + taken.late_ticks
            if taken.dead_letters:
                letter = taken.dead_letters[0]
                example = _REJECT.format_map(letter.headers or {})
                work.rejection = f"rejects go to {letter.topic}, such as {example}"
                self._warn("%s", work.rejection)
        until = self._inputs.closable()
        if reads or until is not None:
            work.steps.append(Step(reads, until, epoch, schemas.news() if schemas else {}))
        if until is not None and len((output := self._processor.close(until)).bars):
            confirmed = self._inputs.confirmed()
            work.outputs.append(output)
            work.records += self._results.records(output, confirmed)
            work.forced_bars += int(np.count_nonzero(output.bars.ts > confirmed))
            if taken and taken.sent_at:
                work.released_at.append(taken.sent_at)
        self._inputs.throttle()
        return behind

    def _commit(self) -> None:
        work, offsets = self._work, self._offsets()
        self._committed_at = began = self._clock.now()
        if not work.steps and offsets == self._group_offsets:
            return
        entry = Entry(work.steps, offsets, self._processor.checksum())
        self._committer.commit(work.records, entry, self._processor.sources)
        self._work, self._unsaved = _Work(), True
        self._group_offsets = None if work.records else offsets
        self._committed_at, now = self._clock.now(), self._clock.epoch()
        ticks = {name: n for name, n in zip(OUTCOMES, work.ticks.tolist(), strict=True) if n}
        latencies = [max(now - sent_at, 0.0) for sent_at in work.released_at]
        before, self._oddities = self._oddities, Counter(self._processor.engine.oddities)
        oddities = self._oddities - before + Counter(forced_bar=work.forced_bars)
        seconds = self._committed_at - began
        commit = Commit(work.outputs, ticks, seconds, latencies, oddities, work.rejection)
        self._observer.committed(self._universe.name, commit)
        if late := ticks.get("late", 0) + ticks.get("late_dropped", 0):
            self._warn("%d ticks came too late for their bars; see --lateness", late)
        for name in oddities.keys() & _ODD.keys():
            self._warn(_ODD[name], oddities[name])
        if ticks.get("left_out") and not self._processor.engine.next_close:
            self._warn("--where has left out %d ticks, and no bar holds any", ticks["left_out"])

    def _save(self) -> None:
        """Call it with nothing uncommitted."""
        began, processor = self._clock.cpu(), self._processor
        settings = processor.engine.settings.values_of(READING_SETTINGS)
        self._committer.save(
            Snapshot(
                processor.engine.to_bytes(),
                processor.sources,
                self._topic_ids,
                settings,
                processor.repeats.save(),
            )
        )
        if self._schemas:
            self._schemas.start_journal()
        self._group_offsets, self._unsaved = self._offsets(), False
        self._saved_at, worked = self._clock.now(), self._clock.cpu()
        self._save_after_work = worked + max(_SNAPSHOT_AFTER_WORK, 10 * (worked - began))
        self._advise()

    def _survey(self) -> None:
        """Call it with nothing uncommitted."""
        if self._inputs.add_partitions():
            self._save()
        engine, progress = self._processor.engine, self._inputs.progress()
        progress = replace(progress, rows_learned=engine.rows_learned, advice=engine.advice())
        self._observer.progressed(self._universe.name, progress)
        self._surveyed_at = self._clock.now()

    def _offsets(self) -> list[int]:
        return [source.offset for source in self._processor.sources]

    def _advise(self) -> None:
        engine = self._processor.engine
        advice = engine.advice() if engine.model else []
        if len(advice) > len(self._advice):
            for sentence in advice:
                log.warning("%s: %s", self._universe.name, sentence)
        self._advice = advice

    def _warn(self, text: str, *values: object) -> None:
        if self._clock.now() - self._warned_at.get(text, -inf) >= _WARN_EVERY:
            self._warned_at[text] = self._clock.now()
            log.warning(f"%s: {text}", self._universe.name, *values)
