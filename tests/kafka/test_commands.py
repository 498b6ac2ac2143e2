"""`publish` and `run` as processes."""

import json
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from tests.brokers import QUICK, cluster, need_kafka, unique, until
from tests.kafka.desk import Desk, command, frame_of, market

PASSWORD = "correct-horse-battery"
SECURED = (
    *QUICK,
    "listener.security.protocol.map=CLIENT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
    "sasl.enabled.mechanisms=PLAIN",
    "sasl.mechanism.inter.broker.protocol=PLAIN",
    "listener.name.client.plain.sasl.jaas.config="
    "org.apache.kafka.common.security.plain.PlainLoginModule required"
    f' username="admin" password="admin" user_admin="admin" user_desk="{PASSWORD}";',
    "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users=User:admin;User:ANONYMOUS",
)
SASL = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN"}


def only_line(done):
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    return line


def test_real_ticks_on_six_partitions_equal_a_replay(broker, market_data):
    file = market_data / "ticks_nse_2021.parquet"
    with Desk(broker) as desk:
        desk.input = unique("nse")
        where = f"--brokers={broker.address}", f"--topic={desk.input}"
        done = command("publish", file, *where, "--partitions=6", "--speed=max")
        assert done.returncode == 0, done.stderr
        process = desk.process(bar="1s")

        def shows(metric, value):
            time.sleep(1)  # or the scrapes would take more time than the ticks
            return f'{metric}{{universe="{desk.input}"}} {value}.0' in process.get("/metrics")[1]

        until(lambda: shows("ipca_consumer_lag_messages", 0), 240)
        expected = desk.check(file, bar="1s")
        assert shows("ipca_k", expected["k"][-1])


def test_a_broker_that_does_not_answer_gets_one_line(tmp_path):
    frame_of(market().ticks(1)).write_parquet(file := tmp_path / "ticks.parquet")
    with socket.socket() as unserved, ThreadPoolExecutor() as pool:
        unserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unserved.getsockname()[1]}"
        run = ("run", "--input-topic=a", "--output-topic=b", "--port=0")
        commands = [run, ("publish", file, "--topic=a")]
        for done in pool.map(lambda words: command(*words, f"--brokers={address}"), commands):
            assert only_line(done).startswith(f"error: cannot reach Kafka at {address}")


def test_a_missing_topic_gets_one_line_and_leaves_nothing_behind(desk):
    process = desk.process(input_topic="nowhere")
    assert process.child.wait(120) == 1
    (line,) = process.log.splitlines()
    assert line.startswith("error: there is no topic nowhere")
    assert desk.output not in desk.admin().list_topics(timeout=10).topics


def test_sigterm_and_ctrl_c_commit_and_leave(desk):
    feed = desk.feed(market())
    for number in (signal.SIGTERM, signal.SIGINT):
        before, process = len(desk.bars()), desk.process(log_format="json")
        until(lambda before=before: len(desk.bars()) > before, 180)
        assert process.get("/readyz")[0] == process.get("/healthz")[0] == 200
        assert process.stop(number) == 0
        assert json.loads(process.log.splitlines()[-1])["message"] == "left the group"
        assert desk.cluster.read(desk.state)[-1].key() == b"snapshot/0"
    ticks = feed.finish()
    with desk.worker():
        desk.check(ticks)


@pytest.fixture(scope="module")
def secured():
    need_kafka()
    with cluster(properties=SECURED) as started:
        started.login = SASL | {"sasl.username": "admin", "sasl.password": "admin"}
        yield started


def grant(desk, kind, name, *operations):
    who = ResourcePatternType.PREFIXED, "User:desk", "*"
    rules = [AclBinding(kind, name, *who, each, AclPermissionType.ALLOW) for each in operations]
    for done in desk.admin().create_acls(rules).values():
        done.result()


def test_a_login_with_the_documented_rights_works_and_its_password_stays_secret(secured):
    login = SASL | {"sasl.username": "desk", "sasl.password": PASSWORD}
    read, write = AclOperation.READ, AclOperation.WRITE
    with Desk(secured) as desk:
        desk.publish(ticks := market().ticks(140))
        grant(desk, ResourceType.TOPIC, desk.input, read)
        grant(desk, ResourceType.TOPIC, desk.output, read)
        grant(desk, ResourceType.GROUP, f"ipca-stream.{desk.output}", read)
        with desk.worker(kafka=login | {"sasl.password": f"{PASSWORD}!"}) as watch:
            assert "refused the login" in watch.refusal()
            assert PASSWORD not in watch.refusal()
        with desk.worker(kafka=login) as watch:
            recipe = f"--topic {desk.state} --partitions 1 --config cleanup.policy=compact"
            assert recipe in watch.refusal()
        grant(desk, ResourceType.TOPIC, desk.output, AclOperation.CREATE)
        with desk.worker(kafka=login) as watch:
            assert f"lacks the right Write on {desk.output}, " in watch.refusal()
        grant(desk, ResourceType.TOPIC, desk.output, write)
        with desk.worker(kafka=login) as watch:
            assert f"ids that start with ipca-stream.{desk.output}" in watch.refusal()
            assert not watch.failures  # as a standby would have, it found out before it owned any
        grant(desk, ResourceType.TRANSACTIONAL_ID, f"ipca-stream.{desk.output}", write)

        config = desk.folder / "desk.toml"
        public = SASL | {"sasl.username": "desk", "debug": "conf,security,broker"}
        config.write_text("[kafka]\n" + "".join(f"{x} = '{public[x]}'\n" for x in public))
        process = desk.process({"IPCA_STREAM_KAFKA_SASL_PASSWORD": PASSWORD}, config=config)
        desk.check(frame_of(ticks))
        pages = [process.get(path)[1] for path in ("/metrics", "/live.json", "/readyz")]
        assert process.stop() == 0
        assert "SASL" in process.log
        assert not any(PASSWORD in text for text in (process.log, *pages))
        assert not any(PASSWORD.encode() in x.value() for x in secured.read(desk.state))
