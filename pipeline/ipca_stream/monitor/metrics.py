"""The series on /metrics. None is labelled by symbol.

Gauges and counters are read off the universes at each scrape, so a series vanishes with its cause.
"""

import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from prometheus_client import (
    CollectorRegistry,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ipca_stream.engine.observer import Commit
from ipca_stream.monitor.condition import State
from ipca_stream.monitor.universe import OwnedUniverse
from ipca_stream.monitor.worker import Worker
from ipca_stream.ticks.verdict import REJECTIONS

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300)
_HISTOGRAMS = {
    "output_latency_seconds": "From the closing tick's Kafka timestamp to the bar's commit.",
    "refit_duration_seconds": "Time taken by a refit.",
    "commit_duration_seconds": "Time taken to send and commit a transaction.",
}
_DRIFT = {
    "market_share": ("market_share_ratio", "Share of the variance in the first component."),
    "absorption_ratio": ("absorption_ratio", "Share of the variance in the first five."),
    "hotelling_t2": ("hotelling_t2_ratio", "Hotelling's T² for each factor; 1 is usual."),
    "residual_energy": ("residual_energy_ratio", "Residual variance over its usual level."),
    "residual_share": ("residual_share_ratio", "Share of a row that other symbols do not explain."),
    "leftover_factor": ("leftover_factor_ratio", "Strongest factor in the residuals; chance is 1."),
    "comovement": ("comovement_ratio", "Likeness of the residuals of two rows; chance is 1."),
}
_ANGLE = "Variance-weighted principal angle between the factors and earlier ones."


class Reading(NamedTuple):
    name: str  # a counter's ends in _total
    help: str
    value: float | None  # None: not known, so there is no series
    labels: Mapping[str, str] = {}


class Metrics(Collector):
    def __init__(self, worker: Worker) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._worker = worker
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        self._histograms = [
            Histogram(f"ipca_{name}", text, ["universe"], registry=self._registry, buckets=_BUCKETS)
            for name, text in _HISTOGRAMS.items()
        ]

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def observe(self, universe: str, commit: Commit) -> None:
        refits = [seconds for output in commit.outputs for seconds in output.refit_seconds]
        timings = (commit.latencies, refits, [commit.seconds])
        for histogram, values in zip(self._histograms, timings, strict=True):
            series = histogram.labels(universe)
            for value in values:
                series.observe(max(value, 0))  # the producer's clock may be ahead of ours

    def forget(self, universe: str) -> None:
        for histogram in self._histograms:
            histogram.remove(universe)

    def collect(self) -> Iterator[Metric]:
        families: dict[str, Metric] = {}
        for name, text, value, labels in self._readings():
            if value is None:
                continue
            if name not in families:
                kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
                families[name] = kind(f"ipca_{name}", text)
            families[name].add_sample(f"ipca_{name}", dict(labels), value)
        yield from families.values()

    def _readings(self) -> Iterator[Reading]:
        worker, owned = self._worker, self._worker.owned
        yield Reading("broker_reachable", "Whether a broker answers.", worker.reachable)
        yield Reading("group_joined", "Whether the worker is in its group.", worker.joined)
        for name in worker.configured:
            text = "Whether this worker owns the universe."
            yield Reading("universe_owned", text, name in owned, {"universe": name})
            text = "Whether this worker found at its start that it could not run the universe."
            yield Reading("universe_refused", text, name in worker.refusals, {"universe": name})
        for name, universe in owned.items():
            readings = list(_state(worker.condition(universe).state))
            with universe.lock:
                readings += [*_pipeline(universe), *_model(universe), *_drift(universe)]
            for metric, text, value, labels in readings:
                yield Reading(metric, text, value, {"universe": name, **labels})


def _state(state: State) -> Iterator[Reading]:
    yield Reading("universe_up", "Whether the universe's loop is at work.", state.working)
    text = "1, under the state that the live page shows."
    yield Reading("universe_state", text, 1, {"state": state.name.lower()})


def _pipeline(universe: OwnedUniverse) -> Iterator[Reading]:
    for reason, count in universe.intake.totals.items():
        rejected = reason in REJECTIONS
        labels = {"outcome": "rejected", "reason": reason} if rejected else {"outcome": reason}
        yield Reading("ticks_total", "Ticks, by what became of them.", count, labels)
    for kind, count in universe.oddities.items():
        yield Reading("oddities_total", "What may have made a bar wrong.", count, {"kind": kind})
    yield Reading("bars_total", "Bars committed.", universe.timeline.steps.bars)
    yield Reading("commits_total", "Transactions committed.", universe.commits)
    yield Reading("restores_total", "Starts from saved state or from none.", universe.restores)
    yield Reading("last_restore_seconds", "Time taken to restore.", universe.restore_seconds)
    yield Reading("bar_length_seconds", "The length of a bar.", universe.bar_length)
    text = "Time for which ticks have come, on time or late, with no bar coming out."
    yield Reading("output_wait_seconds", text, universe.output_wait)
    text = "The clock less event time."
    yield Reading("watermark_delay_seconds", text, universe.watermark_delay(time.time()))
    if progress := universe.progress:
        yield Reading("consumer_lag_messages", "Messages not yet read.", progress.lag)
        text = "The most that any partition's ticks may be behind it."
        yield Reading("allowed_lateness_seconds", text, progress.lateness / 1e9)
        states = {"idle": progress.idle, "paused": progress.paused}
        states["active"] = max(progress.partitions - sum(states.values()), 0)
        for state, count in states.items():
            yield Reading("partitions", "Input partitions.", count, {"state": state})
    for status, count in universe.symbols_by_status().items():
        yield Reading("symbols", "Symbols, by status in the last bar.", count, {"status": status})


def _model(universe: OwnedUniverse) -> Iterator[Reading]:
    timeline, model = universe.timeline, universe.timeline.model
    yield Reading("refits_total", "Refits of the model.", timeline.refits)
    yield Reading("k_changes_total", "Refits that moved k.", timeline.k_changes)
    yield Reading("warm_up_ratio", "How far the warm-up is; 1 with a model.", universe.warmth)
    yield Reading("model_age_seconds", "Event time since the last refit.", universe.model_age)
    if model is None:
        return
    yield Reading("k", "Factors removed.", model.k)
    if universe.settings.k is None:
        yield Reading("k_ceiling", "The largest k that is tried.", model.ceiling)
    yield Reading("heldout_r2_ratio", "De-diagonalised R² at the chosen k.", model.heldout[model.k])
    for curve, values in (("heldout", model.heldout), ("raw", model.raw)):
        for k, value in enumerate(values.tolist()):
            labels = {"curve": curve, "k": str(k)}
            yield Reading("curve_r2_ratio", "R² on unseen rows, for each k.", value, labels)
    for place, value in enumerate(model.eigenvalues[: model.k].tolist(), 1):
        yield Reading("eigenvalue", "Of each factor removed.", value, {"component": str(place)})


def _drift(universe: OwnedUniverse) -> Iterator[Reading]:
    timeline = universe.timeline
    yield Reading(
        "drift_alarms_total", "Rises of co-movement or of the residual share.", timeline.alarm_count
    )
    if timeline.latest is None:
        return
    drift = timeline.latest.drift
    for field, (name, text) in _DRIFT.items():
        yield Reading(name, text, getattr(drift, field))
    for against, angle in (("last", drift.angle_to_last), ("half_life", drift.angle_to_half_life)):
        yield Reading("subspace_drift_radians", _ANGLE, angle, {"against": against})
