"""select-k, evaluate and the river transformer, at a usual size and at ten times that."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from river import base, preprocessing

from benchmarks.table import Row
from ipca_stream import ResidualTransformer, evaluate, select_k
from ipca_stream.arrays import Floats
from ipca_stream.market.simulator import SimulatedMarket

GROWTH = "at most 10× the usual"


def measure() -> Iterator[Row]:
    yield _published_recipe()
    yield from _growth("select_k", select_k, 500, 1250)
    yield from _growth("evaluate", evaluate, 100, 1950)
    for symbols in (200, 2000):
        yield _transformer(symbols)


def _returns(symbols: int, bars: int) -> Floats:
    return SimulatedMarket(symbols, 10).sample(bars).returns


def _seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def _growth(name: str, tool: Callable[..., object], symbols: int, bars: int) -> Iterator[Row]:
    tool(_returns(20, 400))  # imports and compiled code
    usual = _seconds(partial(tool, _returns(symbols, bars)))
    yield Row(f"`{name}`, {symbols:,} symbols × {bars:,} bars", f"{usual:.2f} s")
    for what, shape in (("bars", (symbols, 10 * bars)), ("symbols", (10 * symbols, bars))):
        large = _seconds(partial(tool, _returns(*shape)))
        growth = f"{large / usual:.1f}× the usual"
        yield Row(f"`{name}`, ten times the {what}", f"{large:.2f} s", growth, target=GROWTH)


def _published_recipe() -> Row:
    """The whole process, against the matrix formula in numpy on returns already in memory."""
    returns = _returns(470, 1258)
    prices = pl.DataFrame((100 * np.exp(returns.cumsum(axis=0))).round(4), orient="row")
    days = pl.Series("date", np.datetime64("2013-02-11") + np.arange(len(prices)))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "prices.csv"
        prices.insert_column(0, days).write_csv(path)
        program = Path(sys.executable).with_name("ipca-stream")
        words = [str(program), "select-k", str(path), "--scale", "none", "--k-max", "80"]
        run = partial(subprocess.run, words, check=True, capture_output=True)
        ours = min(_seconds(run) for _ in range(3))
    peer = _seconds(partial(_literal_curves, returns, 80))
    path_name = "`select-k --scale none --k-max 80`, 470 symbols × 1,258 days, whole process"
    beside = f"two of its curves by the matrix formula in numpy: {peer:.2f} s"
    return Row(path_name, f"{ours:.2f} s", beside, peer / ours, "under 3 s")


def _literal_curves(returns: Floats, k_max: int) -> None:
    vectors = np.linalg.eigh(np.cov(returns.T))[1][:, ::-1]
    for k in range(1, k_max + 1):
        gamma = vectors[:, :k] @ vectors[:, :k].T
        adjusted = (gamma - np.diag(gamma.diagonal())) / (1 - gamma.diagonal())
        for matrix in (gamma, adjusted):
            np.corrcoef(returns.ravel(), (returns @ matrix).ravel())


def _transformer(symbols: int) -> Row:
    market = SimulatedMarket(symbols, 10)
    bars = [
        dict(zip(market.names, row, strict=True)) for row in market.sample(640).returns.tolist()
    ]

    def per_bar(model: base.Transformer) -> float:
        for bar in bars[:160]:
            model.learn_one(bar)
        model.transform_one(bars[0])
        steps = ((model.transform_one(bar), model.learn_one(bar)) for bar in bars[160:])
        return 1e6 * _seconds(lambda: sum(1 for _ in steps)) / len(bars[160:])

    ours, peer = per_bar(ResidualTransformer()), per_bar(preprocessing.SVD(10, seed=0))
    path = f"`transform_one` and `learn_one`, {symbols:,} symbols"
    return Row(path, f"{ours:,.0f} µs a bar", f"river's SVD, told k: {peer:,.0f} µs", peer / ours)
