"""The same JSON lines are the same ticks in a file and on Kafka."""

import json
from functools import partial
from math import log

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ipca_stream import IpcaError, Settings
from ipca_stream.kafka.wire.decoding import MessageDecoder
from ipca_stream.ticks.batch import Kind, chosen_ticks
from ipca_stream.ticks.verdict import verdict
from tests.files.reading import at
from tests.files.reading import read as read_file

read = partial(read_file, stamps="instant")

OPEN = at("2025-03-17T09:30")
FIRST = {"ts": "2025-03-14T09:30:00Z", "symbol": "FIRST", "price": 1.5}
STAMPS = [
    *(OPEN, OPEN // 10**3, OPEN // 10**6, OPEN // 10**9, OPEN / 1e9 + 0.25, str(OPEN // 10**6)),
    *(202503170930, 20250317, 20250317093000, "202503170930", 202503170930.0, 202513170930),
    *("2025-03-17T09:30:00Z", "2025-03-17 15:00:00.123456789+05:30", "2025-03-17t09:30:00z"),
    *("2025-03-17 09:30", "2025-03-17", "17.03.2025 09:30", "3/17/2025 9:30 AM", "17 Mar 2025"),
    *(" 2025-03-17T09:30:00Z ", "2025-03-09 02:30", "9999-01-01", "noon", "", 0, -1, 10**30),
    *(None, True, [OPEN]),
]
SYMBOLS = ["A", "A ", " B", '="0005"', "é", 7203, 7203.0, "", " ", "X" * 257, None, True, ["A"], {}]
NUMBERS = [1, 2.5, 187.23000000000002, 1e-7, "2.5", " 2.5", "$1,234.50", "1.5%", 0, -1, 1e9]
NUMBERS += ["", "n/a", "NaN", "inf", "abc", None, False, [1], np.nan, np.inf]
VALUES = dict.fromkeys(("price", "bid", "ask", "return"), st.sampled_from(NUMBERS))
TICKS = st.fixed_dictionaries(
    {"ts": st.sampled_from(STAMPS), "symbol": st.sampled_from(SYMBOLS)}, optional=VALUES
)
HEARTBEATS = st.fixed_dictionaries({"ts": st.just(OPEN)}, optional={"end": st.booleans()})
LINES = TICKS | TICKS | HEARTBEATS | st.lists(TICKS | HEARTBEATS, max_size=3)


def sound(batches):
    found = []
    for ticks in batches:
        kinds = np.full(len(ticks), ticks.kind)
        for x in np.flatnonzero(verdict(ticks.ts, ticks.symbol >= 0, ticks.value, kinds) == 0):
            found.append((ticks.ts[x], ticks.names[ticks.symbol[x]], ticks.value[x], kinds[x]))
    return sorted(found)


def on_kafka(texts, settings):
    for batch in MessageDecoder(settings).decode(texts):
        kept = slice(None) if batch.left_out is None else np.flatnonzero(~batch.left_out)
        yield chosen_ticks(batch.ticks, kept)


@pytest.fixture(scope="module")
def both_ways(tmp_path_factory):
    path = tmp_path_factory.mktemp("lines") / "ticks.jsonl"

    def both(lines, **named):
        texts = [json.dumps(line).encode() for line in lines]
        path.write_bytes(b"\n".join(texts))
        from_file = sound(read(path, **named))
        assert from_file == sound(on_kafka(texts, Settings(**named)))
        return from_file

    return both


@settings(max_examples=400)
@given(st.lists(LINES, max_size=6), st.sampled_from([None, "America/New_York"]))
@example([FIRST] * 150 + [{"ts": OPEN, "symbol": "A", "bid": 1, "ask": 2}], None)
def test_any_lines_give_the_same_sound_ticks(both_ways, lines, timezone):
    assert both_ways([FIRST, *lines], timezone=timezone)


@pytest.mark.parametrize(
    ("line", "named", "tick"),
    [
        ({"ts": 202503170930, "symbol": "A", "price": 1}, {}, (OPEN, "A", 1, Kind.PRICE)),
        ({"ts": OPEN, "symbol": "A ", "bid": 1, "ask": 2}, {}, (OPEN, "A", 1.5, Kind.PRICE)),
        ({"ts": OPEN, "symbol": "A", "return": log(2)}, {}, (OPEN, "A", log(2), Kind.RETURN)),
        (
            {"ts": "03/04/2025", "symbol": "A", "price": "1,234"},
            {"date_order": "dmy", "decimal": "comma"},
            (at("2025-04-03"), "A", 1.234, Kind.PRICE),
        ),
    ],
)
def test_a_line_among_trades(both_ways, line, named, tick):
    assert both_ways([FIRST, line], **named)[1:] == [tick]


@pytest.mark.parametrize(("day", "clock"), [("2025-03-17", "9:30:00"), (20250317, 93000)])
def test_fields_are_joined(both_ways, day, clock):
    line = {"d": day, "c": clock, "root": "BRK", "class": "B", "price": 1}
    assert both_ways([line], columns="ts=d+c,symbol=root+class") == [(OPEN, "BRK.B", 1, Kind.PRICE)]


@pytest.mark.parametrize("unclear", [{"ts": "03/04/2025"}, {"price": "1,234"}])
def test_where_a_file_stops_to_ask_a_message_is_rejected(both_ways, unclear):
    line = {"ts": OPEN, "symbol": "A", "price": 1} | unclear
    with pytest.raises(IpcaError, match="add --"):
        both_ways([line])
    assert not sound(on_kafka([json.dumps(line).encode()], Settings()))


def test_a_file_of_epoch_milliseconds_from_1976_holds_no_compact_dates(tmp_path):
    days = at("1976-02-01") + 86_400 * 10**9 * np.arange(200)
    (tmp_path / "A.csv").write_text("ts,price\n" + "".join(f"{x // 10**6},1\n" for x in days))
    assert [
        x[0]
        for x in sound(
            read(
                tmp_path / "A.csv",
            )
        )
    ] == days.tolist()


def test_a_heartbeat_in_a_file_is_no_bad_tick(tmp_path):
    (tmp_path / "t.jsonl").write_text(f'{json.dumps(FIRST)}\n{{"ts": {OPEN}, "end": true}}\n')
    reader = read(
        tmp_path / "t.jsonl",
    )
    assert (sum(map(len, reader)), reader.faults[0]) == (1, 0)


EVENTS = [
    {"e": "trade", "size": 100, "own": True, "data": {"side": "B"}},
    {"e": "trade", "size": "2.5", "own": False, "data": {"side": "S"}, "note": "x"},
    {"e": "order", "size": 1000},
    {"e": "book", "price": [[1, 2]], "size": [1]},
]


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("e = 'trade'", [0, 1]),
        ("size > 10", [0, 2]),
        ("e IN ('trade', 'order') AND size < 100.5", [0, 1]),
        ("own", [0]),
        ("own = false", [1]),
        ("data.side <> 'S'", [0]),
        ("note IS NULL AND e LIKE '%r%'", [0, 2]),
    ],
)
def test_where_keeps_the_same_events(both_ways, where, kept):
    lines = [{"ts": OPEN + n, "symbol": "A", "price": 1} | x for n, x in enumerate(EVENTS)]
    assert [tick[0] - OPEN for tick in both_ways(lines, where=where)] == kept


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_where_and_ids_work_on_tables(tmp_path, suffix):
    table = {"ts": [OPEN] * 4, "symbol": ["A"] * 4, "return": [1, 2, 2, 4], "n": [1, 2, 2, 3]}
    path = tmp_path / f"ticks.{suffix}"
    getattr(pl.DataFrame(table | {"Side": list("TTTO")}), f"write_{suffix}")(path)
    reader = read(path, where="side = 'T'", columns="id=n")
    assert [tick[2] for tick in sound(reader)] == [1, 2]
    assert reader.notes[1:] == [
        "--where left out 1 rows.",
        "1 ticks repeat an id, and were dropped.",
    ]
    for where, message in (("side = 'X'", "left out all 4 rows"), ("sid = 'T'", 'no column "sid"')):
        with pytest.raises(IpcaError, match=message):
            list(read(path, where=where))


@pytest.mark.parametrize("where", ["e =", "1 = 1", "size + 1", "size > avg(size)", "a; drop"])
def test_a_condition_that_cannot_serve_is_refused(where):
    with pytest.raises(IpcaError, match="where"):
        MessageDecoder(Settings(where=where))
