"""The fitted model as users see it: loadings, factor returns, covariance and hedges."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ipca_stream.core.arrays import Flags, Floats
from ipca_stream.core.errors import InputError
from ipca_stream.model.events import Event, whole_event
from ipca_stream.model.parameters import LABEL_SYMBOLS

Symbol = str | int


@dataclass(frozen=True, eq=False)
class FactorModel:
    """One refit. The factors are `(returns / scale) @ vectors`, and `loadings` turn them into
    each symbol's systematic return.

    Variances are those of one learning row, which is `bars_per_row` bars long.
    """

    number: int  # counts refits from 1
    symbols: Sequence[Symbol]  # names, or column numbers for a filter that was given arrays
    scale: Floats  # (symbols,)
    variances: Floats  # (symbols,) of the returns
    vectors: Floats  # (symbols, k), orthonormal: V. A follower's row is zero
    eigenvalues: Floats  # of the scaled covariance, largest first; more than k of them
    heldout: Floats  # held-out de-diagonalised R² for k = 0, 1, … up to the ceiling
    raw: Floats  # the same with the diagonal left in
    bars_per_row: int
    # The symbols that shape no factor, each with the twin that it follows, or None.
    followers: Mapping[Symbol, Symbol | None]
    follower_vectors: Floats  # (followers, k): each one's regression on the factors
    leader_slopes: Floats  # (followers,): of its residual on its leader's; 0 with none
    own_variances: Floats  # (symbols,): of the residual, less any part that is its leader's
    regime: Floats  # variance now over that of the long run: in the first factor, and in the rest
    # (k,): a factor keeps its id from one refit to the next, though its place may change.
    factor_ids: Sequence[int] = ()

    def __post_init__(self) -> None:
        vars(self)["factor_ids"] = list(self.factor_ids or range(1, self.k + 1))

    @property
    def k(self) -> int:
        return int(self.vectors.shape[1])

    @property
    def ceiling(self) -> int:
        """The largest k that was tried."""
        return len(self.heldout) - 1

    @cached_property
    def labels(self) -> list[str]:
        """For each factor its strongest symbols on each side, as in `XOM, CVX, COP vs DUK, SO`."""
        sides = ((self._strongest(vector), self._strongest(-vector)) for vector in self.vectors.T)
        return [f"{up} vs {down}".lstrip() if down else up for up, down in sides]

    @property
    def loadings(self) -> dict[Symbol, Floats]:
        """For each symbol, its return for one unit of each factor."""
        return dict(zip(self.symbols, self._loadings, strict=True))

    def factor_returns(self, returns: ArrayLike) -> Floats:
        """The k factors of complete rows of log returns, given in the order of `symbols`."""
        rows = np.asarray(returns, dtype=float)
        if rows.shape[-1:] != self.scale.shape:
            raise InputError(f"returns have shape {rows.shape}; expected {len(self.scale)} a row")
        factors: Floats = rows / self.scale @ self.vectors
        return factors

    def covariance(self) -> Floats:
        """A forecast for the next row: the factors' part plus the residuals', positive definite."""
        market, rest = self.regime
        variances = self.eigenvalues[: self.k] * np.where(np.arange(self.k), rest, market)
        # Taking out the factors leaves residuals that correlate as `I − V Vᵀ` does.
        residuals = np.eye(len(self.symbols)) - self.vectors @ self.vectors.T
        spreads = np.sqrt(rest * self.own_variances / np.maximum(residuals.diagonal(), 1e-6))
        residuals *= np.outer(spreads, spreads)
        for follower, leader, slope in self._links_leaders_first():
            residuals[follower] += slope * residuals[leader]
            residuals[:, follower] += slope * residuals[:, leader]
        root = self._loadings * np.sqrt(variances)
        matrix: Floats = root @ root.T + (residuals + residuals.T) / 2
        return matrix

    def hedge_weights(self, symbol: Symbol) -> dict[Symbol, float]:
        """The portfolio whose log return is the residual of `symbol`."""
        if symbol not in self.symbols:
            raise InputError(f"{symbol!r} is not among the symbols of model {self.number}")
        place = self.symbols.index(symbol)
        weights = -(self.vectors @ self._loadings[place]) / self.scale
        weights[place] += 1
        return dict(zip(self.symbols, weights.tolist(), strict=True))

    def without_followers(self) -> Self:
        if not self.followers:
            return self
        kept = self._places(symbol for symbol in self.symbols if symbol not in self.followers)
        by_symbol = ("scale", "variances", "vectors", "own_variances")
        return replace(
            self,
            symbols=[self.symbols[place] for place in kept],
            followers={},
            follower_vectors=self.follower_vectors[:0],
            leader_slopes=self.leader_slopes[:0],
            **{name: getattr(self, name)[kept] for name in by_symbol},
        )

    def to_event(self) -> dict[str, Any]:
        """The model's part of an event on the model topic, in plain types."""
        arrays = {name: getattr(self, name).tolist() for name in ARRAY_NAMES}
        head = {"model": self.number, "k": self.k, "bars_per_row": self.bars_per_row}
        pairs = {"followers": list(self.followers), "leaders": list(self.followers.values())}
        factors = {"factor_ids": list(self.factor_ids), "labels": self.labels}
        return head | factors | {"symbols": list(self.symbols)} | pairs | arrays

    @classmethod
    def from_event(cls, event: Event | Sequence[Event]) -> Self:
        """From a message of the model topic, a list of its parts, or a row of `--model-out`."""
        try:
            given = whole_event(event)
            followers = dict(zip(given["followers"], given["leaders"], strict=True))
            arrays: dict[str, Any] = {
                name: np.array(given[name], dtype=float) for name in ARRAY_NAMES
            }
            for name, symbols in (("vectors", given["symbols"]), ("follower_vectors", followers)):
                arrays[name] = arrays[name].reshape(len(symbols), given["k"])
            plain = {"bars_per_row": given["bars_per_row"], "followers": followers}
            plain["factor_ids"] = given.get("factor_ids", ())
            return cls(given["model"], list(given["symbols"]), **plain, **arrays)
        except InputError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"not a model event: {error!r}") from None

    @cached_property
    def _loadings(self) -> Floats:
        vectors = self.vectors.copy()
        vectors[self._places(self.followers)] = self.follower_vectors
        return self.scale[:, None] * vectors

    def _strongest(self, vector: Floats) -> str:
        places = np.argpartition(-vector, range(min(LABEL_SYMBOLS, len(vector))))[:LABEL_SYMBOLS]
        return ", ".join(str(self.symbols[place]) for place in places if vector[place] > 0)

    def _links_leaders_first(self) -> list[tuple[int, int, float]]:
        """The places of each twin and its leader, and its slope. A leader may follow another."""
        slopes = dict(zip(self.followers, self.leader_slopes.tolist(), strict=True))
        leaders = {symbol: x for symbol, x in self.followers.items() if x is not None}
        order = TopologicalSorter({symbol: [x] for symbol, x in leaders.items()}).static_order()
        twins = [symbol for symbol in order if symbol in leaders]
        places = self._places(twins), self._places(map(leaders.__getitem__, twins))
        return list(zip(*places, map(slopes.__getitem__, twins), strict=True))

    def _places(self, symbols: Iterable[Symbol]) -> list[int]:
        place_of = {symbol: place for place, symbol in enumerate(self.symbols)}
        return [place_of[symbol] for symbol in symbols]


ARRAY_NAMES = [field.name for field in fields(FactorModel) if field.type is Floats]


@dataclass(frozen=True, slots=True)
class Refit:
    """A new model, with the rows that it learned since the one before."""

    model: FactorModel
    previous: FactorModel | None  # without its followers
    # (rows, previous.symbols): returns over `previous.scale`, which `previous` has not seen.
    # News is clipped, and a cell with no trade holds its systematic return.
    rows: Floats
    observed: Flags  # the cells of `rows` that hold a trade
    errors: Floats  # their held-out de-diagonalised squared error, for k = 0 to previous.ceiling
