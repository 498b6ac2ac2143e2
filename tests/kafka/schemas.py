"""Ticks as a desk's own producers would write them, with Confluent's serializers."""

import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from confluent_kafka.schema_registry import Schema as Registered
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.message_factory import GetMessageClass

from ipca_stream.kafka.registry import Schema
from ipca_stream.kafka.wire.proto_files import described

EPOCH = datetime.fromtimestamp(0, UTC)
MICROS = {"type": "long", "logicalType": "timestamp-micros"}
DECIMAL = {"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 20}
PROTO = """syntax = "proto3"; import "google/protobuf/timestamp.proto";
message Trade { google.protobuf.Timestamp ts = 1; string symbol = 2; double price = 3; %s }"""


def record(name="Trade", /, **types):
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    return {"type": "record", "name": name, "fields": fields}


def proto_class(text, name="Trade"):
    return GetMessageClass(described(Schema("PROTOBUF", text)).pool.FindMessageTypeByName(name))


def serializer(registry, topic, kind, evolved):
    """From a tick whose `ts` is in nanoseconds, and whole microseconds, to a message."""
    client, context = registry.client(), SerializationContext(topic, MessageField.VALUE)
    if kind == "protobuf":
        trade = proto_class(PROTO % ("string venue = 4;" * evolved))
        write = ProtobufSerializer(trade, client)

        def shaped(tick):
            seconds, nanos = divmod(tick["ts"], 10**9)
            return trade(**tick | {"ts": {"seconds": seconds, "nanos": nanos}})

    elif kind == "avro":
        schema = record(ts=MICROS, symbol="string", price=DECIMAL if evolved else "double")
        schema["fields"][:0] = [{"name": "venue", "type": "string", "default": "X"}] * evolved
        write = AvroSerializer(client, json.dumps(schema))

        def shaped(tick):
            ts = EPOCH + timedelta(microseconds=tick["ts"] // 1000)
            price = Decimal(repr(tick["price"])) if evolved else tick["price"]
            return tick | {"ts": ts, "price": price}

    else:
        schema = {"title": "Trade", "type": "object", "required": ["ts", "symbol"][: 2 - evolved]}
        schema["$schema"] = "http://json-schema.org/draft-07/schema#"
        write, shaped = JSONSerializer(Registered(json.dumps(schema), "JSON"), client), dict
    return lambda tick: write(shaped(tick), context)
