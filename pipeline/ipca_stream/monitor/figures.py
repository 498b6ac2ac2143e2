"""A timeline as the plain numbers that the scripts in static/ draw."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ipca_stream.core.arrays import Floats
from ipca_stream.model.advice import FEWEST_SYMBOLS
from ipca_stream.model.drift.fit import total_variance
from ipca_stream.model.drift.watch import Drift
from ipca_stream.model.factors import FactorModel
from ipca_stream.monitor.correlation import Correlations, correlations, mean_size
from ipca_stream.monitor.episodes import MEASURES, Episodes, Move
from ipca_stream.monitor.return_sums import PARTS
from ipca_stream.monitor.timeline import Point, Timeline
from ipca_stream.settings import Settings

Json = dict[str, Any]

_STRONGEST = 8  # symbols on each side of a factor


def figures(timeline: Timeline, settings: Settings) -> Json:
    model, sums = timeline.model, timeline.sums
    maps = correlations(sums, timeline.settled_model)
    return {
        "bars": timeline.steps.bars,
        "span": timeline.span,
        "daily": timeline.daily,
        "symbols": sums.names,
        "model": model and _model(model, settings),
        "factors": _factors(model) if model else [],
        "refits": _refits(timeline.points()),
        "k_changes": timeline.k_changes,
        "alarm_count": timeline.alarm_count,
        "correlation": maps and _correlation(maps),
    }


def paths(timeline: Timeline, symbols: Iterable[str]) -> Json:
    """Of these symbols, and of the factors by id. They share their times."""
    bars, stamps = timeline.steps.times()
    factors = timeline.factors.paths()
    return {
        "path_times": {"bar": bars.tolist(), "ms": stamps.tolist()},
        "factor_paths": {number: _rounded(path, 5) for number, path in factors.items()},
        "paths": [{"symbol": x, "parts": _parts(timeline.sums.path(x))} for x in symbols],
    }


def listed_moves(episodes: Episodes) -> tuple[Json, dict[str, Move]]:
    """The lists for the page, and their moves by the keys that those give."""
    lists = {measure: episodes.largest(measure) for measure in MEASURES}
    by_key = {_key(move): move for moves in lists.values() for move in moves}
    return {measure: list(map(_move, moves)) for measure, moves in lists.items()}, by_key


def close_up(episodes: Episodes, move: Move) -> Json:
    first, stamps, cells = episodes.close_up(move)
    return _move(move) | {
        "times": {"bar": list(range(first + 1, first + 1 + len(stamps))), "ms": stamps.tolist()},
        "paths": [
            {"symbol": symbol, "total": _rounded(total, 6), "residual": _rounded(residual, 6)}
            for symbol, (total, residual) in ((x, y.cumsum(axis=1)) for x, y in cells.items())
        ],
    }


def too_few_symbols(model: FactorModel) -> bool:
    return model.shapers < FEWEST_SYMBOLS


def _parts(path: Floats) -> Json:
    """One that a symbol lacks, such as the nights of a coin, is left out."""
    return {name: _rounded(part, 5) for name, part in zip(PARTS, path, strict=True) if part.any()}


def _key(move: Move) -> str:
    return f"{move.bar}-{move.symbol}"


def _move(move: Move) -> Json:
    plain = {name: getattr(move, name) for name in ("ms", "symbol", "zscore", "ret", "residual")}
    twins = [symbol for symbol in move.family if symbol != move.symbol]
    return plain | {"key": _key(move), "bar": move.bar + 1, "twins": twins}


def _model(model: FactorModel, settings: Settings) -> Json:
    total = total_variance(model.without_followers())
    return {
        "number": model.number,
        "k": model.k,
        "fixed": settings.k is not None,
        "at_ceiling": model.k == model.ceiling,
        "too_few_symbols": too_few_symbols(model),
        "bars_per_row": model.bars_per_row,
        "heldout": _rounded(model.heldout, 5),
        "raw": _rounded(model.raw, 5),
        "spectrum": _rounded(model.eigenvalues[: max(model.ceiling, model.k)] / (total or 1), 6),
    }


def _factors(model: FactorModel) -> list[Json]:
    found = []
    for number, label, vector in zip(model.factor_ids, model.labels, model.vectors.T, strict=True):
        order = np.argsort(vector)
        up, down = order[::-1][:_STRONGEST], order[:_STRONGEST]
        sides = {"up": up[vector[up] > 0], "down": down[vector[down] < 0]}
        named = {side: [model.symbols[place] for place in places] for side, places in sides.items()}
        found.append({"id": number, "label": label} | named)
    return found


def _refits(points: list[Point]) -> Json:
    names = ("bar", "ms", "model", "k")
    columns = {name: [getattr(point, name) for point in points] for name in names}
    return columns | {
        field.name: _rounded([getattr(point.drift, field.name) for point in points], 4)
        for field in fields(Drift)
    }


def _correlation(maps: Correlations) -> Json:
    return {"symbols": maps.symbols, "rows": maps.rows, "chance": maps.chance} | {
        name: {"matrix": _rounded(matrix, 2), "mean": mean_size(matrix)}
        for name, matrix in (("before", maps.before), ("after", maps.after))
    }


def _rounded(values: ArrayLike, digits: int) -> Any:
    return np.asarray(values, dtype=float).round(digits).tolist()
