import json
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ipca_stream import Settings
from ipca_stream.kafka.wire.decoding import MessageDecoder
from ipca_stream.kafka.wire.format import Batch
from ipca_stream.ticks.batch import NO_TIME, Kind, SharedNames, Ticks
from ipca_stream.ticks.verdict import OUTCOMES, Outcome

ZSTD = partial(pa.ipc.new_stream, options=pa.ipc.IpcWriteOptions(compression="zstd"))
NOON = 1_704_196_800 * 10**9  # 2024-01-02 12:00 UTC
STAMPS = [
    (1_704_196_800, NOON),
    (1_704_196_800_123, NOON + 123_000_000),
    (1_704_196_800_123_456, NOON + 123_456_000),
    (NOON + 1, NOON + 1),
    (1_704_196_800.25, NOON + 250_000_000),
    ("1704196800000000001", NOON + 1),
    ("1704196800.5", NOON + 500_000_000),
    ("2024-01-02T12:00:00Z", NOON),
    ("2024-01-02t12:00:00z", NOON),
    ("2024-01-02 17:30:00+05:30", NOON),
    ("2024-01-02T11:59:59.999999999Z", NOON - 1),
    ("2024-01-02T12:00:00", NOON),
    (202401021200, NOON),
    ("20240102120000", NOON),
    ("02.01.2024 12:00", NOON),
    ("01/13/2024 12:00", NOON + 11 * 86_400 * 10**9),
    ("13/01/2024 12:00", NOON + 11 * 86_400 * 10**9),
    *((unclear, NO_TIME) for unclear in ("01/02/2024 12:00", "2024-01-02 12:00 IST", 202413021200)),
    *((bad, NO_TIME) for bad in (None, 0, -5, 1e300, "", "noon", "9999-01-01T00:00:00Z", "9" * 19)),
]


def decode(*messages, **settings):
    raw = [x if x is None or isinstance(x, bytes) else json.dumps(x).encode() for x in messages]
    return joined(list(MessageDecoder(Settings().updated(settings)).decode(raw)))


def joined(parts):
    shared = SharedNames()
    pieces = [shared.adopt(part.ticks) for part in parts]
    columns = [(x.ts, x.symbol, x.value, np.full(len(x), x.kind, np.uint8)) for x in pieces]
    ts, symbol, value, kind = map(np.concatenate, zip(*columns, strict=True))
    whole = Batch(
        Ticks(ts, symbol, shared.names, value, kind), np.concatenate([x.sizes for x in parts])
    )
    for start, part in zip(np.cumsum([0, *map(len, pieces)]), parts, strict=False):
        whole.faults |= {start + place: fault for place, fault in part.faults.items()}
        whole.ends |= {start + place for place in part.ends}
    return whole


def rows(batch):
    ticks = batch.ticks
    names = [ticks.names[place] if place >= 0 else None for place in ticks.symbol]
    values = [None if np.isnan(value) else value for value in ticks.value]
    kinds = map(Kind, np.full(len(ticks), ticks.kind))
    return list(zip(ticks.ts.tolist(), names, values, kinds, strict=True))


def arrow(writer=pa.ipc.new_stream, **columns):
    table, sink = pa.table(columns), pa.BufferOutputStream()
    with writer(sink, table.schema) as opened:
        opened.write_table(table, max_chunksize=2)
    return sink.getvalue().to_pybytes()


@given(st.lists(st.sampled_from(STAMPS), min_size=1, max_size=6))
def test_a_stamp_reads_the_same_whatever_its_neighbours(chosen):
    batch = decode(*({"ts": stamp, "symbol": "A", "price": 1} for stamp, _ in chosen))
    assert batch.ticks.ts.tolist() == [wanted for _, wanted in chosen]


@pytest.mark.parametrize(("stamp", "wanted"), STAMPS)
def test_each_spelling_of_a_stamp(stamp, wanted):
    assert decode({"ts": stamp, "symbol": "A", "price": 1}).ticks.ts.tolist() == [wanted]


def test_a_local_time_that_came_twice_or_never_is_no_stamp():
    clock = [datetime(2024, 1, 2, 7), datetime(2024, 11, 3, 1, 30), datetime(2024, 3, 10, 2, 30)]
    texts = [{"ts": time.isoformat(), "symbol": "A", "price": 1} for time in clock]
    batch = decode(texts, arrow(ts=clock, symbol=["A"] * 3), timezone="America/New_York")
    assert batch.ticks.ts.tolist() == [NOON, NO_TIME, NO_TIME] * 2


def test_a_quote_or_a_return_may_stand_for_the_price():
    values = [{"price": "2.5"}, {"bid": 2, "ask": "3"}, {"return": -0.5}, {"bid": 2}]
    assert rows(decode(*({"ts": NOON, "symbol": 7203} | value for value in values))) == [
        (NOON, "7203", 2.5, Kind.PRICE),
        (NOON, "7203", 2.5, Kind.PRICE),
        (NOON, "7203", -0.5, Kind.RETURN),
        (NOON, "7203", None, Kind.PRICE),
    ]


def test_columns_reach_into_nested_fields_and_set_other_values_aside():
    columns = "ts=data.T,symbol=data.id.s,return=r"
    data = {"T": NOON, "id": {"s": "É"}}
    messages = {"data": data, "r": "0.5", "price": 9}, arrow(data=[data], r=[0.5], price=[9])
    assert rows(decode(*messages, columns=columns)) == [(NOON, "É", 0.5, Kind.RETURN)] * 2
    assert decode({"data": {"T": NOON}, "end": True}, columns=columns).ends == {0}


def test_only_a_stamp_alone_is_a_heartbeat():
    misnamed = {"ts": NOON, "s": "A", "p": 1}
    batch = decode({"ts": NOON}, misnamed, [misnamed, {"ts": NOON, "end": True}])
    assert [kind == Kind.HEARTBEAT for kind in batch.ticks.kind] == [True, False, False, True]
    assert batch.ends == {3}


def test_one_bad_tick_spares_the_rest_of_its_array():
    sound = {"ts": NOON, "symbol": "A", "price": 1}
    batch = decode(sound, [], [sound, sound | {"price": True}, sound], None, b"[{")
    assert batch.sizes.tolist() == [1, 0, 3, 1, 1]
    reasons = {place: OUTCOMES[reason] for place, (reason, _) in batch.faults.items()}
    assert reasons == {2: "wrong_type", 4: "tombstone", 5: "malformed"}
    assert rows(batch)[3] == (NOON, "A", 1, Kind.PRICE)


@pytest.mark.parametrize(
    "columns",
    [
        {},
        {"writer": pa.ipc.new_file},
        {"ts": pa.array([NOON // 10**6, None, NOON // 10**6], pa.timestamp("ms", "Asia/Tokyo"))},
        {"ts": [datetime(2024, 1, 2, 12, tzinfo=UTC).isoformat(), None, str(NOON)]},
        {"ts": [NOON / 1e9, None, NOON / 1e9]},
        {"symbol": pa.array(["A", "B", None]).dictionary_encode()},
        {"symbol": pa.array(["A", "B", None], pa.string_view())},
        {"price": [Decimal("187.23"), None, Decimal(2)]},
        {"price": ["187.23", None, "2"]},
    ],
)
def test_arrow_batches_of_any_usual_types(columns):
    plain = {"ts": [NOON, None, NOON], "symbol": ["A", "B", None], "price": [187.23, None, 2]}
    assert [row[:3] for row in rows(decode(arrow(**plain | columns)))] == [
        (NOON, "A", 187.23),
        (NO_TIME, "B", None),
        (NOON, None, 2),
    ]


def test_an_arrow_date_is_its_midnight():
    batch = decode(arrow(ts=[date(2024, 1, 2)], symbol=["A"], price=[1]))
    assert batch.ticks.ts.tolist() == [NOON - 12 * 3600 * 10**9]


def test_an_arrow_batch_without_a_column_says_how_to_name_it():
    (fault,) = decode(arrow(ts=[NOON], ticker=["A"], price=[1])).faults.values()
    assert fault == (Outcome.WRONG_TYPE, "no column symbol; name it with --columns symbol=NAME")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["ts", "symbol", "price", "bid", "ask", "end"]), inner)
    ),
)
BATCH = arrow(ts=[NOON] * 3, symbol=["A", "B", "C"], price=[1.0, 2.0, 3.0])
CUT_SHORT = st.integers(0, len(BATCH)).map(lambda length: BATCH[:length])


@given(st.lists(JSON | st.binary(max_size=9) | CUT_SHORT, min_size=1, max_size=8))
def test_any_messages_decode_together_as_they_do_alone(messages):
    together = decode(*messages)
    assert rows(together) == [row for message in messages for row in rows(decode(message))]
    assert together.sizes.sum() == len(together.ticks)


def test_nan_in_an_array_costs_only_its_own_tick():
    sound = {"ts": NOON, "symbol": "NaN", "price": 1}
    batch = decode([sound, sound | {"price": np.nan}, sound | {"price": np.inf}, sound])
    assert [row[1:3] for row in rows(batch)] == [("NaN", x) for x in (1, None, np.inf, 1)]


def by_polars(rows, write, compression):
    frame = pl.select(ts=pl.repeat(NOON, rows), symbol=pl.lit("A"), price=1.0)
    return getattr(frame, write)(None, compression=compression).getvalue()


@pytest.mark.parametrize("write", ["write_ipc", "write_ipc_stream"])
@pytest.mark.parametrize("compression", ["uncompressed", "zstd", "lz4"])
def test_polars_batches_are_read_up_to_the_limit(write, compression):
    assert rows(decode(by_polars(2, write, compression))) == [(NOON, "A", 1, Kind.PRICE)] * 2
    assert decode(by_polars(1_000_001, write, compression)).faults[0][0] == Outcome.TOO_LARGE


@pytest.mark.parametrize(
    "message",
    [
        lambda: arrow(ZSTD, ts=[NOON], symbol=["A"], note=["x" * (65 << 20)]),
        lambda: arrow(ZSTD, ts=[NOON], symbol=pa.array(["x" * (65 << 20)]).dictionary_encode()),
        lambda: arrow(
            ts=pa.DictionaryArray.from_arrays([0] * 99, ["1" * 10**6]), symbol=["A"] * 99
        ),
        lambda: b"[" + b"1," * 1_000_001 + b"1]",
        lambda: b" " * (17 << 20),
    ],
)
def test_a_message_past_the_limits_is_refused(message):
    assert decode(message()).faults[0][0] == Outcome.TOO_LARGE


@pytest.mark.parametrize("zone", ["US/Eastern", "Not/In_This_Machines_Database"])
def test_an_arrow_instant_needs_no_zone_database(zone):
    stamps = pa.array([1_600_000_000_000_001]).view(pa.timestamp("us", zone))
    table, sink = pa.table({"ts": stamps, "symbol": ["A"], "price": [1.0]}), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write(table)
    (batch,) = MessageDecoder(Settings()).decode([sink.getvalue().to_pybytes()])
    assert (batch.faults, batch.ticks.ts.tolist()) == ({}, [1_600_000_000_000_001_000])
