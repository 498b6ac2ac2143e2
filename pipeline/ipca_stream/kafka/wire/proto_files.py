"""A registry's Protobuf schema as a descriptor.

Confluent's registry gives each file compiled, in base 64. Others give it as it was registered,
which from Java is .proto text.
"""

import base64
import binascii
import subprocess
import sys
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import grpc_tools
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool

from ipca_stream.kafka.registry import Schema

# Files that a schema may import without listing them, each after those that it needs.
_BUILT_IN = {
    "google.protobuf": "any source_context type api descriptor duration empty field_mask struct"
    " timestamp wrappers",
    "google.type": "calendar_period color date datetime dayofweek decimal expr fraction interval"
    " latlng money month phone_number postal_address quaternion timeofday",
    "confluent_kafka.schema_registry.confluent": "meta type.decimal type.variant types.decimal",
}
_OWN = "ipca-stream.proto"


def described(schema: Schema) -> Any:
    """Raises ValueError or TypeError if it is not sound."""
    files = {}
    for package, names in _BUILT_IN.items():
        for name in names.split():
            file = import_module(f"{package}.{name}_pb2").DESCRIPTOR
            files[file.name] = FileDescriptorProto.FromString(file.serialized_pb)
    pool = DescriptorPool()
    for name, text in (*schema.imports, (_OWN, schema.text)):
        if name not in files:
            files[name] = _compiled(text, files.values())
            files[name].name = name
    needed = _with_imports(_OWN, files)
    for name in needed:
        pool.Add(files[name])
    return pool.FindFileByName(_OWN)


def _with_imports(name: str, files: dict[str, Any]) -> dict[str, None]:
    imports = (_with_imports(other, files) for other in files[name].dependency)
    return dict.fromkeys([*(x for each in imports for x in each), name])


def _compiled(text: str, imports: Iterable[Any]) -> Any:
    try:
        return FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
    except binascii.Error:
        pass
    with TemporaryDirectory() as folder:
        Path(folder, _OWN).write_text(text, encoding="utf-8")
        Path(folder, "imports").write_bytes(FileDescriptorSet(file=imports).SerializeToString())
        flags = "-I.", "--descriptor_set_in=imports", "--descriptor_set_out=compiled"
        done = subprocess.run(
            [sys.executable, "-m", f"{grpc_tools.__name__}.protoc", *flags, _OWN],
            cwd=folder,
            capture_output=True,
            text=True,
        )
        if done.returncode < 0:
            raise ChildProcessError(f"protoc was ended by signal {-done.returncode}")
        if done.returncode:
            raise ValueError(done.stderr.strip())
        return FileDescriptorSet.FromString(Path(folder, "compiled").read_bytes()).file[0]
