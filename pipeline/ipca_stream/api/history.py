"""A replay that keeps the model behind every bar."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from ipca_stream.api.moments import Moment, instant
from ipca_stream.api.replay import outputs, replayed
from ipca_stream.core.arrays import Ints
from ipca_stream.core.errors import InputError
from ipca_stream.engine.engine import Engine
from ipca_stream.engine.output import Output
from ipca_stream.files.output.tables import factor_table
from ipca_stream.files.output.writers import as_frame
from ipca_stream.files.reader import Sources
from ipca_stream.model.factors import FactorModel, Refit
from ipca_stream.model.residual_filter import ResidualFilter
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
    # The end of the loaded state and of each bar, and the number of the model that stood then.
    _ends: Ints = field(repr=False)
    _numbers: Ints = field(repr=False)

    def model_at(self, when: Moment) -> FactorModel | None:
        """The model in force then, which filters the next bar to end. None before the first.

        A date stands for the end of its day.
        """
        place = int(self._ends.searchsorted(instant(when, self.settings), "right")) - 1
        return self.models.get(int(self._numbers[place])) if place >= 0 else None

    def wide(self, column: str) -> pl.DataFrame:
        """A column of `rows`, with a row for each bar: `ts`, then each symbol in name order."""
        rows = self.rows
        if column not in rows.columns:
            raise InputError(f"there is no column {column!r} among {', '.join(rows.columns)}")
        if rows["symbol"].eq("ts").any():
            raise InputError("a symbol is named 'ts', as the column of times is; rename it")
        return rows.pivot("symbol", index="ts", values=column, sort_columns=True)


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
        self._numbers: list[Ints] = []

    def outputs(self, engine: Engine, batches: Iterable[Ticks]) -> Iterator[Output]:
        self._settings, engine.on_refit = engine.settings, self._keep
        if loaded := engine.model:
            self._models[loaded.number] = loaded
        self._ends.append(np.array([engine.closed_until or NO_TIME]))
        for output in outputs(engine, batches):
            self._factors.append(factor_table(output.bars))
            self._ends.append(output.bars.ts)
            self._numbers.append(output.bars.model.astype(np.int64))
            yield output
        self._numbers.append(np.array([engine.model.number if engine.model else 0]))

    def history(self, rows: pl.DataFrame) -> History:
        factors = as_frame(pa.concat_tables(self._factors))
        ends, numbers = np.concatenate(self._ends), np.concatenate(self._numbers)
        return History(rows, factors, self._models, self._settings, ends, numbers)

    def _keep(self, refit: Refit) -> None:
        self._models[refit.model.number] = refit.model
