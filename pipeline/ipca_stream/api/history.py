"""A replay that keeps the model behind every bar."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from ipca_stream.api.moments import Moment, instant
from ipca_stream.api.positions import read_holdings, with_names
from ipca_stream.api.replay import outputs, replayed
from ipca_stream.core.arrays import Floats, Ints
from ipca_stream.core.compiled import one_blas_thread
from ipca_stream.core.errors import InputError
from ipca_stream.engine.engine import Engine
from ipca_stream.engine.output import Output
from ipca_stream.files.output.tables import factor_table
from ipca_stream.files.output.writers import as_frame
from ipca_stream.files.reader import Sources
from ipca_stream.model.factors import FactorModel, Refit
from ipca_stream.model.residual_filter import ResidualFilter
from ipca_stream.research.attribution import Attribution, Forecasts, attributed
from ipca_stream.settings import Settings
from ipca_stream.state.files import state_file
from ipca_stream.state.loading import is_filter_state
from ipca_stream.ticks.batch import NO_TIME, Ticks


@dataclass(frozen=True, eq=False)
class History:
    """What `history` gives. Nothing in it that belongs to a time was learned after that time."""

    rows: pl.DataFrame  # as `replay` gives them
    factor_returns: pl.DataFrame  # ts, model, factor, ret
    models: Mapping[int, FactorModel] = field(repr=False)  # by the number in the column `model`
    settings: Settings = field(repr=False)  # those in force, such as the bar that was found
    _forecasts: Forecasts = field(repr=False)

    def model_at(self, when: Moment) -> FactorModel | None:
        """The model in force then, with its risk forecast for the next bar; None before the first.

        A date stands for the end of its day.
        """
        forecasts = self._forecasts
        bar = int(forecasts.since.searchsorted(instant(when, self.settings), "right")) - 1
        model: FactorModel | None = forecasts.model[bar] if bar >= 0 else None
        return model and model.in_regime(forecasts.regime[bar])

    def wide(self, column: str) -> pl.DataFrame:
        """A column of `rows`, with a row for each bar: `ts`, then each symbol in name order."""
        rows = self.rows
        if column not in rows.columns:
            raise InputError(f"there is no column {column!r} among {', '.join(rows.columns)}")
        if "ts" in (symbols := self._symbols):
            raise InputError("a symbol is named 'ts', as the column of times is; rename it")
        # `pivot` takes ten times as long.
        bars, times = rows["ts"].rle_id().to_numpy(), rows["ts"].unique(maintain_order=True)
        row_of = np.full((len(symbols), len(times)), len(rows), np.uint32)
        row_of[rows["symbol"].cast(pl.Enum(symbols)).to_physical(), bars] = np.arange(len(rows))
        cells = rows[column].extend_constant(None, 1).rechunk().gather(row_of.ravel())
        by_symbol = (
            cells.slice(at * len(times), len(times)).alias(x) for at, x in enumerate(symbols)
        )
        return pl.DataFrame([times, *by_symbol])

    def attribute(self, positions: Any) -> Attribution:
        """Splits a book's profit, and sets its realised risk beside the forecast.

        `positions` are money by symbol; or such books by time, each held until the next; or a file
        or frame with the columns `symbol`, `position` and perhaps `ts` or `date`; or a wide frame.
        """
        holdings = with_names(read_holdings(positions, self.settings), self._symbols.to_list())
        with one_blas_thread:
            return attributed(self.rows, self._forecasts, holdings, self.settings.bar_ns)

    @cached_property
    def _symbols(self) -> pl.Series:
        return self.rows["symbol"].unique().sort()


def history(
    sources: Sources,
    settings: Settings | None = None,
    *,
    save_state: str | Path | None = None,
    **overrides: object,
) -> History:
    """As `replay`, and keeps each bar's model and factor returns too."""
    recorder = Recorder()
    return recorder.history(
        replayed("history", sources, settings, overrides, save_state, recorder.outputs)
    )


def load_model(state: str | Path | bytes) -> FactorModel | None:
    """The model that a saved state would filter its next bar with; None in the warm-up."""
    if not isinstance(state, bytes):
        with state_file(Path(state)) as data:
            return load_model(data)
    if is_filter_state(state):
        return ResidualFilter.from_bytes(state).model
    return Engine.from_bytes(state, Settings()).model


class Recorder:
    """Stands in for `outputs`, and keeps what a `History` has beside its rows."""

    def __init__(self) -> None:
        self._models: dict[int, FactorModel] = {}
        self._factors: list[pa.Table] = []
        self._ends: list[Ints] = []
        self._runs: list[tuple[Any, Floats, Ints]] = []  # the other fields of `Forecasts`

    def outputs(self, engine: Engine, batches: Iterable[Ticks]) -> Iterator[Output]:
        self._settings, engine.on_refit = engine.settings, self._keep
        engine.on_forecasts = lambda regimes, steps: self._add_run(engine.model, regimes, steps)
        if loaded := engine.model:
            self._models[loaded.number] = loaded
        self._ends.append(np.array([engine.closed_until or NO_TIME]))
        for output in outputs(engine, batches):
            self._factors.append(factor_table(output.bars))
            self._ends.append(output.bars.ts)
            yield output
        last = engine.model
        self._add_run(last, last.regime[None] if last else np.ones((1, 2)), np.zeros(0, np.int64))

    def history(self, rows: pl.DataFrame) -> History:
        factors = as_frame(pa.concat_tables(self._factors))
        parts: Any = self._ends, *zip(*self._runs, strict=True)
        forecasts = Forecasts._make(np.concatenate(part) for part in parts)
        return History(rows, factors, self._models, self._settings, forecasts)

    def _keep(self, refit: Refit) -> None:
        self._models[refit.model.number] = refit.model

    def _add_run(self, model: FactorModel | None, regimes: Floats, steps: Ints) -> None:
        # It is the last refit's, unless a symbol has been renamed since.
        if model and (kept := self._models[model.number]).symbols == model.symbols:
            model = kept
        self._runs.append((np.full(len(regimes), model, object), regimes, steps))
