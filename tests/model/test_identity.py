"""Factors keep their ids and signs across refits, and have labels."""

import numpy as np
import pytest

from ipca_stream import FactorModel, ResidualFilter


def sectors(strengths, seed=0):
    """Sectors of 15 symbols, each with a factor whose strength is given for every row."""
    rng = np.random.default_rng(seed)
    factors = strengths * rng.normal(size=strengths.shape)
    return 0.001 * (factors.repeat(15, axis=1) + rng.normal(size=(len(factors), 15 * 3)))


def models_of(returns, **settings):
    stream, refits = ResidualFilter(**settings), []
    stream.on_refit = refits.append
    stream.update(returns)
    return [refit.model for refit in refits]


def sector_of(model, factor_id):
    """With the sign of its loadings there."""
    sums = model.vectors[:, model.factor_ids.index(factor_id)].reshape(3, 15).sum(axis=1)
    return np.abs(sums).argmax(), sums[np.abs(sums).argmax()] > 0


@pytest.mark.parametrize("seed", range(3))
def test_a_factor_that_overtakes_the_others_keeps_its_id_and_its_sign(seed):
    strengths = np.tile([1.5, 1.0, 0.6], (1200, 1))
    strengths[640:672, 2] = 12
    models = models_of(sectors(strengths, seed), k=3, scale="none", loud_row=np.inf)
    assert (models[0].factor_ids, models[-1].factor_ids) == ([1, 2, 3], [3, 1, 2])
    for factor_id in 1, 2, 3:
        assert len({sector_of(model, factor_id) for model in models}) == 1


def test_a_factor_that_replaces_another_gets_a_new_id_and_the_old_one_returns_with_its_own():
    strengths = np.tile([2.0, 1.0, 0.0], (1600, 1))
    strengths[640:672, 2] = 4
    models = models_of(sectors(strengths), k=2, scale="none", half_life=200, loud_row=np.inf)
    sectors_by_id = {(x, sector_of(model, x)[0]) for model in models for x in model.factor_ids}
    assert sectors_by_id == {(1, 0), (2, 1), (3, 2)}
    assert models[-1].factor_ids == [1, 2]


def test_a_label_names_the_strongest_symbols_of_each_side_and_survives_an_event():
    rng = np.random.default_rng(0)
    spread = np.r_[3, 2.5, 2, np.zeros(24), -2, -2.5, -3]
    returns = rng.normal(size=(900, 2)) @ [np.full(30, 2), spread / 2] + rng.normal(size=(900, 30))
    model = models_of(returns / 1000, k=2, scale="none")[-1]
    assert "vs" not in model.labels[0]
    assert model.labels[1] in ("0, 1, 2 vs 29, 28, 27", "29, 28, 27 vs 0, 1, 2")
    event = model.to_event() | {"factor_ids": [4, 2]}
    assert (FactorModel.from_event(event).factor_ids, event["labels"]) == ([4, 2], model.labels)
