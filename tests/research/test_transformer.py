import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import checks, linear_model, preprocessing

from ipca_stream import IpcaError, ResidualFilter, ResidualTransformer
from ipca_stream.market.simulator import SimulatedMarket

MARKET = SimulatedMarket(12, 2)
RETURNS = MARKET.sample(300).returns
RETURNS[1:][np.random.default_rng(0).random((299, 12)) < 0.1] = np.nan
BARS = [{s: r for s, r in zip(MARKET.names, row, strict=True) if r == r} for row in RETURNS]


def filtered_bars():
    rows = ResidualFilter().update(RETURNS).residual
    return [{s: r for s, r in zip(MARKET.names, row, strict=True) if r == r} for row in rows]


@pytest.mark.parametrize(
    "settings", [{}, {"warm_up": 8, "refit_every": 4, "min_observations": 4, "k": 1}]
)
@pytest.mark.filterwarnings("ignore:values past")
def test_it_passes_rivers_own_checks(settings):
    checks.check_estimator(ResidualTransformer(**settings))


def test_transforming_then_learning_gives_the_filters_residuals():
    transformer, got = ResidualTransformer(), []
    for bar in BARS:
        got.append(transformer.transform_one(bar))
        transformer.learn_one(dict(reversed(bar.items())))
    assert got == filtered_bars()
    assert got[-1].keys() == BARS[-1].keys()


def test_a_pipeline_trains_on_residuals_from_before_the_bar_was_learned():
    seen = []

    class Spy(linear_model.LinearRegression):
        def learn_one(self, x, y):
            seen.append(x)

    pipeline = ResidualTransformer() | Spy()
    for bar in BARS:
        pipeline.learn_one(bar, 0.0)
    assert seen == filtered_bars()


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_frames_learn_and_transform_as_their_rows_do(kind):
    columns = dict(zip(MARKET.names, RETURNS.T.copy(), strict=True))
    columns["S000"][:70] = np.nan
    one, many = ResidualTransformer(), ResidualTransformer()
    for row in zip(*columns.values(), strict=True):
        one.learn_one(dict(zip(columns, row, strict=True)))
    many.learn_many(kind(dict(reversed(columns.items()))))
    got = many.transform_many(kind({name: x[-5:] for name, x in columns.items()}))
    want = [[one.transform_one(bar).get(name, 0) for name in columns] for bar in BARS[-5:]]
    assert isinstance(got, kind)
    assert np.array_equal(got.to_numpy(), want)
    assert np.count_nonzero(want) > 40


def test_a_mini_batch_pipeline_stays_finite_through_warm_up_and_silence():
    pipeline = (
        ResidualTransformer() | preprocessing.StandardScaler() | linear_model.LinearRegression()
    )
    frame = pd.DataFrame(RETURNS, columns=MARKET.names)
    for start in range(0, 300, 50):
        pipeline.learn_many(frame[start : start + 50], frame["S001"][start : start + 50].fillna(0))
    forecasts = pipeline.predict_many(frame[-20:])
    assert np.isfinite(forecasts).all()
    assert forecasts.std() > 0


def test_features_that_are_no_returns_are_refused():
    with pytest.raises(IpcaError, match="must be a log return"):
        ResidualTransformer().learn_one({"A": 0.01, "venue": "NYSE"})
    with pytest.raises(IpcaError, match="'ts' holds no returns"):
        ResidualTransformer().learn_many(pd.DataFrame({"ts": pd.to_datetime([0]), "A": [0.01]}))


def test_an_impossible_return_costs_only_its_own_cell():
    transformer = ResidualTransformer()
    transformer.learn_many(pd.DataFrame(RETURNS, columns=MARKET.names))
    with pytest.warns(RuntimeWarning, match="no log returns"):
        got = transformer.transform_one(BARS[0] | {"S003": np.inf})
    assert got == transformer.transform_one(BARS[0] | {"S003": None})
    assert len(got) == 11
