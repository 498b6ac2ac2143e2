"""What the learner knows, as the `FactorModel` that users see."""

from collections.abc import Sequence

import numpy as np

from ipca_stream.core.arrays import Floats
from ipca_stream.model.factors import FactorModel, Symbol
from ipca_stream.model.learn.learner import Learner
from ipca_stream.model.learn.scales import loudness_of
from ipca_stream.model.learn.twins.links import NO_PARTNER
from ipca_stream.model.regression import LEAST_FREEDOM


def fitted_model(
    learner: Learner, number: int, names: Sequence[Symbol], bars_per_row: int, regime: Floats
) -> FactorModel:
    scales, links, k = learner.scales, learner.twins.links, learner.k
    places = np.flatnonzero(scales.member)
    followers = np.flatnonzero(scales.member & ~scales.shaping)
    loudness = loudness_of(scales)
    own = scales.residual_variance * scales.scale**2 * loudness
    leaders = np.where(links.follows & scales.member[links.partner], links.partner, NO_PARTNER)
    leaders = leaders[followers]
    slopes, left = learner.twins.leader_regressions(followers)
    measured = (leaders != NO_PARTNER) & (slopes != 0)
    own[followers[measured]] = (
        np.maximum(left, LEAST_FREEDOM * slopes**2)[measured] * own[leaders[measured]]
    )
    raw, heldout = learner.scores.r_squared()
    return FactorModel(
        number=number,
        symbols=[names[place] for place in places.tolist()],
        scale=scales.scale[places],
        variances=scales.volatility[places] ** 2,
        vectors=np.ascontiguousarray((learner.vectors[:k] * scales.shaping)[:, places].T),
        eigenvalues=learner.eigenvalues * loudness,
        heldout=heldout,
        raw=raw,
        bars_per_row=bars_per_row,
        followers={
            names[place]: None if leader == NO_PARTNER else names[leader]
            for place, leader in zip(followers.tolist(), leaders.tolist(), strict=True)
        },
        follower_vectors=np.ascontiguousarray(learner.vectors[:k, followers].T),
        leader_slopes=slopes * measured,
        own_variances=own[places],
        regime=regime,
        factor_ids=learner.ids[:k].tolist(),
        noise=learner.noise * loudness,
    )
