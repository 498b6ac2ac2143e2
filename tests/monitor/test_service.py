import re
import subprocess
from pathlib import Path

import pytest

from ipca_stream import IpcaError, Settings
from ipca_stream.engine.observer import Commit, Restore
from ipca_stream.market.simulator import SimulatedMarket
from ipca_stream.monitor.service import Monitor
from tests.monitor.support import Owned, get, live, program, series


def test_promtool_finds_no_fault_in_the_metrics(monitor):
    Owned(monitor).feed(SimulatedMarket().ticks(300))
    text = get(f"{monitor.url}/metrics")[1]
    assert "ipca_subspace_drift_radians" in text
    checked = subprocess.run(
        [program("promtool"), "check", "metrics"], input=text, capture_output=True, text=True
    )
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")


def test_the_manual_and_the_dashboard_name_every_metric(monitor):
    Owned(monitor).feed(SimulatedMarket().ticks(300))
    names = re.findall(r"# TYPE ipca_(\w+)", get(f"{monitor.url}/metrics")[1])
    manual, dashboard = (
        (Path(__file__).parents[2] / name).read_text(encoding="utf-8")
        for name in ("docs/monitoring.md", "docker/grafana/dashboard.json")
    )
    assert len(names) > 30
    assert [name for name in names if not re.search(f"`{name}[`{{]", manual)] == []
    # The state says all that the other does.
    assert [name for name in names if f"ipca_{name}" not in dashboard] == ["universe_up"]


def test_the_metrics_are_the_engines_figures(monitor):
    ticks, url = SimulatedMarket().ticks(600, activity=0.8), monitor.url
    output = Owned(monitor).feed(ticks)
    monitor.committed("stocks", Commit([], {"bad_price": 2, "late": 1}, 0.01, []))
    event, bars = output.events[-1], output.bars
    assert series(url, "ipca_k", universe="stocks") == [4]
    assert series(url, "ipca_eigenvalue") == event.model.eigenvalues[:4].tolist()
    assert series(url, "ipca_curve_r2_ratio", curve="raw") == event.model.raw.tolist()
    assert series(url, "ipca_absorption_ratio") == [event.drift.absorption_ratio]
    assert series(url, "ipca_model_age_seconds") == [(bars.ts[-1] - event.ts) / 1e9]
    assert series(url, "ipca_ticks_total", outcome="rejected", reason="bad_price") == [2]
    assert sum(series(url, "ipca_ticks_total")) == len(ticks) + 3
    assert series(url, "ipca_bars_total") == [600]
    assert series(url, "ipca_refit_duration_seconds_count") == [len(output.refit_seconds)]
    assert series(url, "ipca_symbols", status="silent") == [
        40 - (bars.starts[-1] - bars.starts[-2])
    ]
    assert sum(series(url, "ipca_symbols")) == 40
    assert series(url, "ipca_partitions", state="active") == [2]


def test_there_are_no_more_series_for_more_symbols(monitor):
    Owned(monitor, "stocks").feed(SimulatedMarket(400).ticks(300))
    Owned(monitor, "funds").feed(SimulatedMarket(80).ticks(300))
    text = get(f"{monitor.url}/metrics")[1]
    assert "S001" not in text
    assert abs(text.count('"stocks"') - text.count('"funds"')) < 32


def test_series_vanish_when_k_falls_and_when_the_universe_moves_away(monitor):
    market, owned = SimulatedMarket(40, 5), Owned(monitor, half_life=100)
    owned.feed(market.ticks(600))
    assert len(series(monitor.url, "ipca_eigenvalue")) == 5
    market.change_regime(1)
    owned.feed(market.ticks(1500))
    assert len(series(monitor.url, "ipca_eigenvalue")) == owned.engine.model.k < 5
    assert series(monitor.url, "ipca_drift_alarms_total")[0] >= 1
    monitor.lost("stocks")
    left = [x for x in get(f"{monitor.url}/metrics")[1].splitlines() if "stocks" in x]
    assert left == [f'ipca_universe_{x}{{universe="stocks"}} 0.0' for x in ("owned", "refused")]


@pytest.mark.parametrize("k", [0, 35])
def test_a_fixed_k_has_no_ceiling_to_be_warned_of(monitor, k):
    monitor.configured({"stocks": Settings(k=k)})
    Owned(monitor, k=k).feed(SimulatedMarket().ticks(300))
    assert (series(monitor.url, "ipca_k"), series(monitor.url, "ipca_k_ceiling")) == ([k], [])
    assert live(monitor.url)["model"]["k"] == k


def test_a_universe_can_be_lost_before_it_ever_ran(monitor):
    monitor.gained("stocks")
    monitor.lost("stocks")
    assert series(monitor.url, "ipca_universe_owned") == [0, 0]


def test_a_restored_model_shows_at_once_and_counts_no_alarm(monitor):
    owned = Owned(monitor, "funds")
    owned.feed(SimulatedMarket().ticks(600))
    monitor.gained("stocks")
    monitor.restored("stocks", Restore("kafka", 0.2, owned.engine.model, Settings(bar="1h")))
    assert series(monitor.url, "ipca_bar_length_seconds", universe="stocks") == [3600]
    assert series(monitor.url, "ipca_k", universe="stocks") == [4]
    assert series(monitor.url, "ipca_drift_alarms_total", universe="stocks") == [0]
    assert live(monitor.url, "universe=stocks")["model"]["k"] == 4


def test_the_wait_for_output_runs_only_while_ticks_are_held(monitor, clock):
    owned = Owned(monitor)
    monitor.committed("stocks", Commit([], {"heartbeat": 5}, 0.01, []))
    clock.now += 1000
    monitor.committed("stocks", Commit([], {"used": 5}, 0.01, []))
    clock.now += 30
    monitor.committed("stocks", Commit([], {"used": 5}, 0.01, []))
    assert series(monitor.url, "ipca_output_wait_seconds") == [30]
    owned.feed(SimulatedMarket().ticks(1))
    clock.now += 1000
    assert series(monitor.url, "ipca_output_wait_seconds") == [0]


def test_it_listens_on_loopback_and_answers_to_no_other_name(monitor):
    assert monitor.url.startswith("http://127.0.0.1:")
    assert get(f"{monitor.url}/live.json", Host="localhost:9000")[0] == 200
    assert get(f"{monitor.url}/live.json", Host="site.example")[0] == 403
    assert get(f"{monitor.url}/../page.py")[0] == 404


def test_a_busy_port_gets_one_line_and_a_closed_one_is_free_again():
    with Monitor(Settings(port=0)) as first:
        taken = Settings(port=int(first.url.rpartition(":")[2]))
        get(first.url)
        with pytest.raises(IpcaError, match=r"is in use; choose another with --port"):
            Monitor(taken).__enter__()
    with Monitor(taken) as second:
        assert get(second.url)[0] == 200
