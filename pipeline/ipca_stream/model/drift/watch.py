"""Figures that show the factor structure changing. They are watched, and change no residual."""

from dataclasses import dataclass

import numpy as np

from ipca_stream.model.drift.alarm import Alarm
from ipca_stream.model.drift.fit import Fit, mean, score_rows, total_variance
from ipca_stream.model.drift.subspace import EarlierSubspaces, Subspace
from ipca_stream.model.factors import FactorModel, Refit
from ipca_stream.settings.model import ModelSettings
from ipca_stream.state.schema import SavedWatch

ABSORBING_COMPONENTS = 5  # fixed, so that a move of k is not taken for a move of the market
_COMOVEMENT_RANGE = (0.25, 16.0)  # keeps one odd row from swaying the detector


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
    comovement: float  # how alike the residuals of two rows are; 1 with no common factor left

    alarm: bool  # `comovement` or `residual_share` has risen
    alarms: int  # so far


class DriftWatch:
    def __init__(self, settings: ModelSettings) -> None:
        # The first sees new factors, and the second sees old ones fade.
        self._watched = {"comovements": Alarm(), "shares": Alarm()}
        self._past = EarlierSubspaces(settings.half_life_rows())
        self._k_changes = self._alarms = 0

    def observe(self, refit: Refit) -> Drift:
        model, previous = refit.model.without_followers(), refit.previous
        fit = Fit() if previous is None else score_rows(previous, refit.rows, refit.observed)
        alarm = self._alarm_for(fit)
        self._alarms += alarm
        self._k_changes += previous is not None and previous.k != model.k
        subspace, variances = Subspace.of(model), model.eigenvalues[: model.k]
        self._past.half_life = refit.half_life
        oldest = self._past.advance(subspace, len(refit.rows))
        return Drift(
            k_changes=self._k_changes,
            market_share=_variance_share(model, 1),
            absorption_ratio=_variance_share(model, ABSORBING_COMPONENTS),
            angle_to_last=subspace.angle_from(Subspace.of(previous or model), variances),
            angle_to_half_life=subspace.angle_from(oldest, variances),
            hotelling_t2=fit.hotelling_t2,
            residual_energy=fit.residual_energy,
            residual_share=mean(fit.residual_shares),
            leftover_factor=fit.leftover_factor,
            comovement=mean(fit.comovements),
            alarm=alarm,
            alarms=self._alarms,
        )

    def save(self) -> SavedWatch:
        comovements, shares = (alarm.fed for alarm in self._watched.values())
        return SavedWatch(self._k_changes, self._alarms, comovements, shares, *self._past.save())

    def load(self, saved: SavedWatch) -> None:
        self._k_changes, self._alarms = saved.k_changes, saved.alarms
        self._watched["comovements"].restart(saved.comovements)
        self._watched["shares"].restart(saved.shares)
        self._past.load(saved.subspaces, saved.rows_since_subspace)

    def _alarm_for(self, fit: Fit) -> bool:
        rose = self._watched["comovements"].feed(np.log(fit.comovements.clip(*_COMOVEMENT_RANGE)))
        rose |= self._watched["shares"].feed(fit.residual_shares)
        if rose:  # so that one change makes one alarm
            for alarm in self._watched.values():
                alarm.restart()
        return rose


def _variance_share(model: FactorModel, components: int) -> float:
    total = total_variance(model)
    return min(float(model.eigenvalues[:components].sum()) / total, 1.0) if total > 0 else 0.0
