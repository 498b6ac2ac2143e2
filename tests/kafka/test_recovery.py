import json
import logging
from contextlib import closing

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from ipca_stream import FactorModel, replay
from ipca_stream.engine.engine import Engine
from ipca_stream.kafka.checkpoint.journal import Snapshot
from ipca_stream.kafka.checkpoint.transactions import Lease, Transactions
from ipca_stream.kafka.clients import Setback
from ipca_stream.kafka.universes import universes_of
from ipca_stream.kafka.worker import loop
from tests.brokers import until
from tests.kafka.desk import Desk, assert_same, frame_of, market, rows_of, tick


@pytest.fixture
def journal_only(monkeypatch):
    """So that a crash leaves all the work since the start to be done again."""
    monkeypatch.setattr(loop, "_SNAPSHOT_EVERY", 1e9)
    monkeypatch.setattr(loop, "_SNAPSHOT_AFTER_WORK", 1e9)


def test_a_restore_repeats_what_hung_on_the_order_of_arrival(desk, journal_only):
    settings = {"max_symbols": 2, "idle_after": "300ms", "lateness": "0"}
    with desk.worker(**settings) as watch:
        desk.send([tick(59.9, "Z", 1)], 2)
        watch.wait(watch.bars)  # closed by silence alone
        desk.send([tick(59.95, "A", 1), tick(61, "B", 1)], 0)  # so A is late, and B one too many
        watch.wait(lambda: watch.ticks("late") == watch.ticks("symbol_limit") == 1)
        watch.crash()
    assert desk.cluster.read(desk.state)[-1].key().startswith(b"journal/")
    desk.send([tick(62, "Z", 2), tick(62, "B", 2), tick(121)], 0)
    with desk.worker(**settings) as watch:
        watch.wait(watch.bars)
    assert [json.loads(bar.value())["symbol"] for bar in desk.bars()] == [["Z"], ["A", "Z"]]
    assert [json.loads(letter.value())["price"] for letter in desk.dead_letters()] == [1, 2]
    assert watch.ticks("used", "late") == 1


def test_a_warm_start_goes_on_from_a_replay_and_a_restart_ignores_the_file(desk, caplog):
    source, file = market(), desk.folder / "state"
    days = [source.ticks(bars) for bars in (200, 20, 20)]
    engine = Engine(desk.settings())
    engine.add(days[0])
    saved = engine.flush().bars
    file.write_bytes(engine.to_bytes())
    desk.publish(*days[:2])
    with desk.worker(load_state=str(file)) as first:
        first.wait(lambda: first.bars() == 20)
    desk.publish(days[2])
    with caplog.at_level(logging.INFO), desk.worker(load_state=str(file)) as second:
        second.wait(lambda: second.bars() == 20)
    assert [first.restores[0].origin, second.restores[0].origin] == ["file", "kafka"]
    assert first.ticks("before_state") == len(days[0])
    assert f"so {file} is ignored" in caplog.text
    assert_same(desk.bars(), replay(frame_of(*days))[len(saved.symbol) :])
    assert rows_of(desk.bars())["residual"].null_count() == 0


def test_another_bar_is_refused_until_the_state_topic_is_deleted(desk):
    with desk.worker() as watch:
        watch.wait(lambda: watch.progress)
    with desk.worker(bar="5m") as watch:
        refusal = watch.refusal()
    assert desk.state in refusal
    assert "bar was" in refusal
    assert "To start over" in refusal
    admin = desk.admin()
    admin.delete_topics([desk.state])[desk.state].result()
    until(lambda: desk.state not in admin.list_topics(timeout=10).topics)
    with desk.worker(bar="5m") as watch:
        assert watch.wait(lambda: watch.restores)[0].origin == "nothing"


def test_lag_monitors_see_the_offsets_under_the_workers_group(desk, journal_only):
    group = {"group.id": f"ipca-stream.{desk.output}"}
    with desk.worker() as watch, desk.cluster.consumer(**group) as monitor:
        watch.wait(lambda: watch.progress)
        desk.send([tick(1, "A", 1), b"poison"])
        watch.wait(lambda: monitor.committed([TopicPartition(desk.input, 0)], 30)[0].offset == 2)


def test_a_worker_of_an_old_generation_cannot_start_a_universe(desk):
    (universe,) = universes_of(desk.settings())
    with desk.cluster.consumer(**{"group.id": universe.group}) as member:
        member.subscribe([desk.input])
        until(lambda: member.poll(0.05) or member.assignment())
        stale = member.consumer_group_metadata()
    desk.cluster.topic(name=universe.state)
    with closing(Transactions(universe, Lease(lambda: stale))) as transactions:
        transactions.open()
        with pytest.raises(Setback, match="a transaction failed"):
            transactions.save(Snapshot(b"", [], {}, {}, {}))
    assert desk.cluster.read(universe.state) == []


def expire(desk, offset):
    (done,) = desk.admin().delete_records([TopicPartition(desk.input, 0, offset)]).values()
    done.result()


@pytest.mark.parametrize(("crash", "gap"), [(False, "3 to 3"), (True, "0 to 3")])
def test_expired_ticks_stop_the_universe_until_it_is_told_to_skip(broker, journal_only, crash, gap):
    with Desk(broker, partitions=1) as desk:
        with desk.worker() as watch:
            desk.send([tick(1, "A", 1), tick(61, "A", 2), tick(122)])
            watch.wait(lambda: watch.bars() == 2)
            if crash:
                watch.crash()
        desk.send([tick(123, "A", 3), tick(3, "A", 4), tick(181, "A", 5), tick(242)])
        expire(desk, 4)
        with desk.worker() as watch:
            refusal = watch.refusal()
        assert f"topic {desk.input} partition 0 has lost offsets {gap}" in refusal
        assert "--skip-lost" in refusal
        with desk.worker(skip_lost=True) as watch:
            watch.wait(lambda: watch.progress and watch.progress[-1].lag == 0)
        stamps = rows_of(desk.bars())["ts"]
        assert stamps.is_sorted() and stamps.is_unique().all()
        assert (stamps[-1] - stamps[0]).total_seconds() == 180


def test_an_input_topic_that_was_made_again_is_not_taken_for_the_old_one(broker):
    with Desk(broker, partitions=1) as desk:
        desk.send([tick(1, "A", 1)])
        with desk.worker() as watch:
            watch.wait(lambda: watch.ticks("used"))
        admin = desk.admin()
        admin.delete_topics([desk.input])[desk.input].result()
        until(lambda: desk.input not in admin.list_topics(timeout=10).topics)
        broker.topic(name=desk.input)
        desk.send([tick(2, "B", 1), tick(3, "C", 1)])
        with desk.worker() as watch:
            assert "was deleted and made again" in watch.refusal()
        with desk.worker(skip_lost=True) as watch:
            watch.wait(lambda: watch.ticks("used") == 2)


def test_ten_thousand_symbols_commit_and_restore(desk):
    source, settings = market(10_000), {"warm_up": 32, "min_observations": 8, "k": 16}
    days = [source.ticks(34), source.ticks(3)]
    for day, bars in zip(days, (34, 3), strict=True):
        desk.publish(day, format="arrow")
        with desk.worker(**settings) as watch:
            watch.wait(lambda bars=bars: watch.bars() == bars)
    assert len(watch.restores[0].model.symbols) == 10_000
    desk.check(frame_of(*days), **settings)
    event = desk.cluster.read(f"{desk.output}.models")[-1].value()
    assert min(len(event), len(desk.bars()[-1].value())) > 2**20
    assert FactorModel.from_event(event).vectors.shape == (10_000, 16)


def test_the_state_topic_is_compacted_and_still_restores(desk, monkeypatch):
    def compacted():
        kept = desk.cluster.read(desk.state)
        return len(kept) < kept[-1].offset() / 4  # commit markers take at most half of the offsets

    monkeypatch.setattr(loop, "_SNAPSHOT_EVERY", 0.05)
    feed = desk.feed(market(200), bars_a_second=100, format="arrow")
    with desk.worker() as watch:
        watch.wait(lambda: watch.progress)
        small = ConfigEntry("segment.bytes", "1048576", incremental_operation=AlterConfigOpType.SET)
        topic = ConfigResource("topic", desk.state, incremental_configs=[small])
        desk.admin().incremental_alter_configs([topic])[topic].result()
        watch.wait(lambda: watch.bars() > 200 and compacted())
        watch.crash()
    ticks = feed.finish()
    with desk.worker():
        desk.check(ticks)


def test_a_state_topic_that_would_expire_is_refused(desk):
    desk.cluster.topic(name=desk.state)
    with desk.worker() as watch:
        assert "set cleanup.policy=compact" in watch.refusal()


def test_an_output_topic_with_too_small_a_limit_is_named(desk):
    desk.cluster.topic(name=desk.output, **{"max.message.bytes": "100"})
    desk.publish(market().ticks(3))
    with desk.worker() as watch:
        refusal = watch.refusal()
    assert "allow messages of 1 MB" in refusal
    assert desk.output in refusal


def test_one_failing_universe_does_not_stop_another(desk):
    ticks = market().ticks(140)
    with desk.worker(universes={"sound": {}, "typo": {"input_topic": "nowhere"}}) as watch:
        watch.wait(lambda: watch.failures)
        desk.publish(ticks)
        desk.check(frame_of(ticks), "sound")
    assert list(watch.failures) == ["typo"]
    assert "there is no topic nowhere" in watch.failures["typo"]
