"""A book's risk and hedges, against the dense covariance."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ipca_stream import IpcaError, ResidualFilter
from ipca_stream.market.simulator import SimulatedMarket

NAMES = [*(f"S{i}" for i in range(20)), "TWIN", "FUND"]
_STOCKS = SimulatedMarket(20, 3).sample(600).returns
RETURNS = np.c_[_STOCKS, 2 * _STOCKS[:, 0] + 0.1 * _STOCKS[::-1, 1], _STOCKS.mean(axis=1)]
BOOKS = st.dictionaries(st.sampled_from(NAMES), st.integers(-100, 100).filter(bool), min_size=1)


@pytest.fixture(scope="module")
def model():
    stream = ResidualFilter(followers=["FUND"])
    stream.update(pd.DataFrame(RETURNS, columns=NAMES))
    assert stream.model.followers["TWIN"] == "S0"
    return stream.model


def dense(book):
    return np.array([book.get(name, 0) for name in NAMES], float)


@given(BOOKS)
def test_a_books_risk_is_that_of_the_covariance_and_its_shares_add_up(model, book):
    risk, w, covariance = model.risk(book), dense(book), model.covariance()
    assert risk.total**2 == pytest.approx(w @ covariance @ w)
    assert risk.total**2 == pytest.approx(risk.factors**2 + risk.own**2)
    np.testing.assert_allclose(dense(risk.shares), w * (covariance @ w) / risk.total**2, atol=1e-9)
    assert sum(risk.factor_shares.values()) == pytest.approx((risk.factors / risk.total) ** 2)
    exposures = sum(amount * model.loadings[name] for name, amount in book.items())
    assert risk.exposures == pytest.approx(dict(zip(model.factor_ids, exposures, strict=True)))


@given(BOOKS, st.lists(st.sampled_from(NAMES), min_size=1, max_size=5))
def test_a_hedge_leaves_the_book_uncorrelated_with_its_instruments(model, book, instruments):
    hedged, covariance = model.hedged(book, instruments), model.in_regime(np.ones(2)).covariance()
    assert {x for x in hedged if hedged[x] != book.get(x, 0)} <= set(instruments)
    left = (covariance @ dense(hedged))[model.places(instruments)]
    assert np.abs(left).max() <= 1e-9 * np.abs(covariance @ dense(book)).max()


@given(BOOKS)
def test_the_full_hedge_leaves_the_residuals_and_no_exposure(model, book):
    hedged = model.hedged(pd.Series(book))
    systematic = np.array(list(model.loadings.values())) @ model.factor_returns(RETURNS[-1])
    assert dense(hedged) @ RETURNS[-1] == pytest.approx(dense(book) @ (RETURNS[-1] - systematic))
    assert model.risk(hedged).factors < 1e-9 * model.risk(book).total


def test_an_empty_book_has_no_risk_and_a_zero_position_needs_no_model(model):
    assert model.risk({}).total == 0
    assert model.risk({"S1": 5, "GONE": 0}).shares == pytest.approx({"S1": 1, "GONE": 0})


@pytest.mark.parametrize(
    ("positions", "instruments", "cause"),
    [
        ({"GONE": 1}, None, "'GONE' is not among"),
        ({"S1": 1}, ["SPY"], "'SPY' is not among"),
        ({"S1": np.nan}, None, "'S1' is nan"),
        ({"S1": "long"}, None, "amounts of money"),
        (pd.Series([1, 2], ["S1", "S1"]), None, "two positions"),
        (np.ones(22), None, "amounts by symbol"),
    ],
)
def test_a_book_that_cannot_be_judged_is_refused(model, positions, instruments, cause):
    with pytest.raises(IpcaError, match=cause):
        model.hedged(positions, instruments)
