"""The model as a whole: filters bars, and refits whenever a block of rows is full."""

from collections.abc import Callable, Sequence

import numpy as np

from ipca_stream.core.arrays import Flags, Floats, Ints
from ipca_stream.core.compiled import one_blas_thread
from ipca_stream.core.durations import DAY
from ipca_stream.core.records import refilled
from ipca_stream.model.factors import FactorModel, Refit, Symbol
from ipca_stream.model.filter.step import Running, filter_bars
from ipca_stream.model.filter.zscores import follow_refit, new_levels, new_spreads
from ipca_stream.model.learn.learner import Learner
from ipca_stream.model.learn.regime import (
    Trail,
    follow_regime,
    learn_season,
    new_season,
    new_trail,
    rows_a_day,
    trading_slot,
)
from ipca_stream.model.learn.scales import loudness_of
from ipca_stream.model.learn.snapshot import fitted_model
from ipca_stream.model.parameters import LONGEST_SILENCE, REGIME_WEIGHT, SLOT, SLOTS
from ipca_stream.model.records import (
    NEVER,
    ROW,
    Basis,
    Carry,
    Rules,
    Timing,
    new_block,
    new_carry,
    new_cells,
    plain_timing,
)
from ipca_stream.model.regression import Regression, new_regression
from ipca_stream.model.results import Results, new_results
from ipca_stream.settings.model import ModelSettings
from ipca_stream.state.loading import checked, ensure, restored, saved_as
from ipca_stream.state.schema import (
    SavedBlock,
    SavedCarry,
    SavedLevels,
    SavedSeason,
    SavedSpreads,
    SavedStream,
)


class FactorStream:
    """Works on columns. `names` labels them, and may only grow between two calls of `rearrange`."""

    basis: Basis
    _fit: Regression
    _model: tuple[int, FactorModel] | None  # with the count of rows that it is for
    _named_columns: tuple[object, Flags]

    def __init__(
        self,
        settings: ModelSettings,
        bars_per_row: int = 1,
        overnight: bool = False,
        bar: int = DAY,
    ) -> None:
        """Rows have a time of day if they are shorter than one. `bar` is in nanoseconds."""
        self.settings, self._row_length = settings, bars_per_row * bar
        self.names: Sequence[Symbol] = ()
        self.number = 0  # refits since the warm-up
        self.rules = Rules(float(bars_per_row), float(settings.outlier_threshold), overnight)
        self.learner = Learner(settings)
        self.regime = np.ones(2)  # as of the last refit
        block, season = new_block(settings.block_rows, 0), new_season(settings.block_rows)
        self.running = Running(
            np.zeros(4, np.int64), new_carry(0), new_spreads(0), new_levels(), block, season
        )
        self._prepare()

    @property
    def columns(self) -> int:
        return len(self.basis.scale)

    @property
    def k(self) -> int:
        return self.learner.k if self.number else 0

    @property
    def factor_ids(self) -> Ints:
        return self.learner.ids[: self.k]

    @property
    def rows_learned(self) -> int:
        return int(self.running.clock[ROW])

    @property
    def model(self) -> FactorModel | None:
        """Its regime takes in the rows since the refit; all else stands until the next."""
        if not self.number:
            return None
        if self._model is None or self._model[0] != self.rows_learned:
            season, row = self.running.season, self.rows_learned
            slot = season.slots[(row - 1) % len(season.slots)] + -(-self._row_length // SLOT)
            (regime,) = self.regimes(np.array([row]), np.array([trading_slot(season, slot)]))
            bars_per_row = int(self.rules.bars_per_row)
            model = fitted_model(self.learner, self.number, self.names, bars_per_row, regime)
            self._model = self.rows_learned, model
        return self._model[1]

    def regimes(self, rows: Ints, slots: Ints) -> Floats:
        """The model's regime as it stood before these rows since the refit, at these slots."""
        season = self.running.season
        places = rows % len(season.slots)
        means = self._trail(places.max()).regime[places] / loudness_of(self.learner.scales)
        regimes: Floats = season.level[:, slots].T * (1 + REGIME_WEIGHT * (means - 1))
        return regimes

    def largest_k(self, symbols: int) -> int:
        most = max(self.settings.k_max, self.settings.k or 0)
        # A loaded model may have more components than today's settings would give it.
        return max(min(most, symbols), len(self.learner.vectors))

    def filter(
        self, returns: Floats, first: int, timing: Timing, results: Results
    ) -> tuple[int, bool]:
        """Filters bars from `first` on. Returns the next bar, and whether `refit` is due."""
        return self._filter(returns, first, timing, self.running, results)

    def preview(self, returns: Floats) -> Results:
        """Filters each bar as if it came next, on copies of all that filtering changes."""
        results, running = new_results(*returns.shape), self.running
        timing = plain_timing(self.columns, in_session=False)
        for t in range(len(returns)):
            clock, carry = running.clock.copy(), Carry(*map(np.ndarray.copy, running.carry))
            self._filter(returns[: t + 1], t, timing, Running(clock, carry, *running[2:]), results)
        return results

    def _filter(
        self, returns: Floats, first: int, timing: Timing, running: Running, results: Results
    ) -> tuple[int, bool]:
        rules, basis = self.rules, self.basis
        return filter_bars(
            returns, first, timing, rules, basis, running, self._cells, self._fit, results
        )

    def refit(self, watcher: Callable[[Refit], None] | None = None) -> None:
        clock, carry, _, _, block, season = self.running
        before, previous = self.basis, self._shapers_model() if watcher else None
        with one_blas_thread:
            silent = clock[ROW] - carry.last_row > LONGEST_SILENCE
            lesson = self.learner.refit(block, before, silent, self._named(), self._fit)
            self.number += bool(self.number or clock[ROW] >= self.settings.warm_up_rows)
            # In the warm-up the model changes too much for a spread to be carried over.
            self._adopt(lesson.renewed | (not before.ready))
            trail, learner = self._trail(len(block.returns)), self.learner
            self.regime = trail.regime[-1]
            if self._row_length < DAY:
                # In the warm-up, the long run itself is one time of day.
                learn_season(trail.ratios if before.ready else trail.ratios[:0], season)
                self._fade_by_days()
            beta = (
                learner.vectors[0] * self.basis.scale if len(learner.vectors) else 0 * before.scale
            )
            learner.twins.watch(
                block, lesson.weights, trail.market, beta, self.basis, self.rows_learned
            )
            if watcher and (model := self.model):
                places = np.flatnonzero(before.shaping if previous else ())
                rows, span = block.returns[:, places] / before.scale[places], block.span[:, places]
                watcher(Refit(model, previous, rows, span > 0, lesson.errors, learner.half_life))
        for array in block:
            array.fill(0)

    def obey_settings(self, watcher: Callable[[Refit], None] | None = None) -> None:
        """After a load under another k or more followers, starts a model with them at once."""
        learner = self.learner
        if not self.number:
            return
        renewed = self._named() & learner.scales.shaping
        if renewed.any() or learner.k != learner.allowed_k:
            previous = self._shapers_model()
            with one_blas_thread:
                learner.reshape(self._named(), renewed, self._fit)
            self.number += 1
            self._adopt(renewed)
            if watcher and previous and (model := self.model):
                rows = np.zeros((0, len(previous.symbols)))
                errors = np.zeros(previous.ceiling + 1)
                watcher(Refit(model, previous, rows, rows > 0, errors, learner.half_life))

    def _shapers_model(self) -> FactorModel | None:
        """Whatever its regime, which saves building it again."""
        model = self._model[1] if self._model else self.model
        return model and model.without_followers()

    def _adopt(self, renewed: Flags) -> None:
        """Filters with what the learner now knows."""
        _, carry, spreads, levels, *_ = self.running
        if self.number:
            self.learner.identify()
        self._model, self.basis = None, self.learner.basis(ready=self.number > 0)
        if self.basis.shapers < self.columns:
            carry.owed[self.basis.scale == 0] = carry.owed_market[self.basis.scale == 0] = 0
        follow_refit(self.rules, self.basis, self.learner.scales, renewed, spreads, levels)

    def _fade_by_days(self) -> None:
        if isinstance(self.settings.half_life, str):
            self.learner.fade_over(self.settings.half_life_rows(rows_a_day(self.running.season)))

    def _trail(self, rows: int) -> Trail:
        learner, running, trail = self.learner, self.running, new_trail(rows, self.regime)
        if len(learner.vectors):
            first = learner.eigenvalues[0]
            variances = first, learner.scales.variance @ self.basis.shaping - first
            vector = learner.vectors[0]
            follow_regime(running.block, vector, self.basis, variances, running.season, trail)
        return trail

    def _named(self) -> Flags:
        """The columns that the `followers` setting names."""
        if self._named_columns[0] != (key := (self.columns, len(self.names))):
            wanted, named = set(self.settings.followers), np.zeros(self.columns, np.bool_)
            for column, name in enumerate(self.names[: self.columns] if wanted else ()):
                named[column] = str(name) in wanted
            self._named_columns = key, named
        return self._named_columns[1]

    def rename(self, names: Sequence[Symbol]) -> None:
        self.names = names
        self._model, self._named_columns = None, (None, np.zeros(0, np.bool_))

    def rearrange(self, kept: Ints, columns: int) -> None:
        """Moves the `kept` columns to the front, and makes the rest blank."""
        old = self.running
        self.running = old._replace(
            carry=refilled(new_carry(columns), old.carry, kept),
            spreads=refilled(new_spreads(columns), old.spreads, kept),
            block=refilled(new_block(self.settings.block_rows, columns), old.block, kept),
        )
        self.learner.rearrange(kept, columns)
        self._prepare()

    def dismiss(self, leaving: Flags) -> Flags:
        """Lets these columns leave the model at the next refit. Returns those that have left."""
        self.running.carry.last_row[leaving] = NEVER
        return leaving & ~self.learner.scales.member

    def save(self) -> SavedStream:
        clock, carry, spreads, levels, block, season = self.running
        return SavedStream(
            clock,
            saved_as(SavedCarry, carry),
            saved_as(SavedSpreads, spreads),
            saved_as(SavedLevels, levels),
            saved_as(SavedBlock, block),
            saved_as(SavedSeason, season),
            self.number,
            self.regime,
            self.learner.save(),
        )

    def load(self, saved: SavedStream) -> None:
        columns = saved.carry.owed.size
        self.running = Running(
            checked("clock", saved.clock, np.int64, len(self.running.clock)),
            restored(new_carry(columns), saved.carry),
            restored(new_spreads(columns), saved.spreads),
            restored(new_levels(), saved.levels),
            restored(new_block(self.settings.block_rows, columns), saved.block),
            restored(new_season(self.settings.block_rows), saved.season),
        )
        ensure(saved.clock.min() >= 0 and saved.number >= 0, "a count is negative")
        ensure(-1 <= min(saved.season.slots) <= max(saved.season.slots) < SLOTS, "no time of day")
        self.number, self.regime = saved.number, checked("regime", saved.regime, float, 2)
        self.learner.load(saved.learner, columns)
        self._fade_by_days()
        self._prepare()

    def _prepare(self) -> None:
        self.rename(self.names)
        self.basis = self.learner.basis(ready=self.number > 0)
        largest_k = self.largest_k(self.columns)
        self._cells = new_cells(largest_k, self.columns)
        self._fit = new_regression(largest_k, self.columns)
