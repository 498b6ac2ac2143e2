"""Dask's workers, as an executor for the tasks that read."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from importlib.metadata import version
from typing import NamedTuple

from ipca_stream.core.errors import IpcaError

_PATIENCE = 30  # seconds, for the scheduler and then for its first worker


class Workers(NamedTuple):
    executor: Executor
    threads: int = 16  # the tasks that it runs at once, as far as is known


@contextmanager
def cluster_workers(address: str) -> Iterator[Workers]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise IpcaError("--cluster needs Dask: pip install 'ipca-stream[cluster]'") from None
    try:
        with Client(address, timeout=_PATIENCE, set_as_default=False) as client:
            client.wait_for_workers(1, _PATIENCE)
            theirs = client.run(version, "ipca-stream", on_error="return").values()
            if any(x != version("ipca-stream") for x in theirs):
                raise IpcaError(f"{address}: its workers need ipca-stream {version('ipca-stream')}")
            yield Workers(client.get_executor(pure=False), sum(client.nthreads().values()))
    except KilledWorker:
        raise IpcaError(f"{address}: workers died again and again; give them more memory") from None
    except OSError as error:
        raise IpcaError(f"{address}: no Dask scheduler with a worker answers: {error}") from None
