"""What the live loop tells whoever watches it.

Each universe reports from a thread of its own, in the middle of its work, so an observer must be
quick and safe to call from several threads.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ipca_stream.engine.output import Output
from ipca_stream.model.factors import FactorModel
from ipca_stream.settings import Settings

ODDITIES = ("stray_stamp", "tie_across_partitions", "forced_bar")


@dataclass(frozen=True, slots=True)
class Restore:
    """A universe has its state and starts to read."""

    origin: Literal["nothing", "file", "kafka"]
    seconds: float
    model: FactorModel | None
    settings: Settings | None = None  # those in force, which the state may have supplied


@dataclass(frozen=True, slots=True)
class Commit:
    """One transaction, which consumers can now see."""

    outputs: Sequence[Output]  # in order; each holds at least one bar
    ticks: Mapping[str, int]  # since the commit before, by the names in OUTCOMES
    seconds: float  # spent sending and committing
    # For each output that a tick released: seconds from that record's Kafka timestamp to now.
    latencies: Sequence[float]
    # What may have made a bar wrong, since the commit before, by the names in ODDITIES.
    oddities: Mapping[str, int] = field(default_factory=dict)
    rejection: str = ""  # if a tick was rejected: where one lies, what is wrong, and the remedy


@dataclass(frozen=True, slots=True)
class Progress:
    """Where a universe stands. It comes about once a second, even when nothing is read."""

    lag: int | None  # messages not yet read; None while the brokers do not answer
    watermark: int | None  # event time, in epoch ns; its delay is the clock less this
    partitions: int
    idle: int  # partitions that hold no bar back
    paused: int  # partitions that are too far ahead to be read
    lateness: int = 0  # the most that any partition is allowed, in nanoseconds
    rows_learned: int = 0
    advice: Sequence[str] = ()  # the engine's, on the residuals so far


@dataclass(frozen=True, slots=True)
class Holder:
    """The member of the group that has a universe's lease."""

    host: str  # as the brokers see it
    bulletin: str | None  # the last that it posted; None if there is none that can be read


class Observer:
    """Every method does nothing, so a subclass writes only those that it needs."""

    def configured(self, universes: Mapping[str, Settings]) -> None:
        """Once, first: all the universes that this worker may come to own."""

    def starting(self, step: str) -> None:
        """What the worker is busy with before its loop first turns, however long that takes."""

    def alive(self, reachable: bool, joined: bool) -> None:
        """The worker's loop turned, as it does several times a second once it has started.

        `reachable`: a broker answers. `joined`: it is in its group, as an owner or a standby.
        """

    def refused(self, universe: str, reason: str) -> None:
        """This worker could not run the universe if it came to own it."""

    def gained(self, universe: str) -> None:
        """This worker owns the universe and begins to restore it; again after a setback."""

    def restored(self, universe: str, restore: Restore) -> None:
        """The universe is running."""

    def committed(self, universe: str, commit: Commit) -> None:
        """Only committed work is reported, and work that is redone in a restore is not."""

    def progressed(self, universe: str, progress: Progress) -> None:
        """The universe's own loop turned."""

    def blocked(self, universe: str, reason: str) -> None:
        """The universe waits for a service other than Kafka, until it next commits or progresses.

        Say it again at each attempt, as that is the sign that its loop still turns.
        """

    def failed(self, universe: str, reason: str) -> None:
        """The universe has stopped and is still this worker's, until `gained` or `lost`."""

    def lost(self, universe: str) -> None:
        """The universe is no longer this worker's."""

    def bulletins(self) -> Mapping[str, str]:
        """A short text on each universe of this worker's, for the other workers' observers."""
        return {}

    def surveyed(self, holders: Mapping[str, Holder] | None) -> None:
        """Who has each universe that has an owner, in the whole group; None if Kafka won't say."""
