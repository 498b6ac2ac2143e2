"""The research tools, on files, frames or a plain matrix of returns."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ipca_stream.api.replay import (
    REPLAY_SETTINGS,
    bar_returns,
    outputs,
    require_used_ticks,
    residual_rows,
)
from ipca_stream.core.arrays import Floats
from ipca_stream.core.compiled import one_blas_thread
from ipca_stream.core.durations import duration_text
from ipca_stream.engine.engine import Engine
from ipca_stream.files.reader import Sources, read_ticks
from ipca_stream.model.factors import Refit
from ipca_stream.research import MOST_RETURNS
from ipca_stream.research.evaluation import Evaluation, choose_models, evaluate_filter
from ipca_stream.research.return_series import ReturnSeries, learning_rows, return_matrix
from ipca_stream.research.selection import Selection, select, select_in_matrix
from ipca_stream.settings import Settings, settings_for
from ipca_stream.settings.carried import FILTER_SETTINGS
from ipca_stream.settings.values import require


def select_k(
    data: Sources | Floats, settings: Settings | None = None, **overrides: object
) -> Selection:
    """The raw, de-diagonalised and held-out R² for each k, and the k that they choose.

    `data` is anything that `replay` reads, or a numpy matrix of log returns: one row a bar, one
    column a symbol, NaN for no trade.
    """
    settings = settings_for("select_k", _usable(data) - {"k"}, settings, overrides)
    if isinstance(data, np.ndarray):
        return select_in_matrix(return_matrix(data, settings), settings)
    reader = read_ticks(data, settings)
    settings, notes = reader.settings, []
    # Daily bars are not evenly spaced, and are never summed.
    length = settings.bars_per_row * settings.bar_ns if settings.bars_per_row > 1 else 1
    if length > 1:
        notes.append(f"Bars are summed to rows of {duration_text(length)}, as the filter learns.")

    def run(settings: Settings, watcher: Callable[[Refit], None]) -> int:
        engine = Engine(settings)
        engine.on_refit = watcher
        deque(outputs(engine, reader), maxlen=0)
        require_used_ticks(engine, reader)
        return engine.rows_learned

    if settings.scale == "none":
        frame = bar_returns(reader)
        names = frame["symbol"].unique().sort()
        followers = names.is_in(settings.followers).arg_true().to_list()
        rows = learning_rows(frame, length)
        rows_a_day = len(rows) / frame["ts"].dt.date().n_unique()
        in_rows = settings.durations_as_rows() | {"half_life": settings.half_life_rows(rows_a_day)}
        selection = select_in_matrix(rows, settings.updated({"followers": followers, **in_rows}))
    else:
        selection = select(run, settings)
    return replace(selection, notes=reader.notes + notes + selection.notes)


def evaluate(
    data: Sources | Floats,
    settings: Settings | None = None,
    *,
    ks: Sequence[int] | None = None,
    models: Sequence[str] | None = None,
    max_returns: int = MOST_RETURNS,
    **overrides: object,
) -> Evaluation:
    """Tests, walk-forward, whether the filter's residuals forecast better than raw returns.

    `data` is as for `select_k`. `ks` are the fixed k to try beside the filter's own (by default
    1, 2, 4, … 32). `models` are among ridge, river and esn; ridge always runs. Only the last
    `max_returns` returns are forecast.
    """
    settings = settings_for("evaluate", _usable(data), settings, overrides)
    names, notes = choose_models(models)
    require(max_returns > 0, "max_returns", max_returns, "positive")
    for k in ks or ():
        settings.updated({"k": k})  # refuses a bad k before the work starts
    if isinstance(data, np.ndarray):
        matrix = return_matrix(data, settings)
        series = ReturnSeries.from_matrix(matrix, settings)
    else:
        reader = read_ticks(data, settings)
        series = ReturnSeries.from_replay(residual_rows(reader))
        settings, notes = reader.settings, [*reader.notes, *notes]

    def residuals_at(k: int) -> Floats:
        if isinstance(data, np.ndarray):
            return ReturnSeries.from_matrix(matrix, settings.updated({"k": k})).residual
        return residual_rows(reader, k=k)["residual"].to_numpy()

    with one_blas_thread:
        result = evaluate_filter(series, residuals_at, settings.k_max, ks, names, max_returns)
    return replace(result, notes=notes + result.notes)


def _usable(data: Sources | Floats) -> set[str]:
    """A matrix has no ticks, bars or sessions."""
    return set(FILTER_SETTINGS if isinstance(data, np.ndarray) else REPLAY_SETTINGS)
