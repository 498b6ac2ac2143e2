"""Our environment variables, told apart from those that Kubernetes adds.

A pod gets variables for every Service of its namespace. For one named `ipca-stream` or
`ipca-stream-kafka` they look like ours, such as `IPCA_STREAM_PORT=tcp://10.0.0.7:8000`.
"""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

_INJECTED = re.compile(
    r"\w+_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?)=.*"
    r"|\w+_PORT=(tcp|udp|sctp)://.*"
)


def is_injected(name: str) -> bool:
    return bool(_INJECTED.fullmatch(f"{name}={os.environ.get(name, '')}"))


def client_properties(table: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    """Those of a TOML table, under the environment's: PREFIX_SASL_PASSWORD is `sasl.password`."""
    return dict(_flattened(table)) | {
        name.removeprefix(prefix).lower().replace("_", "."): value
        for name, value in os.environ.items()
        if name.startswith(prefix) and not is_injected(name)
    }


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads `sasl.password = …` as a table within a table."""
    for name, value in table.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, ",".join(map(str, value)) if isinstance(value, list) else value
