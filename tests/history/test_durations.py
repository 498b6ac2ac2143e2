"""Lengths that are counted in rows may be given as trading time."""

import numpy as np
import pytest

from ipca_stream import IpcaError, ResidualFilter, Settings, replay, select_k
from ipca_stream.engine.engine import Engine
from tests.history.markets import daily_ticks, minute_ticks, returns_of

DAILY, MINUTES = daily_ticks(returns_of(12, 200)), minute_ticks(returns_of(12, 1000), 100)


@pytest.mark.parametrize(
    ("ticks", "durations", "rows"),
    [
        (DAILY, ("60d", "40d", "20D"), (60, 40, 20)),
        (MINUTES, ("1.5h", "1h", "10m"), (90, 60, 10)),
        (MINUTES, ("90", "60", "10"), (90, 60, 10)),
    ],
)
def test_a_duration_is_its_number_of_rows(ticks, durations, rows, tmp_path):
    one, other = (
        dict(zip(("half_life", "warm_up", "refit_every"), x, strict=True))
        for x in (durations, rows)
    )
    assert replay(ticks, **one, save_state=tmp_path / "s").equals(replay(ticks, **other))
    assert Engine.from_bytes((tmp_path / "s").read_bytes(), Settings(**one)).notes == (
        Engine.from_bytes((tmp_path / "s").read_bytes(), Settings(**other)).notes
    )
    assert select_k(ticks, scale="none", **one).k == select_k(ticks, scale="none", **other).k


def test_short_bars_count_in_their_rows():
    assert Engine(Settings(bar="1s", half_life="1h")).settings.half_life == 120


@pytest.mark.filterwarnings("ignore:.*loaded state")
def test_a_day_of_minute_bars_is_a_session_and_a_restart_changes_nothing(tmp_path):
    rows = replay(MINUTES, half_life="0.5d")
    difference = {
        x: np.abs(replay(MINUTES, half_life=x)["residual"] - rows["residual"]).tail(1200).max()
        for x in (49.5, 45, 720)  # a session's first bar is not learned
    }
    assert 10 * difference[49.5] < difference[45] < difference[720]
    replay(MINUTES[: 12 * 450], half_life="0.5d", save_state=tmp_path / "s")
    assert replay(MINUTES, load_state=tmp_path / "s").equals(rows[12 * 450 :])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Settings(half_life="soon"), "a number of rows, or like 90m"),
        (lambda: Settings(warm_up="auto"), "a number of rows or a duration"),
        (lambda: Settings(warm_up="12.5"), "a number of rows, or like 90m"),
        (lambda: ResidualFilter(half_life="60d"), "no clock"),
        (lambda: replay(DAILY, half_life="2h"), "rows, not 0.083"),
        (lambda: replay(MINUTES, warm_up="1d"), "rows or hours"),
    ],
)
def test_a_duration_that_means_nothing_is_refused(call, cause):
    with pytest.raises(IpcaError, match=cause):
        call()
