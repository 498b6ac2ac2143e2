"""The one status of a worker and of each universe. The page, the probes and the metrics share it.

Each function tries its causes in turn, from the gravest, and gives the first that holds.
"""

from enum import Enum
from typing import NamedTuple

from ipca_stream.monitor.figures import too_few_symbols
from ipca_stream.monitor.intake import LATE, Intake
from ipca_stream.monitor.universe import OwnedUniverse
from ipca_stream.ticks.verdict import REJECTIONS

STUCK_AFTER = 60.0  # seconds without a turn of a loop that turns every second
_BEHIND_AFTER = 5.0  # seconds from a tick to its bar
_SOME_LOST, _MOST_LOST = 0.01, 0.5  # shares of the recent ticks
_SKIPPED = {
    "out_of_hours": "lie outside the hours of --calendar",
    "left_out": "are left out by --where",
    "unlisted": "are not in --symbols",
    "repeated": "repeat an id; see --columns",
    "before_state": "lie before the end of the loaded state",
}


class State(Enum):
    """A label for people, a tone for the page, and whether the loop is at work.

    A loop that is at work may still have nothing to filter. That is no reason to restart it or
    to hold up a deployment, so the probes pass.
    """

    STARTING = "Starting", "warn", False
    NO_BROKER = "No broker", "bad", False
    JOINING = "Joining", "warn", False
    STUCK = "Stuck", "bad", False
    FAILED = "Failed", "bad", False
    RESTORING = "Restoring", "warn", False
    BLOCKED = "Blocked", "bad", False
    UNUSABLE = "Ticks unusable", "bad", True
    WAITING = "No ticks yet", "warn", True
    QUIET = "Quiet", "warn", True
    STALLED = "Stalled", "bad", True
    BEHIND = "Behind", "warn", True
    LOSING = "Losing ticks", "warn", True
    WARMING = "Warming up", "warn", True
    TOO_SMALL = "Too few symbols", "warn", True
    LIVE = "Live", "good", True
    # Only of a universe that this worker does not own.
    UNOWNED = "No owner", "bad", False
    UNKNOWN = "Unknown", "warn", False

    def __init__(self, label: str, tone: str, working: bool) -> None:
        self.label, self.tone, self.working = label, tone, working

    @property
    def fresh(self) -> bool:
        """Whether bars are coming out as their ticks arrive."""
        return self in (State.LOSING, State.WARMING, State.TOO_SMALL, State.LIVE)


class Condition(NamedTuple):
    state: State
    detail: str = ""  # the cause, and the remedy if there is one


NO_BROKER = Condition(State.NO_BROKER, "no broker answers; check Kafka and the network to it")


def worker_trouble(step: str, silence: float, reachable: bool, joined: bool) -> Condition | None:
    """`step` is empty once the loop has turned, and `silence` the seconds since it last did."""
    if step:
        return Condition(State.STARTING, step)
    if silence > STUCK_AFTER:
        return Condition(State.STUCK, _stuck("the worker's", silence))
    if not reachable:
        return NO_BROKER
    return None if joined else Condition(State.JOINING, "not in its consumer group yet")


def universe_condition(universe: OwnedUniverse) -> Condition:
    """Of one whose worker has no trouble. Hold its lock."""
    return _loop_trouble(universe) or _feed_trouble(universe) or _model_condition(universe)


def _loop_trouble(universe: OwnedUniverse) -> Condition | None:
    if universe.phase == "failed":
        return Condition(State.FAILED, universe.failure)
    turning = universe.since_turn <= STUCK_AFTER
    if universe.blocked_by and turning:
        return Condition(State.BLOCKED, universe.blocked_by)
    if universe.phase == "restoring":
        setback = f", after: {universe.failure}" if universe.failure else ""
        return Condition(State.RESTORING, f"reading its saved state{setback}")
    if not turning:
        return Condition(State.STUCK, _stuck("its", universe.since_turn))
    return NO_BROKER if universe.progress and universe.progress.lag is None else None


def _feed_trouble(universe: OwnedUniverse) -> Condition | None:
    intake, lag = universe.intake, universe.progress.lag if universe.progress else 0
    lost, loss = _loss(intake)
    patience = 2 * universe.bar_length + 60
    if lost >= _MOST_LOST:
        return Condition(State.UNUSABLE, loss)
    if intake.silence is None:
        topics = ", ".join(universe.settings.input_topic) or "its input"
        check = f"check the feed of {topics}, and --start"
        return Condition(State.WAITING, f"no tick has been used; {_skipping(intake) or check}")
    if intake.silence > min(intake.longest_usual_pause, patience):
        why = _skipping(intake) or "unless the market is closed, check the feed"
        return Condition(State.QUIET, f"no tick has been used for {_span(intake.silence)}; {why}")
    if universe.output_wait > patience:
        return Condition(
            State.STALLED,
            f"ticks have come for {_span(universe.output_wait)} with no bar; look for a partition"
            " whose stamps stand still or run behind the others",
        )
    if lag and universe.latencies and universe.latencies[-1] > _BEHIND_AFTER:
        return Condition(
            State.BEHIND,
            f"{lag:,} messages are unread; unless it is catching up, give it a worker of its own"
            " or send ticks in Arrow batches",
        )
    return Condition(State.LOSING, loss) if lost > _SOME_LOST else None


def _model_condition(universe: OwnedUniverse) -> Condition:
    model, advice = universe.timeline.model, universe.progress.advice if universe.progress else ()
    state = State.LIVE
    if model is None:
        state = State.WARMING
    elif too_few_symbols(model):
        state = State.TOO_SMALL
    return Condition(state, " ".join(advice))


def _loss(intake: Intake) -> tuple[float, str]:
    """The share of the latest ticks that missed their bars, and why."""
    recent = intake.recent()
    rejected, late = (sum(recent[name] for name in names) for names in (REJECTIONS, LATE))
    wanted = rejected + late + recent["used"] or 1
    causes = []
    if rejected:
        causes.append(f"{rejected:,} of the latest {wanted:,} ticks were rejected")
        causes += filter(None, [intake.rejection])
    if late:
        causes.append(f"{late:,} of the latest {wanted:,} ticks came too late; see --lateness")
    return (rejected + late) / wanted, "; ".join(causes)


def _skipping(intake: Intake) -> str:
    name = max(_SKIPPED, key=intake.since_use.__getitem__)
    return f"{count:,} {_SKIPPED[name]}" if (count := intake.since_use[name]) else ""


def _stuck(whose: str, seconds: float) -> str:
    return f"{whose} loop has not turned for {_span(seconds)}; restart the worker"


def _span(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.0f} h"
