"""The files under docker/, run with the real programs wherever that needs no Docker engine."""

import json
import math
import os
import re
import shutil
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml

from ipca_stream.monitor.condition import State
from tests.brokers import until
from tests.conftest import need
from tests.monitor.support import COMMAND, get, program, series

DOCKER = Path(__file__).parents[2] / "docker"
SERVICES = yaml.safe_load((DOCKER / "compose.yaml").read_text())["services"]
DASHBOARD = json.loads((DOCKER / "grafana/dashboard.json").read_text(encoding="utf-8"))
ALERTS = yaml.safe_load((DOCKER / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]


class Stack(ExitStack):
    """The feed, the workers and Prometheus, with only their addresses changed."""

    def __init__(self, broker, folder):
        super().__init__()
        self._broker, self._folder = broker, folder

    def start(self):
        self._service("feed")
        with self._broker.consumer() as consumer:
            until(lambda: "ticks" in consumer.list_topics(timeout=30).topics)
        self.workers = {name: self._service(name) for name in ("worker-1", "worker-2")}
        self.urls = {name: self._said(name, r"http://127\.0\.0\.1:\d+") for name in self.workers}
        config = yaml.safe_load((DOCKER / "prometheus/prometheus.yml").read_text())
        (targets,) = config["scrape_configs"][0]["static_configs"]
        urls = [self.urls[target.removesuffix(":8000")] for target in targets["targets"]]
        targets["targets"] = [url.removeprefix("http://") for url in urls]
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        (self._folder / "prometheus.yml").write_text(yaml.dump(config))
        shutil.copy(DOCKER / "prometheus/alerts.yml", self._folder)
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        self._run("prometheus", [program("prometheus"), *flags, "--web.listen-address=127.0.0.1:0"])
        self._prometheus = self._said("prometheus", r'(?<="Listening on" address=)\S+')

    def ask(self, path, **query):
        status, body = get(f"http://{self._prometheus}/api/v1/{path}?{urlencode(query)}")
        assert status in (200, 503), body
        return json.loads(body)["data"] if status == 200 else None

    def values(self, query):
        data = self.ask("query", query=query)
        found = [float(each["value"][1]) for each in data["result"]] if data else []
        return [value for value in found if math.isfinite(value)]

    def unanswered(self, queries):
        """Those that stay empty. A rate needs two scrapes with some work between them."""
        queries, deadline = list(queries), time.monotonic() + 60
        while (
            queries := [x for x in queries if not self.values(x)]
        ) and time.monotonic() < deadline:
            time.sleep(0.5)
        return queries

    def _service(self, name):
        addresses = {"IPCA_STREAM_BROKERS": self._broker.address, "IPCA_STREAM_PORT": "0"}
        service = SERVICES[name]
        return self._run(name, COMMAND + service["command"], service["environment"] | addresses)

    def _run(self, name, command, environment=None):
        log = self.enter_context((self._folder / f"{name}.log").open("w"))
        environment = os.environ | (environment or {})
        child = subprocess.Popen(command, stdout=log, stderr=log, env=environment, cwd=self._folder)
        self.enter_context(child)
        self.callback(child.kill)
        return child

    def _said(self, name, pattern):
        return until(lambda: re.search(pattern, (self._folder / f"{name}.log").read_text()))[0]


@pytest.fixture(scope="module")
def stack(broker, tmp_path_factory):
    with Stack(broker, tmp_path_factory.mktemp("stack")) as started:
        started.start()
        until(lambda: started.values("ipca_comovement_ratio > 0"), 180)
        yield started


def test_compose_accepts_the_stack_and_binds_every_port_to_loopback():
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    there = shutil.which(compose[0]) and not subprocess.run([*compose, "version"]).returncode
    need(there, "Docker Compose is not installed")
    command = [*compose, "-f", DOCKER / "compose.yaml", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(command))["services"].values()
    assert {port["host_ip"] for x in services for port in x.get("ports", [])} == {"127.0.0.1"}
    mounts = [mount for x in services for mount in x.get("volumes", []) if mount["type"] == "bind"]
    assert mounts
    assert all(Path(mount["source"]).exists() for mount in mounts)


def test_every_alert_fires_when_it_should_and_says_what_to_do():
    cases = Path(__file__).with_name("alerts.yml")
    subprocess.run([program("promtool"), "test", "rules", cases], check=True)
    for rule in ALERTS:
        assert f"alertname: {rule['alert']}" in cases.read_text()
        assert rule["annotations"]["action"]


def test_the_dashboard_has_whole_rows_and_colours_each_state_as_the_page_does():
    panels = DASHBOARD["panels"]
    rows = [(x["collapsed"], x["panels"]) for x in panels if x["type"] == "row"]
    assert rows == [(False, [])] * 2
    stat, history = (x["fieldConfig"] for x in panels if x["title"] == "State")
    assert stat["overrides"] == history["overrides"]
    colours = {
        x["matcher"]["options"].strip("/"): x["properties"][0]["value"]["fixedColor"]
        for x in stat["overrides"]
    }
    for state in set(State) - {State.UNKNOWN}:
        found = (y for x, y in colours.items() if re.match(x, state.name.lower()))
        assert next(found, "red") == {"good": "green", "warn": "orange", "bad": "red"}[state.tone]


def test_every_query_of_the_dashboard_returns_data(stack):
    (variable,) = DASHBOARD["templating"]["list"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    (universe,) = stack.ask(f"label/{label}/values", **{"match[]": metric})
    queries = [x["expr"] for panel in DASHBOARD["panels"] for x in panel.get("targets", [])]
    assert len(queries) > 30
    filled = (x.replace("$universe", universe).replace("$__rate_interval", "1m") for x in queries)
    assert stack.unanswered(filled) == []


def test_the_alerts_read_series_that_exist_and_none_is_raised(stack):
    names = {name for rule in ALERTS for name in re.findall(r"ipca_\w+", rule["expr"])}
    assert stack.unanswered(names) == []
    (group,) = stack.ask("rules")["groups"]
    assert [rule["health"] for rule in group["rules"]] == ["ok"] * len(ALERTS)
    assert not stack.values('ALERTS{alertstate="firing"}')


def test_the_workers_find_the_feeds_factors_and_pass_their_health_check(stack, broker):
    until(lambda: stack.values("ipca_k") == [4])
    with broker.consumer(**{"auto.offset.reset": "earliest"}) as consumer:
        consumer.subscribe(["residuals"])
        assert json.loads(consumer.poll(60).value())["universe"] == "ticks"
    assert stack.values('sum(ipca_ticks_total{outcome="rejected"})') == [0]
    for name, url in stack.urls.items():
        *check, script = SERVICES[name]["healthcheck"]["test"]
        assert check == ["CMD", "python", "-c"]
        subprocess.run([*COMMAND[:2], script.replace("http://localhost:8000", url)], check=True)


def test_the_standby_takes_over_with_no_alarm(stack):
    until(lambda: all(get(f"{url}/readyz")[0] == 200 for url in stack.urls.values()))
    standby, owner = sorted(stack.urls, key=lambda x: series(stack.urls[x], "ipca_universe_owned"))
    assert series(stack.urls[standby], "ipca_k") == []
    stack.workers[owner].terminate()
    assert stack.workers[owner].wait(60) == 0
    until(lambda: series(stack.urls[standby], "ipca_comovement_ratio"))
    assert series(stack.urls[standby], "ipca_drift_alarms_total") == [0]
