import numpy as np
import pytest

from ipca_stream.market.simulator import SimulatedMarket
from ipca_stream.research import rules


def standardised(symbols, factors, bars, seed=0):
    returns = SimulatedMarket(symbols, factors, seed=seed, tails=50).sample(bars).returns
    return (returns - returns.mean(axis=0)) / returns.std(axis=0)


def spectrum(rows):
    return np.linalg.eigvalsh(rows.T @ rows / len(rows))[::-1][: len(rows)]


@pytest.mark.parametrize("factors", [0, 1, 3, 8])
@pytest.mark.parametrize(("symbols", "bars"), [(100, 600), (200, 150)])
def test_each_rule_finds_the_planted_k_in_the_noise_that_it_assumes(symbols, bars, factors):
    rng, found = np.random.default_rng(0), []
    for _ in range(12):
        common = rng.normal(size=(bars, factors)) @ rng.normal(size=(factors, symbols))
        values = spectrum(0.7 * common + rng.normal(size=(bars, symbols)))
        edge = rules.marchenko_pastur(values, bars, symbols)
        found.append([edge, rules.bai_ng(values, bars, symbols, 20), rules.onatski(values, 20)])
    assert (np.mean(np.equal(found, factors), axis=0) >= 0.75).all()


def test_the_marchenko_pastur_edge_is_where_the_law_puts_it():
    edge = (1 + np.sqrt(100 / 400)) ** 2
    top = np.array([edge + 1e-6, edge - 1e-6])
    values = np.r_[top, np.full(98, (100 - top.sum()) / 98)]
    assert rules.marchenko_pastur(values, 400, 100) == 1
    assert rules.marchenko_pastur(7 * values, 400, 100) == 1


@pytest.mark.parametrize("bars", [25, 40, 60, 100, 200])
def test_bai_ng_minimises_the_literal_criterion(bars):
    rows, symbols = standardised(50, 10, bars), 50
    vectors = np.linalg.svd(rows)[2]
    criterion = [
        np.log(np.mean((rows - rows @ vectors[:k].T @ vectors[:k]) ** 2))
        + k * (symbols + bars) / (symbols * bars) * np.log(min(symbols, bars))
        for k in range(13)
    ]
    assert rules.bai_ng(spectrum(rows), bars, symbols, 12) == np.argmin(criterion)


@pytest.mark.parametrize(("gap", "k"), [(1.99, 1), (2.01, 2)])
def test_onatski_wants_a_gap_of_twice_the_slope_of_the_edge(gap, k):
    # From j = 3 on, λ(j) = 30 − (j − 1)^⅔, so δ = 2 until the regression takes in λ(2).
    edge = 30 - np.arange(2, 30) ** (2 / 3)
    assert rules.onatski(np.r_[100, edge[0] + gap, edge], 10) == k


def test_onatski_gives_no_answer_without_five_eigenvalues_to_spare():
    assert rules.onatski(np.array([3.0, 0.5, 0.3, 0.2]), 2) is None
