"""A refit: score the last model on the new rows, learn them, choose k, and review the twins."""

from typing import NamedTuple

import numpy as np

from ipca_stream.core.arrays import Flags, Floats, Ints
from ipca_stream.core.records import refilled, refilled_array
from ipca_stream.model.learn.covariance import update_factor
from ipca_stream.model.learn.identity import NO_ID
from ipca_stream.model.learn.scales import (
    Rescaling,
    find_own_shares,
    new_scales,
    rescale,
)
from ipca_stream.model.learn.short_lives import stretch
from ipca_stream.model.learn.statistics import digest, new_statistics
from ipca_stream.model.learn.twins.finder import TwinFinder
from ipca_stream.model.learn.twins.links import NO_PARTNER
from ipca_stream.model.learn.twins.review import (
    FREED,
    PROVED,
    Standing,
    appoint_followers,
    find_owning_pairs,
    judge_links,
)
from ipca_stream.model.parameters import (
    HIGH_LEVERAGE,
    LEAST_NEWS_SHARE,
    REMEMBERED_MOVES,
    SPARE_COMPONENTS,
    SYMBOLS_A_COMPONENT,
)
from ipca_stream.model.rank.choice import HeldOutScores, bounded, choose_k
from ipca_stream.model.rank.scoring import block_errors
from ipca_stream.model.records import Basis, Block
from ipca_stream.model.regression import Regression, orthonormalise
from ipca_stream.settings.model import ModelSettings
from ipca_stream.state.loading import checked, ensure, restored, saved_as
from ipca_stream.state.schema import SavedLearner, SavedLinks, SavedScales, SavedStatistics


class Lesson(NamedTuple):
    """What a refit made of its block."""

    errors: Floats  # held-out and de-diagonalised, for each k
    weights: Floats  # of its rows in the covariance
    renewed: Flags  # symbols whose residuals will now differ from those of their past


_REVIEWS = 3  # in one refit; each may show a pair that the one before it hid


class Learner:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.statistics, self.scales = new_statistics(0), new_scales(0)
        self.scores, self.twins = HeldOutScores(), TwinFinder()
        self.factor = np.zeros((0, 0))  # (rank, symbols): R, for returns over the scale
        self.vectors = np.zeros((0, 0))  # (ceiling, symbols): orthonormal over the shapers
        self.eigenvalues = np.zeros(0)
        self.ids = np.zeros(0, np.int64)  # (rank,): of the components that are or were factors
        self.last_id = NO_ID
        self.noise = 0.0
        self.total_weight = 0.0
        self.k = 0
        self.fade_over(settings.half_life_rows())

    def fade_over(self, half_life: float) -> None:
        self.half_life, rows = half_life, self.settings.block_rows
        self._decay = 0.5 ** (rows / half_life)
        self._recency = 0.5 ** (np.arange(rows)[::-1] / half_life)

    def refit(
        self, block: Block, basis: Basis, silent: Flags, named: Flags, fit: Regression
    ) -> Lesson:
        """`silent` symbols start again, and `named` ones are followers by the user's wish."""
        settings, rows = self.settings, len(block.returns)
        weights, spare = np.empty(rows), np.empty(len(silent) + REMEMBERED_MOVES + rows)
        decay, loud_row = self._decay, float(settings.loud_row)
        digest(loud_row, decay, self._recency, basis, block, self.statistics, weights, spare)

        vectors = self.vectors if basis.shapers == len(silent) else self.vectors * basis.shaping
        errors = bounded(
            block_errors(block, weights, basis, vectors, self._ridge(len(vectors)), fit)
        )
        # Scores lag the model, so they fade twice as fast, and a young model's count for little.
        self.scores.add(errors, self._decay**2, self.total_weight**2)
        self.total_weight = self._decay * self.total_weight + float(weights.sum())

        renewed = np.zeros(len(silent), np.bool_)
        self._learn(block.returns, weights, silent, named, renewed, fit)
        for _ in range(_REVIEWS):
            if not len(changed := self._review_twins()):
                break
            renewed[changed] = True
            self.reshape(named, renewed, fit)
        return Lesson(errors[1], weights, renewed)

    def reshape(self, named: Flags, renewed: Flags, fit: Regression) -> None:
        """Finds the components anew, with no new rows, after the followers have changed."""
        rows = np.zeros((0, len(named)))
        self._learn(rows, np.zeros(0), np.zeros_like(named), named, renewed, fit)

    def identify(self) -> None:
        """Gives an id to each factor that has none. No id is used twice."""
        for place, known in enumerate(self.ids[: self.k].tolist()):
            if known == NO_ID:
                self.ids[place] = self.last_id = self.last_id + 1

    @property
    def allowed_k(self) -> int:
        """The k that the settings allow. It differs from `k` after a load under other settings."""
        wanted = min(self.k, self.settings.k_max) if self.settings.k is None else self.settings.k
        return min(wanted, len(self.vectors))

    def rank_at(self, k: int) -> int:
        """How many components are tracked while there are k factors."""
        settings = self.settings
        return settings.rank or max(settings.k_max, (settings.k or k) + SPARE_COMPONENTS)

    def _learn(
        self,
        returns: Floats,
        weights: Floats,
        silent: Flags,
        named: Flags,
        renewed: Flags,
        fit: Regression,
    ) -> None:
        settings, to = self.settings, Rescaling._make(map(np.empty, [len(silent)] * 3))
        following = named | self.twins.links.follows
        shapers, tracked, uneven = rescale(
            settings.scale != "none",
            settings.min_observations,
            self.total_weight,
            silent,
            following,
            renewed,
            self.statistics,
            self.scales,
            to,
        )
        self.factor, values, self.ids = update_factor(
            self.factor,
            self.ids,
            to.factor * self._decay**0.5 if len(weights) else to.factor,
            returns,
            np.sqrt(weights),
            to.rows,
            min(self.rank_at(self.k), tracked),
            following.nonzero()[0],
        )
        ceiling = max(min(settings.k_max, shapers // 2), min(settings.k or 0, shapers))
        self.vectors = self.factor[:ceiling] * (values[:ceiling, None] ** -0.5)
        self.eigenvalues = values / self.total_weight
        excess = np.ones(len(self.vectors))
        if uneven:
            order = to.life.argsort(kind="stable")
            stretch(self.vectors, to.life, order, following, self.scales.member, excess)
            lengths = np.zeros(len(self.vectors))
            orthonormalise(self.vectors, self.scales.shaping.astype(float), lengths, fit)
            self.eigenvalues[: len(lengths)] *= lengths**2
        self.scores.follow(shapers, len(self.vectors))
        if settings.k is None:
            self.k = choose_k(self.scores.r_squared()[1], self.k, settings.k_margin)
        self.k = self.allowed_k
        vectors = self.vectors[: max(self.k, shapers // SYMBOLS_A_COMPONENT)]
        spare = np.empty((3, len(silent)))
        self.noise = find_own_shares(vectors, self.k, self.eigenvalues, excess, self.scales, spare)

    def _review_twins(self) -> Ints:
        """Returns the symbols that have begun or ceased to follow, and their new leaders."""
        scales, links = self.scales, self.twins.links
        verdicts = np.zeros(len(scales.member), np.uint8)
        judged = judge_links(links, scales.member, self.statistics, verdicts)
        closest = np.full(len(verdicts), NO_PARTNER)
        # Past half of the symbols, which only a fixed k reaches, every symbol has high leverage.
        depth = self.k if 2 * self.k <= np.count_nonzero(scales.shaping) else 0
        lives, ties = self.statistics.damped_rows / self.total_weight, np.empty(len(closest))
        owning = find_owning_pairs(
            self.vectors, self.eigenvalues, depth, scales, lives, ties, closest
        )
        if not (judged or owning):
            return np.zeros(0, np.int64)
        freed, proved = np.flatnonzero(verdicts == FREED), np.flatnonzero(verdicts == PROVED)
        owners = np.flatnonzero(closest != NO_PARTNER)
        pairs = [(i, int(links.partner[i])) for i in proved.tolist()]
        pairs += [(i, int(closest[i])) for i in owners.tolist()]
        # What a freed symbol once shared with its leader must not make them a component.
        self.factor[max(self.k, 1) :, freed] = 0
        standing = Standing(scales.shaping, self.statistics.trades, scales.volatility)
        appointed = appoint_followers(links, pairs, standing)
        if owned := sum(scales.freedom[list(x)].min() <= 1 - HIGH_LEVERAGE for x in appointed):
            # The scores hold what these pairs gained by explaining each other.
            self.scores.restart()
            self.k = max(self.k - owned, min(self.k, 1))
        return np.append(freed, np.array(appointed, np.int64))

    def _ridge(self, k: int) -> Floats:
        return self.noise / self.eigenvalues[:k]

    def basis(self, ready: bool) -> Basis:
        scales, member = self.scales, self.scales.member
        return Basis(
            self.vectors[: self.k],
            self._ridge(self.k),
            member * scales.scale,
            member / scales.scale,
            member / scales.volatility,
            scales.shaping.astype(float),
            np.maximum(scales.freedom, LEAST_NEWS_SHARE),
            float(np.count_nonzero(scales.shaping)),
            ready,
        )

    def rearrange(self, kept: Ints, symbols: int) -> None:
        self.statistics = refilled(new_statistics(symbols), self.statistics, kept)
        self.twins.rearrange(kept, symbols)
        self.scales = refilled(new_scales(symbols), self.scales, kept)
        self.factor = refilled_array(np.zeros((len(self.factor), symbols)), self.factor, kept)
        self.vectors = refilled_array(np.zeros((len(self.vectors), symbols)), self.vectors, kept)

    def save(self) -> SavedLearner:
        return SavedLearner(
            saved_as(SavedStatistics, self.statistics),
            saved_as(SavedScales, self.scales),
            self.scores.save(),
            saved_as(SavedLinks, self.twins.links),
            self.factor,
            self.vectors,
            self.eigenvalues,
            self.ids,
            self.last_id,
            self.noise,
            self.total_weight,
            self.k,
        )

    def load(self, saved: SavedLearner, columns: int) -> None:
        self.statistics = restored(new_statistics(columns), saved.statistics)
        self.scales = restored(new_scales(columns), saved.scales)
        self.twins.load(saved.links, columns)
        self.factor = checked("factor", saved.factor, float, None, columns)
        self.vectors = checked("vectors", saved.vectors, float, None, columns)
        self.eigenvalues = checked("eigenvalues", saved.eigenvalues, float, len(self.factor))
        self.ids, self.last_id = (
            checked("ids", saved.ids, np.int64, len(self.factor)),
            saved.last_id,
        )
        self.scores.load(saved.scores, len(self.vectors))
        self.noise, self.total_weight, self.k = saved.noise, saved.total_weight, saved.k
        ensure(0 <= self.k <= len(self.vectors) <= len(self.factor), "k is past its components")
        ensure(self.scales.member[self.scales.shaping].all(), "a shaper is not in the model")
        moves = self.statistics.moves
        ensure(((moves >= 0) & (moves < 2**53)).all(), "a count of moves is no count")
