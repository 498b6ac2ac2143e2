"""The fitted model as users see it: loadings, factor returns, covariance and hedges."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, fields, replace
from functools import cached_property
from graphlib import TopologicalSorter
from math import sqrt
from typing import Any, Self

import numpy as np

from ipca_stream.core.arrays import Flags, Floats, Ints
from ipca_stream.core.errors import InputError
from ipca_stream.model.events import Event, whole_event
from ipca_stream.model.frames import as_floats, labelled
from ipca_stream.model.parameters import LABEL_SYMBOLS
from ipca_stream.model.risk import Covariance, Positions, Risk, amounts_of
from ipca_stream.model.risk import Symbol as Symbol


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
    noise: float = 0.0  # the mean scaled variance that the components leave

    def __post_init__(self) -> None:
        vars(self)["factor_ids"] = list(self.factor_ids or range(1, self.k + 1))

    @property
    def k(self) -> int:
        return int(self.vectors.shape[1])

    @property
    def ceiling(self) -> int:
        """The largest k that was tried."""
        return len(self.heldout) - 1

    @property
    def shapers(self) -> int:
        """How many symbols shape the factors: all but the followers."""
        return len(self.symbols) - len(self.followers)

    @cached_property
    def labels(self) -> list[str]:
        """For each factor its strongest symbols on each side, as in `XOM, CVX, COP vs DUK, SO`."""
        sides = ((self._strongest(vector), self._strongest(-vector)) for vector in self.vectors.T)
        return [f"{up} vs {down}".lstrip() if down else up for up, down in sides]

    @property
    def loadings(self) -> dict[Symbol, Floats]:
        """For each symbol, its return for one unit of each factor."""
        return dict(zip(self.symbols, self._loadings, strict=True))

    def factor_returns(self, returns: Any) -> Any:
        """The k factors of rows of log returns. NaN is no trade, and the fit goes by the rest.

        An array follows the order of `symbols`. A frame goes by name, and gives a frame whose
        columns are the factors' ids.
        """
        if named := labelled(returns):
            places = self.places(named.symbols, absent=-1)
            if not (places >= 0).any():
                raise InputError(f"no column is named as a symbol of model {self.number} is")
            rows = np.full((*named.values.shape[:-1], len(self.symbols) + 1), np.nan)
            rows[..., places] = named.values
            return named.like(self.factor_returns(rows[..., :-1]), self.factor_ids)
        rows = as_floats(returns)
        if rows.shape[-1:] != self.scale.shape:
            raise InputError(f"returns have shape {rows.shape}; expected {len(self.scale)} a row")
        missing = np.isnan(rows)
        factors = np.where(missing, 0, rows) @ (self.vectors / self.scale[:, None])
        missing[..., self.places(self.followers)] = False
        ridge = np.diag(self.noise / self.eigenvalues[: self.k])
        for row in map(tuple, np.argwhere(missing.any(axis=-1))):
            absent = self.vectors[missing[row]]
            gram = np.eye(self.k) - absent.T @ absent + ridge * len(absent) / self.shapers
            factors[row] = np.linalg.solve(gram, factors[row])
        return factors

    def covariance(self) -> Floats:
        """A forecast for the next row: the factors' part plus the residuals', positive definite."""
        matrix = self.structure.times(np.eye(len(self.symbols)), self.regime)
        return (matrix + matrix.T) / 2

    def risk(self, positions: Positions) -> Risk:
        """The forecast for a book, given as money by symbol."""
        amounts, structure = amounts_of(positions), self.structure
        book = self._book(amounts)[:, None]
        exposures = self._loadings.T @ book[:, 0]
        (by_factor,), (own,) = structure.variances_of(book)
        by_factor, own = by_factor * structure.multipliers(self.regime), own * self.regime[1]
        by_symbol = (book * structure.times(book, self.regime))[:, 0]
        variance = by_factor.sum() + own
        shares = np.append(by_symbol / (variance or 1), 0)[self.places(amounts, absent=-1)]
        return Risk(
            sqrt(variance),
            sqrt(by_factor.sum()),
            sqrt(own),
            dict(zip(self.factor_ids, exposures.tolist(), strict=True)),
            dict(zip(self.factor_ids, (by_factor / (variance or 1)).tolist(), strict=True)),
            dict(zip(amounts, shares.tolist(), strict=True)),
        )

    def hedged(
        self, positions: Positions, instruments: Iterable[Symbol] | None = None
    ) -> dict[Symbol, float]:
        """The book with the hedge in `instruments` that leaves the least forecast risk.

        Without them the hedge spans all symbols, and leaves just the positions' residuals.
        """
        amounts = amounts_of(positions)
        book = self._book(amounts)
        if instruments is None:
            book -= self.vectors @ (book @ self._loadings) / self.scale
            return dict(zip(self.symbols, book.tolist(), strict=True))
        names = [instruments] if isinstance(instruments, str) else list(dict.fromkeys(instruments))
        places, units = self.places(names), np.zeros((len(book), len(names)))
        units[places, np.arange(len(names))] = 1
        covariances = self.structure.times(units, np.ones(2))
        hedge = np.linalg.lstsq(covariances[places], -book @ covariances)[0].tolist()
        return amounts | {x: amounts.get(x, 0) + y for x, y in zip(names, hedge, strict=True)}

    def hedge_weights(self, symbol: Symbol) -> dict[Symbol, float]:
        """The portfolio whose log return is the residual of `symbol`."""
        return self.hedged({symbol: 1})

    def places(self, symbols: Iterable[Symbol], absent: int | None = None) -> Ints:
        """In `symbols`. One that is not there gets the place `absent`, or else is refused."""
        place_of = self._place_of
        try:
            found = [place_of[x] if absent is None else place_of.get(x, absent) for x in symbols]
        except KeyError as error:
            raise InputError(f"{error} is not among the symbols of model {self.number}") from None
        return np.array(found, np.int64)

    @cached_property
    def structure(self) -> Covariance:
        freedom = np.maximum(1 - (self.vectors**2).sum(axis=1), 1e-6)
        spreads, links = np.sqrt(self.own_variances / freedom), self._links_leaders_first()
        return Covariance(self._loadings, self.eigenvalues[: self.k], self.vectors, spreads, links)

    def in_regime(self, regime: Floats) -> Self:
        """The same refit at another level of volatility. The two share all that they work out."""
        model = copy(self)
        vars(model).update(regime=regime, structure=self.structure)
        vars(model).update(_loadings=self._loadings, _place_of=self._place_of)
        return model

    def without_followers(self) -> Self:
        if not self.followers:
            return self
        kept = self.places(symbol for symbol in self.symbols if symbol not in self.followers)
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
        factors = {"factor_ids": list(self.factor_ids), "labels": self.labels, "noise": self.noise}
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
            plain["noise"] = given["noise"]
            return cls(given["model"], list(given["symbols"]), **plain, **arrays)
        except InputError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"not a model event: {error!r}") from None

    @cached_property
    def _loadings(self) -> Floats:
        vectors = self.vectors.copy()
        vectors[self.places(self.followers)] = self.follower_vectors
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
        places = self.places(twins), self.places(map(leaders.__getitem__, twins))
        return list(zip(*places, map(slopes.__getitem__, twins), strict=True))

    @cached_property
    def _place_of(self) -> dict[Symbol, int]:
        return {symbol: place for place, symbol in enumerate(self.symbols)}

    def _book(self, amounts: Mapping[Symbol, float]) -> Floats:
        held, book = {x: y for x, y in amounts.items() if y}, np.zeros(len(self.symbols))
        book[self.places(held)] = list(held.values())
        return book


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
    half_life: float  # in rows
