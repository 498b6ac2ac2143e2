"""Histories, books and frames: each call at a usual size, and at ten times the bars and symbols."""

import subprocess
import sys
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.table import Row
from ipca_stream import InvertedPCA, ResidualFilter, history, load_model, replay
from ipca_stream.market.simulator import SimulatedMarket

SYMBOLS, BARS = 500, 1250
Job = Callable[[], object]
Timings = dict[str, tuple[float, str, float]]  # by path: our seconds, a peer's name and its own


def measure() -> Iterator[Row]:
    sizes = (SYMBOLS, BARS), (SYMBOLS, 10 * BARS), (10 * SYMBOLS, BARS)
    with TemporaryDirectory() as folder:
        results = [_timings(*size, Path(folder)) for size in sizes]
    for path, (usual, peer, theirs) in results[0].items():
        ours, beside = (" / ".join(_shown(x[path][at]) for x in results) for at in (0, 2))
        yield Row(path, ours, peer and f"{peer}: {beside}", theirs / usual if peer else None)


def _timings(symbols: int, bars: int, folder: Path) -> Timings:
    market, rng = SimulatedMarket(symbols, 10), np.random.default_rng(0)
    returns, names = market.sample(bars).returns, list(market.names)
    days = pl.Series("date", np.busday_offset("1975-01-01", np.arange(bars)))
    ticks, state, positions = folder / "prices.parquet", folder / "state", folder / "book.csv"
    prices = pl.DataFrame(100 * np.exp(returns.cumsum(axis=0)), names, orient="row")
    prices.with_columns(days).unpivot(
        index="date", variable_name="symbol", value_name="price"
    ).sort("date").write_parquet(ticks)
    past = history(ticks, save_state=state)
    model, middle = past.model_at(days[-1]), days[bars // 2]
    assert model
    amounts = rng.normal(size=symbols)
    book, funds = dict(zip(names, amounts.tolist(), strict=True)), names[:5]
    pl.DataFrame({"symbol": names, "position": amounts}).write_csv(positions)
    changing = pl.DataFrame(rng.normal(size=returns.shape), names, orient="row").with_columns(days)
    gappy = np.where(rng.random(returns.shape) < 0.1, np.nan, returns)
    polars = pl.DataFrame(returns, names, orient="row")
    pandas, fitted = polars.to_pandas(), InvertedPCA().fit(returns[: bars // 2])

    def command(*words: object) -> Job:
        program = Path(sys.executable).with_name("ipca-stream")
        line = [str(word) for word in (program, words[0], ticks, *words[1:])]
        return lambda: subprocess.run(line, check=True, capture_output=True)

    def dense_hedge() -> object:
        covariance = model.covariance()
        return np.linalg.solve(covariance[:5, :5], -covariance[:5] @ amounts)

    def least_squares() -> object:
        rows = zip(gappy / model.scale, ~np.isnan(gappy), strict=True)
        return [np.linalg.lstsq(model.vectors[traded], row[traded])[0] for row, traded in rows]

    out = "--out", folder / "out.parquet"
    files = "--model-out", folder / "models.parquet", "--factors-out", folder / "factors.parquet"
    array = "an array", _seconds(lambda: ResidualFilter().update(returns).residual)
    alone = "", 0.0
    jobs: dict[str, tuple[Job, tuple[str, float]]] = {
        "`history`": (lambda: history(ticks), ("`replay`", _seconds(lambda: replay(ticks)))),
        "`replay --out --model-out --factors-out`, whole process": (
            command("replay", *out, *files),
            ("`--out` alone", _seconds(command("replay", *out))),
        ),
        "`wide`": (
            lambda: past.wide("residual"),
            (
                "polars' `pivot`",
                _seconds(lambda: past.rows.pivot("symbol", index="ts", values="residual")),
            ),
        ),
        "`model_at`": (lambda: past.model_at(middle), alone),
        "`load_model`": (lambda: load_model(state), alone),
        "`risk`": (
            lambda: model.risk(book),
            ("by the dense covariance", _seconds(lambda: amounts @ model.covariance() @ amounts)),
        ),
        "`hedged`, 5 instruments": (
            lambda: model.hedged(book, funds),
            ("by the dense covariance", _seconds(dense_hedge)),
        ),
        "`hedged`, all symbols": (lambda: model.hedged(book), alone),
        "`attribute`, fixed positions": (lambda: past.attribute(book), alone),
        "`attribute`, new positions every bar": (lambda: past.attribute(changing), alone),
        "`attribute --chart`, whole process": (
            command("attribute", "--positions", positions, "--chart", folder / "book.html"),
            alone,
        ),
        "`factor_returns`, 10% of cells missing": (
            lambda: model.factor_returns(gappy),
            ("numpy's `lstsq` on each row", _seconds(least_squares)),
        ),
        "`update`, a pandas frame": (lambda: ResidualFilter().update(pandas).residual, array),
        "`update`, a polars frame": (lambda: ResidualFilter().update(polars).residual, array),
        "`InvertedPCA.fit_transform`": (lambda: InvertedPCA().fit_transform(returns), array),
        "`InvertedPCA.transform`, half of the rows": (
            lambda: fitted.transform(returns[bars // 2 :]),
            alone,
        ),
    }
    return {path: (_seconds(job), *peer) for path, (job, peer) in jobs.items()}


def _seconds(job: Job) -> float:
    """The best of three, unless one run takes long."""
    first = timeit.timeit(job, number=1)
    return first if first > 1.5 else min(first, *timeit.repeat(job, number=1, repeat=2))


def _shown(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{1000 * seconds:.2g} ms"
