"""The Avro that we write, under the schemas in `schemas/`.

A field that is added to one needs a default, so that each release reads what the others wrote.
"""

import json
from collections.abc import Callable, Mapping
from importlib.resources import files
from io import BytesIO
from typing import Any

import fastavro

from ipca_stream.kafka.wire.format import FRAME

Register = Callable[[str, str], int]  # gives the id of a schema, for a topic


def schema_text(name: str) -> str:
    return files("ipca_stream.kafka.wire").joinpath("schemas", f"{name}.avsc").read_text()


def avro_writer(name: str, topic: str, register: Register) -> Callable[[Mapping[str, Any]], bytes]:
    frame = FRAME.pack(register(topic, text := schema_text(name)))
    schema = fastavro.parse_schema(json.loads(text))

    def write(message: Mapping[str, Any]) -> bytes:
        data = BytesIO()
        fastavro.schemaless_writer(data, schema, message)
        return frame + data.getvalue()

    return write


def avro_reader(text: str) -> Callable[[bytes], Any]:
    schema = fastavro.parse_schema(json.loads(text))
    return lambda message: fastavro.schemaless_reader(BytesIO(message[FRAME.size :]), schema)
