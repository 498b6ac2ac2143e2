"""A book's profit and risk over a history."""

import subprocess
import sys
import tracemalloc
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from ipca_stream import IpcaError, history, load_model, replay
from tests.history.markets import daily_ticks, minute_ticks, returns_of
from tests.monitor.browsing import browser, page, show, traces  # noqa: F401

BOOK = {"S01": 1_500_000.0, "S02": -250_000.5, "S07": 40_000.0}
DAILY, FIRST, SECOND = daily_ticks(returns_of(12, 260)), date(2020, 8, 14), date(2020, 10, 13)
CHANGING = {FIRST: BOOK, SECOND: {"S01": -1e6, "S03": 5e5}}
PARTS = "market", "factors", "residual", "overnight"
pytestmark = pytest.mark.filterwarnings("ignore:.*(loaded state|look like splits)")


def loud_open(sessions):
    """Sessions of 90 minutes. In the first 10, all moves are 2.5 times as large."""
    minute = np.arange(90 * sessions) % 90
    return returns_of(20, len(minute)) * np.where(minute <= 10, 2.5, 1)[:, None]


@pytest.fixture(scope="module")
def daily():
    return history(DAILY)


@pytest.fixture(scope="module")
def minutes():
    """With gaps, a late listing and a split overnight."""
    returns = loud_open(6)
    returns[np.random.default_rng(0).random(returns.shape) < 0.1] = np.nan
    returns[:300, 7], returns[360, 1] = np.nan, -np.log(2)
    ticks = minute_ticks(returns, 90)
    return ticks, history(ticks, overnight=True)


def test_the_parts_add_up_to_the_money_that_the_prices_give(minutes):
    ticks, past = minutes
    result = past.attribute(BOOK)
    gain = pl.col("symbol").replace_strict(BOOK, default=0) * pl.col("price").pct_change().over(
        "symbol"
    )
    want = ticks.with_columns(gain=gain).group_by("ts").agg(pl.col("gain").sum()).sort("ts")
    bars = result.bars
    np.testing.assert_allclose(bars["profit"], want["gain"].tail(len(bars)), rtol=0, atol=1e-8)
    assert (
        bars["profit"] == bars["market"] + bars["factors"] + bars["residual"] + bars["overnight"]
    ).all()
    assert result.symbols.select("profit", *PARTS, traded=sum(map(abs, BOOK.values()))).pipe(
        lambda x: x.select(pl.exclude("traded").sum(), pl.col("traded").first())
    ).row(0, named=True) == pytest.approx(result.totals)
    assert bars["overnight"].min() == pytest.approx(-750_000, rel=0.05)
    assert bars["forecast"].null_count() == 4  # the first bar of each day
    assert "such as 'S07', began before" in result.notes[1]


def test_each_bars_parts_and_forecast_are_those_of_the_model_before_it(daily):
    bars = daily.attribute(CHANGING).bars
    assert bars["date"][0] == FIRST + timedelta(3)  # a Friday's book earns from Monday
    for bar in bars.iter_rows(named=True):
        book = CHANGING[SECOND if bar["date"] > SECOND else FIRST]
        risk = daily.model_at(bar["date"] - timedelta(1)).risk(book)
        assert bar["forecast"] == pytest.approx(risk.total)
        rows = daily.rows.filter(pl.col("symbol").is_in(list(book)), ts=bar["ts"])
        money = np.expm1(rows["ret"]) / rows["ret"] * pl.Series(book.values())
        assert bar["market"] == pytest.approx((money * rows["market"]).sum())
        assert bar["residual"] == pytest.approx((money * rows["residual"]).sum())
    assert bars["traded"].filter(bars["traded"] > 0).to_list() == [1_790_000.5, 3_290_000.5]


def test_forecasts_follow_the_time_of_day_and_know_nothing_of_later_bars(tmp_path):
    ticks, book = minute_ticks(loud_open(30), 90), {f"S{i:02}": (-1.0) ** i for i in range(20)}
    past = history(ticks)
    bars = past.attribute(book).bars.tail(90 * 20)
    minute = np.arange(len(bars)) % 90
    for part in (
        bars.filter((minute > 0) & (minute <= 10)),
        bars.filter((minute > 10) & (minute < 30)),
    ):
        assert (part["profit"] / part["forecast"]).std() == pytest.approx(1, abs=0.15)
    assert past.attribute(book).risk["bars"].to_list() == [2700 - 130 - 28, 28 * 29]
    for count in 1805, 1890:  # early in a day, and at its close
        replay(ticks[: 20 * count], save_state=tmp_path / "state")
        # A day's first bar is overnight, so the next row is its second.
        forecast = past.model_at(past.wide("ret")["ts"][count - (count % 90 > 0)])
        np.testing.assert_allclose(load_model(tmp_path / "state").regime, forecast.regime)
    rest = history(ticks, load_state=tmp_path / "state").attribute(book).bars
    assert_frame_equal(rest.drop("traded"), bars.tail(810).drop("traded"))


LONG = pl.DataFrame(
    [(day, *row) for day, book in CHANGING.items() for row in book.items()],
    ["date", "symbol", "position"],
    orient="row",
)
WIDE = pd.DataFrame(list(CHANGING.values()), pd.to_datetime(list(CHANGING)))
SPREADSHEET = """Desk 4

As of;TICKER;Market Value (USD);Shares
13.10.2020;s03;500.000;1
13.10.2020;S01;(1.000.000);1

14.08.2020;S01;1.500.000;1
14.08.2020;S02;-250.000,50;1
14.08.2020;S07;40.000;1
"""


@pytest.mark.parametrize(
    "positions",
    [
        LONG.reverse(),
        LONG.to_pandas(),
        LONG.pivot("symbol", index="date"),
        WIDE,
        WIDE.set_axis((WIDE.index + pd.Timedelta("16h")).tz_localize("America/New_York")),
        {str(day): pd.Series(book) for day, book in CHANGING.items()},
        SPREADSHEET,
    ],
    ids=range(7),
)
def test_positions_in_any_form_give_the_same(daily, positions, tmp_path):
    if isinstance(text := positions, str):
        (positions := tmp_path / "positions.csv").write_text(text)
    assert_frame_equal(daily.attribute(positions).bars, daily.attribute(CHANGING).bars)


def test_an_empty_book_closes_the_positions(daily):
    result = daily.attribute({FIRST: BOOK, SECOND: {}})
    assert result.bars.filter(pl.col("date") > SECOND)["profit", "forecast"].unique().rows() == [
        (0, 0)
    ]
    assert result.totals["traded"] == 2 * 1_790_000.5
    assert daily.attribute({}).totals["profit"] == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("symbol,position\nS01,5\nXYZ,1\n", "no ticks for 1 of the positions' symbols: 'XYZ'"),
        ("symbol,position\nS01,5\nS02,long\n", "line 3: .* is not a number"),
        ("symbol,shares\nS01,5\n", "symbol and position, in money"),
        ("symbol,position\nS01,5\nS02,\n", "line 3: the position is empty"),
        ("symbol,position\nS01,5\n,4\n", "line 3: the symbol is empty"),
        ("when,symbol,position\n1,S01,5\n2,S01,4\n", "line 3: a second position"),
        ("date,symbol,position\n03/04/2020,S01,5\n", "no clear date"),
        ("date,symbol,position\n2031-01-01,S01,5\n", "ends before the positions begin"),
    ],
)
def test_positions_that_are_unclear_are_refused(daily, text, cause, tmp_path):
    (tmp_path / "positions.csv").write_text(text)
    with pytest.raises(IpcaError, match=cause):
        daily.attribute(tmp_path / "positions.csv")


def test_a_renamed_symbol_keeps_its_risk_under_its_new_name(daily, tmp_path):
    (tmp_path / "actions.csv").write_text(f"date,symbol,new_symbol\n{SECOND},S01,NEW\n")
    is_new = (pl.col("symbol") == "S01") & (pl.col("date") >= SECOND)
    ticks = DAILY.with_columns(symbol=pl.when(is_new).then(pl.lit("NEW")).otherwise("symbol"))
    past = history(ticks, actions=tmp_path / "actions.csv")
    got = past.attribute({FIRST: {"S01": 1}, SECOND - timedelta(1): {"NEW": 1}}).bars
    assert_frame_equal(got.drop("traded"), daily.attribute({FIRST: {"S01": 1}}).bars.drop("traded"))
    assert "'S01', have long had no tick" in past.attribute({"S01": 1}).notes[-1]


def test_5000_symbols_never_take_a_square_matrix():
    ticks = daily_ticks(returns_of(5000, 70))
    book = dict.fromkeys(ticks["symbol"].unique(), 1.0)
    history(DAILY).attribute(BOOK)  # imports and compiling are not counted
    tracemalloc.start()
    past = history(ticks, warm_up=64)
    result, model = past.attribute(book), past.model_at(date(2030, 1, 1))
    risks = model.risk(model.hedged(book, ["S01", "S02"])), model.risk(model.hedged(book))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.bars["forecast"][-1] > risks[0].total > risks[1].total
    assert peak < 5000**2 * 8 / 2


def test_the_command_prints_saves_and_charts_it(minutes, page, tmp_path):  # noqa: F811
    ticks, past = minutes
    odd = "[red]<b>S01"
    ticks.with_columns(pl.col("symbol").replace("S01", odd)).write_parquet(tmp_path / "t.parquet")
    (tmp_path / "p.csv").write_text(f"symbol,position\n{odd},1500000\nS02,-250000.5\nS07,40000\n")

    def run(*flags):
        words = Path(sys.executable).with_name("ipca-stream"), "attribute", "t.parquet", *flags
        return subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)

    flags = "--positions", "p.csv", "--overnight", "--hedge", "S03,S04", "--chart", "c.html"
    printed, want = run(*flags, "--out", "o.parquet").stdout, past.attribute(BOOK)
    assert_frame_equal(pl.read_parquet(tmp_path / "o.parquet"), want.bars)
    trade = want.model.hedged(BOOK, ["S03", "S04"])["S03"]
    figures = want.totals["profit"], want.model.risk(BOOK).total, trade
    assert all(f"{figure:,.0f}" in printed for figure in figures)
    assert odd in printed
    show(page, (tmp_path / "c.html").read_text(encoding="utf-8"), tmp_path)
    page.get_by_text(odd, exact=True).wait_for()
    drawn = traces(page.locator(".chart").first)
    assert {x: drawn[x][-1] for x in PARTS} == pytest.approx({x: want.totals[x] for x in PARTS})
    assert "also an input" in run("--positions", "p.csv", "--out", "p.csv").stderr
