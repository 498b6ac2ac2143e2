"""The residual filter as a scikit-learn transformer."""

from hashlib import blake2b
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from ipca_stream.core.arrays import Floats
from ipca_stream.core.errors import InputError
from ipca_stream.model.residual_filter import ResidualFilter
from ipca_stream.settings import Settings


class InvertedPCA(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns rows of returns, in time order, into their residuals. NaN means no trade.

    No residual comes from a model that has seen its row or a later one. A row that `fit` saw keeps
    the residual that it had on the way, and any other is filtered as if it came next. A cell with
    no residual is 0. The parameters are the settings of `ResidualFilter`, which is `filter_`.
    """

    def __init__(
        self,
        k: int | None = Settings.k,
        *,
        k_max: int = Settings.k_max,
        k_margin: float = Settings.k_margin,
        scale: str = Settings.scale,
        half_life: float | str = Settings.half_life,
        refit_every: int | str = Settings.refit_every,
        warm_up: int | str = Settings.warm_up,
        min_observations: int = Settings.min_observations,
        rank: int | None = Settings.rank,
        outlier_threshold: float = Settings.outlier_threshold,
        followers: tuple[str, ...] = Settings.followers,
        loud_row: float = Settings.loud_row,
        returns: str = Settings.returns,
    ) -> None:
        self.k, self.k_max, self.k_margin, self.scale, self.rank = k, k_max, k_margin, scale, rank
        self.half_life, self.refit_every, self.warm_up = half_life, refit_every, warm_up
        self.min_observations, self.outlier_threshold = min_observations, outlier_threshold
        self.followers, self.loud_row, self.returns = followers, loud_row, returns

    def fit(self, X: Any, y: object = None) -> Self:
        rows, times = self._rows(X, reset=True), _times(X)
        if times is not None and not times.is_monotonic_increasing:
            raise InputError("the rows must be in time order, or some would learn from later ones")
        self.filter_ = ResidualFilter(**self.get_params())
        if hasattr(self, "feature_names_in_"):  # for `followers`, and the model's symbols
            self.filter_.update(pl.DataFrame(rows[:0], list(self.feature_names_in_), orient="row"))
        self._residuals = np.nan_to_num(self.filter_.update(rows).residual)
        # Of equal rows the first is kept, whose model has seen none of the others.
        self._places = {key: place for place, key in reversed(list(enumerate(_keys(rows))))}
        self._last_time = None if times is None else times[-1]
        return self

    def transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        rows, times = self._rows(X, reset=False), _times(X)
        places = np.array([self._places.get(key, -1) for key in _keys(rows)])
        new = places < 0
        if times is not None and self._last_time is not None and any(times[new] <= self._last_time):
            raise InputError(
                f"the row of {times[new].min()} is older than some that were fitted, so its "
                "residuals would look ahead; split with TimeSeriesSplit"
            )
        residuals: Floats = self._residuals[places]
        residuals[new] = np.nan_to_num(self.filter_.transform(rows[new]).residual)
        return residuals

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _rows(self, X: Any, reset: bool) -> Floats:
        options = {"dtype": np.float64, "order": "C", "ensure_all_finite": "allow-nan"}
        rows: Floats = validate_data(self, X, reset=reset, **options)
        return rows


def _times(X: Any) -> Any:
    """A pandas frame's index, if it holds times."""
    index = getattr(X, "index", None)
    return index if hasattr(index, "day_of_week") else None


def _keys(rows: Floats) -> list[bytes]:
    plain = np.where(np.isnan(rows), np.inf, rows + 0.0)  # one spelling of NaN, and of zero
    return [blake2b(row, digest_size=16).digest() for row in plain]
