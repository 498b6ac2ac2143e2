"""Version 1 of what consumers read, and of what `publish` writes."""

import json
from threading import Event, Thread

import numpy as np
import pytest
from confluent_kafka import murmur2

from ipca_stream import FactorModel, Settings, replay
from ipca_stream.kafka.clients import BrokerError
from ipca_stream.kafka.publish.pacing import paced
from ipca_stream.kafka.publish.publisher import publish
from ipca_stream.kafka.worker.mock import mock_cluster, run_on_mock
from ipca_stream.ticks.batch import NO_TIME, Kind, Ticks
from tests.brokers import Cluster, until
from tests.kafka.desk import START, Desk, Watch, assert_same, frame_of, market, tick

NO_RESIDUAL = dict.fromkeys(("systematic", "residual", "market", "zscore"))


def test_a_bar_by_bar_and_by_symbol(broker):
    head = {"v": 1, "universe": "us", "ts": "2020-09-14T00:00:00Z", "date": "2020-09-13"}
    head |= {"forced": False, "late": 0, "k": 0, "model": 0}
    row = {"ret": None, "gap": None, **NO_RESIDUAL, "status": "open"}
    arrays = {"factor_ids": [], "factor_returns": [], "symbol": ["A", "É"]}
    wanted = {
        "bar": [(b"us", head | arrays | {x: [row[x]] * 2 for x in row})],
        "symbol": [(name.encode(), head | {"symbol": name} | row) for name in "AÉ"],
    }
    for output_by, messages in wanted.items():
        with Desk(broker, partitions=1) as desk:
            desk.send([tick(1, "É", 1), tick(2, "A", 1), tick(3, end=True)])
            with desk.worker(output_by=output_by, universe="us", bar="1d") as watch:
                watch.wait(watch.bars)
            assert [(x.key(), json.loads(x.value())) for x in desk.bars()] == messages


def test_a_model_event_rebuilds_the_model(desk):
    desk.publish(market().ticks(200))
    with desk.worker() as watch:
        watch.wait(lambda: watch.bars() == 200)
    events = [x for commit in watch.commits for output in commit.outputs for x in output.events]
    messages = desk.cluster.read(f"{desk.output}.models")
    assert len(messages) == len(events) > 0
    last = json.loads(messages[-1].value())
    assert (last["v"], last["universe"], last["drift"]["alarm"]) == (1, desk.input, False)
    assert np.datetime64(last["ts"][:-1], "ns").astype(int) == events[-1].ts
    assert FactorModel.from_event(last).hedge_weights("S003") == events[-1].model.hedge_weights(
        "S003"
    )
    bar, bars = json.loads(desk.bars()[-1].value()), [x for c in watch.commits for x in c.outputs]
    assert bar["factor_returns"] == bars[-1].bars.factor_returns[-1, : bar["k"]].tolist() != []


def test_a_dead_letter_holds_the_bytes_the_place_and_the_reason(desk):
    message = json.dumps([tick(1, "A", 1), tick(1, "B", -1), tick(1, "C", True)]).encode()
    desk.send([tick(0), message], 2, key=b"k")
    with desk.worker() as watch:
        watch.wait(lambda: watch.ticks("used"))
    (letter,) = desk.dead_letters()
    headers = {name: value.decode() for name, value in letter.headers()}
    assert (letter.key(), letter.value()) == (b"k", message)
    assert "no positive price" in headers.pop("detail")
    assert headers == {
        **{"v": "1", "universe": desk.input, "topic": desk.input, "partition": "2", "offset": "1"},
        **{"reason": "bad_price", "rejected": "2", "places": "1,2"},
    }
    assert (watch.ticks("bad_price"), watch.ticks("wrong_type")) == (1, 1)


@pytest.mark.parametrize("format", ["json", "arrow"])
@pytest.mark.parametrize("start", [START, -(10**17)])
def test_publish_sends_returns_old_stamps_and_bad_ticks_as_they_are(desk, format, start):
    ts = np.array([NO_TIME, start, start, start, start + 60 * 10**9])
    symbol, value = np.array([0, -1, 1, 0, 0], np.int32), np.array([1, 1, np.nan, 0.5, 0.25])
    kind = np.array([Kind.PRICE] * 3 + [Kind.RETURN] * 2, np.uint8)
    assert desk.publish(Ticks(ts, symbol, ["A", "B"], value, kind), format=format) == 5
    with desk.worker() as watch:
        watch.wait(lambda: watch.bars() == 2)
    assert [watch.ticks(x) for x in ("bad_stamp", "bad_symbol", "bad_price", "used")] == [
        1,
        1,
        1,
        2,
    ]
    last = json.loads(desk.bars()[-1].value())
    assert last["ret"] == [0.25]
    assert 0 < np.datetime64(last["ts"][:-1], "ns").astype(int) - ts[-1] <= 60 * 10**9


def test_publish_keys_by_symbol_heartbeats_and_ends_every_partition(desk):
    ticks = market(5).ticks(20)
    desk.publish(ticks, speed=3000)
    messages = desk.cluster.read(desk.input)
    assert sum(x.key() is not None for x in messages) == len(ticks)
    for partition in range(3):
        own = [x for x in messages if x.partition() == partition]
        assert {murmur2(x.key(), 3) for x in own if x.key()} <= {partition}
        assert sum(x.key() is None for x in own) > 1
        assert json.loads(own[-1].value())["end"] is True
    sent = [x.timestamp()[1] for x in messages]
    assert max(sent) - min(sent) >= 19 * 60 * 1000 / 3000 - 20


def test_publish_does_not_pretend_that_a_topic_has_other_partitions(desk):
    with pytest.raises(BrokerError, match="has 3 partitions"):
        desk.publish(market().ticks(1), partitions=6)


def test_the_same_loop_runs_on_the_in_process_cluster():
    ticks, watch, stop = market().ticks(200), Watch(), Event()
    with mock_cluster() as address:
        settings = Settings(brokers=address, input_topic=("in",), output_topic="out")
        loop = Thread(target=run_on_mock, args=(settings, watch, stop))
        loop.start()
        try:
            publish([ticks], settings, "in", mock=True)
            until(lambda: watch.bars() == 200)
        finally:
            stop.set()
            loop.join()
        assert_same(Cluster("mock", address).read("out"), replay(frame_of(ticks)))


def test_a_dense_feed_is_sent_in_slices_and_not_tick_by_tick():
    ticks = market(200).ticks(30, per_bar=4)
    slices = [rows for _, rows, _ in paced([ticks], 6000, Event(), 10**6)]
    assert sum(rows.stop - rows.start for rows in slices) == len(ticks)
    assert len(slices) <= 20


def test_a_night_in_the_ticks_is_not_sat_out():
    ticks = Ticks(
        START + np.array([0, 12 * 3600 * 10**9]), np.zeros(2, np.int32), ["A"], np.ones(2)
    )
    assert [rows for _, rows, _ in paced([ticks], 1, Event(), 9)] == [slice(0, 1), slice(1, 2)]
