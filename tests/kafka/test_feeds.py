"""The misfortunes of real feeds, in memory and on default settings."""

import json
import random
from collections import Counter

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ipca_stream import IpcaError, replay
from ipca_stream.core.durations import HOUR, SECOND
from ipca_stream.kafka.wire.encoding import rfc3339
from tests.kafka.desk import START, assert_same, market, messages_of, rows_of, tick
from tests.kafka.memory import EPOCH, Topics
from tests.kafka.test_decoding import ZSTD, arrow

pytestmark = pytest.mark.filterwarnings("ignore:.*(warm-up|too small)")


def feed(minutes=5, per_bar=60):
    return messages_of(market(6).ticks(minutes, per_bar))


def partition_of(message, topics):
    return int(message["symbol"][1:]) % topics.partitions


def play(topics, messages, delay=lambda message: 0):
    """Sends each in real time, `delay` seconds after its stamp."""
    began, due = topics.now, [(x["ts"] - START) / SECOND + delay(x) for x in messages]
    for when, message in sorted(zip(due, messages, strict=True), key=lambda pair: pair[0]):
        topics.wait(began + when - topics.now)
        topics.send([message], partition_of(message, topics))


def assert_replayed(topics, messages, last=None):
    """Ends the feed, and compares its bars with a replay of these messages."""
    for partition in range(topics.partitions):
        topics.send([{"ts": last or max(x["ts"] for x in messages), "end": True}], partition)
    topics.wait(2)
    assert_same(topics.bars, replay(pl.DataFrame(messages), bar="1m"))


def oddities(topics):
    return sum((Counter(commit.oddities) for commit in topics.watch.commits), Counter())


def flags(topics, name):
    return [json.loads(bar.value())[name] for bar in topics.bars]


@pytest.mark.parametrize(
    ("place", "ahead", "count"),
    [(place, ahead, 1) for place in (0, 1, 500) for ahead in (2 * HOUR, 40 * SECOND)]
    + [(1, 2 * HOUR, 7), (500, 2 * HOUR, 7)],
)
def test_stamps_ahead_of_the_feed_cost_no_other_tick_its_bar(place, ahead, count):
    topics, messages = Topics().run(symbols=market(6).names), feed()
    stray = messages[place] | {"ts": messages[place]["ts"] + ahead, "symbol": "OTHER"}
    topics.batch = 50
    topics.send([*messages[:place], *[stray] * count, *messages[place:]])
    assert_replayed(topics, messages)
    assert oddities(topics) == {"stray_stamp": count}


def test_a_stray_waits_for_its_own_bar_through_an_end_and_a_silence():
    topics, messages = Topics().run(), feed(150, 2)
    stray = messages[50] | {"ts": messages[50]["ts"] + 2 * HOUR}
    topics.send([*messages[:60], stray, {"ts": messages[59]["ts"], "end": True}])
    topics.wait(600)
    topics.send(messages[60:])
    assert_replayed(topics, [*messages, stray])


def test_a_stamp_past_the_clock_is_rejected_whatever_the_records_own_time():
    topics, future = Topics().run(), round(EPOCH + 7200)
    topics.send([{"ts": future, "symbol": "A", "price": 1}] * 9, sent=future * 1000)
    topics.wait(2)
    assert [letter["reason"] for letter in topics.dead_letters] == ["future_stamp"] * 9


def test_a_jump_as_long_as_the_wait_before_it_is_trusted_at_once():
    topics = Topics().run()
    topics.send([tick(1, "A", 1), tick(2, "A", 1), tick(22)])
    topics.wait(45)
    topics.send([tick(66, "A", 1)])
    topics.loop.turn()
    assert flags(topics, "forced") == [False]


@pytest.mark.parametrize("stalled", [(0, 1), (1,)])
@pytest.mark.parametrize("seconds", [10, 50])
def test_a_stall_across_the_end_of_a_bar_is_waited_for(stalled, seconds):
    topics, messages = Topics(partitions=2).run(), feed()

    def delay(message):
        since = (message["ts"] - START) / SECOND - 176
        return (
            seconds - since
            if 0 <= since < seconds and partition_of(message, topics) in stalled
            else 0
        )

    play(topics, messages, delay)
    assert_replayed(topics, messages)
    assert not any(flags(topics, "forced"))


def test_a_poller_that_flushes_every_ten_seconds_symbol_by_symbol():
    topics, messages = Topics(partitions=2).run(), feed()
    play(
        topics,
        messages,
        lambda x: 10 - ((x["ts"] - START) / SECOND + 5) % 10 + int(x["symbol"][1:]) / 99,
    )
    assert_replayed(topics, messages)


@pytest.mark.parametrize("skew", [3, 25])
def test_two_venues_on_one_partition(skew):
    topics, messages = Topics().run(), feed()
    play(topics, messages, lambda x: skew * (x["symbol"] > "S002"))
    assert topics.watch.progress[-1].lateness >= skew * SECOND
    assert_replayed(topics, messages)


def test_an_orderly_feed_closes_its_bars_a_second_after_their_end():
    topics = Topics(partitions=2).run()
    play(topics, [x for x in feed(per_bar=240) if x["ts"] < START + 61.4 * SECOND])
    topics.loop.turn()
    assert len(topics.bars) == 1


def test_bars_say_when_they_were_forced_or_took_late_ticks_and_those_have_a_topic():
    topics = Topics(partitions=2).run()
    topics.send([tick(1, "A", 1), tick(2)], 0)
    topics.send([tick(1, "B", 1), tick(70)], 1)
    topics.wait(62)
    topics.send([tick(59, "A", 2), tick(0, "A", 3), tick(190)], 0)
    topics.send([tick(190)], 1)
    topics.wait(2)
    assert (flags(topics, "forced"), flags(topics, "late")) == ([True, False], [0, 1])
    (late,) = topics.logs["out.late-ticks", 0]
    assert [(x["price"], x["outcome"]) for x in json.loads(late.value())] == [
        (2, "late"),
        (3, "late_dropped"),
    ]
    assert oddities(topics) == {"forced_bar": 1}


@pytest.mark.parametrize("format", ["json", "arrow"])
def test_other_events_are_left_out_and_counted(format):
    topics, messages = Topics().run(where="e = 'trade'"), feed(3, 2)
    for message in messages:
        events = (
            message | {"e": "trade"},
            message | {"e": "order", "price": 1.0},
            {"e": "book", "price": [1]},
        )
        topics.send(
            [arrow(**{k: [v] for k, v in x.items()}) if format == "arrow" else x for x in events]
        )
    topics.send([b"{"])
    assert_replayed(topics, messages)
    assert topics.watch.ticks("left_out") == 2 * len(messages)
    assert [letter["reason"] for letter in topics.dead_letters] == ["malformed"]


@pytest.mark.parametrize("ids", [[1, 2, 3], ["x", "y", "z"]])
def test_a_return_that_is_sent_again_counts_once_even_across_a_restart(ids):
    first, *ticks = (
        tick(at, "A", **{"return": 0.5}, n=n) for at, n in zip((1, 61, 61), ids, strict=True)
    )
    topics = Topics().run(columns="id=n")
    topics.send([first, *ticks, ticks[0]])
    topics.wait(40)
    topics.run(columns="id=n").send([*ticks, tick(125)])
    topics.wait(2)
    assert rows_of(topics.bars)["ret"].to_list() == [None, 1]
    assert topics.watch.ticks("repeated") == 2


@pytest.mark.parametrize(("columns", "ret", "ties"), [("", np.log(2), 1), ("id=n", np.log(3), 0)])
def test_equal_stamps_in_two_partitions_go_by_sequence_number_or_are_counted(columns, ret, ties):
    topics = Topics(partitions=2).run(columns=columns)
    topics.send([tick(1, "A", 1, n=1), tick(61, "A", 3, n=3), tick(125)], 0)
    topics.send([tick(61, "A", 2, n=2), tick(125)], 1)
    topics.wait(2)
    assert rows_of(topics.bars)["ret"].to_list() == [None, ret]
    assert oddities(topics)["tie_across_partitions"] == ties


def junk(count):
    return [[tick(0, f"J{at + n}", 1) for n in range(1000)] for at in range(0, count, 1000)]


def test_junk_symbols_give_way_to_those_that_go_on_ticking():
    topics, messages = Topics().run(), feed(6, 4)
    topics.send(junk(30_000))
    topics.wait(1)
    play(topics, messages)
    topics.run().send([tick(400)])
    topics.wait(2)
    assert json.loads(topics.bars[-1].value())["symbol"] == market(6).names
    assert len(topics.bars) >= 4


def test_junk_symbols_give_way_in_a_replay_too():
    rows = replay(pl.DataFrame([x for part in junk(30_000) for x in part] + feed(20, 200)))
    assert rows.filter(ts=rows["ts"].max())["symbol"].to_list() == market(6).names


def test_naming_the_symbols_frees_the_junks_places_at_once():
    topics = Topics().run()
    topics.send([*junk(10_000), tick(61)])
    topics.wait(2)
    topics.run(symbols="A").send([tick(62, "A", 1), tick(125)])
    topics.wait(2)
    assert json.loads(topics.bars[-1].value())["symbol"] == ["A"]


def test_a_universe_whose_state_is_gone_starts_again_only_when_told_to():
    topics = Topics().run()
    topics.send([tick(1, "A", 1), tick(62)])
    topics.wait(2)
    with pytest.raises(IpcaError, match="give --universe desk"):
        topics.run(universe="renamed")
    topics.logs["out.state.desk", 0].clear()
    with pytest.raises(IpcaError, match="holds no state"):
        topics.run()
    topics.run(start_over=True).wait(2)
    assert len(topics.bars) == 2


def test_a_dead_letter_is_cut_to_fit_its_topic():
    topics = Topics().run()
    topics.send([b"x" * 3_000_000, b"y"])
    topics.wait(2)
    cut, whole = topics.logs["out.dead-letters", 0]
    assert 990_000 < len(cut.value()) < 999_700
    assert (dict(cut.headers())["cut"], dict(whole.headers()).get("cut")) == ("3000000", None)


def specimens():
    ticks = [tick(n, "AB"[n % 2], 1.5, e="trade", n=n) for n in range(4)]
    columns = {name: [x[name] for x in ticks] for name in ticks[0]}
    spelled = {
        "ts": ["2020-09-13T12:27:01Z", "13/09/2020 12:27", "20200913", "?"],
        "price": ["1,5"] * 4,
    }
    coded = {"symbol": pa.array(columns["symbol"]).dictionary_encode()}
    coded["ts"] = pa.array(columns["ts"], pa.timestamp("ns"))
    return [
        *(json.dumps(x).encode() for x in (ticks[0], ticks, tick(5, end=True))),
        json.dumps(
            [x | {name: y[n] for name, y in spelled.items()} for n, x in enumerate(ticks)]
        ).encode(),
        *(arrow(**columns | x) for x in ({}, spelled, coded)),
        arrow(ZSTD, **columns),
        arrow(pa.ipc.new_file, **columns),
    ]


def mutated(message, chance):
    data = bytearray(message)
    for _ in range(chance.choice([1, 1, 2, 5])):
        at, length = chance.randrange(len(data) + 1), chance.choice([0, 1, 1, 1, 4])
        word = chance.choice([chance.randbytes(length), b"\xff" * length, b"9" * length, b""])
        data[at : at + length] = word
    return bytes(data)


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.sampled_from([1, 4000]), st.booleans())
def test_no_message_stops_a_universe(seed, batch, fussy):
    chance = random.Random(seed)
    named = {"where": "e = 'trade'", "columns": "id=n", "timezone": "Asia/Tokyo"} if fussy else {}
    topics, original = Topics().run(**named), chance.choice(specimens())
    topics.batch = batch
    topics.send([mutated(original, chance) for _ in range(60)])
    topics.wait(1.5)
    assert topics.watch.progress[-1].lag == 0
    topics.run(**named)


def test_quotes_without_stamps_take_those_of_their_records():
    topics, minute = Topics().run(vendor="binance-quote-stream"), START // 10**6
    for n, bid in enumerate(["9", "10", "12", "13"]):
        quote = {"u": n, "s": "A", "b": bid, "B": "1", "a": str(int(bid) + 2), "A": "1"}
        topics.send([quote, {"result": None}], sent=minute + n * 60_000 + 5)
    topics.wait(70)
    rows = rows_of(topics.bars)
    assert rows["ret"][1:3].to_list() == pytest.approx(np.log([11 / 10, 13 / 11]))
    assert json.loads(topics.bars[0].value())["ts"] == rfc3339(START + 60 * SECOND)
    assert not topics.dead_letters


def test_corporate_actions_come_as_messages_and_outlive_a_crash():
    topics, day = Topics().run(bar="1d"), np.datetime64(START, "ns").astype("datetime64[D]")
    split = {"date": str(day + 2), "symbol": "A", "split": 2, "new_symbol": "B"}
    topics.send([tick(0, "A", 100), [split, {"date": "soon", "symbol": "A", "dividend": 1}]])
    topics.send([tick(86_400, "A", 102), {"ts": START + 2 * 24 * HOUR}])
    topics.wait(2)
    topics.run(bar="1d").send([split, tick(2 * 86_400, "B", 52), {"ts": START + 4 * 24 * HOUR}])
    topics.wait(2)
    topics.send([{"date": str(day), "symbol": "B", "dividend": 1}])
    topics.wait(2)
    rows = rows_of(topics.bars)
    assert rows["symbol"].to_list() == ["A", "A", "B"]
    assert rows["ret"][2] == pytest.approx(np.log(104 / 102))
    assert [x["reason"] for x in topics.dead_letters] == ["bad_action"] * 2
    assert "has had a bar since" in topics.dead_letters[1]["detail"]
