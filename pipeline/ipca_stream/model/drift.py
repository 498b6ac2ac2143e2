"""Figures that show the factor structure changing. They are watched, and change no residual."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ipca_stream.model.drift_alarm import Alarm
from ipca_stream.model.drift_fit import Fit, score_rows
from ipca_stream.model.drift_subspace import Past, Subspace
from ipca_stream.model.factors import FactorModel, Refit
from ipca_stream.settings.model import ModelSettings

ABSORBING_COMPONENTS = 5  # fixed, so that a move of k is not taken for a move of the market


@dataclass(frozen=True, slots=True)
class Drift:
    """One refit's figures, all finite. Those that compare two models are 0 at the first refit."""

    k_changes: int  # refits so far that moved k
    market_share: float  # of the variance, in the first component
    absorption_ratio: float  # the same for the first ABSORBING_COMPONENTS
    angle_to_last: float  # radians: the mean principal angle to the last refit's factors
    angle_to_half_life: float  # the same, to the factors of about a half-life ago

    # The rows since the last refit, under the model that had not seen them.
    hotelling_t2: float  # for each factor; 1 when the factors move as much as they used to
    residual_energy: float  # 1 when the residuals move as much as they used to
    residual_share: float  # of a row's energy that the other symbols do not explain
    leftover_factor: float  # the residuals' strongest common factor; chance alone gives about 1

    alarm: bool  # `residual_share` has risen
    alarms: int  # so far


class DriftWatch:
    def __init__(self, settings: ModelSettings) -> None:
        self._alarm = Alarm()
        self._past = Past(settings.half_life)
        self._k_changes = self._alarms = 0

    def observe(self, refit: Refit) -> Drift:
        model, previous = refit.model, refit.previous
        fit = Fit() if previous is None else score_rows(previous, refit.rows, refit.observed)
        alarm = self._alarm.feed(fit.residual_shares)
        self._alarms += alarm
        self._k_changes += previous is not None and previous.k != model.k
        subspace, variances = Subspace.of(model), model.eigenvalues[: model.k]
        oldest = self._past.advance(subspace, len(refit.rows))
        return Drift(
            k_changes=self._k_changes,
            market_share=_variance_share(model, 1),
            absorption_ratio=_variance_share(model, ABSORBING_COMPONENTS),
            angle_to_last=subspace.angle_from(Subspace.of(previous or model), variances),
            angle_to_half_life=subspace.angle_from(oldest, variances),
            hotelling_t2=fit.hotelling_t2,
            residual_energy=fit.residual_energy,
            residual_share=fit.residual_share,
            leftover_factor=fit.leftover_factor,
            alarm=alarm,
            alarms=self._alarms,
        )

    def save(self) -> dict[str, Any]:
        counts = {"k_changes": self._k_changes, "alarms": self._alarms}
        return counts | {"fed": np.array(self._alarm.fed)} | self._past.save()

    def load(self, saved: Mapping[str, Any]) -> None:
        self._k_changes, self._alarms = saved["k_changes"], saved["alarms"]
        self._alarm = Alarm(saved["fed"].tolist())
        self._past.load(saved)


def _variance_share(model: FactorModel, components: int) -> float:
    total = float((model.variances / model.scale**2).sum())
    return min(float(model.eigenvalues[:components].sum()) / total, 1.0) if total > 0 else 0.0
