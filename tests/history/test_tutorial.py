"""The tutorial's backtest finds mean reversion where it was planted, and nowhere else."""

import numpy as np
import pytest

from tests.history.markets import daily_ticks, returns_of
from tests.test_docs import ROOT, blocks


@pytest.mark.parametrize(("bounce", "low", "high"), [(0, -3, 3), (0.004, 6, np.inf)])
def test_the_backtest_earns_only_what_is_there(bounce, low, high, tmp_path, monkeypatch):
    noise = np.random.default_rng(0).normal(0, bounce, (601, 30))
    daily_ticks(returns_of(30, 600) + np.diff(noise, axis=0)).write_parquet(
        tmp_path / "ticks.parquet"
    )
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(ROOT / "docs" / "tutorial.md", "python")), found := {})
    bars = found["result"].bars
    assert low < bars["profit"].mean() / bars["profit"].std() * len(bars) ** 0.5 < high
    assert (bars["market"] + bars["factors"]).std() < 0.1 * bars["residual"].std()
    assert found["costs"] > 0
