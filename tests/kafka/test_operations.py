"""What an operator meets on a real broker: refusals, limits, and the commands of day two."""

import io
import json
import subprocess
import time
from datetime import UTC, datetime

import polars as pl
import pytest
from confluent_kafka import Producer

from ipca_stream import replay
from tests.brokers import unique
from tests.kafka.desk import COMMAND, Desk, assert_same, command, frame_of, market, tick


def ask(desk, *words):
    done = command(*words, "--brokers", desk.cluster.address, "--output-topic", desk.output)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_compacted_input_topic_is_refused(desk):
    with desk.worker(input_topic=desk.cluster.topic(**{"cleanup.policy": "compact"})) as watch:
        assert "is compacted" in watch.refusal()


def test_what_only_an_owner_would_meet_is_refused_at_the_start(desk):
    with desk.worker(load_state=str(desk.folder / "none.state")) as watch:
        assert ("none.state" in watch.refusal(), watch.failures) == (True, {})
    desk.output = unique("residuals")
    desk.cluster.topic(name=f"{desk.output}.dead-letters", **{"cleanup.policy": "compact"})
    with desk.worker() as watch:
        assert "refuses a message with no key" in watch.refusal()


def test_a_state_topic_that_would_expire_is_not_used_beside_a_sound_universe(desk):
    desk.cluster.topic(name=f"{desk.output}.state.expiring")
    with desk.worker(universes={"sound": {}, "expiring": {}}) as watch:
        watch.wait(lambda: watch.failures and watch.restores)
    assert "cleanup.policy=compact" in watch.failures["expiring"]
    assert desk.cluster.read(f"{desk.output}.state.expiring") == []


def test_a_new_first_input_topic_does_not_write_the_bars_again(desk):
    ticks, inputs = market().ticks(5), [desk.cluster.topic(), desk.input]
    desk.publish(ticks)
    with desk.worker() as watch:
        watch.wait(lambda: watch.bars() == 5)
    with desk.worker(input_topic=inputs) as watch:
        assert f"give --universe {desk.input}" in watch.refusal()
    with desk.worker(input_topic=inputs, universe=desk.input) as watch:
        assert watch.wait(lambda: watch.restores)[0].origin == "kafka"
    assert len(desk.bars()) == 5


def test_a_standby_whose_settings_conflict_fails_at_its_own_start(desk):
    with desk.worker() as owner:
        owner.wait(lambda: owner.progress)
        standby = desk.process(bar="5m")
        assert standby.child.wait(90) == 1
        assert "bar was 1m, and is now 5m" in standby.log
    assert len(owner.restores) == 1


def test_huge_messages_are_dead_letters_that_fit_their_topic(broker):
    packed = io.BytesIO()
    zeros = pl.select(ts=pl.repeat(0, 5_000_000), symbol=1, price=0.0)
    zeros.write_ipc_stream(packed, compression="zstd")
    with Desk(broker, partitions=1) as desk:
        broker.topic(name=f"{desk.output}.dead-letters", **{"max.message.bytes": "20000"})
        producer = Producer(
            broker.client(**{"message.max.bytes": 10**9, "compression.type": "zstd"})
        )
        for value in (b"x" * 40_000_000, b"x" * 150_000_000, packed.getvalue(), *[b"y" * 9000] * 9):
            producer.produce(desk.input, value)
            assert producer.flush(60) == 0
        desk.send([tick(1, "A", 1), tick(62)])
        with desk.worker() as watch:
            watch.wait(watch.bars)
            watch.crash()
        with desk.worker() as watch:
            watch.wait(lambda: watch.progress)
        letters = [dict(letter.headers()) for letter in desk.dead_letters()]
    assert [x["reason"] for x in letters] == [
        b"too_large",
        b"malformed",
        b"too_large",
        *[b"malformed"] * 9,
    ]
    assert letters[0]["cut"] == b"40000000"


def test_too_few_file_descriptors_are_named_at_the_start(desk):
    config = desk.folder / "desk.toml"
    config.write_text("".join(f"[universes.u{n}]\n" for n in range(50)))
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in desk.values().items()]
    limited = ["sh", "-c", 'ulimit -n 512 && exec "$@"', "sh", *COMMAND, "run", "--port=0"]
    done = subprocess.run(
        [*limited, *flags, f"--config={config}"], capture_output=True, text=True, timeout=90
    )
    assert (done.returncode, "ulimit -n" in done.stderr) == (1, True)


@pytest.mark.filterwarnings("ignore:.*loaded state")
def test_an_export_and_a_start_time_lead_past_a_bad_hour(desk):
    source, file = market(), desk.folder / "good.state"
    good, bad, later = (source.ticks(bars) for bars in (200, 60, 30))
    desk.publish(good)
    with desk.worker(half_life=500) as watch:
        watch.wait(lambda: watch.bars() == 200)
        desk.send([tick(200 * 60 + 1, "S000", 1e6)])  # in a bar that is still open
        watch.wait(lambda: watch.ticks("used") > len(good))
        shown = ask(desk, "state", "show")
        ask(desk, "state", "export", "--out", file)
        desk.publish(bad)
        watch.wait(lambda: watch.bars() == 260)
    assert (len(watch.restores), watch.failures) == (1, {})
    assert all(
        part in shown for part in ("k = 3, 20 symbols", "half_life=500", "partition 2 offset")
    )
    time.sleep(0.01)
    mended, desk.output = datetime.now(UTC).isoformat(), unique("residuals")
    desk.publish(later)
    with desk.worker(load_state=str(file), start=mended) as watch:
        watch.wait(lambda: watch.bars() == 30)
    expected = replay(frame_of(good, later), half_life=500).tail(len(later))
    assert_same(desk.bars(), expected)
    assert replay(frame_of(later), load_state=file).equals(expected)


@pytest.mark.parametrize("output_by", ["bar", "symbol"])
def test_tail_shows_each_topic(desk, output_by):
    ticks = market().ticks(170)
    desk.publish(ticks)
    with desk.worker(output_by=output_by) as watch:
        watch.wait(lambda: watch.bars() == 170)
        desk.send([b"\x1b[2Jpoison", tick(1, "S000", 1)])
        watch.wait(lambda: watch.ticks("late_dropped"))

    def tail(*words):
        return ask(desk, "tail", *words, "--start=earliest", "--no-follow").splitlines()

    large = replay(frame_of(ticks)).filter(pl.col("zscore").abs() >= 2, pl.col("symbol") < "S002")
    shown = list(map(json.loads, tail("--min-z=2", "--symbols=S000,S001", "--format=json")))
    assert [(x["symbol"], x["zscore"]) for x in shown] == large["symbol", "zscore"].rows() != []
    if output_by == "bar":
        assert [line.split()[2] for line in tail("models")] == ["model", "1", "2"]
        assert tail("dead-letters")[1].endswith("\\x1b[2Jpoison")
        assert "late_dropped" in tail("late-ticks")[1]
