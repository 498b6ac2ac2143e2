"""Followers, news and risk, on markets where the truth is known."""

import msgspec
import numpy as np
import pytest

from ipca_stream import FactorModel, ResidualFilter, ResidualTransformer, Status
from ipca_stream.market.simulator import SimulatedMarket
from ipca_stream.model.learn.statistics import new_statistics
from ipca_stream.model.learn.twins.links import new_links
from ipca_stream.model.learn.twins.review import FREED, judge_links
from tests.model.test_filter import error, sample, since_last_trade


def with_copies(originals, times, symbols=60, bars=1500, noise=0.15, seed=0):
    """A market of 2 factors, with copies of some symbols in the columns after it."""
    returns, residual = sample(symbols, 2, bars, seed=seed)
    spread = residual.std(axis=0)[originals]
    own = noise * spread * np.random.default_rng(seed).normal(size=(bars, len(originals)))
    return np.c_[returns, (returns[:, originals] + own) * times], residual


def filtered(returns, **settings):
    stream = ResidualFilter(**settings)
    return stream, stream.update(returns)


def groups(model):
    """The sets of symbols that are tied by following."""
    found = {}
    for symbol in model.followers:
        first = symbol
        while model.followers.get(first) is not None:
            first = model.followers[first]
        found.setdefault(first, {first}).add(symbol)
    return sorted(map(sorted, found.values()))


@pytest.mark.parametrize("seed", range(3))
def test_copies_follow_from_the_first_model_and_make_no_factor(seed):
    returns, residual = with_copies([0, 1, 2, 2, 2], [2, -3, 2, 3, -2], seed=seed)
    stream, result = filtered(returns)
    assert groups(stream.model) == [[0, 60], [1, 61], [2, 62, 63, 64]]
    assert set(stream.model.followers) == {60, 61, 62, 63, 64}
    assert set(result.k[500:]) == {2}
    assert error(result.residual[128:, :3], residual[128:, :3]) < 0.1


def test_a_twin_that_lists_late_follows_the_older_symbol():
    returns, _ = with_copies([0], 0.5)
    returns[:1000, 60] = np.nan
    assert filtered(returns[:1300])[0].model.followers == {60: 0}


@pytest.mark.parametrize("activity", [0.6, 0.25])
def test_a_twin_that_trades_thinly_follows_the_busier_one(activity):
    returns, residual = with_copies([0], 0.5, bars=4000)
    traded = np.random.default_rng(1).random(returns.shape) < np.r_[np.ones(60), activity]
    stream, result = filtered(since_last_trade(returns, traded))
    assert stream.model.followers == {60: 0}
    assert error(result.residual[1000:, :1], residual[1000:, :1]) < 0.1


def test_a_follower_returns_when_its_leader_leaves():
    returns, _ = with_copies([0], 2)
    returns[1000:, 0] = np.nan
    assert filtered(returns[:1064])[0].model.followers == {0: None}


def test_a_follower_returns_when_the_link_fades():
    returns, _ = with_copies([0], 2)
    returns[500:, 60] = 2 * sample(60, 0, seed=5)[0][500:, 0]
    assert filtered(returns[:500])[0].model.followers == {60: 0}
    stream, result = filtered(returns)
    assert (stream.model.followers, set(result.k[500:])) == ({}, {2})


@pytest.mark.parametrize(("market_out", "parted"), [(0.96, False), (0.9, True)])
def test_twins_with_unlike_residuals_part_only_if_they_no_longer_move_alike(market_out, parted):
    links, verdicts = new_links(2), np.zeros(2, np.uint8)
    links.partner[1], links.follows[1], links.evidence[1] = 0, True, 200
    links.sums[:, :, 1] = [[1, 1, market_out], [1, 1, 0.1]]
    judge_links(links, np.ones(2, bool), new_statistics(2), verdicts)
    assert (verdicts[1] == FREED, links.follows[1]) == (parted, not parted)


def test_two_funds_of_one_sector_stay_twins_though_the_factors_explain_them():
    returns, residual = sample(200, 1)
    rng, spread = np.random.default_rng(0), residual.std()
    sector = 2 * spread * rng.normal(size=(1500, 1))
    returns[:, :12] += sector
    stream, refits = ResidualFilter(), []
    stream.on_refit = refits.append
    stream.update(
        np.c_[returns, sector * [1, 2] + spread * rng.normal(size=(1500, 2)) * [0.2, 0.5]]
    )
    assert all(refit.model.followers.get(201) == 200 for refit in refits[8:])
    assert stream._stream.learner.twins.links.evidence[201] > 300  # it never began afresh


def test_twins_are_found_among_thousands_though_they_own_no_component():
    returns, _ = with_copies(list(range(0, 3000, 300)), 2, symbols=3000, bars=640)
    assert filtered(returns)[0].model.followers == {3000 + n: 300 * n for n in range(10)}


@pytest.mark.parametrize("members", [3, 4, 8])
def test_a_true_sector_stays_a_factor(members):
    returns, residual = sample(60, 2)
    sector = np.random.default_rng(0).normal(size=(1500, 1))
    returns[:, :members] += 1.5 * sector * residual[:, :members].std(axis=0)
    model = filtered(returns)[0].model
    assert (model.k, model.followers) == (3, {})


def test_named_followers_change_no_other_residual():
    returns, _ = sample(40, 3)
    returns[np.random.default_rng(0).random(returns.shape) < 0.1] = np.nan
    funds = np.c_[np.nanmean(returns, axis=1), np.nanmean(returns[:, :5], axis=1)]
    funds[700] += 0.5
    stream, result = filtered(np.c_[returns, funds], followers=[40, 41])
    assert stream.model.followers == {40: None, 41: None}
    np.testing.assert_allclose(result.zscore[:, :40], filtered(returns)[1].zscore, atol=1e-8)
    assert result.residual[800:, 40].std() < 0.3 * funds[800:, 0].std()
    assert (result.status[700, 40:] == Status.OUTLIER).all()


def test_followers_named_at_a_load_follow_at_once():
    saved = filtered(sample(bars=300)[0])[0].to_bytes()
    assert ResidualFilter.from_bytes(saved, followers=[7]).model.followers == {7: None}


def test_the_transformer_takes_followers_by_name():
    transformer = ResidualTransformer(followers="C")
    for row in sample(12, 1, 130)[0]:
        transformer.learn_one(dict(zip("LKJIHGFEDCBA", row, strict=True)))
    assert [transformer.symbols[x] for x in transformer.filter.model.followers] == ["C"]


def test_hedge_weights_give_every_residual_and_hold_no_follower():
    returns, _ = with_copies([0, 0], [2, -3], bars=601)
    returns[600] /= 3  # so that it holds no news
    stream, _ = filtered(returns[:600], followers=[9])
    model = FactorModel.from_event(msgspec.json.encode(stream.model.to_event()))
    weights = np.array([list(model.hedge_weights(i).values()) for i in model.symbols])
    result = stream.update(returns[600])
    assert (result.status == Status.OK).all()
    np.testing.assert_allclose(weights @ returns[600], result.residual, rtol=0, atol=1e-15)
    np.testing.assert_array_equal(weights[:, [9, 60, 61]], np.eye(62)[:, [9, 60, 61]])
    assert model.followers == stream.model.followers


def test_a_delisted_symbol_leaves_the_hedges_by_the_refit_after_ten_missed_trades():
    returns, _ = sample(bars=640)
    returns[597:, 5] = np.nan
    assert filtered(returns[:608])[0].model.hedge_weights(0)[5] == 0
    assert filtered(returns[:607])[0].model.hedge_weights(0)[5] != 0


@pytest.mark.parametrize("symbols", [4, 6, 12, 60])
def test_news_stays_whole_in_its_symbol_and_moves_no_other(symbols):
    returns, residual = sample(symbols, 1, tails=50)
    stream, _ = filtered(returns[:-1])
    before = stream.transform(returns[-1])
    for symbol, size in enumerate(residual.std(axis=0)):
        for news in (20 * size, -2.3):
            after = stream.transform(returns[-1] + news * (np.arange(symbols) == symbol))
            assert np.flatnonzero(after.status == Status.OUTLIER).tolist() == [symbol]
            assert after.residual[symbol] - before.residual[symbol] == pytest.approx(news, rel=0.15)
            assert np.abs(np.delete(after.zscore - before.zscore, symbol)).max() < 1.5


def test_ordinary_moves_of_a_symbol_with_high_leverage_are_no_news():
    returns, _ = sample(30, 1, tails=50)
    returns[:, 0] += np.random.default_rng(0).normal(0, 0.02, 1500)
    stream, result = filtered(returns, scale="none", k=2)
    assert (stream.model.vectors[0] ** 2).sum() > 0.9
    assert np.mean(result.status[:, 0] == Status.OUTLIER) < 0.005


def test_a_perfectly_hedged_symbol_raises_no_alarm():
    assert np.abs(filtered(sample(3, 1, 40_000)[0], k=3)[1].zscore[-100:]).max() < 0.01


def test_the_covariance_is_positive_definite_and_right_for_twins():
    returns, _ = with_copies([0, 0, 1], [2, -3, 1], bars=2500)
    matrix = filtered(returns[:1500])[0].model.covariance()
    assert np.linalg.eigvalsh(matrix)[0] > 0
    for one, other, times in ((0, 60, 2), (0, 61, -3), (60, 61, -1.5), (1, 62, 1), (2, 3, 1)):
        weights = np.zeros(63)
        weights[[one, other]] = 1, -1 / times
        assert (returns[1500:] @ weights).std() == pytest.approx(
            np.sqrt(weights @ matrix @ weights), rel=0.25
        )


@pytest.mark.parametrize("times", [0.4, 3])
def test_the_covariance_follows_the_level_of_volatility_between_refits(times):
    returns, _ = sample(bars=1055, tails=50)
    stream, _ = filtered(returns[:1024])
    before = stream.model.covariance().sum()
    stream.update(times * returns[1024:])
    assert 0.4 < np.log(stream.model.covariance().sum() / before) / np.log(times**2) < 1.1


@pytest.mark.parametrize(("symbols", "factors", "seed"), [(40, 8, 5), (30, 6, 1), (100, 15, 3)])
def test_many_factors_for_few_symbols_make_no_twins(symbols, factors, seed):
    stream = ResidualFilter()
    returns = SimulatedMarket(symbols, factors, seed=seed).sample(3000).returns
    stream.update(returns[:2000])
    for rows in np.split(returns[2000:], 20):
        stream.update(rows)
        assert (stream.model.k, dict(stream.model.followers)) == (factors, {})
