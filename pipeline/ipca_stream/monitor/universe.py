"""What a worker knows of one universe that it owns."""

from collections import deque
from threading import Lock
from typing import Literal

import numpy as np

from ipca_stream.engine.observer import ODDITIES, Commit, Progress, Restore
from ipca_stream.engine.output import Bars
from ipca_stream.model.status import Status
from ipca_stream.monitor.intake import LATE, Clock, Intake
from ipca_stream.monitor.timeline import Timeline
from ipca_stream.settings import Settings

_EPISODE_ROWS = 400  # about a day of minutes
_AWAITING_A_BAR = {"used", *LATE}

Phase = Literal["restoring", "running", "failed"]


class OwnedUniverse:
    """Hold `lock` to read or change it. Counts start when the worker gains the universe."""

    def __init__(self, settings: Settings, clock: Clock) -> None:
        self.lock = Lock()
        self.settings = settings
        self.timeline = Timeline()
        self.phase: Phase = "restoring"
        self.failure = ""  # the latest, until it is restored
        self.blocked_by = ""
        self.intake = Intake(clock)
        self.oddities = dict.fromkeys(ODDITIES, 0)
        self.commits = self.restores = 0
        self.restore_seconds: float | None = None
        self.progress: Progress | None = None
        self.refit_ts: int | None = None
        self.latencies: deque[float] = deque(maxlen=200)
        self._clock = clock
        self._turned = clock()
        self._waiting_since: float | None = None
        self._output_at: float | None = None
        self._latest: Bars | None = None

    def restored(self, restore: Restore) -> None:
        self.phase, self.failure, self.progress = "running", "", None
        self.turned()
        self.restores += 1
        self.restore_seconds = restore.seconds
        self.timeline.follow(restore.model)
        self.settings = restore.settings or self.settings
        self.timeline.episodes.memory = _EPISODE_ROWS * self.settings.bars_per_row

    def committed(self, commit: Commit) -> None:
        self.commits += 1
        self.turned()
        self.intake.add(commit)
        for name, count in commit.oddities.items():
            self.oddities[name] += count
        self.latencies += commit.latencies
        for output in commit.outputs:
            self.timeline.add(output)
            self._latest = output.bars
            if output.events:
                self.refit_ts = output.events[-1].ts
        if commit.outputs:
            self._waiting_since, self._output_at = None, self._turned
        elif self._waiting_since is None and commit.ticks.keys() & _AWAITING_A_BAR:
            self._waiting_since = self._turned

    def progressed(self, progress: Progress) -> None:
        self.progress = progress
        self.turned()

    def turned(self, blocked_by: str = "") -> None:
        self.blocked_by, self._turned = blocked_by, self._clock()

    @property
    def since_turn(self) -> float:
        """Seconds since its loop gave a sign of life."""
        return self._clock() - self._turned

    @property
    def bar_length(self) -> float:
        return self.settings.bar_ns / 1e9

    @property
    def since_output(self) -> float | None:
        return None if self._output_at is None else self._clock() - self._output_at

    @property
    def output_wait(self) -> float:
        """Seconds for which ticks have come, on time or late, with no bar coming out."""
        return 0.0 if self._waiting_since is None else self._clock() - self._waiting_since

    @property
    def warmth(self) -> float:
        """The share of the warm-up that is done."""
        rows = self.progress.rows_learned if self.progress else 0
        return 1.0 if self.timeline.model else min(rows / self.settings.warm_up_rows, 1.0)

    @property
    def model_age(self) -> float | None:
        """Seconds of event time from the last refit to the last bar."""
        if self.refit_ts is None or self._latest is None:
            return None
        return (int(self._latest.ts[-1]) - self.refit_ts) / 1e9

    def watermark_delay(self, now: float) -> float | None:
        watermark = self.progress.watermark if self.progress else None
        return None if watermark is None else now - watermark / 1e9

    def symbols_by_status(self) -> dict[str, int]:
        """In the last bar."""
        if (bars := self._latest) is None:
            return {}
        counts = np.bincount(bars.status[bars.starts[-2] :], minlength=len(Status))
        counts[Status.SILENT] = len(bars.names) - counts.sum()
        return {status.name.lower(): int(counts[status]) for status in Status}
