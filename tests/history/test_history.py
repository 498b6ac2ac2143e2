"""The model behind each bar, from the files of a replay and from `history`."""

from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from ipca_stream import FactorModel, IpcaError, ResidualFilter, history, load_model, replay
from ipca_stream.cli.main import build
from tests.history.markets import daily_ticks, minute_ticks, returns_of

TICKS = daily_ticks(returns_of(20, 300), twin=True)
pytestmark = pytest.mark.filterwarnings("ignore:.*loaded state")


@pytest.fixture(scope="module")
def past():
    return history(TICKS)


def same_model(one, other):
    return one.to_event() == other.to_event()


READERS = {
    "parquet": lambda path: pl.read_parquet(path).to_dicts(),
    "pq": lambda path: [row for _, row in pd.read_parquet(path).iterrows()],
    "csv": lambda path: pl.read_csv(path).to_dicts(),
    "jsonl": lambda path: path.read_text().splitlines(),
}


@pytest.mark.parametrize("form", READERS)
def test_a_replays_files_hold_every_model_and_factor_return(form, past, tmp_path):
    TICKS.write_parquet(ticks := tmp_path / "ticks.parquet")
    models, factors = tmp_path / f"models.{form}", tmp_path / "factors.parquet"
    words = "replay", ticks, "--model-out", models, "--factors-out", factors
    CliRunner().invoke(build(("replay",)), list(map(str, words)), catch_exceptions=False)
    rebuilt = [FactorModel.from_event(row) for row in READERS[form](models)]
    assert [x.to_event() for x in rebuilt] == [x.to_event() for x in past.models.values()]
    assert rebuilt[-1].followers
    assert_frame_equal(pl.read_parquet(factors), past.factor_returns)
    if form == "parquet":
        table = pl.read_parquet(models)
        assert table["date"].equals((table["ts"] - timedelta(1)).dt.date(), check_names=False)


def test_the_model_at_one_bars_end_and_the_next_factors_give_the_next_rows(past):
    assert_frame_equal(past.rows, replay(TICKS))
    ret, residual, systematic = map(past.wide, ("ret", "residual", "systematic"))
    with_news = past.rows.filter(status="outlier")["ts"].unique().to_list()
    assert len(with_news) < 10
    for bar in range(128, 299):
        model, after = past.model_at(ret["ts"][bar]), ret.row(bar + 1, named=True)
        hedged = sum(after[x] * weight for x, weight in model.hedge_weights("S03").items())
        if after["ts"] not in with_news:
            assert hedged == pytest.approx(residual["S03"][bar + 1], abs=1e-15)
        factors = past.factor_returns.filter(ts=after["ts"])
        assert factors["factor"].to_list() == model.factor_ids
        explained = model.loadings["S03"] @ factors["ret"].to_numpy()
        assert explained == pytest.approx(systematic["S03"][bar + 1], abs=1e-15)
    assert past.model_at(ret["ts"][127]) is past.model_at("1990-01-01") is None


@pytest.mark.parametrize("bars", [129, 160, 161, 250])
def test_the_model_at_a_time_is_that_of_a_replay_that_stops_there(bars, past, tmp_path):
    day = TICKS["date"].unique().sort()[bars - 1]
    replay(TICKS.filter(pl.col("date") <= day), save_state=tmp_path / "state")
    assert same_model(past.model_at(day), load_model(tmp_path / "state"))


def test_a_date_in_any_spelling_is_the_end_of_its_day_in_the_zone_of_the_bars():
    past = history(TICKS, timezone="America/New_York")
    day = past.rows.filter(model=1)["date"].max()
    late = datetime.combine(day, datetime.max.time())
    ends = day, str(day), pd.Timestamp(day), np.datetime64(day), f"{day:%d %b %Y}"
    assert [past.model_at(when).number for when in ends] == [2] * 5
    within = late, str(late), late.replace(tzinfo=UTC) + timedelta(hours=1), f"{day}T00:00:00Z"
    assert [past.model_at(when).number for when in within] == [1] * 4
    with pytest.raises(IpcaError, match="no clear date"):
        past.model_at("03/04/2020")


def test_among_minute_bars_a_midnight_is_no_date():
    past = history(minute_ticks(returns_of(12, 800), 1440))  # until 03:50 on the 2nd
    midnight = datetime(2024, 1, 2)
    spellings = midnight, str(midnight), np.datetime64(midnight), date(2024, 1, 1), "2024-01-01"
    assert {past.model_at(when).number for when in spellings} == {14}
    assert past.model_at(midnight.date()).number == 21
    books = {midnight + timedelta(minutes=x): {"S01": 1} for x in (-1, 0, 1)}
    assert past.attribute(books).bars["ts"][0] == midnight.replace(tzinfo=UTC)
    with pytest.raises(IpcaError, match="no clear date"):
        past.attribute({200: {"S01": 1}})


def test_a_history_goes_on_from_a_state_and_knows_nothing_before_it(past, tmp_path):
    cut, state = date(2020, 9, 1), tmp_path / "state"
    history(TICKS.filter(pl.col("date") <= cut), save_state=state)
    rest = history(TICKS, load_state=state, save_state=state)
    assert_frame_equal(rest.factor_returns, past.factor_returns.filter(pl.col("date") > cut))
    assert same_model(rest.model_at(cut), past.model_at(cut))
    assert rest.model_at(cut - timedelta(1)) is None
    assert same_model(load_model(state.read_bytes()), past.model_at(date(2030, 1, 1)))


def test_a_state_is_not_saved_over_the_ticks_or_after_a_failure(tmp_path):
    TICKS.write_parquet(ticks := tmp_path / "ticks.parquet")
    with pytest.raises(IpcaError, match="also an input"):
        replay(tmp_path.iterdir(), save_state=ticks)
    with pytest.raises(IpcaError):
        replay(TICKS.with_columns(price=-1.0), save_state=tmp_path / "state")
    assert list(tmp_path.iterdir()) == [ticks]


def test_a_filters_state_gives_its_model_too():
    stream = ResidualFilter()
    assert load_model(stream.to_bytes()) is None
    stream.update(returns_of(12, 200))
    assert same_model(load_model(stream.to_bytes()), stream.model)


def test_an_event_in_parts_must_be_whole(past):
    event = past.models[2].to_event()
    first = event | {"part": 0, "parts": 2, "scale": event["scale"][:5]}
    second = {name: [] for name in event} | {"model": 2, "part": 1, "scale": event["scale"][5:]}
    assert FactorModel.from_event([first, second]).to_event() == event
    with pytest.raises(IpcaError, match="came in 2 part"):
        FactorModel.from_event(first)


def test_an_old_table_of_refits_says_what_it_lacks():
    stored = Path(__file__).parents[1] / "stored" / "4" / "models.parquet"
    with pytest.raises(IpcaError, match="holds no loadings"):
        FactorModel.from_event(pl.read_parquet(stored).row(0, named=True))
