"""What has become of a universe's ticks: in all, and of late."""

from collections import Counter, deque
from collections.abc import Callable

from ipca_stream.engine.observer import Commit
from ipca_stream.ticks.verdict import OUTCOMES

LATE = ("late", "late_dropped")
_NOT_TICKS = {"heartbeat", "action"}
_RECENT_SECONDS = 15
_LEAST_PAUSE = 10.0  # seconds; a feed is never called quiet sooner

Clock = Callable[[], float]


class Intake:
    def __init__(self, clock: Clock) -> None:
        self.totals = dict.fromkeys(OUTCOMES, 0)
        self.since_use: Counter[str] = Counter()  # since the last commit that used a tick
        self.rejection = ""  # the latest
        self._clock = clock
        self._used_at: float | None = None
        self._pauses: deque[float] = deque(maxlen=60)  # between commits that used ticks
        self._seconds: dict[int, Counter[str]] = {}

    def add(self, commit: Commit) -> None:
        now, ticks = self._clock(), commit.ticks
        for outcome, count in ticks.items():
            self.totals[outcome] += count
        self.rejection = commit.rejection or self.rejection
        self.since_use.update(ticks)
        if ticks.get("used"):
            self._pauses.append(self.silence or 0.0)
            self._used_at = now
            self.since_use.clear()
        if ticks.keys() - _NOT_TICKS:
            self._seconds = {at: x for at, x in self._seconds.items() if at > now - _RECENT_SECONDS}
            self._seconds.setdefault(int(now), Counter()).update(ticks)

    @property
    def count(self) -> int:
        return sum(count for outcome, count in self.totals.items() if outcome not in _NOT_TICKS)

    def recent(self) -> Counter[str]:
        """The outcomes in the seconds up to the latest tick, however long ago that came."""
        return sum(self._seconds.values(), Counter())

    @property
    def silence(self) -> float | None:
        """Seconds since a tick was used; None if none has been."""
        return None if self._used_at is None else self._clock() - self._used_at

    @property
    def longest_usual_pause(self) -> float:
        """A feed of trades is missed within seconds, and one of minute bars only after minutes."""
        return max(3 * max(self._pauses, default=0.0), _LEAST_PAUSE)
