from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from ipca_stream import Settings
from ipca_stream.engine.engine import Engine
from ipca_stream.market.simulator import SimulatedMarket
from ipca_stream.monitor.episodes import AROUND, EPISODE_BARS, LEAST_ZSCORE, MEASURES, SHOWN
from ipca_stream.ticks.batch import chosen_ticks
from tests.brokers import until
from tests.monitor.support import Owned, filtered, history_of, live, table, with_jumps, with_twin


def outputs_of(ticks, cuts=()):
    engine, bars = Engine(Settings(), events=True), np.unique(ticks.ts // (60 * 10**9))
    edges = [0, *ticks.ts.searchsorted(bars[list(cuts)] * 60 * 10**9), len(ticks)]
    return [filtered(engine, chosen_ticks(ticks, slice(*span))) for span in pairwise(edges)]


@pytest.fixture(scope="module", params=[(), (1, 200, 201, 202, 230, 700), range(400, 500)])
def outputs(request):
    return outputs_of(SimulatedMarket(30).ticks(900, activity=0.9), request.param)


@pytest.mark.parametrize("measure", MEASURES)
def test_the_list_is_of_the_largest_moves_with_no_larger_one_near(outputs, measure):
    rows = table(outputs).filter(pl.col("zscore").abs() >= LEAST_ZSCORE)
    kept = []
    for ts, symbol, value in (
        rows.sort(-pl.col(measure).abs()).select("ts", "symbol", measure).rows()
    ):
        ms = ts // 10**6
        if not any(x[1] == symbol and abs(x[0] - ms) <= EPISODE_BARS * 60_000 for x in kept):
            kept.append((ms, symbol, value))
    listed = history_of(outputs).episodes.largest(measure)
    assert len(kept) > SHOWN
    assert [(x.ms, x.symbol, getattr(x, measure)) for x in listed] == kept[:SHOWN]


def test_a_close_up_holds_the_bars_around_its_move(outputs):
    episodes, rows = history_of(outputs).episodes, table(outputs)
    ends = rows["ts"].unique().sort()
    for move in episodes.largest("zscore"):
        around = ends[move.bar - AROUND : move.bar + AROUND + 1].to_frame()
        own = around.join(rows.filter(symbol=move.symbol), "ts", "left", maintain_order="left")
        _, stamps, cells = episodes.close_up(move)
        assert (stamps * 10**6).tolist() == around["ts"].to_list()
        expected = own.select("ret", "residual").fill_null(0).to_numpy().T
        np.testing.assert_allclose(cells[move.symbol], expected, atol=1e-8)


def test_news_of_twins_over_several_bars_is_one_episode():
    jumps = (0, 500, 0.03), (0, 502, 0.06), (0, 505, -0.03), (0, 560, 0.04)
    ticks = with_twin(with_jumps(SimulatedMarket(20, 2).ticks(600), *jumps))
    episodes = history_of(outputs_of(ticks)).episodes
    first, second, third = episodes.largest("residual")[:3]
    assert [(x.symbol, x.bar) for x in (first, second)] == [("S001", 502), ("S001", 560)]
    assert abs(third.residual) < 0.03
    assert list(episodes.close_up(first).cells) == ["S001", "S000"]


def test_the_live_list_forgets_a_move_after_400_to_800_rows(monitor):
    market, owned = SimulatedMarket(12, 2), Owned(monitor)
    owned.feed(with_jumps(market.ticks(600), (3, 300, 0.2), (3, 301, -0.2)))
    assert live(monitor.url)["moves"]["zscore"][0]["bar"] in (301, 302)
    owned.feed(market.ticks(300))
    data = until(lambda: (x := live(monitor.url))["bars"] == 900 and x)
    assert 400 <= data["moves_cover"] <= 800
    assert min(move["bar"] for move in data["moves"]["zscore"]) > 900 - data["moves_cover"] > 302
