"""Messages in Schema Registry's frame, with the schemas at hand."""

import io
import json
from datetime import date, time
from decimal import Decimal

import fastavro
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ipca_stream import Settings
from ipca_stream.kafka.registry import Schema
from ipca_stream.kafka.wire.decoding import MessageDecoder
from ipca_stream.kafka.wire.format import FRAME
from ipca_stream.ticks.actions import Action
from ipca_stream.ticks.batch import NO_TIME, Kind
from ipca_stream.ticks.verdict import Outcome
from tests.kafka.desk import START
from tests.kafka.schemas import DECIMAL, MICROS, PROTO, proto_class, record

SCHEMAS = {}
TRADE = record(ts="long", symbol=["null", "string"], price=["null", "double"])
NEW_YORK = 4 * 3600 * 10**9  # behind UTC, at START


def frame(schema):
    return FRAME.pack(SCHEMAS.setdefault(schema, len(SCHEMAS) + 1))


def avro(schema, value):
    fastavro.schemaless_writer(data := io.BytesIO(), schema, value)
    return frame(Schema("AVRO", json.dumps(schema))) + data.getvalue()


def proto(text, name="Trade", indexes=b"\0", **fields):
    data = proto_class(text, name)(**fields).SerializeToString()
    return frame(Schema("PROTOBUF", text)) + indexes + data


def trade(symbol="A", price=1.5, ts=START):
    return avro(TRADE, {"ts": ts, "symbol": symbol, "price": price})


def decode(messages, **settings):
    find = {number: schema for schema, number in SCHEMAS.items()}.get
    return list(MessageDecoder(Settings(**settings)).decode(messages, find))


def ticks(messages, **settings):
    """Each as its stamp, symbol and value, or as what else became of it."""
    found, batches = [], decode(messages, **settings)
    assert sum(len(batch.sizes) for batch in batches) == len(messages)
    for batch in batches:
        t = batch.ticks
        assert batch.sizes.sum() == len(t)
        for at, kind in enumerate(np.full(len(t), t.kind)):
            if batch.left_out is not None and batch.left_out[at]:
                found.append(Outcome.LEFT_OUT)
            elif at in batch.faults:
                found.append(batch.faults[at][0])
            elif kind == Kind.HEARTBEAT:
                found.append((t.ts[at], at in batch.ends))
            else:
                found.append((t.ts[at], [*t.names, None][t.symbol[at]], t.value[at]))
    return found


@pytest.mark.parametrize(
    ("logical", "value", "expected"),
    [
        ("timestamp-millis", 86_400_123, 86_400_123 * 10**6),  # as an epoch, it would be seconds
        ("timestamp-micros", START // 1000 + 1, START + 1000),
        ("timestamp-nanos", START + 1, START + 1),
        ("local-timestamp-millis", START // 10**6, START + NEW_YORK),
        ("timestamp-millis", 2**62, NO_TIME),
        ("another", START // 10**6, START),
    ],
)
def test_an_avro_stamp_is_read_by_its_logical_type(logical, value, expected):
    schema = record(
        ts=["null", {"type": "long", "logicalType": logical}], symbol="int", price="int"
    )
    message = avro(schema, {"ts": value, "symbol": 7203, "price": 3})
    assert ticks([message], timezone="America/New_York") == [(expected, "7203", 3.0)]


def test_an_avro_date_and_time_of_day_make_one_stamp():
    day, clock = ({"type": "int", "logicalType": x} for x in ("date", "time-millis"))
    schema = record(day=day, clock=clock, symbol="string", price="double")
    value = {"day": date(2020, 9, 13), "clock": time(12, 27), "symbol": "A", "price": 1}
    assert ticks([avro(schema, value)], columns="ts=day+clock") == [(START, "A", 1)]


@given(st.decimals("0.0001", "1e9", places=4), st.sampled_from(["bytes", "fixed"]))
def test_an_avro_decimal_is_the_float_of_its_digits(price, kind):
    decimal = DECIMAL | {"type": kind, "name": "Price", "size": 16}
    message = avro(
        record(ts="long", symbol="string", price=decimal),
        {"ts": START, "symbol": "A", "price": price},
    )
    assert ticks([message]) == [(START, "A", float(price))]


def test_schemas_that_take_turns_with_json_make_one_batch_in_order():
    renamed = record(venue="string", ts=MICROS, symbol="string", last=DECIMAL)
    renamed["fields"][-1]["aliases"] = ["price"]
    new = avro(renamed, {"venue": "X", "ts": START // 1000, "symbol": "B", "last": Decimal("2.5")})
    plain = json.dumps([{"ts": START, "symbol": x, "price": 3} for x in "CD"]).encode()
    messages = [trade(), new, plain, trade()[:-1], frame(Schema("JSON", "{}")) + plain, new, None]
    a, b, c, d = ((START, *x) for x in zip("ABCD", (1.5, 2.5, 3, 3), strict=True))
    assert ticks(messages * 2) == [a, b, c, d, Outcome.MALFORMED, c, d, b, Outcome.TOMBSTONE] * 2
    assert len(decode(messages * 2)) == 1


def test_a_record_with_only_its_stamp_is_a_heartbeat():
    beat = record("Beat", ts="long", end="boolean")
    messages = [trade(None, None), avro(beat, {"ts": START, "end": True}), trade(None)]
    messages.append(proto(PROTO % "bool end = 9;", ts={"seconds": START // 10**9}, end=True))
    assert ticks(messages) == [(START, False), (START, True), (START, None, 1.5), (START, True)]


def test_a_union_of_events_is_sifted_by_where():
    quote = record("Quote", kind="string", ts="string", depth={"type": "array", "items": "int"})
    side = {"type": "enum", "name": "Side", "symbols": ["BUY", "SELL"]}
    sale = record(ts="long", symbol="string", price=["int", "string"], side=side)
    sold = {"ts": START, "symbol": "A", "price": "1.5", "side": "BUY"}
    other = {"kind": "q", "ts": "", "depth": []}
    messages = [avro([quote, sale], x) for x in (sold, other, sold | {"side": "SELL"})]
    messages += [avro(quote, other), messages[0][:-1]]
    expected = [(START, "A", 1.5), *[Outcome.LEFT_OUT] * 3, Outcome.MALFORMED]
    assert ticks(messages, where="side = 'BUY'") == expected


def test_where_looks_into_an_array_of_conditions():
    text, schema = (
        PROTO % "repeated int32 c = 4;",
        record(ts="long", symbol="string", price="double", c={"type": "array", "items": "int"}),
    )
    sold = [{"symbol": "A", "price": 1, "c": codes} for codes in ([], [1, 37], [12, 2])]
    messages = [avro(schema, x | {"ts": START}) for x in sold]
    messages += [proto(text, ts={"seconds": START // 10**9}, **x) for x in sold]
    expected = [(START, "A", 1), (START, "A", 1), Outcome.LEFT_OUT]
    assert ticks(messages, where=r"c !~ '\b2\b'") == expected * 2


def test_a_record_may_be_a_corporate_action():
    day, text = date(2020, 9, 14), PROTO % "string date = 4; double split = 5; double dividend = 6;"
    schema = record(date={"type": "int", "logicalType": "date"}, symbol="string", split="double")
    messages = [
        avro(schema, {"date": day, "symbol": "A", "split": 2}),
        proto(text, date=str(day), symbol="A", split=2),
        proto(text, date=str(day), symbol="A", split=-2),
        proto(text, ts={"seconds": START // 10**9}, symbol="A", price=1, split=2),
    ]
    assert ticks(messages) == [Outcome.ACTION] * 2 + [Outcome.BAD_ACTION, (START, "A", 1)]
    assert decode(messages)[0].actions == dict.fromkeys([0, 1], Action(day, "A", split=2))


def test_each_item_of_an_array_is_a_tick():
    items = {"type": "array", "items": record("Item", s="string", p="double")}
    text = """syntax = "proto3"; message Item { string s = 1; double p = 2; }
        message Outer { message Trade { int64 ts = 1; repeated Item data = 2; } }"""
    values = [{"ts": START + n, "data": [{"s": "A", "p": n}] * n} for n in (2, 0, 1)]
    expected = [(START + n, "A", n) for n in (2, 2, 1)]
    for messages in (
        [avro(record(ts="long", data=items), x) for x in values],
        [proto(text, "Outer.Trade", bytes([4, 2, 0]), **x) for x in values],
    ):
        found = ticks(messages, columns="symbol=data.s,price=data.p")
        assert [x for x in found if x != (START, False)] == expected  # Protobuf's empty one beats
    whole = avro({"type": "array", "items": TRADE}, [{"ts": START, "symbol": "A", "price": 1}] * 2)
    assert ticks([whole]) == [(START, "A", 1)] * 2


@pytest.mark.parametrize(
    ("file", "kind", "value"),
    [
        ("google/protobuf/wrappers", "google.protobuf.DoubleValue", {"value": 187.23}),
        ("google/type/decimal", "google.type.Decimal", {"value": "187.23"}),
        ("google/type/money", "google.type.Money", {"units": 187, "nanos": 230_000_000}),
        ("confluent/type/decimal", "confluent.type.Decimal", {"value": b"\x49\x23", "scale": 2}),
    ],
)
def test_protobufs_usual_decimals(file, kind, value):
    text = (PROTO % "").replace("double", kind).replace("import", f'import "{file}.proto"; import')
    message = proto(text, ts={"seconds": START // 10**9, "nanos": 1}, symbol="A", price=value)
    assert ticks([message]) == [(START + 1, "A", 187.23)]


def test_in_protobuf_an_unset_price_or_stamp_is_missing_and_a_zero_return_is_not():
    text = """syntax = "proto3"; message Trade { int64 ts = 1; string symbol = 2; double price = 3;
        double bid = 4; double ask = 5; double return = 6; }"""
    values = {"ts": START, "bid": 1, "ask": 2}, {"price": 1}, {"ts": START}
    expected = [(START, "A", 1.5), (NO_TIME, "A", 1), (START, "A", 0)]
    assert ticks([proto(text, symbol="A", **x) for x in values]) == expected


def test_a_value_that_cannot_be_held_costs_only_its_own_message():
    schema = record(ts=DECIMAL | {"scale": 0}, symbol="string", price="double")
    stamps = START + 1, 10**30, START
    messages = [avro(schema, {"ts": Decimal(x), "symbol": "A", "price": 1}) for x in stamps]
    assert ticks(messages) == [(START + 1, "A", 1), Outcome.MALFORMED, (START, "A", 1)]


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (lambda: FRAME.pack(999) + b"x", "has no schema 999"),
        (lambda: trade() + b"x", "bytes are left over"),
        (lambda: avro(record(at="long", px="double"), {"at": 1, "px": 1}), "--columns ts=NAME"),
        (lambda: avro(record(ts="long", symbol="boolean"), {"ts": 1, "symbol": True}), "no part"),
        (lambda: frame(Schema("PROTOBUF", "message {")), "schema cannot be read"),
        (lambda: proto(PROTO % "", indexes=bytes([2, 14])), "names no type"),
        (lambda: trade("x" * (5 << 20)), "over 4 MiB"),
    ],
)
def test_a_fault_is_named(message, words):
    assert words in decode([message()])[0].faults[0][1]


def test_with_no_registry_a_framed_message_is_named_for_what_it_is():
    (batch,) = MessageDecoder(Settings()).decode([FRAME.pack(42) + b"\2"])
    assert "Schema Registry's format, with schema 42; give --schema-registry" in batch.faults[0][1]


def test_damage_never_raises_or_touches_a_neighbour():
    sound = [trade(), proto(PROTO % "", ts={"seconds": START // 10**9}, symbol="A", price=1.5)]
    chance, messages = np.random.default_rng(0), []
    for message in sound * 500:
        damaged = bytearray(message[: chance.integers(FRAME.size + 1, len(message) + 9)])
        damaged[chance.integers(FRAME.size, len(damaged))] = chance.integers(256)
        messages += [bytes(damaged), message]
    assert ticks(messages)[1::2] == [(START, "A", 1.5)] * 1000
