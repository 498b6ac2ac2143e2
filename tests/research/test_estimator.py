"""`InvertedPCA` obeys scikit-learn's rules, and never looks ahead."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from ipca_stream import InvertedPCA, IpcaError, ResidualFilter, Settings
from ipca_stream.market.simulator import SimulatedMarket
from ipca_stream.settings.carried import FILTER_SETTINGS

DAYS, NAMES = pd.bdate_range("2020-01-01", periods=400), [f"S{i}" for i in range(15)]
X = pd.DataFrame(SimulatedMarket(15, 2).sample(400).returns, DAYS, NAMES)
X = X.mask(np.random.default_rng(0).random(X.shape) < 0.05)
Y = X["S0"].shift(-1).fillna(0)


@pytest.mark.parametrize(
    "settings", [{}, {"warm_up": 4, "refit_every": 2, "min_observations": 2, "k": 1}]
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_it_passes_scikit_learns_own_checks(settings):
    check_estimator(InvertedPCA(**settings))


def test_its_parameters_are_the_filters_settings():
    assert InvertedPCA().get_params() == Settings().values_of(FILTER_SETTINGS)


def test_fitted_rows_keep_their_walk_forward_residuals_and_later_ones_come_next():
    stream, step = ResidualFilter(followers=["S3"]), InvertedPCA(followers=["S3"])
    want = pd.concat([stream.update(X[:300]).residual, stream.transform(X[300:]).residual])
    got = step.set_output(transform="pandas").fit(X[:300]).transform(X)
    pd.testing.assert_frame_equal(got, want.fillna(0), check_exact=True)
    assert step.filter_.model.followers == {"S3": None}
    assert (got[128:] != 0).mean().min() > 0.85


def test_what_a_pipelines_next_step_sees_of_a_row_does_not_depend_on_later_rows():
    other = X.to_numpy().copy()
    other[250:] = other[250:, ::-1] * 3
    seen = [
        make_pipeline(InvertedPCA(), Ridge()).fit(rows, Y)[0].transform(rows[:250])
        for rows in (X.to_numpy(), other)
    ]
    np.testing.assert_array_equal(*seen)
    assert seen[0][128:].any()


def test_folds_that_would_look_ahead_are_refused():
    pipeline = make_pipeline(InvertedPCA(), Ridge())
    grid = {"invertedpca__k": [1, None]}
    search = GridSearchCV(pipeline, grid, cv=TimeSeriesSplit(2), error_score="raise").fit(X, Y)
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    with pytest.raises(IpcaError, match="would look ahead"):
        cross_val_predict(pipeline, X, Y, cv=KFold(3))
    with pytest.raises(IpcaError, match="time order"):
        pipeline.fit(X[::-1], Y)
