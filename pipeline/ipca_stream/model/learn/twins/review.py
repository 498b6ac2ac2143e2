"""Decides who follows whom.

The de-diagonal step stops a symbol from explaining itself, but not from being explained by its
twin. The held-out score rewards that, so the pair would become a factor, and the news of both would
count as systematic. So one of the two becomes a follower, which shapes no factor.
"""

from collections.abc import Iterable
from math import atanh, sqrt
from typing import NamedTuple

from ipca_stream.core.arrays import Codes, Flags, Floats, Ints
from ipca_stream.core.compiled import routine, steady_kernel
from ipca_stream.model.learn.scales import Scales
from ipca_stream.model.learn.statistics import Statistics, is_dormant
from ipca_stream.model.learn.twins.links import (
    MARKET_OUT,
    NO_PARTNER,
    RESIDUAL,
    Links,
    link_strength,
    relink,
)
from ipca_stream.model.parameters import (
    BUSIER,
    FADED_LINK,
    FEWEST_SHAPERS,
    HIGH_LEVERAGE,
    LEAST_LINK,
    LEAST_RESIDUAL_SHARE,
    LEVERAGE_LEAD,
    LINK_EVIDENCE,
    PAIR_TIE,
    THIRD_TIE,
    TIE_LEAD,
    TWIN_CORRELATION,
)

PROVED, FREED = 1, 2  # a likely twin has proved to be one; a follower no longer is


class Standing(NamedTuple):
    """By symbol, what decides which of two twins leads."""

    shaping: Flags
    trades: Floats
    volatility: Floats


@steady_kernel
def judge_links(links: Links, member: Flags, statistics: Statistics, verdicts: Codes) -> bool:
    """Ends the links that have failed. Returns whether any verdict is PROVED or FREED."""
    found = False
    for i in range(len(verdicts)):
        other, follows, evidence = links.partner[i], links.follows[i], links.evidence[i]
        if other == NO_PARTNER:
            continue
        # Fisher's transform of a correlation has a standard error of 1 / √evidence.
        alike = min(link_strength(links, MARKET_OUT, i), 1 - 1e-9)
        lead = (atanh(alike) - atanh(TWIN_CORRELATION)) * sqrt(evidence)
        known, ended = evidence >= LINK_EVIDENCE, not (member[i] and member[other])
        if follows:
            ended |= known and lead < 0 and link_strength(links, RESIDUAL, i) < FADED_LINK
            # A leader that has stopped trading cannot stand for a twin that goes on.
            ended |= is_dormant(statistics, other) and not is_dormant(statistics, i)
            verdicts[i] = FREED if ended else 0
        else:
            ended |= lead < -1
            verdicts[i] = PROVED if known and lead > 1 and not ended else 0
        if ended:
            relink(links, i, NO_PARTNER, False)
        found |= verdicts[i] > 0
    return found


@steady_kernel
def find_owning_pairs(
    vectors: Floats,
    eigenvalues: Floats,
    k: int,
    scales: Scales,
    lives: Floats,
    ties: Floats,
    closest: Ints,
) -> bool:
    """Sets `closest` for each symbol that owns one of the first k components with one other.

    The projection ties two residuals together by `Γij / √((1 − hi)(1 − hj))`. That is 1 for a
    component of two symbols, 1/2 for one of three, and so on. Returns whether it found any.
    """
    found, freedom, shapers = False, scales.freedom, 0
    for i in range(len(closest)):
        shapers += scales.shaping[i]
    crowd = LEVERAGE_LEAD * k / shapers
    for i in range(len(closest)):
        if not (scales.shaping[i] and 1 - freedom[i] >= HIGH_LEVERAGE):
            continue
        for other in range(len(ties)):
            ties[other] = 0.0
        for j in range(k):
            for other in range(len(ties)):
                ties[other] += vectors[j, i] * vectors[j, other]
        nearest, first, second = i, 0.0, 0.0
        for other in range(len(ties)):
            if other != i and scales.shaping[other]:
                tie = abs(ties[other]) / sqrt(freedom[i] * freedom[other])
                second = max(second, min(tie, first))
                nearest, first = (other, tie) if tie > first else (nearest, first)
        stands_out = first > TIE_LEAD * second or 1 - freedom[i] > crowd
        alone = nearest != i and ((stands_out and second < THIRD_TIE) or first >= PAIR_TIE)
        # Both loadings were stretched for their short lives, but the pair was seen for the shorter.
        least = LEAST_LINK / max(lives[i], lives[nearest])
        if alone and _alike(vectors, eigenvalues, scales.variance, i, nearest) >= least:
            closest[i], found = nearest, True
    return found


@routine
def _alike(vectors: Floats, eigenvalues: Floats, variance: Floats, one: int, other: int) -> float:
    """The size of the pair's correlation with the market out, as the components have it."""
    shared, squares = 0.0, 1.0
    for j in range(1, len(vectors)):
        shared += eigenvalues[j] * vectors[j, one] * vectors[j, other]
    for i in (one, other):
        left = variance[i] - eigenvalues[0] * vectors[0, i] ** 2
        squares *= max(left, LEAST_RESIDUAL_SHARE * variance[i])
    return abs(shared) / sqrt(squares)


def appoint_followers(
    links: Links, pairs: Iterable[tuple[int, int]], standing: Standing
) -> list[tuple[int, int]]:
    """Makes one of each pair follow the other. Returns each new follower and its leader."""
    appointed, shapers = [], int(standing.shaping.sum())
    for one, other in pairs:
        if links.follows[one]:
            continue
        if _first_leader(links, other) == one:
            relink(links, one, NO_PARTNER, False)
            continue
        one_leads = not links.follows[other] and _leads(one, other, standing)
        leader, follower = (one, other) if one_leads else (other, one)
        if standing.shaping[follower] and shapers <= FEWEST_SHAPERS:
            continue
        shapers -= standing.shaping[follower]
        relink(links, follower, leader, True)
        if links.partner[leader] == follower:
            relink(links, leader, NO_PARTNER, False)
        appointed.append((follower, leader))
    return appointed


def _first_leader(links: Links, symbol: int) -> int:
    """A leader may itself follow another, as when a fund copies a stock that sways an index."""
    while links.follows[symbol]:
        symbol = int(links.partner[symbol])
    return symbol


def _leads(one: int, other: int, standing: Standing) -> bool:
    if standing.shaping[one] != standing.shaping[other]:
        return bool(standing.shaping[one])
    trades = standing.trades[[one, other]]
    if max(trades) > BUSIER * min(trades):
        return bool(trades[0] > trades[1])
    return bool((standing.volatility[one], one) < (standing.volatility[other], other))
