"""Object storage and a Dask cluster, both real and on loopback."""

import os
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pytest

from ipca_stream import IpcaError, replay
from ipca_stream.core import stores
from ipca_stream.files import gathering, parts
from tests.files.reading import command, days_of_ticks

pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.xdist_group("far")]
TICKS = days_of_ticks()
KEYS = {"AWS_ACCESS_KEY_ID": "AKIAINVENTED", "AWS_SECRET_ACCESS_KEY": "invented-secret"}


@contextmanager
def server(log, ready, *words):
    """Gives the process, and what `ready` finds in its log."""
    with log.open("w") as file:
        process = subprocess.Popen([sys.executable, "-m", *words], stdout=file, stderr=file)
    try:
        deadline = time.monotonic() + 90
        while not (found := re.search(ready, log.read_text())):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        yield process, found[1]
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    import boto3

    log = tmp_path_factory.mktemp("s3") / "log"
    started = server(log, r"Running on (http://\S+)\n", "moto.server", "-H", "127.0.0.1", "-p", "0")
    with started as (_, endpoint), pytest.MonkeyPatch.context() as patch:
        local = {"AWS_ENDPOINT_URL": endpoint, "AWS_REGION": "us-east-1"}
        local |= {"AWS_DEFAULT_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}
        for name, value in (KEYS | local).items():
            patch.setenv(name, value)
        stores._file_system.cache_clear()
        s3 = boto3.client("s3", endpoint_url=endpoint)
        s3.create_bucket(Bucket="desk")
        for (day,), ticks in TICKS.group_by(pl.col("ts").dt.date()):
            s3.put_object(Bucket="desk", Key=f"csv/2024/{day}.csv", Body=ticks.write_csv())
        s3.put_object(Bucket="desk", Key="csv/README.txt", Body="hello")
        TICKS.write_parquet(path := log.with_name("t.parquet"), row_group_size=9000)
        s3.upload_file(path, "desk", "all ticks.parquet")
        yield s3
    stores._file_system.cache_clear()


@pytest.fixture(autouse=True)
def small_parts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gathering, "PART", 200_000)


@pytest.mark.parametrize(
    "path", ["csv", "csv/", "csv/**/*.csv", "csv/*/2024-02-0[5-7].csv", "all ticks.parquet"]
)
def test_paths_folders_and_globs_in_a_bucket_are_read(bucket, path):
    assert replay(f"s3://desk/{path}").equals(replay(TICKS))


def test_outputs_states_and_bars_go_to_a_bucket(bucket):
    command("bars s3://desk/csv/2024/2024-02-05.csv --out s3://desk/kept")
    command("replay s3://desk/kept --out s3://desk/out/{date}.parquet --save-state s3://desk/s")
    assert "2 files were read" in command("bars s3://desk/csv --out s3://desk/kept")
    summary = command(
        "replay s3://desk/kept --load-state s3://desk/s --out s3://desk/out/z.parquet"
    )
    assert "wrote    s3://desk/out/z.parquet" in summary
    keys = [x["Key"] for x in bucket.list_objects_v2(Bucket="desk", Prefix="out/")["Contents"]]
    bodies = (bucket.get_object(Bucket="desk", Key=key)["Body"].read() for key in keys)
    assert pl.concat(map(pl.read_parquet, bodies)).equals(replay(TICKS))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("s3://desk/none*", r"s3://desk/none\*: no such file"),
        ("s3://desk/cs", "s3://desk/cs: no such file"),
        ("s3://desk/csv --out s3://nowhere/r.csv", "s3://nowhere/r.csv: .* no such bucket"),
        ("s3://desk/csv --out s3://desk/csv/2024/2024-02-05.csv", "also an input"),
        ("s3://AKIAINVENTED:invented-secret@desk/csv", "hold no login"),
    ],
)
def test_a_wrong_path_is_named_and_a_login_is_not(bucket, words, cause):
    with pytest.raises(IpcaError, match=cause) as refusal:
        command(f"replay {words}")
    assert not any(key in str(refusal.value) for key in KEYS.values())


@pytest.mark.parametrize("failures", [2, 1000])
def test_a_failed_read_is_tried_again_and_then_named(bucket, failures, monkeypatch):
    from ipca_stream.files.formats import streams

    left, open_native = [failures], streams.open_native

    def failing(path):
        if path.stem == "2024-02-06" and left[0] > 0:
            left[0] -= 1
            raise OSError("connection reset for AKIAINVENTED, Signature=abc123")
        return open_native(path)

    monkeypatch.setattr(streams, "open_native", failing)
    monkeypatch.setattr(parts, "_PAUSES", (0, 0))
    if failures == 2:
        assert replay("s3://desk/csv").equals(replay(TICKS))
        return
    with pytest.raises(IpcaError, match=r"06.csv: cannot be read: .* for …, Signature=…$"):
        replay("s3://desk/csv")


def test_any_executor_may_read():
    TICKS.write_csv("t.csv")
    names = set()
    with ThreadPoolExecutor(3, "mine", lambda: names.add(threading.current_thread().name)) as pool:
        assert replay("t.csv", executor=pool).equals(replay(TICKS))
    assert names


def test_a_cluster_gives_the_same_bits_though_a_worker_is_killed(bucket, monkeypatch):
    want = replay(TICKS)
    quiet = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    scheduler = "distributed.cli.dask_scheduler", "--port", "0", *quiet
    with server(Path("scheduler"), r"Scheduler at: +(\S+)\n", *scheduler) as (_, address):
        worker = "distributed.cli.dask_worker", address, "--nthreads", "1", "--no-nanny", *quiet
        with (
            server(Path("one"), "(Registered to)", *worker) as (doomed, _),
            server(Path("other"), "(Registered to)", *worker),
        ):
            take, taken = gathering._Gathering._take, []

            def take_and_kill(self, task, future):
                if len(taken) == 2:
                    os.kill(doomed.pid, signal.SIGKILL)
                taken.append(task)
                return take(self, task, future)

            monkeypatch.setattr(gathering._Gathering, "_take", take_and_kill)
            monkeypatch.setattr(gathering, "Host", None)  # so nothing can be read here
            command(f"replay s3://desk/csv --cluster {address} --out r.parquet")
            assert doomed.wait() == -signal.SIGKILL and len(taken) > 8
            Path("bad.csv").write_text("ts,symbol,price\n03/04/2025,A,1\n")
            with pytest.raises(IpcaError, match=r"bad.csv line 2: .* --date-order"):
                command(f"replay bad.csv --cluster {address}")
    assert pl.read_parquet("r.parquet").equals(want)
