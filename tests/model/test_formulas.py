"""The compiled maths against literal versions of its formulas."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ipca_stream import ResidualFilter
from ipca_stream.market.simulator import SimulatedMarket
from ipca_stream.model.learn.covariance import update_factor
from ipca_stream.model.medians import lower_median
from ipca_stream.model.rank.choice import HeldOutScores, bounded, choose_k
from ipca_stream.model.rank.curves import in_sample_r2, observed_errors, squared_errors

NOBODY = np.zeros(0, np.int64)
seeds = st.integers(0, 2**32)


def rows_and_vectors(seed):
    rng = np.random.default_rng(seed)
    symbols = rng.integers(6, 30)
    rows = rng.normal(0.2, 1, (rng.integers(3, 40), symbols))
    return rows, np.linalg.qr(rng.normal(size=(symbols, symbols // 2)))[0]


def projections(vectors):
    gamma = vectors @ vectors.T
    diagonal = np.diag(np.diag(gamma))
    return gamma, (gamma - diagonal) @ np.linalg.inv(np.eye(len(gamma)) - diagonal)


def weighted_covariance(rows, half_life):
    weights = 0.5 ** (np.arange(len(rows))[::-1] / half_life)
    return (rows.T * weights) @ rows / weights.sum()


@given(seeds)
def test_error_curves_match_the_matrix_formula(seed):
    rows, vectors = rows_and_vectors(seed)
    literal = [
        [((rows - rows @ gamma) ** 2).sum() for gamma in projections(vectors[:, :k])]
        for k in range(vectors.shape[1] + 1)
    ]
    np.testing.assert_allclose(squared_errors(rows, vectors).T, literal, rtol=1e-10)


@given(seeds)
def test_in_sample_curves_are_squared_correlations(seed):
    rows, vectors = rows_and_vectors(seed)
    literal = [
        [
            np.corrcoef(rows.ravel(), (rows @ g).ravel())[0, 1] ** 2
            for g in projections(vectors[:, :k])
        ]
        for k in range(1, vectors.shape[1] + 1)
    ]
    np.testing.assert_allclose(in_sample_r2(rows, vectors).T[1:], literal, atol=1e-11)


@given(seeds)
def test_with_gaps_each_symbol_is_predicted_by_a_ridge_fit_to_the_others(seed):
    rows, vectors = rows_and_vectors(seed)
    rng, row, k = np.random.default_rng(seed), rows[0], vectors.shape[1]
    weights = rng.choice([0, 0.25, 1], len(row))
    weights[0] = 0
    ridge, literal = rng.uniform(0.1, 1, k), 0.0
    for i in np.flatnonzero(weights):
        others = np.where(np.arange(len(row)) == i, 0, weights)
        normal = (vectors.T * others) @ vectors + np.diag(ridge * (1 - weights.mean()))
        factors = np.linalg.solve(normal, vectors.T @ (others * row))
        literal += weights[i] * (row[i] - vectors[i] @ factors) ** 2
    found = observed_errors(row[None], weights[None], vectors, ridge)
    assert found[1, k] == pytest.approx(literal, rel=1e-9)


@pytest.mark.parametrize("scale", ["none", "volatility"])
@pytest.mark.parametrize("symbols", [5, 40])
def test_at_full_rank_the_covariance_and_eigenvectors_are_exact(scale, symbols):
    rows = SimulatedMarket(symbols, 3, tails=50).sample(640).returns
    exact = weighted_covariance(rows, 200)
    stream = ResidualFilter(
        k=symbols, scale=scale, half_life=200, loud_row=np.inf, outlier_threshold=np.inf
    )
    stream.update(rows)
    model = replace(stream.model, regime=np.ones(2))
    np.testing.assert_allclose(model.covariance(), exact, rtol=0, atol=1e-10 * exact.max())
    values, vectors = np.linalg.eigh(exact / np.outer(model.scale, model.scale))
    np.testing.assert_allclose(model.eigenvalues, values[::-1], rtol=1e-9)
    np.testing.assert_allclose(np.abs(model.vectors), np.abs(vectors[:, ::-1]), atol=1e-8)


def test_unscaled_residuals_are_x_less_its_projection_on_the_past():
    rows = SimulatedMarket(20, 3, tails=50, seed=1).sample(480).returns
    result = ResidualFilter(k=3, scale="none", loud_row=np.inf).update(rows)
    for first in range(128, 480, 32):
        vectors = np.linalg.eigh(weighted_covariance(rows[:first], 1170))[1][:, ::-1]
        block, now = rows[first : first + 32], slice(first, first + 32)
        for part, expected in (
            (result.residual, block - block @ projections(vectors[:, :3])[0]),
            (result.market, block @ projections(vectors[:, :1])[0]),
        ):
            np.testing.assert_allclose(part[now], expected, rtol=0, atol=1e-10 * block.std())


def test_a_truncated_factor_keeps_the_leading_components():
    rows = SimulatedMarket(300, 8).sample(3200).returns
    rows /= rows.std(axis=0)
    factor, ids, ones = np.zeros((0, 300)), NOBODY, np.ones(300)
    for block in np.split(rows, 100):
        factor, values, ids = update_factor(factor, ids, ones, block, np.ones(32), ones, 24, NOBODY)
    exact_values, exact_vectors = np.linalg.eigh(rows.T @ rows)
    np.testing.assert_allclose(values[:8], exact_values[:-9:-1], rtol=0.01)
    cosines = np.linalg.svdvals(factor[:8] / np.sqrt(values[:8, None]) @ exact_vectors[:, -8:])
    assert cosines.min() > 0.999


def test_a_strong_new_component_enters_at_once():
    rng, ones = np.random.default_rng(0), np.ones(200)
    factor, ids = np.zeros((0, 200)), NOBODY
    for block in rng.normal(size=(30, 32, 200)):
        factor, _, ids = update_factor(factor, ids, ones, block, np.ones(32), ones, 10, NOBODY)
    fresh = np.linalg.svd(factor)[2][-1]  # at right angles to all that is known
    factor, values, _ = update_factor(
        factor, ids, ones, 50 * np.tile(fresh, (32, 1)), np.ones(32), ones, 10, NOBODY
    )
    assert abs(factor[0] @ fresh) / np.sqrt(values[0]) == pytest.approx(1)


@given(st.lists(st.integers(0, 9), min_size=1, max_size=40))
def test_the_lower_median_is_the_middle_of_the_sorted_values(values):
    assert (
        lower_median(np.array(values, float), len(values)) == sorted(values)[(len(values) - 1) // 2]
    )


def test_k_falls_for_a_gain_past_the_margin_and_rises_for_a_tenth_of_it():
    curve = np.array([0, 0.2995, 0.29995, 0.3, 0.2995, 0.29])
    assert [choose_k(curve, k, 0.001) for k in (0, 1, 2, 3, 4, 5, 9)] == [3, 3, 2, 3, 4, 3, 3]


@pytest.mark.parametrize("missing", [1, 5, 25])
def test_a_row_with_gaps_is_a_ridge_fit_to_the_symbols_that_traded(missing):
    rows = SimulatedMarket(30, 3, tails=50).sample(321).returns
    stream = ResidualFilter(k=3, loud_row=np.inf)
    stream.update(rows[:320])
    model, row, learner = stream.model, rows[320], stream._stream.learner
    row[:missing] = np.nan
    vectors, scale = model.vectors[missing:], model.scale[missing:]
    ridge = np.diag(learner.noise / model.eigenvalues[:3] * missing / 30)
    factors = np.linalg.solve(vectors.T @ vectors + ridge, vectors.T @ (row[missing:] / scale))
    found = stream.update(row).systematic[missing:]
    np.testing.assert_allclose(found, scale * (vectors @ factors), rtol=1e-9)


def test_one_wild_block_does_not_rule_out_a_k():
    scores = HeldOutScores()
    scores.follow(10, 1)
    for error in [1e12, *[0.5] * 9]:
        scores.add(bounded(np.array([[1, 0.4], [1, error]])), decay=1, weight=1)
    assert scores.r_squared()[1, 1] == pytest.approx(0.35)


def test_scores_start_again_when_the_universe_grows_by_a_fifth():
    scores = HeldOutScores()
    scores.follow(100, 1)
    scores.add(np.array([[1, 0.4], [1, 0.5]]), decay=1, weight=1)
    for symbols, r_squared in ((119, 0.5), (120, 0)):
        scores.follow(symbols, 1)
        assert scores.r_squared()[1, 1] == r_squared


def test_sixteen_components_are_tracked_beyond_k():
    stream = ResidualFilter(k_max=4)
    stream.update(SimulatedMarket(60, 3).sample(640).returns)
    assert (stream.model.k, len(stream.model.eigenvalues)) == (3, 19)


@pytest.mark.parametrize(("symbols", "stride"), [(299, 1), (300, 2), (4000, 4)])
def test_a_large_universe_scores_an_even_sample_of_its_rows(symbols, stride):
    rows = SimulatedMarket(symbols, 1, tails=50).sample(160).returns
    stream, refits = ResidualFilter(), []
    stream.on_refit = refits.append
    stream.update(rows)
    recency = 0.5 ** (np.arange(32)[::-1] / 1170)
    energy = recency * (refits[-1].rows ** 2).sum(axis=1)
    assert refits[-1].errors[0] == pytest.approx(stride * energy[::stride].sum())


@pytest.mark.parametrize("early", [4, 30, 59])
def test_late_listings_get_their_true_covariance_however_many_they_are(early):
    returns = SimulatedMarket(60, 2).sample(2560).returns
    late = np.where((np.arange(2560) < 2240)[:, None] & (np.arange(60) >= early), np.nan, returns)
    full, short = ResidualFilter(k=2), ResidualFilter(k=2)
    full.update(returns[2240:])
    short.update(late)
    want, got = (x.model.in_regime(np.ones(2)).covariance() for x in (full, short))
    assert got.sum() == pytest.approx(want.sum(), rel=0.35)
    assert np.median(got[-1] / want[-1]) == pytest.approx(1, abs=0.25)
    np.testing.assert_allclose(got.diagonal(), want.diagonal(), rtol=0.5)
