"""A real broker that imitates managed services: their limits, and their kinds of login."""

import base64
import json
import runpy
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.brokers import SCRIPT, Cluster, cluster

OAUTH = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "OAUTHBEARER"}
TOKEN_FUNCTION = f"{__name__}:token"
ROOT = Path(__file__).parents[2]


def token(config):
    """An unsigned token, which this broker accepts. `config` is how long it lasts, in seconds."""
    expiry = int(time.time()) + int(config or 600)
    parts = {"alg": "none"}, {"sub": "desk", "exp": expiry}
    coded = [base64.urlsafe_b64encode(json.dumps(x).encode()).decode().rstrip("=") for x in parts]
    return ".".join([*coded, ""]), expiry


@dataclass
class Managed:
    plain: Cluster  # for the test's own clients
    oauth: str  # addresses
    tls: str
    keys: Path  # the certificate that both sides show and trust, and its key


@contextmanager
def managed_cluster():
    kafka = runpy.run_path(str(SCRIPT))
    kafka["fetch_jars"]()
    with tempfile.TemporaryDirectory() as folder:
        policy = Path(__file__).with_name("Limits.java")
        subprocess.run(["javac", "-cp", f"{kafka['JARS']}/*", "-d", folder, policy], check=True)
        keys = _keys(Path(folder))
        names = "CLIENT", "CONTROLLER", "OAUTH", "TLS"
        at = {x: f"127.0.0.1:{y}" for x, y in zip(names, kafka["free_ports"](4), strict=True)}
        properties = {
            "listeners": ",".join(f"{name}://{address}" for name, address in at.items()),
            "listener.security.protocol.map": "CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT,"
            "OAUTH:SASL_PLAINTEXT,TLS:SSL",
            "controller.quorum.voters": f"0@{at['CONTROLLER']}",
            "create.topic.policy.class.name": "Limits",
            "message.max.bytes": 1_000_000,
            "transaction.max.timeout.ms": 60_000,
            "connections.max.reauth.ms": 600_000,  # so that a connection ends with its token
            "sasl.enabled.mechanisms": "OAUTHBEARER",
            "listener.name.oauth.oauthbearer.sasl.jaas.config": "org.apache.kafka.common.security"
            '.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";',
            "ssl.client.auth": "required",
            **{f"ssl.{x}store.type": "PEM" for x in ("key", "trust")},
            **{f"ssl.{x}store.location": keys for x in ("key", "trust")},
        }
        settings = [f"{name}={value}" for name, value in properties.items()]
        with cluster(properties=settings, KAFKA_PLUGINS=folder) as started:
            started.address = at["CLIENT"]
            yield Managed(started, at["OAUTH"], at["TLS"], keys)


def _keys(folder):
    key, certificate, both = (folder / f"{name}.pem" for name in ("key", "certificate", "both"))
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=desk"
    flags = "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate
    subprocess.run([*request.split(), *flags], check=True, capture_output=True)
    both.write_text(key.read_text() + certificate.read_text())
    return both
