"""Corporate actions leave the residuals as they would be with adjusted prices."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from ipca_stream import IpcaError, load_model, replay

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
DAYS = [x.date() for x in pd.bdate_range("2023-01-02", periods=260)]
RANDOM = np.random.default_rng(0)
PRICES = 80 * np.exp(
    (RANDOM.normal(0, 0.01, (260, 12)) + RANDOM.normal(0, 0.01, (260, 1))).cumsum(0)
)
ADJUSTED = (
    pl.DataFrame(PRICES, [f"S{n:02}" for n in range(12)])
    .with_columns(date=pl.Series(DAYS))
    .unpivot(index="date", variable_name="symbol", value_name="close")
)
DIVIDEND = 0.1 * PRICES[209, 1]


def since(symbol, day):
    return (pl.col("symbol") == symbol) & (pl.col("date") >= DAYS[day])


def on(symbol, day, value, otherwise):
    return pl.when(since(symbol, day) & ~since(symbol, day + 1)).then(value).otherwise(otherwise)


FACTOR = pl.when(since("S00", 200)).then(1 / 1.5).when(since("S01", 210)).then(0.9).otherwise(1)
UNADJUSTED = ADJUSTED.with_columns(pl.col("close") * FACTOR)
TRADED = UNADJUSTED.with_columns(
    pl.when(since("S02", 220)).then(pl.col("close") * 10).otherwise("close").alias("close"),
    symbol=pl.when(since("S02", 220)).then(pl.lit("NEW")).otherwise("symbol"),
)
HEADER = "date,symbol,split,dividend,new_symbol\n"
ACTIONS = f"{DAYS[200]},S00,1.5,,\n{DAYS[210]},S01,,{DIVIDEND},\n{DAYS[220]},S02,0.1,,NEW\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("actions.csv").write_text(HEADER + ACTIONS)


def assert_as_adjusted(found):
    found = found.with_columns(pl.col("symbol").replace("NEW", "S02")).sort("ts", "symbol")
    assert_frame_equal(found, replay(ADJUSTED), abs_tol=1e-9)


@pytest.mark.parametrize(
    "text",
    [
        HEADER + ACTIONS,
        HEADER + ACTIONS * 2 + "2001-01-02,GONE,2,,\n2030-01-02,S05,2,,\n2023-05-05,S06,1,0,\n",
        "Our actions\n\nEx Date;Ticker;Split;Dividend;New Symbol\n"
        f"{DAYS[200]:%d.%m.%Y};S00;3:2;;\n;;;;\n{DAYS[220]:%d.%m.%Y};NEW;1-for-10;;\n"
        + "".join(
            f"{DAYS[210]:%d.%m.%Y};S01;;{str(x * DIVIDEND).replace('.', ',')};\n"
            for x in (0.25, 0.75)
        )
        + f"{DAYS[220]:%d.%m.%Y};S02;;;NEW\n",
    ],
)
def test_a_split_a_dividend_and_a_new_ticker_change_no_residual(text):
    Path("actions.csv").write_text(text)
    found = replay(TRADED, actions="actions.csv")
    assert found.filter(symbol="NEW")["residual"].count() == 40
    assert_as_adjusted(found)


@pytest.mark.parametrize("cut", [150, 200, 201, 220, 221])
@pytest.mark.parametrize("again", [{}, {"actions": "actions.csv"}])
def test_each_acts_once_across_a_saved_state(cut, again):
    early = pl.col("date") < DAYS[cut]
    first = replay(TRADED.filter(early), actions="actions.csv", save_state="s")
    assert_as_adjusted(pl.concat([first, replay(TRADED.filter(~early), load_state="s", **again)]))


def test_the_model_has_the_new_name_at_once():
    replay(TRADED.filter(pl.col("date") <= DAYS[220]), actions="actions.csv", save_state="s")
    assert {"NEW", "S02"}.intersection(load_model("s").symbols) == {"NEW"}


def test_one_that_has_acted_does_not_again_while_its_symbol_is_halted():
    ticks = UNADJUSTED.filter(~since("S00", 200) | since("S00", 205))
    early = pl.col("date") < DAYS[203]
    replay(ticks.filter(early), actions="actions.csv", save_state="s")
    found = replay(ticks.filter(~early), actions="actions.csv", load_state="s").filter(symbol="S00")
    assert found["ret"][0] == pytest.approx(np.log(PRICES[205, 0] / PRICES[199, 0]))


def test_a_ticker_that_changes_hands_ends_its_last_holder():
    other = ADJUSTED.filter(pl.col("date") < DAYS[215], symbol="S03").with_columns(
        pl.col("close") * np.exp(RANDOM.normal(0, 0.01, 215)), symbol=pl.lit("NEW")
    )
    found = replay(pl.concat([TRADED, other]), actions="actions.csv").filter(since("NEW", 220))
    np.testing.assert_allclose(found["ret"], np.diff(np.log(PRICES[219:, 2])))
    assert found["residual"].count() == 40


def test_within_a_day_the_date_begins_at_the_markets_midnight():
    Path("a.csv").write_text("date,symbol,split\n2024-01-09,A,2\n")
    stamps = ["2024-01-08 15:00:07", "2024-01-08 19:30:07", "2024-01-09 09:30:07"]
    ticks = pl.DataFrame({"ts": stamps, "symbol": "A", "price": [100, 100, 50]})
    with pytest.raises(IpcaError, match="--timezone"):
        replay(ticks.with_columns(pl.col("ts") + "-05:00"), actions="a.csv", bar="1m")
    found = replay(ticks, actions="a.csv", timezone="America/New_York", bar="1m")
    assert found["ret"][1:].to_list() == pytest.approx([0, 0])


OWN = {"splitFactor": on("S00", 200, 1.5, 1), "divCash": on("S01", 210, DIVIDEND, 0)}


def test_a_files_own_columns_act_on_prices_that_lack_them():
    assert_as_adjusted(replay(UNADJUSTED.with_columns(**OWN)))
    Path("a.csv").write_text(HEADER + ACTIONS.split("\n")[0])
    assert_as_adjusted(replay(UNADJUSTED.with_columns(**OWN), actions="a.csv"))


@pytest.mark.parametrize(
    "ticks",
    [
        ADJUSTED.with_columns(OWN["splitFactor"].alias("split")),
        ADJUSTED.with_columns(**OWN).rename({"close": "adjClose"}),
        ADJUSTED.with_columns(Dividends=OWN["divCash"], **{"Stock Splits": OWN["splitFactor"]}),
        ADJUSTED.with_columns(dividend=2.5),
    ],
)
def test_they_leave_adjusted_prices_alone(ticks):
    assert_as_adjusted(replay(ticks))


def test_without_any_the_returns_that_look_like_splits_are_listed():
    with pytest.warns(UserWarning, match=f"look like splits.*: S00 3-for-2 on {DAYS[200]}.$"):
        replay(UNADJUSTED)
    for ticks, flags in ((ADJUSTED, {}), (TRADED, {"actions": "actions.csv"})):
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*look like splits")
            replay(ticks, **flags)


@pytest.mark.parametrize(
    ("ticks", "row", "cause"),
    [
        (ADJUSTED, f"{DAYS[200]},S00,1.5,,", "adjusted already"),
        (UNADJUSTED, f"{DAYS[200]},S00,2:3,,", "new shares for one old"),
        (UNADJUSTED, f"{DAYS[201]},S00,1.5,,", "its date may be wrong"),
    ],
)
def test_a_split_that_the_prices_do_not_show_stops_the_replay(ticks, row, cause):
    Path("a.csv").write_text(HEADER + row)
    with pytest.raises(IpcaError, match=f"S00 do not show its split.*{cause}"):
        replay(ticks, actions="a.csv")


@pytest.mark.parametrize("row", [{"close": None, "volume": 9}, {"close": 100, "volume": 0}])
def test_a_files_own_split_acts_though_its_row_has_no_trade(row):
    rows = [{"close": 100, "volume": 9}, row | {"split": 2}, {"close": 51, "volume": 9}]
    found = replay(pl.DataFrame(rows).with_columns(date=pl.Series(DAYS[:3]), symbol=pl.lit("A")))
    assert found["ret"][-1] == pytest.approx(np.log(1.02))


def test_a_dividend_above_the_price_is_left_out_and_told():
    Path("a.csv").write_text(f"{HEADER}{DAYS[100]},S01,,900,\n")
    with pytest.warns(UserWarning, match="a dividend of S01 is more than its price"):
        assert_as_adjusted(replay(ADJUSTED, actions="a.csv"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{HEADER}2023-05-05,A,two,,", 'line 2: "two" in column "split" is not a number'),
        (f"{HEADER}2023-05-05,A,-2,,", "line 2: a split is the new shares for one old"),
        (f"{HEADER}2023-05-05,,2,,", "line 2: a symbol has"),
        (f"{HEADER}2023-05-05,A,2,,\nsoon,A,2,,", 'line 3: "soon" .* is not a date'),
        (f"{HEADER}03/04/2023,A,2,,", "--date-order"),
        (f"{HEADER}2023-05-05,A,2,,\n2023-05-05,A,3,,", "line 3: A already has another split"),
        ("date,symbol,ratio\n2023-05-05,A,2", "need a column split, dividend or new_symbol"),
    ],
)
def test_a_bad_table_is_refused(text, cause):
    Path("a.csv").write_text(text)
    with pytest.raises(IpcaError, match=cause):
        replay(ADJUSTED, actions="a.csv")
