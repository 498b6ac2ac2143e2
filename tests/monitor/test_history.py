import tracemalloc
from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from ipca_stream import Settings
from ipca_stream.api.replay import outputs as replayed
from ipca_stream.engine.engine import Engine
from ipca_stream.files.reader import read_ticks
from ipca_stream.market.simulator import SimulatedMarket
from ipca_stream.monitor.correlation import correlations
from ipca_stream.monitor.return_sums import DEPARTED_KEPT, RECENT_ROWS
from ipca_stream.monitor.timeline import REFIT_POINTS, Timeline
from tests.monitor.support import filtered, history_of, table


@pytest.fixture(scope="module")
def outputs():
    """In uneven batches. Half of the symbols retire, and others take their places."""
    market, engine = SimulatedMarket(20), Engine(Settings(retire_after="1h"), events=True)
    made = [filtered(engine, market.ticks(bars, activity=0.8)) for bars in (1, 300, 7, 1, 400)]
    for first in range(10, 20, 2):
        market.names = [
            f"N{i}" if first <= i < first + 2 else x for i, x in enumerate(market.names)
        ]
        made += [filtered(engine, market.ticks(bars, activity=0.8)) for bars in (100, 1, 99)]
    return made


@pytest.mark.parametrize("symbol", ["S003", "S010", "N11", "N19"])
def test_a_path_is_the_running_sum_of_the_symbols_rows_even_if_it_has_left(outputs, symbol):
    assert "S010" not in outputs[-1].bars.names
    history, rows = history_of(outputs), table(outputs).filter(symbol=symbol)
    path, stamps = history.sums.path(symbol).T, history.steps.times()[1]
    assert not path[0].any()
    for parts, ms in zip(path[1:], stamps[1:], strict=True):
        sums = rows.filter(pl.col("ts") <= int(ms) * 10**6).select("market", "residual", "ret")
        assert (parts[0], parts[2], parts.sum()) == pytest.approx(sums.sum().row(0), abs=1e-6)


def test_the_parts_add_up_to_the_return_of_every_real_stock(market_data):
    file = market_data / "us_1min_2018.parquet"
    reader = read_ticks([file], Settings())
    history = history_of(replayed(Engine(reader.settings, events=True), reader))
    logs = pl.col("price").log()
    expected = pl.read_parquet(file).group_by("symbol").agg(logs.last() - logs.first())
    assert len(expected) == len(history.sums.names) == 284
    for symbol, change in expected.rows():
        assert history.sums.path(symbol)[:, -1].sum() == pytest.approx(change, abs=1e-5)
    assert history.sums.path("JPM")[:, -1].all()


def test_a_factors_path_follows_its_id_through_changes_of_place_and_of_k():
    market, engine = SimulatedMarket(30, 3), Engine(Settings(half_life=100), events=True)
    made = [filtered(engine, market.ticks(bars)) for bars in (400, 1, 77)]
    market.change_regime(5)
    made += [filtered(engine, market.ticks(bars)) for bars in (3, 700)]
    models = {event.model.number: event.model for output in made for event in output.events}
    expected, places = Counter(), set()
    for bars in (output.bars for output in made):
        for number, returns in zip(bars.model, bars.factor_returns, strict=True):
            if model := models.get(number):
                loadings = list(model.without_followers().loadings.values())
                typical = np.sqrt(np.mean(np.square(loadings), axis=0))
                expected.update(
                    dict(zip(model.factor_ids, typical * returns[: model.k], strict=True))
                )
                places |= set(enumerate(model.factor_ids))
    assert len(places) > len(expected)
    ends = {number: path[-1] for number, path in history_of(made).factors.paths().items()}
    assert ends == pytest.approx({number: expected[number] for number in engine.model.factor_ids})


def test_the_maps_put_each_sector_in_one_block():
    random, sectors = np.random.default_rng(0), np.arange(200) % 5
    moves = random.normal(size=(600, 1 + 5 + 200))
    returns = 1e-3 * (moves[:, :1] + moves[:, 1 + sectors] + moves[:, 6:])
    ticks = SimulatedMarket(200).ticks(600)
    bar = np.unique(ticks.ts // (60 * 10**9), return_inverse=True)[1]
    ticks = replace(ticks, value=np.exp(returns.cumsum(axis=0))[bar, ticks.symbol])
    history = history_of([filtered(Engine(Settings(), events=True), ticks)])
    shown = [int(name[1:]) for name in correlations(history.sums, history.settled_model).symbols]
    assert np.count_nonzero(np.diff(sectors[shown])) == 4
    assert max(shown) > 150, "the sample is the start of the alphabet"


@pytest.mark.parametrize("bar", [60, 10])
def test_the_maps_are_the_correlations_of_the_last_rows(bar):
    market = SimulatedMarket(12, 3, tails=50, bar=bar * 10**9)
    engine = Engine(Settings(bar=f"{bar}s"), events=True)
    made = [filtered(engine, market.ticks(bars)) for bars in (600, 1, 1100, 3, 96)]
    history, summed = history_of(made), engine.model.bars_per_row
    maps = correlations(history.sums, history.model)
    for column, matrix in (("ret", maps.before), ("residual", maps.after)):
        wide = (
            table(made)
            .drop_nulls("residual")
            .pivot("symbol", index="ts", values=column)
            .select(maps.symbols)
        )
        rows = wide.to_numpy()[-RECENT_ROWS * summed :].reshape(RECENT_ROWS, summed, -1).sum(axis=1)
        ordered = np.sort(rows, axis=0)
        assert np.allclose(matrix, np.corrcoef(rows.clip(ordered[1], ordered[-2]).T), atol=1e-5)


def test_memory_stays_flat_and_thinning_keeps_every_alarm():
    market, engine = SimulatedMarket(30), Engine(Settings(), events=True)
    output = filtered(engine, market.ticks(3200))
    alarm = replace(output.events[50], drift=replace(output.events[50].drift, alarm=True))
    output = replace(output, events=[*output.events[:50], alarm, *output.events[51:]])
    history, sizes = Timeline(), []
    tracemalloc.start()
    for turn in range(100):
        names = tuple(f"{turn} {name}" for name in market.names)
        history.add(replace(output, bars=replace(output.bars, names=names)))
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(sizes[70:]) < 1.1 * max(sizes[: 2 + 2 * DEPARTED_KEPT // 30])
    points = history.points()
    assert sum(point.drift.alarm for point in points) == history.alarm_count == 100
    assert REFIT_POINTS / 2 <= len(points) <= REFIT_POINTS + 101
    assert (points[0].drift, points[-1].drift) == (output.events[0].drift, output.events[-1].drift)
