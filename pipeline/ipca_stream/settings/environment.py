"""Our environment variables, told apart from those that Kubernetes adds.

A pod gets variables for every Service of its namespace. For one named `ipca-stream` or
`ipca-stream-kafka` they look like ours, such as `IPCA_STREAM_PORT=tcp://10.0.0.7:8000`.
"""

import os
import re

_INJECTED = re.compile(
    r"\w+_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?)=.*"
    r"|\w+_PORT=(tcp|udp|sctp)://.*"
)


def is_injected(name: str) -> bool:
    return bool(_INJECTED.fullmatch(f"{name}={os.environ.get(name, '')}"))


def properties_under(prefix: str) -> dict[str, str]:
    """After the prefix, `SASL_PASSWORD` stands for `sasl.password`."""
    return {
        name.removeprefix(prefix).lower().replace("_", "."): value
        for name, value in os.environ.items()
        if name.startswith(prefix) and not is_injected(name)
    }
