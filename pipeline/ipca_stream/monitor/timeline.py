"""What the live page and the report remember of the engine's output. Its size is bounded."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from ipca_stream.core.arrays import Ints
from ipca_stream.core.durations import DAY
from ipca_stream.engine.output import Bars, ModelEvent, Output
from ipca_stream.model.drift.watch import Drift
from ipca_stream.model.factors import FactorModel
from ipca_stream.monitor.episodes import MOST_BARS_A_CALL, Episodes
from ipca_stream.monitor.factor_paths import FactorPaths
from ipca_stream.monitor.return_sums import ReturnSums
from ipca_stream.monitor.steps import Steps

REFIT_POINTS = 600
_SETTLED_FOR = 16  # refits


@dataclass(frozen=True, slots=True)
class Point:
    """A refit, `bar` bars into the timeline."""

    bar: int
    ms: int
    model: int
    k: int
    drift: Drift


class Timeline:
    def __init__(self) -> None:
        self.steps = Steps()
        self.sums = ReturnSums(self.steps)
        self.factors = FactorPaths(self.steps)
        self.episodes = Episodes(self.sums)
        self.model: FactorModel | None = None
        # A recent model. Heat maps that followed every refit would never stand still.
        self.settled_model: FactorModel | None = None
        self.latest: Point | None = None
        self.span: tuple[int, int] | None = None  # the first and the last bar's stamps
        self.daily = False
        self.refits = self.k_changes = self.alarm_count = 0
        self.alarms: deque[Point] = deque(maxlen=REFIT_POINTS)
        self._points: list[Point] = []
        self._keep_every = 1

    def follow(self, model: FactorModel | None) -> None:
        """The bars to come are filtered by this model, which may be a saved state's."""
        self.model, settled = model, self.settled_model
        if model is None:
            return
        if not settled or settled.k != model.k or model.number - settled.number >= _SETTLED_FOR:
            self.settled_model = model
        self.factors.follow(model)
        self.episodes.follow(model)

    def add(self, output: Output) -> None:
        bars, done = output.bars, 0
        if not len(bars):
            return
        stamps = _shown_stamps(bars)
        self.span = (self.span[0] if self.span else int(stamps[0]), int(stamps[-1]))
        self.daily = bars.date is not None
        for event in output.events:
            until = int(bars.ts.searchsorted(event.ts, "right"))
            self._add_bars(bars, stamps, done, until)
            self._add_refit(event, int(stamps[max(until - 1, 0)]))
            done = until
        self._add_bars(bars, stamps, done, len(bars))

    def points(self) -> list[Point]:
        """Refits from the first to the latest: an even sample of them, and those with alarms."""
        kept = [*self._points, *self.alarms, *filter(None, [self.latest])]
        return sorted({point.bar: point for point in kept}.values(), key=lambda point: point.bar)

    def _add_bars(self, bars: Bars, stamps: Ints, start: int, end: int) -> None:
        """One model filtered all of them."""
        for first in range(start, end, MOST_BARS_A_CALL):
            last = min(first + MOST_BARS_A_CALL, end)
            while self.steps.lack_room_for(last - first):
                self.steps.double()
                self.sums.halve()
                self.factors.halve()
            points = self.steps.add(stamps[first:last])
            self.sums.add(bars, first, last, self.model.bars_per_row if self.model else 1)
            if self.model:
                self.factors.add(points, bars.factor_returns[first:last])
            self.episodes.add(bars, first, stamps[first:last])

    def _add_refit(self, event: ModelEvent, stamp: int) -> None:
        model = event.model
        self.k_changes += self.model is not None and self.model.k != model.k
        self.follow(model)
        self.latest = point = Point(self.steps.bars, stamp, model.number, model.k, event.drift)
        if point.drift.alarm:
            self.alarm_count += 1
            self.alarms.append(point)
        if self.refits % self._keep_every == 0:
            self._points.append(point)
        self.refits += 1
        if len(self._points) > REFIT_POINTS:
            self._points = self._points[::2]
            self._keep_every *= 2


def _shown_stamps(bars: Bars) -> Ints:
    """Epoch milliseconds. A daily bar goes by its trading day, since it ends on the next."""
    return (bars.ts if bars.date is None else bars.date.astype(np.int64) * DAY) // 10**6
