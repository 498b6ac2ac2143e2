"""`run`, `publish` and `tail` with a real Schema Registry."""

import base64
import json
import sys
from pathlib import Path

import polars as pl
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from ipca_stream import FactorModel, IpcaError, Settings, replay
from ipca_stream.kafka.consume.schemas import Schemas
from ipca_stream.kafka.inspect.state import committed_state
from ipca_stream.kafka.registry import Registry, RegistryDown
from ipca_stream.kafka.wire.decoding import MessageDecoder
from ipca_stream.kafka.wire.format import FRAME
from ipca_stream.kafka.wire.own_avro import schema_text
from tests.brokers import need_kafka, schema_registry, unique
from tests.kafka.desk import Desk, bars_in, command, frame_of, market, messages_of
from tests.kafka.schemas import record, serializer
from tests.kafka.servers import serving

pytestmark = pytest.mark.xdist_group("registry")
RELEASED = Path(__file__).with_name("released_schemas")


@pytest.fixture(scope="module")
def registry():
    need_kafka()
    with schema_registry() as started:
        yield started


def test_evolving_ticks_of_each_kind_give_a_replays_bars_across_a_crash_and_an_outage(
    broker, registry
):
    frame = frame_of(market().ticks(150)).with_columns(pl.col("ts").dt.truncate("1us"))
    ticks, kinds = frame.cast({"ts": pl.Int64}).to_dicts(), ("avro", "protobuf", "json")
    with Desk(broker, partitions=1) as desk:
        old, new = ([serializer(registry, unique(x), x, late) for x in kinds] for late in (0, 1))
        first = [old[at % 3](tick) for at, tick in enumerate(ticks[:1000])]
        rest = [(old + new)[at % 6](tick) for at, tick in enumerate(ticks[1000:])]
        with desk.worker(schema_registry=registry.url) as watch:
            desk.send(first)
            watch.wait(lambda: watch.ticks("used") == len(first))
            watch.crash()
        registry.script("kill")
        try:
            with desk.worker(schema_registry=registry.url) as watch:
                assert watch.wait(lambda: watch.restores)[0].origin == "kafka"
                desk.send([*rest, {"ts": ticks[-1]["ts"], "end": True}])
                assert "does not answer" in watch.wait(lambda: watch.blocks)[0]
                registry.script("start")
                desk.check(frame)
        finally:
            registry.script("start")
        assert desk.dead_letters() == []


def test_a_schema_that_came_later_does_not_change_a_restore(broker, registry):
    with Desk(broker, partitions=1) as desk:
        write = serializer(registry, desk.input, "avro", False)
        desk.send(map(write, messages_of(market(2).ticks(2))))
        with desk.worker() as watch:
            watch.wait(lambda: watch.ticks("malformed") == 4)
            watch.crash()
        assert b"give --schema-registry" in dict(desk.dead_letters()[0].headers())["detail"]
        assert (
            committed_state(desk.settings(schema_registry=registry.url))[1].engine.open_cells == 0
        )


@pytest.mark.filterwarnings("ignore:The universe is too small")
@pytest.mark.parametrize("output_by", ["bar", "symbol"])
def test_avro_output_holds_all_that_json_does(broker, registry, output_by):
    url, read = registry.url, AvroDeserializer(registry.client())
    with Desk(broker, partitions=2) as desk:
        desk.publish(ticks := market(8, bar=86400 * 10**9).ticks(135), format="avro", registry=url)
        bars = bars_in(replay(frame_of(ticks), bar="1d"))
        outputs = {"json": desk.output, "avro": f"{desk.output}-avro"}
        tables = {x: {"output_topic": y, "output_format": x} for x, y in outputs.items()}
        settings = {
            "schema_registry": url,
            "output_by": output_by,
            "bar": "1d",
            "symbols": market(8).names,
        }
        with desk.worker(universes=tables, **settings) as watch:
            watch.wait(lambda: watch.bars() == 2 * bars)
        for suffix in ("", ".models"):
            plain, packed = (broker.read(topic + suffix) for topic in outputs.values())
            context = SerializationContext(packed[0].topic(), MessageField.VALUE)
            for one, other in zip(plain, packed, strict=True):
                expected, got = json.loads(one.value()), read(other.value(), context)
                assert (got.pop("part", 0), got.pop("parts", 1)) == (0, 1)
                spelled = {
                    "ts": f"{got['ts']:%FT%TZ}",
                    "date": str(got["date"]),
                    "universe": "json",
                }
                for each in (got, expected):
                    each.pop("forced", None)  # which depends on how the partitions were read
                assert got | spelled == expected
        assert FactorModel.from_event(got).k == expected["k"] > 0
        if output_by == "bar":
            flags = f"--brokers={broker.address}", f"--schema-registry={url}", "--start=earliest"
            one, other = (
                command("tail", *flags, "--no-follow", f"--output-topic={x}").stdout
                for x in outputs.values()
            )
            assert other.replace("avro", "json") == one != ""
            desk.admin().delete_topics([state := f"{outputs['avro']}.state.avro"])[state].result()
            with desk.worker(universes={"avro": tables["avro"]}, **settings) as watch:
                assert "has output of universe avro" in watch.refusal()


@pytest.mark.parametrize("released", sorted(RELEASED.glob("*/*.avsc")), ids=lambda x: x.stem)
def test_our_schemas_stay_compatible_both_ways_with_those_released(registry, released):
    client, subject = registry.client(), unique("released")
    client.register_schema(subject, Schema(released.read_text(), "AVRO"))
    client.set_compatibility(subject, "FULL")
    assert client.test_compatibility(subject, Schema(schema_text(released.stem), "AVRO"))
    assert not client.test_compatibility(subject, Schema(json.dumps(record(x="int")), "AVRO"))


def test_a_subject_that_holds_something_else_is_refused_at_the_start(desk, registry):
    client, subject = registry.client(), f"{desk.output}-value"
    client.register_schema(subject, Schema('"int"', "AVRO"))
    client.set_compatibility(subject, "BACKWARD")
    with desk.worker(schema_registry=registry.url, output_format="avro") as watch:
        assert f"refuses our schema for subject {subject} (HTTP 409" in watch.refusal()
    with desk.worker(output_format="avro") as watch:
        assert "give --schema-registry" in watch.refusal()


@pytest.mark.parametrize(
    ("kind", "name", "inner", "outer", "data"),
    [
        (
            "AVRO",
            "Stock",
            json.dumps(record("Stock", name="string")),
            json.dumps(record(ts="long", stock="Stock", price="int")),
            b"\2\2A\6",
        ),
        (
            "PROTOBUF",
            "desk/stock.proto",
            'syntax = "proto3"; message Stock { string name = 1; }',
            'syntax = "proto3"; import "desk/stock.proto";'
            " message Trade { int64 ts = 1; Stock stock = 2; int32 price = 3; }",
            b"\0\x12\3\x0a\1A\x18\3",
        ),
    ],
    ids=["avro", "protobuf"],
)
def test_a_schema_may_refer_to_another(registry, kind, name, inner, outer, data):
    client, subject = registry.client(), unique("stock")
    client.register_schema(subject, Schema(inner, kind))
    number = client.register_schema(
        unique("trade"), Schema(outer, kind, [SchemaReference(name, subject, 1)])
    )
    settings = Settings(schema_registry=registry.url, columns="symbol=stock.name")
    with Registry(settings) as ours:
        (batch,) = MessageDecoder(settings).decode([FRAME.pack(number) + data], ours.schema)
        assert ours.schema(2**31 - 1) is None
    assert (batch.faults, batch.ticks.names, batch.ticks.value.tolist()) == ({}, ["A"], [3])


@pytest.mark.parametrize(
    ("status", "body"),
    [(503, b""), (429, b"{}"), (404, b"<html>"), (401, b"{}"), (200, b"<html>"), (200, b"{}")],
)
def test_no_answer_but_the_registrys_own_denial_makes_a_schema_unknown(status, body):
    answers, reasons = [(status, body)] * 2 + [(200, b'{"schema": "\\"int\\""}')], []
    with serving(lambda _: answers.pop(0)) as url, Registry(Settings(schema_registry=url)) as ours:
        assert Schemas(ours, reasons.append).find(1).text == '"int"'
    assert len(reasons) == 2


def test_an_id_that_a_replica_learns_a_moment_later_is_not_lost(monkeypatch):
    monkeypatch.setattr("ipca_stream.kafka.consume.schemas._REPLICA_LAG", 0)
    answers = [(404, b'{"error_code": 40403}'), (200, b'{"schema": "\\"int\\""}')]
    with serving(lambda _: answers.pop(0)) as url, Registry(Settings(schema_registry=url)) as ours:
        assert Schemas(ours, pytest.fail).find(1)


def test_without_the_extra_the_remedy_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "fastavro", None)
    with pytest.raises(IpcaError, match="needs the extra `registry`"):
        Registry(Settings(schema_registry="http://127.0.0.1:1"))


def test_the_login_comes_from_the_table_the_environment_or_the_url_and_is_never_shown(monkeypatch):
    def answer(request):
        wanted = f"Basic {base64.b64encode(b'desk:secret').decode()}"
        return (200, b"[]") if request.headers["Authorization"] == wanted else (401, b"{}")

    def check(url, **registry):
        settings = Settings(schema_registry=url, registry=registry)
        assert "secret" not in repr(settings)
        with Registry(settings) as ours:
            ours.check()

    with serving(answer) as url:
        check(url, basic={"auth": {"user": {"info": "desk:secret"}}})
        check(url.replace("//", "//desk:secret@"))
        for wrong in (
            url.replace("//", "//nobody:secret@"),
            "desk:secret@host",
            f"{url},a:secret@b",
        ):
            with pytest.raises(IpcaError) as refusal:
                check(wrong)
            assert refusal.type is not RegistryDown
            assert "secret" not in str(refusal.value)
        monkeypatch.setenv("IPCA_STREAM_REGISTRY_BASIC_AUTH_USER_INFO", "desk:secret")
        check(url)
