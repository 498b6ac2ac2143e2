"""Managed Kafka: the topic settings that it refuses, its message limit, and its logins."""

import base64
import json
import shutil
import time

import pytest
from confluent_kafka import Producer

from ipca_stream import FactorModel, IpcaError, Settings
from ipca_stream.kafka import topics
from ipca_stream.kafka.clients import connect, make
from ipca_stream.kafka.tokens import token_source
from ipca_stream.kafka.universes import universes_of
from tests.brokers import need_kafka
from tests.conftest import need
from tests.kafka.desk import Desk, command, frame_of, market
from tests.kafka.managed import OAUTH, TOKEN_FUNCTION, managed_cluster, token
from tests.kafka.servers import serving

pytestmark = pytest.mark.xdist_group("managed")


@pytest.fixture(scope="module")
def managed():
    need_kafka()
    need(shutil.which("javac") and shutil.which("openssl"), "it needs a JDK and OpenSSL")
    with managed_cluster() as started:
        yield started


@pytest.mark.parametrize(
    ("service", "limit"),
    [("own", 32 << 20), ("confluent", 8 << 20), ("msk", 8 << 20), ("strict", 1_000_000)],
)
def test_topics_get_the_best_settings_that_a_service_grants(managed, service, limit):
    with Desk(managed.plain, 1, service) as desk:
        (universe,) = universes_of(desk.settings())
        topics.create_own(desk.admin(), universe)
        assert topics.checked(desk.admin(), universe).limits[universe.models] == limit


def test_what_is_too_large_for_its_topic_goes_in_compressed_parts(broker):
    with Desk(broker, 1) as desk:
        models, small = f"{desk.output}.models", {"max.message.bytes": "5000"}
        broker.topic(name=desk.state, **small, **{"cleanup.policy": "compact"})
        for name in (desk.output, models):
            broker.topic(name=name, **small)
        desk.publish(ticks := market(60).ticks(140))
        with desk.worker() as watch:
            watch.wait(lambda: watch.bars() == 140)
            watch.crash()
        with desk.worker() as second:
            assert second.wait(lambda: second.restores)[0].model.number == 1
        desk.check(frame_of(ticks))
        assert [json.loads(x.value())["part"] for x in desk.bars()[-2:]] == [0, 1]
        parts = [x.value() for x in broker.read(models)]
        (event,) = (x for commit in watch.commits for y in commit.outputs for x in y.events)
        assert FactorModel.from_event(parts).to_event() == event.model.to_event()
        with pytest.raises(IpcaError, match=f"came in {len(parts)} part"):
            FactorModel.from_event(parts[0])
        where = f"--brokers={broker.address}", f"--output-topic={desk.output}", "--format=json"
        shown = command("tail", "models", *where, "--start=earliest", "--no-follow").stdout
        assert json.loads(shown)["symbols"] == 60
        stored = sum(x.stat().st_size for x in broker.files(f"{desk.output}-0"))
        assert 0 < stored < 0.6 * sum(len(x.value()) for x in desk.bars())


def works(managed, seconds=0, **login):
    with Desk(managed.plain, 1, "msk") as desk, desk.worker(**login) as watch:
        time.sleep(seconds)
        desk.publish(market().ticks(3))
        watch.wait(lambda: watch.bars() == 3)


def test_a_function_gives_the_tokens_and_is_asked_again_before_they_expire(managed):
    kafka = OAUTH | {"sasl.oauthbearer.config": "7"}
    works(managed, 8, brokers=managed.oauth, kafka=kafka, oauth_function=TOKEN_FUNCTION)


def test_oidc(managed):
    def answer(request):
        assert request.headers["Authorization"] == f"Basic {base64.b64encode(b'a:b').decode()}"
        return 200, json.dumps({"access_token": token(None)[0]}).encode()

    with serving(answer) as url:
        oidc = {"method": "oidc", "client.id": "a", "client.secret": "b", "token.endpoint.url": url}
        works(managed, brokers=managed.oauth, kafka=OAUTH | {"sasl.oauthbearer": oidc})


def test_mutual_tls(managed):
    files = dict.fromkeys(
        ("ca.location", "certificate.location", "key.location"), str(managed.keys)
    )
    works(managed, brokers=managed.tls, kafka={"security.protocol": "SSL", "ssl": files})


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ({"session.timeout.ms": 1000}, "group.min.session.timeout.ms"),
        ({"transaction.timeout.ms": 90_000}, "transaction.max.timeout.ms"),
    ],
)
def test_a_refused_timeout_names_the_setting(managed, given, advice):
    with Desk(managed.plain, 1) as desk, desk.worker(kafka=given) as watch:
        assert advice in watch.refusal()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nowhere:token", "on PYTHONPATH"),
        ("builtins:print", "must return a token"),
        ("builtins:int", "failed: TypeError"),
    ],
)
def test_a_bad_token_function_is_named_at_once(name, message):
    with pytest.raises(IpcaError, match=message):
        connect(Settings(brokers="127.0.0.1:1", kafka=OAUTH, oauth_function=name))


@pytest.mark.parametrize("expiry", [1e9, 2e12, None])
def test_an_expiry_that_is_past_or_in_milliseconds_is_refused_without_the_token(expiry):
    with pytest.raises(IpcaError, match="in epoch seconds") as refusal:
        token_source("builtins:tuple")(["secret", expiry])
    assert "secret" not in str(refusal.value)


def test_kerberos_needs_another_build():
    with pytest.raises(IpcaError, match="librdkafka that has Kerberos"):
        make(Producer, Settings(brokers="127.0.0.1:1", kafka={"security.protocol": "SASL_SSL"}), {})
