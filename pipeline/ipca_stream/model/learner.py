"""A refit: score the last model on the new rows, learn them, and choose k."""

from typing import NamedTuple

import numpy as np

from ipca_stream.arrays import Flags, Floats, Ints
from ipca_stream.model.bar import Basis
from ipca_stream.model.block import SMALLEST_MOVE, Block
from ipca_stream.model.choice import HeldOutScores, choose_k
from ipca_stream.model.covariance import update_factor
from ipca_stream.model.curves import observed_errors, squared_errors
from ipca_stream.model.factors import FactorModel
from ipca_stream.model.history import (
    REMEMBERED_MOVES,
    STRAIN_LIMIT,
    History,
    add_rows,
    new_history,
    screen_newcomers,
    weigh_rows,
)
from ipca_stream.records import refilled, restored
from ipca_stream.settings.model import ModelSettings
from ipca_stream.state import Saved

KN = dict(alpha=1.0, floor=0.1, vhl=1.0, ramp=1.0, lev=1.0, damped=0.0, loud=2.0)
SCORED_CELLS = 512


class Components(NamedTuple):
    factor: Floats  # (rank, symbols): R, for returns over `scale`
    vectors: Floats  # (ceiling, symbols): orthonormal over the members
    scale: Floats
    volatility: Floats
    own_share: Floats  # of the variance, that the k factors leave
    member: Flags


def new_components(rank: int, ceiling: int, symbols: int) -> Components:
    factor, vectors = np.zeros((rank, symbols)), np.zeros((ceiling, symbols))
    return Components(factor, vectors, *np.ones((3, symbols)), np.zeros(symbols, np.bool_))


class Learner:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.history = new_history(0)
        self.components = new_components(0, 0, 0)
        self.scores = HeldOutScores()
        self.eigenvalues = np.zeros(0)
        self.ridge = np.zeros(0)
        self.total_weight = 0.0
        self.k = 0
        self.left = np.zeros(0)
        self._decay = 0.5 ** (settings.refit_every / settings.half_life)
        self._recency = 0.5 ** (np.arange(settings.refit_every)[::-1] / settings.half_life)

    def rearrange(self, kept: Ints, symbols: int) -> None:
        old = self.components
        self.history = refilled(new_history(symbols), self.history, kept)
        self.components = refilled(
            new_components(len(old.factor), len(old.vectors), symbols), old, kept
        )

    def basis(self, ready: bool) -> Basis:
        now = self.components
        return Basis(
            now.vectors[: self.k],
            self.ridge[: self.k],
            now.member * now.scale,
            now.member / now.scale,
            now.member / now.volatility,
            int(np.count_nonzero(now.member)),
            ready,
        )

    def refit(self, block: Block, basis: Basis, stale: Flags) -> Floats:
        settings, history, old = self.settings, self.history, self.components
        symbols = len(old.scale)
        spare = np.empty(symbols + REMEMBERED_MOVES + settings.refit_every)
        screen_newcomers(settings.outlier_threshold, old.member, history, block, spare)
        damping = np.empty(settings.refit_every)
        weigh_rows(KN["loud"], basis.inverse_volatility, history, block, damping, spare)
        weights = damping * self._recency
        rows = block.returns * np.sqrt(weights)[:, None]
        errors = np.zeros((2, 1))
        if basis.members:
            z = rows * basis.inverse_scale
            with np.errstate(divide="ignore"):
                w = np.where(block.span > 0, np.minimum(1, 1 / block.span), 0) * old.member
            whole = w.sum(axis=1) == basis.members
            errors = squared_errors(z[whole], old.vectors.T)
            if not whole.all():
                errors += observed_errors(
                    z[~whole], w[~whole], old.vectors.T, self.ridge, basis.members
                )
            self.scores.add(errors, self._decay, self.total_weight ** KN["ramp"])
        add_rows(
            self._decay ** KN["vhl"],
            self._recency ** KN["vhl"],
            block,
            history.rows,
            history.squares,
        )
        add_rows(self._decay, weights, block, history.damped_rows, history.damped_squares)
        self.total_weight = self._decay * self.total_weight + weights.sum()

        stay = ~(old.member & (stale | (history.strain >= STRAIN_LIMIT)))
        self.restarts = getattr(self, "restarts", 0) + (~stay).sum()
        if not stay.all():
            for array in history:
                array *= stay
        member = (history.moves >= settings.min_observations) & (history.rows > 0)
        volatility = np.maximum(
            np.sqrt(history.squares / np.maximum(history.rows, 1e-300)), SMALLEST_MOVE
        )
        damped = np.maximum(
            np.sqrt(history.damped_squares / np.maximum(history.damped_rows, 1e-300)), SMALLEST_MOVE
        )
        scale = (damped if KN["damped"] else volatility) * np.maximum(
            old.own_share, KN["floor"]
        ) ** (KN["alpha"] / 2)
        if settings.scale == "none":
            scale = np.ones(symbols)
        factor, values = update_factor(
            old.factor,
            stay * np.sqrt(self._decay) * old.scale / scale,
            rows,
            stay / scale,
            settings.tracked_rank,
        )
        members = int(member.sum())
        ceiling = min(settings.k_max, members // 2, len(values))
        depth = (
            ceiling if settings.k is None else max(ceiling, min(settings.k, members, len(values)))
        )
        vectors = factor[:depth] / np.sqrt(values[:depth, None])
        self.eigenvalues = values / self.total_weight
        boost = member * self.total_weight / np.maximum(history.damped_rows, 1e-300)
        eig = self.eigenvalues[:depth]
        if depth and np.abs(boost - 1).max() > 1e-9:
            q, r = np.linalg.qr((vectors * boost).T)
            vectors = np.ascontiguousarray((q * np.where(r.diagonal() < 0, -1, 1)).T)
            eig = eig * r.diagonal() ** 2
        self.scores.follow(members, depth)
        self.k = (
            choose_k(self.scores.r_squared()[1], self.k, settings.k_margin)
            if settings.k is None
            else min(settings.k, depth)
        )
        k = self.k
        total = (damped / scale) ** 2
        squares = vectors[:k] ** 2
        left = np.maximum(total - eig[:k] @ squares, 0.01 * total)
        freedom = np.maximum(1 - squares.sum(axis=0), 0.05)
        own = np.minimum(left / freedom ** KN["lev"] / total, 1)
        self.left = left / total
        noise = (left * member).sum() / max(members - k, 1)
        self.ridge = noise / np.maximum(eig, 1e-9 * noise + 1e-300)
        self.components = Components(
            factor,
            vectors,
            scale,
            volatility,
            np.where(member, own, own[member].mean() if members else 1),
            member,
        )
        return errors[1]

    def model(self, number, names, bars_per_row):
        now = self.components
        places = np.flatnonzero(now.member)
        raw, heldout = self.scores.r_squared()
        return FactorModel(
            number,
            [names[i] for i in places.tolist()],
            now.scale[places],
            now.volatility[places] ** 2,
            now.vectors[: self.k, places].T,
            self.eigenvalues,
            heldout,
            raw,
            bars_per_row,
        )

    def save(self) -> Saved:
        return {
            "history": self.history._asdict(),
            "components": self.components._asdict(),
            "scores": self.scores.save(),
            "eigenvalues": self.eigenvalues,
            "ridge": self.ridge,
            "total_weight": self.total_weight,
            "k": self.k,
        }

    def load(self, saved: Saved) -> None:
        self.history = restored(self.history, saved["history"])
        self.components = restored(self.components, saved["components"])
        self.scores.load(saved["scores"])
        self.eigenvalues, self.ridge, self.total_weight, self.k = (
            saved[x] for x in ("eigenvalues", "ridge", "total_weight", "k")
        )
