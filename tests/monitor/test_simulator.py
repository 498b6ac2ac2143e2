import subprocess

import numpy as np
import polars as pl
import pytest

from ipca_stream import replay
from ipca_stream.market.simulator import BARS_A_DAY, SimulatedMarket
from tests.monitor.support import COMMAND


def simulate(*arguments):
    command = [*COMMAND, "simulate", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_the_systematic_part_has_the_planted_rank_and_a_new_regime_a_new_span():
    market = SimulatedMarket(30, 3)
    before = market.sample(200)
    market.change_regime(5)
    after = market.sample(200)
    common = [sample.returns - sample.residual for sample in (before, after)]
    ranks = [np.linalg.matrix_rank(x, tol=1e-10) for x in (*common, np.vstack(common))]
    assert ranks == [3, 5, 8]


def test_ticks_do_not_depend_on_the_size_of_a_batch():
    whole = SimulatedMarket(daily_pattern=True).ticks(30, 3, 0.5)
    market = SimulatedMarket(daily_pattern=True)
    parts = [market.ticks(bars, 3, 0.5) for bars in (1, 22, 7)]
    for column in ("ts", "symbol", "value"):
        joined = np.concatenate([getattr(part, column) for part in parts])
        assert np.array_equal(joined, getattr(whole, column))
    assert (np.diff(whole.ts) >= 0).all()
    assert market.start <= whole.ts[0] < whole.ts[-1] < market.now


def test_prices_carry_the_returns_of_the_same_seed():
    ticks, sample = SimulatedMarket(seed=3).ticks(50), SimulatedMarket(seed=3).sample(50)
    assert np.allclose(np.diff(np.log(ticks.value[ticks.symbol == 7])), sample.returns[1:, 7])


def test_tails_are_fat_and_the_open_is_wilder_than_noon():
    plain = SimulatedMarket().sample(5000).residual
    assert np.mean((plain / plain.std(axis=0)) ** 4) > 5
    days = SimulatedMarket(daily_pattern=True).sample(5 * BARS_A_DAY).residual
    days = days.reshape(5, BARS_A_DAY, -1)
    assert days[:, :15].std() > 2 * days[:, 180:210].std()


def test_a_simulated_file_replays_to_the_planted_number_of_factors(tmp_path):
    path = tmp_path / "ticks.parquet"
    done = simulate("--out", path, "--factors", 3, "--bars", 1500)
    assert f"wrote {pl.read_parquet(path).height:,} ticks" in done.stdout
    rows = replay(path)
    assert (rows["ts"].n_unique(), rows["symbol"].n_unique(), rows["k"][-1]) == (1500, 40, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "give either --out"),
        (("--out", "ticks.csv"), "must be a .parquet file"),
        (("--out", "ticks.parquet", "--symbols", 2), "factors is 4, but must be from 0"),
        (("--topic", "ticks"), "--brokers"),
    ],
)
def test_simulate_refuses_in_one_line(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = simulate(*arguments)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert message in done.stderr
    assert not list(tmp_path.iterdir())
