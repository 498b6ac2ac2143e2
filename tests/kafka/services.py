"""Trials at full size on Schema Registry, managed Kafka and a CPU quota, for scripts/chaos."""

import json
import re
import signal
import time
from threading import Event

import polars as pl
from confluent_kafka import Producer, murmur2

from ipca_stream import FactorModel
from ipca_stream.market.simulator import SimulatedMarket
from tests.brokers import schema_registry, until
from tests.kafka.desk import START, Desk, bars_in, frame_of
from tests.kafka.managed import OAUTH, ROOT, TOKEN_FUNCTION
from tests.kafka.schemas import serializer
from tests.kafka.trials import RUNNING, SHORT_SESSION


def registry(cluster, file, kind):
    """Real ticks whose schema evolves halfway. The owner is killed, and then the registry."""
    frame = pl.read_parquet(file, columns=["ts", "symbol", "price"]).sort("ts", maintain_order=True)
    ticks = frame.with_columns(pl.col("ts").dt.epoch("ns")).to_dicts()
    with schema_registry() as schemas, Desk(cluster) as desk:
        old, new = (serializer(schemas, desk.input, kind, evolved) for evolved in (False, True))
        half = len(ticks) // 2
        values = [(old if at < half or at % 2 else new)(tick) for at, tick in enumerate(ticks)]
        producer = Producer(
            cluster.client(**{"enable.idempotence": True, "queue.buffering.max.messages": 0})
        )

        def send(start, end):
            for tick, value in zip(ticks[start:end], values[start:end], strict=True):
                key = tick["symbol"].encode()
                producer.produce(desk.input, value, key, murmur2(key, 3))
            assert producer.flush(120) == 0

        settings = {"schema_registry": schemas.url, "bar": "1s", "idle_after": "1h"}
        send(0, half)
        first = desk.process(SHORT_SESSION, **settings)
        until(desk.bars)
        first.kill()
        schemas.script("kill")
        before = len(desk.bars())
        send(half, len(ticks))
        for partition in range(3):
            desk.send([{"ts": ticks[-1]["ts"], "end": True}], partition)
        second = desk.process(SHORT_SESSION, **settings)
        second.says("(?s)restored in.*waiting, as the schema registry")
        time.sleep(5)
        probes = second.get("/healthz")[0], *second.get("/readyz")
        assert probes[:2] == (200, 503) and "schema registry" in probes[2], probes
        schemas.script("start")
        until(lambda: re.search(r"lag_messages\S* 0.0", second.get("/metrics")[1]), 300)
        bars = bars_in(desk.check(frame, bar="1s"))
        assert desk.dead_letters() == []
    return {"ticks": len(ticks), "bars": bars, "bars before the kill": before, "dead letters": 0}


def ten_thousand_symbols(managed, service):
    """Default settings, with MSK's kind of login there, and a kill after the first model."""
    environment, login = {}, {}
    if service == "msk":
        environment = {f"IPCA_STREAM_KAFKA_{x.upper().replace('.', '_')}": OAUTH[x] for x in OAUTH}
        environment["PYTHONPATH"] = str(ROOT)
        login = {"brokers": managed.oauth, "oauth_function": TOKEN_FUNCTION}
    source = SimulatedMarket(10_000, 20, start=START)
    batches = source.ticks(140), source.ticks(60)
    with Desk(managed.plain, stem=service) as desk:
        models = f"{desk.output}.models"
        desk.publish(batches[0], format="arrow")
        first = desk.process(environment, **login)
        first.says(RUNNING)
        until(lambda: managed.plain.read(models))
        first.kill()
        desk.publish(batches[1], format="arrow")
        second = desk.process(environment, **login)
        expected = desk.check(frame_of(*batches))
        peak = second.resident_mib()
        assert second.stop() == 0, second.log
        events, bars = [x.value() for x in managed.plain.read(models)], desk.bars()
        parts = json.loads(events[-1]).get("parts", 1)
        model = FactorModel.from_event(events[-parts:])
        assert len(model.symbols) == 10_000
    largest = max(map(len, [*events, *(x.value() for x in bars)]))
    seen = {"bars": bars_in(expected), "their messages": len(bars), "parts of a model": parts}
    return seen | {"k": model.k, "largest message": largest, "MiB": peak}


def starved(cluster):
    """A worker that has yet to compile gets a fifth of a core, in slices, as a quota gives it."""
    answers, slowest = {}, 0.0
    with Desk(cluster) as desk:
        process = desk.process({"NUMBA_CACHE_DIR": str(desk.folder)})
        desk.callback((done := Event()).set)

        def throttle():
            while not done.wait(0.02):
                process.child.send_signal(signal.SIGSTOP)
                time.sleep(0.08)
                process.child.send_signal(signal.SIGCONT)

        desk.pool.submit(throttle)
        process.get("/healthz")
        began = time.monotonic()
        while "ok" not in answers:
            assert process.child.poll() is None, process.log
            asked = time.monotonic()
            assert process.get("/healthz")[0] == 200
            slowest = max(slowest, time.monotonic() - asked)
            answers.setdefault(process.get("/readyz")[1].strip(), round(time.monotonic() - began))
            time.sleep(1)
    assert any("compiling" in x for x in answers) and not any("broker" in x for x in answers)
    return {"/readyz, from which second": answers, "slowest /healthz": round(slowest, 1)}
