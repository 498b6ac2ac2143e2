"""The answer to the live page's poll."""

import time
from threading import Lock
from typing import NamedTuple

import numpy as np

from ipca_stream.monitor.condition import Condition
from ipca_stream.monitor.episodes import Move
from ipca_stream.monitor.figures import Json, close_up, figures, listed_moves, paths
from ipca_stream.monitor.intake import LATE
from ipca_stream.monitor.universe import OwnedUniverse
from ipca_stream.monitor.worker import Worker
from ipca_stream.ticks.verdict import REJECTIONS

_FRESH_FOR = 0.5  # seconds


class _Figures(NamedTuple):
    good_until: float
    data: Json
    moves: dict[str, Move]


class LiveView:
    """However many pages are open, a universe's figures are worked out twice a second at most."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._lock = Lock()
        self._cache: dict[OwnedUniverse, _Figures] = {}

    def data(
        self, name: str | None = None, symbol: str | None = None, event: str | None = None
    ) -> Json:
        """The first universe, symbol and event stand in for those that are not named."""
        worker, owned = self._worker, self._worker.owned
        standings, trouble = worker.standings(), worker.trouble()
        name = name or min(owned or standings, default="")
        shown = standings.get(name)
        condition = trouble or (shown and shown.condition)
        data: Json = {
            "universe": name,
            "condition": condition and _condition(condition),
            "universes": [
                {"name": each, "owner": x.owner, "here": each in owned}
                | {"refusal": worker.refusals.get(each)}
                | _condition(x.condition)
                for each, x in standings.items()
            ],
        }
        if name not in owned:
            return data
        universe = owned[name]
        shared = self._figures(universe)
        with universe.lock:
            timeline = universe.timeline
            symbols = timeline.sums.names[:1] if symbol is None else [symbol]
            move = shared.moves.get(event or next(iter(shared.moves), ""))
            data |= paths(timeline, filter(timeline.sums.__contains__, symbols))
            data["close_ups"] = [close_up(timeline.episodes, move)] if move else []
            return shared.data | data | {"health": _health(universe)}

    def _figures(self, universe: OwnedUniverse) -> _Figures:
        with self._lock:
            now = time.monotonic()
            self._cache = {key: kept for key, kept in self._cache.items() if kept.good_until > now}
            if universe not in self._cache:
                with universe.lock:
                    data = figures(universe.timeline, universe.settings)
                with universe.lock:  # let go in between, for a commit that waits
                    episodes = universe.timeline.episodes
                    data["moves"], moves = listed_moves(episodes)
                    data["moves_cover"] = universe.timeline.steps.bars - episodes.since
                self._cache[universe] = _Figures(now + _FRESH_FOR, data, moves)
            return self._cache[universe]


def _condition(condition: Condition) -> Json:
    state, detail = condition
    return {"label": state.label, "tone": state.tone, "fresh": state.fresh, "detail": detail}


def _health(universe: OwnedUniverse) -> Json:
    latencies, ticks, settings = universe.latencies, universe.intake.totals, universe.settings
    row_seconds = settings.bars_per_row * universe.bar_length
    return {
        "clock": time.monotonic(),
        "ticks": universe.intake.count,
        "late": sum(ticks[outcome] for outcome in LATE),
        "rejected": sum(ticks[reason] for reason in REJECTIONS),
        "lag": universe.progress and universe.progress.lag,
        "watermark_delay": universe.watermark_delay(time.time()),
        "latency": np.quantile(latencies, [0.5, 0.99]).tolist() if latencies else None,
        "since_output": universe.since_output,
        "warmth": universe.warmth,
        "warm_up_left": (1 - universe.warmth) * settings.warm_up_rows * row_seconds,
        "model_age": universe.model_age,
        "symbols": universe.symbols_by_status(),
        "commits": universe.commits,
        "restores": universe.restores,
    }
