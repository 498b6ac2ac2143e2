"""The image, as a pod would run it: with a Service's variables, and nothing to compile."""

import io
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress

from tests.brokers import cluster, unique, until
from tests.kafka.desk import Desk, frame_of, market, rows_of, tick

SERVICES = {
    "IPCA_STREAM_PORT": "tcp://127.0.0.1:8000",
    "IPCA_STREAM_KAFKA_PORT": "tcp://127.0.0.1:9092",
    "IPCA_STREAM_KAFKA_SERVICE_HOST": "127.0.0.1",
}


@contextmanager
def container(options):
    name = unique("ipca-stream")
    subprocess.run(
        ["buildah", "from", *options, "--name", name, "localhost/ipca-stream"], check=True
    )
    try:
        yield name
    finally:
        subprocess.run(["buildah", "rm", name], check=True)


def is_ready(port):
    with suppress(OSError):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(f"http://127.0.0.1:{port}/readyz", timeout=5).status == 200


def work(brokers, name, user):
    """numba prints what it loads from its cache, and as root what it had to add."""
    with Desk(brokers, partitions=1) as desk, socket.create_server(("127.0.0.1", 0)) as free:
        port, frame, data = free.getsockname()[1], frame_of(market().ticks(200)), io.BytesIO()
        free.close()
        frame.with_columns(frame["ts"].dt.convert_time_zone("US/Eastern")).write_ipc_stream(data)
        variables = SERVICES | {"NUMBA_DEBUG_CACHE": "1", "PYTHONUNBUFFERED": "1"}
        flags = [f"--{x.replace('_', '-')}={y}" for x, y in desk.values(port=port).items()]
        command = ["buildah", "run", "--network=host", f"--user={user}"]
        command += [f"--env={x}={y}" for x, y in variables.items()]
        # It stops once its input closes, as buildah would not pass a signal on.
        script = 'ipca-stream run --host=127.0.0.1 "$@" & read _; kill $!; wait $!'
        log, began = desk.folder / "log", time.monotonic()
        with (
            log.open("w") as file,
            subprocess.Popen(
                [*command, name, "--", "sh", "-c", script, "sh", *flags],
                stdin=subprocess.PIPE,
                stdout=file,
            ) as worker,
        ):
            until(lambda: is_ready(port))
            seconds = time.monotonic() - began
            desk.send([data.getvalue(), tick(200 * 60 - 1e-9, end=True)])
            until(lambda: len(desk.bars()) == 200)
        assert worker.returncode == 0
        assert rows_of(desk.bars())["k"][-1] == 3
        assert desk.dead_letters() == []
        loaded, saved = (log.read_text().count(f"data {x}") for x in ("loaded", "saved"))
        assert loaded and not saved, log.read_text()
    print(f"as user {user}: ready in {seconds:.1f} s; {loaded} kernels loaded, and none compiled")


def main(options):
    build = ["buildah", "build", *options, "-f", "docker/Dockerfile", "-t", "ipca-stream", "."]
    subprocess.run(build, check=True)
    with container(options) as name, cluster() as brokers:
        for user in (10001, 0):
            work(brokers, name, user)


if __name__ == "__main__":
    main(sys.argv[1:])
