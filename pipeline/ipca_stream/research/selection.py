"""How many factors a data set has.

The stream makes one pass, and its last model gives k and the held-out curve. The rows that it
learned (scaled, with news clipped and silent cells filled) give the in-sample curves.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ipca_stream.core.arrays import Flags, Floats
from ipca_stream.core.compiled import one_blas_thread
from ipca_stream.core.errors import InputError
from ipca_stream.model.factors import FactorModel, Refit
from ipca_stream.model.parameters import RESTART_GROWTH
from ipca_stream.model.rank.curves import in_sample_r2, observed_errors, squared_errors
from ipca_stream.model.residual_filter import ResidualFilter
from ipca_stream.research import TRAINING_SHARE, rules
from ipca_stream.research.labels import small_universe
from ipca_stream.settings import Settings

FEWEST_ROWS, FEWEST_BLOCKS = 40, 4
MOST_CELLS = 10_000_000  # in sample, where the eigendecomposition is cubic
CELLS_A_CALL = 250_000
BATCHES = 30  # of neighbouring blocks, for the t-statistic
NEGLIGIBLE = 1e-12  # of the largest eigenvalue


@dataclass(frozen=True)
class Selection:
    """`curve` has the columns k, raw, dediag, heldout and t. `rules` holds other rules' k."""

    k: int
    curve: pl.DataFrame
    rules: dict[str, int | None]
    notes: list[str]
    margin: float  # the `k_margin` that k was chosen with

    @property
    def findings(self) -> list[str]:
        peak = f"The held-out R² chooses k = {self.k}, at {self.curve['heldout'][self.k]:.3f}."
        others = ", ".join(
            f"{name} {k}" + " (the largest tried)" * (k == len(self.curve) - 1)
            for name, k in self.rules.items()
            if k is not None
        )
        return [peak, f"For comparison: {others}."]


# Runs the stream over the data under these settings, showing it each refit. Returns its row count.
Pass = Callable[[Settings, Callable[[Refit], None]], int]


def select(run: Pass, settings: Settings, published: Floats | None = None) -> Selection:
    """With `published`, the in-sample curves are the published recipe's, on those complete rows."""
    settings = settings.updated({"k": None})
    seen = _Refits()
    count = run(settings, seen.add)
    if count < FEWEST_ROWS:
        raise InputError(
            f"there are {count} rows of returns, and choosing k takes {FEWEST_ROWS}; "
            "give more data or a shorter --bar"
        )
    notes = []
    if len(seen.errors) < FEWEST_BLOCKS:
        notes.append("The data is short, so the warm-up and the refits were shortened to fit it.")
        seen = _Refits()
        run(_shortened(settings, int(TRAINING_SHARE * count)), seen.add)
    errors, model = seen.heldout_errors(), seen.model
    assert model is not None
    notes.insert(0, f"Read {count:,} rows of returns for {len(model.symbols):,} symbols.")
    if model.followers:
        notes.append(f"Followers, which shape no factor: {len(model.followers):,}.")
    (rows, observed), ceiling = seen.learned_rows(notes), model.ceiling
    with one_blas_thread:
        if published is None:
            raw, dediag = _observed_curves(rows, observed, ceiling)
        else:
            raw, dediag = _published_curves(published, ceiling)
        others = _other_rules(rows, ceiling)
    notes += small_universe(rows.shape[1])
    if model.heldout.argmax() == ceiling:
        limit = (
            "raise --k-max" if ceiling == settings.k_max else "there are too few symbols or rows"
        )
        notes.append(f"The curve still rises at the largest k, so more factors may exist: {limit}.")
    columns = {"raw": raw, "dediag": dediag, "heldout": model.heldout, "t": _t_statistics(errors)}
    curve = pl.DataFrame({"k": np.arange(ceiling + 1), **columns}, nan_to_null=True)
    return Selection(model.k, curve, others, notes, settings.k_margin)


def select_in_matrix(returns: Floats, settings: Settings) -> Selection:
    """`returns` is (rows, symbols) of log returns, with NaN for no trade."""
    returns, notes, published = returns[~np.isnan(returns).all(axis=1)], [], None
    if settings.scale == "none":
        published, note = _without_gaps(returns)
        returns, notes = np.where(np.isnan(returns).any(axis=0), np.nan, returns), [note]

    def run(settings: Settings, watcher: Callable[[Refit], None]) -> int:
        stream, step = ResidualFilter(settings, returns="log"), CELLS_A_CALL // returns.shape[1] + 1
        stream.on_refit = watcher
        for start in range(0, len(returns), step):
            stream.update(returns[start : start + step])
        return len(returns)

    selection = select(run, settings, published)
    return replace(selection, notes=selection.notes + notes)


def _shortened(settings: Settings, training: int) -> Settings:
    most = {"warm_up": training, "refit_every": training // 4, "min_observations": training // 2}
    now = settings.values_of(most) | settings.durations_as_rows()
    return settings.updated({name: min(now[name], x) for name, x in most.items()})


class _Refits:
    """What the stream's refits saw."""

    def __init__(self) -> None:
        self.model: FactorModel | None = None
        self.errors: list[Floats] = []
        self._sizes: list[int] = []
        self._latest: deque[Refit] = deque()
        self._cells = 0

    def add(self, refit: Refit) -> None:
        self.model = refit.model
        if refit.previous is not None:
            self.errors.append(refit.errors)
            self._sizes.append(len(refit.previous.symbols))
            self._latest.append(refit)
            self._cells += refit.rows.size
            while self._cells > MOST_CELLS and len(self._latest) > 1:
                self._cells -= self._latest.popleft().rows.size

    @property
    def _least(self) -> float:
        """A much smaller universe holds fewer factors, so its blocks are left out."""
        return self._sizes[-1] / RESTART_GROWTH

    def heldout_errors(self) -> Floats:
        """(blocks, k). A model with fewer components than k uses all that it has."""
        scored = list(zip(self.errors, self._sizes, strict=True))
        scored = scored[int(TRAINING_SHARE * len(scored)) :]
        blocks = [errors for errors, size in scored if size > self._least and len(errors) > 1]
        if not (self.model and self.model.ceiling and any(errors[0] for errors in blocks)):
            raise InputError("choosing k takes at least two symbols whose prices keep changing")
        return np.array([_extended(errors, self.model.ceiling) for errors in blocks])

    def learned_rows(self, notes: list[str]) -> tuple[Floats, Flags]:
        """The last model's shapers over their scales, and where they hold a trade."""
        assert self.model is not None
        symbols = self.model.without_followers().symbols
        column_of = {symbol: column for column, symbol in enumerate(symbols)}
        refits = [refit for refit in self._latest if refit.rows.shape[1] > self._least]
        size = len(refits[0].rows)
        rows = np.zeros((len(refits) * size, len(symbols) + 1))  # the last is for all the others
        observed = np.zeros(rows.shape, bool)
        for place, refit in enumerate(refits):
            assert refit.previous is not None
            columns = [column_of.get(symbol, -1) for symbol in refit.previous.symbols]
            block = slice(place * size, (place + 1) * size)
            rows[block, columns], observed[block, columns] = refit.rows, refit.observed
        if small := sum(size <= self._least for size in self._sizes):
            share = f"{small / len(self._sizes):.0%} of the rows"
            notes.append(f"The curves leave out {share}, when the universe was much smaller.")
        if len(self._latest) < len(self.errors):
            notes.append(
                f"The comparison rules and the scaled in-sample curves use a subset: the last "
                f"{len(rows):,} rows."
            )
        observed[:, -1] = False
        cells = np.ix_(observed.any(axis=1), ((rows != 0) & observed).any(axis=0))
        return rows[cells], observed[cells]


def _without_gaps(returns: Floats) -> tuple[Floats, str]:
    complete = ~np.isnan(returns).any(axis=0)
    dropped = f"{np.sum(~complete):,} of {returns.shape[1]:,} symbols"
    if complete.sum() < min(2, returns.shape[1]):
        raise InputError(f"--scale none drops symbols with gaps, here {dropped}; leave it out")
    return returns[:, complete], (
        f"--scale none, the published recipe, dropped {dropped} for their gaps. "
        "Its raw and de-diag curves also keep any bad prints and twins."
    )


def _published_curves(returns: Floats, ceiling: int) -> Floats:
    _, vectors = _components(returns - returns.mean(axis=0), ceiling)
    return _extended(in_sample_r2(returns, vectors), ceiling)


def _observed_curves(rows: Floats, observed: Flags, ceiling: int) -> Floats:
    values, vectors = _components(rows, ceiling)
    depth = vectors.shape[1]
    noise = max(values[depth:].sum(), NEGLIGIBLE * values[0]) / max(1, rows.shape[1] - depth)
    number = np.arange(1, len(rows) + 1)[:, None]
    gaps = np.diff(np.maximum.accumulate(number * observed), axis=0, prepend=0)
    weights = observed / np.maximum(gaps, 1)
    whole = (weights == 1).all(axis=1)
    errors = np.add(
        squared_errors(rows[whole], vectors),
        observed_errors(rows[~whole], weights[~whole], vectors, noise / values[:depth]),
    )
    return _extended(1 - errors / errors[0, 0], ceiling)


def _extended(curves: Floats, ceiling: int) -> Floats:
    return curves.take(np.arange(ceiling + 1), axis=-1, mode="clip")


def _gram(rows: Floats) -> Floats:
    """The smaller of XᵀX and XXᵀ, which share their eigenvalues."""
    return rows.T @ rows if len(rows) >= rows.shape[1] else rows @ rows.T


def _components(rows: Floats, most: int) -> tuple[Floats, Floats]:
    """All the eigenvalues of XᵀX, and its first eigenvectors."""
    values, vectors = np.linalg.eigh(_gram(rows))
    depth = min(most, np.count_nonzero(values > NEGLIGIBLE * values[-1]))
    values, vectors = values[::-1], vectors[:, ::-1][:, :depth]
    if len(rows) < rows.shape[1]:
        vectors = rows.T @ vectors / np.sqrt(values[:depth])
    return values, vectors


def _t_statistics(errors: Floats) -> Floats:
    """Of the fall in held-out error from k − 1 to k, over batches of neighbouring blocks."""
    batches = np.array_split(errors, min(BATCHES, len(errors)))
    if len(batches) < 2:
        return np.full(errors.shape[1], np.nan)
    gains = -np.diff([batch.mean(axis=0) for batch in batches], axis=1)
    spread = gains.std(axis=0, ddof=1) / np.sqrt(len(gains))
    return np.append(np.nan, gains.mean(axis=0) / np.where(spread > 0, spread, np.nan))


def _other_rules(rows: Floats, ceiling: int) -> dict[str, int | None]:
    """On the correlation matrix, which is what all three expect."""
    values = np.linalg.eigvalsh(_gram(rows / np.linalg.norm(rows, axis=0)))[::-1].astype(float)
    count, symbols = rows.shape
    return {
        "Marchenko–Pastur": rules.marchenko_pastur(values, count, symbols),
        "Bai–Ng": rules.bai_ng(values, count, symbols, ceiling),
        "Onatski": rules.onatski(values, ceiling),
    }
