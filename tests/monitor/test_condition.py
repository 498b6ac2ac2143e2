"""The one status, as the page, the metrics and the probes give it."""

import re
from pathlib import Path

import pytest

from ipca_stream import Settings
from ipca_stream.engine.observer import Commit, Holder, Progress, Restore
from ipca_stream.market.simulator import SimulatedMarket
from ipca_stream.monitor.condition import State
from ipca_stream.monitor.service import Monitor
from tests.monitor.support import Owned, get, live, series


def probes(monitor):
    return tuple(get(f"{monitor.url}/{probe}")[0] for probe in ("healthz", "readyz"))


def assert_state(monitor, state, detail="", answers=(200, 200)):
    condition = live(monitor.url)["condition"]
    assert (condition["label"], probes(monitor)) == (state.label, answers)
    assert detail in condition["detail"]
    assert series(monitor.url, "ipca_universe_state", state=state.name.lower()) == [1]
    assert series(monitor.url, "ipca_universe_state") == [1]
    assert series(monitor.url, "ipca_universe_up") == [answers[1] == 200]
    if answers[1] != 200:
        assert detail in get(f"{monitor.url}/readyz")[1]


@pytest.fixture
def passing(monitor, clock):
    """Lets seconds pass, with the loops turning, and then commits these ticks with no bar."""

    def wait(seconds, lag=0, rejection="", latency=0.0, **ticks):
        clock.now += seconds
        monitor.alive(True, True)
        monitor.committed("stocks", Commit([], ticks, 0.01, [latency], {}, rejection))
        monitor.progressed("stocks", Progress(lag, None, 1, 0, 0))

    return wait


def test_a_slow_start_is_alive_and_says_what_it_is_doing(clock):
    with Monitor(Settings(port=0), lambda: clock.now) as monitor:
        monitor.starting("compiling")
        clock.now += 1000
        assert probes(monitor) == (200, 503)
        assert get(f"{monitor.url}/readyz")[1] == "compiling\n"
        monitor.alive(True, False)
        assert get(f"{monitor.url}/readyz") == (503, "not in its consumer group yet\n")
        monitor.alive(True, True)
        assert probes(monitor) == (200, 200)


def test_only_a_loop_that_stands_still_while_kafka_is_there_asks_for_a_restart(monitor, clock):
    Owned(monitor).feed(SimulatedMarket().ticks(300))
    assert_state(monitor, State.LIVE)
    monitor.alive(False, True)
    assert_state(monitor, State.NO_BROKER, "no broker answers", (200, 503))
    clock.now += 100
    assert_state(monitor, State.STUCK, "the worker's loop has not turned for 100 s", (503, 503))
    monitor.alive(False, True)
    assert_state(monitor, State.NO_BROKER, "no broker answers", (200, 503))
    monitor.alive(True, True)
    assert_state(monitor, State.STUCK, "its loop has not turned for 100 s", (503, 503))
    monitor.blocked("stocks", "the registry is down")
    assert_state(monitor, State.BLOCKED, "the registry is down", (200, 503))
    monitor.progressed("stocks", Progress(None, None, 1, 0, 0))
    assert_state(monitor, State.NO_BROKER, "no broker answers", (200, 503))


def test_a_failure_keeps_its_cause_until_the_universe_is_restored(monitor):
    monitor.gained("stocks")
    assert_state(monitor, State.RESTORING, "saved state", (200, 503))
    monitor.blocked("stocks", "the registry is down")
    assert_state(monitor, State.BLOCKED, "the registry is down", (200, 503))
    monitor.failed("stocks", "ticks expired; use --start")
    assert_state(monitor, State.FAILED, "ticks expired; use --start", (200, 503))
    monitor.gained("stocks")
    assert_state(monitor, State.RESTORING, "ticks expired; use --start", (200, 503))
    monitor.restored("stocks", Restore("kafka", 0.1, None))
    assert_state(monitor, State.WAITING, "no tick has been used")


@pytest.mark.parametrize(
    ("outcome", "advice"),
    [
        ("bad_price", "see --columns"),
        ("bad_action", "rejected"),
        ("late", "--lateness"),
        ("late_dropped", "--lateness"),
    ],
)
def test_lost_ticks_show_until_the_feed_is_mended(monitor, passing, outcome, advice):
    market, owned = SimulatedMarket(), Owned(monitor)
    owned.feed(market.ticks(300))
    passing(20, rejection="see --columns", used=90, **{outcome: 10})
    assert_state(monitor, State.LOSING, "10 of the latest 100 ticks")
    passing(20, **{outcome: 10})
    assert_state(monitor, State.UNUSABLE, advice)
    passing(1000, heartbeat=1, action=1)
    assert_state(monitor, State.UNUSABLE, "10 of the latest 10 ticks")
    owned.feed(market.ticks(1))
    assert_state(monitor, State.LIVE)


@pytest.mark.parametrize(("pause", "quiet_after"), [(1, 10), (20, 60), (100, 180)])
def test_a_feed_is_quiet_once_it_pauses_longer_than_it_does(monitor, passing, pause, quiet_after):
    market, owned = SimulatedMarket(), Owned(monitor)
    owned.feed(market.ticks(300))
    passing(pause)
    owned.feed(market.ticks(1))
    passing(quiet_after - 1, heartbeat=1)
    assert_state(monitor, State.LIVE)
    passing(2, heartbeat=1)
    assert_state(monitor, State.QUIET, "check the feed")
    passing(1, out_of_hours=1500)
    assert_state(monitor, State.QUIET, "1,500 lie outside the hours of --calendar")


def test_ticks_that_make_no_bars_are_explained(monitor, passing):
    owned = Owned(monitor)
    passing(1, left_out=7)
    assert_state(monitor, State.WAITING, "7 are left out by --where")
    owned.feed(SimulatedMarket().ticks(300))
    passing(1, lag=5000, latency=40.0, used=1)
    assert_state(monitor, State.BEHIND, "5,000 messages are unread")
    passing(200, used=1)
    assert_state(monitor, State.STALLED, "look for a partition")


def test_a_model_that_is_not_ready_says_how_far_it_is(monitor):
    market, owned = SimulatedMarket(4, 1), Owned(monitor)
    owned.feed(market.ticks(33))
    assert_state(monitor, State.WARMING, "32 of 128 rows")
    assert series(monitor.url, "ipca_warm_up_ratio") == [0.25]
    owned.feed(market.ticks(200))
    assert_state(monitor, State.TOO_SMALL, "rest on 4 symbols")
    assert series(monitor.url, "ipca_warm_up_ratio") == [1]


@pytest.mark.parametrize(
    ("holders", "owner", "label"),
    [
        (None, None, "Unknown"),
        ({}, None, "No owner"),
        ({"funds": Holder("10.0.0.7", None)}, "10.0.0.7", "Unknown"),
        ({"funds": Holder("10.0.0.7", "[")}, "10.0.0.7", "Unknown"),
        ({"funds": Holder("", '{"worker":"b:1","state":"NEW","detail":""}')}, "b:1", "Unknown"),
    ],
)
def test_a_universe_of_which_nothing_is_heard_is_not_called_live(monitor, holders, owner, label):
    monitor.surveyed(holders)
    funds, _ = live(monitor.url)["universes"]
    assert (funds["owner"], funds["label"]) == (owner, label)


def test_the_manual_names_every_state():
    manual = (Path(__file__).parents[2] / "docs" / "monitoring.md").read_text(encoding="utf-8")
    for state in State:
        in_metric = "" if state in (State.UNOWNED, State.UNKNOWN) else f"`{state.name.lower()}`"
        assert re.search(rf"\| {state.label} \| {in_metric}", manual)
