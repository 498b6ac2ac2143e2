"""Watches the live loop, and serves the page, /metrics, /healthz and /readyz."""

import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from typing import Self

import msgspec

from ipca_stream.engine.observer import Commit, Holder, Observer, Progress, Restore
from ipca_stream.monitor.intake import Clock
from ipca_stream.monitor.live import LiveView
from ipca_stream.monitor.metrics import Metrics
from ipca_stream.monitor.page import LIVE_ASSETS, asset, live_page
from ipca_stream.monitor.server import Reply, Route, Server
from ipca_stream.monitor.universe import OwnedUniverse
from ipca_stream.monitor.worker import Worker
from ipca_stream.settings import Settings
from ipca_stream.settings.monitor import MonitorSettings


class Monitor(Observer):
    """Listens from the start of a `with` block to its end."""

    url: str

    def __init__(self, settings: MonitorSettings, clock: Clock = time.monotonic) -> None:
        self._settings = settings
        self._worker = Worker(clock)
        self._metrics = Metrics(self._worker)
        self.view = LiveView(self._worker)

    def __enter__(self) -> Self:
        self._server = Server(self._settings.host, self._settings.port, self._routes())
        self.url = self._server.url
        self._worker.name = f"{socket.gethostname()}:{self._server.server_address[1]}"
        return self

    def __exit__(self, *error: object) -> None:
        self._server.close()

    def configured(self, universes: Mapping[str, Settings]) -> None:
        self._worker.configured = dict(universes)

    def starting(self, step: str) -> None:
        self._worker.step = step

    def alive(self, reachable: bool, joined: bool) -> None:
        self._worker.turned(reachable, joined)

    def refused(self, universe: str, reason: str) -> None:
        self._worker.refusals = {**self._worker.refusals, universe: reason}

    def gained(self, universe: str) -> None:
        self._worker.gain(universe).phase = "restoring"

    def restored(self, universe: str, restore: Restore) -> None:
        with self._locked(universe) as owned:
            owned.restored(restore)
        self._worker.refusals = {x: y for x, y in self._worker.refusals.items() if x != universe}

    def committed(self, universe: str, commit: Commit) -> None:
        with self._locked(universe) as owned:
            owned.committed(commit)
            self._metrics.observe(universe, commit)

    def progressed(self, universe: str, progress: Progress) -> None:
        with self._locked(universe) as owned:
            owned.progressed(progress)

    def blocked(self, universe: str, reason: str) -> None:
        with self._locked(universe) as owned:
            owned.turned(reason)

    def failed(self, universe: str, reason: str) -> None:
        with self._locked(universe) as owned:
            owned.phase, owned.failure, owned.blocked_by = "failed", reason, ""

    def lost(self, universe: str) -> None:
        self._worker.lose(universe)
        self._metrics.forget(universe)

    def bulletins(self) -> Mapping[str, str]:
        return self._worker.bulletins()

    def surveyed(self, holders: Mapping[str, Holder] | None) -> None:
        self._worker.holders = holders

    @contextmanager
    def _locked(self, name: str) -> Iterator[OwnedUniverse]:
        universe = self._worker.owned[name]
        with universe.lock:
            yield universe

    def _routes(self) -> dict[str, Route]:
        return {
            "/": lambda _: Reply(live_page().encode(), "text/html"),
            "/metrics": lambda _: Reply(self._metrics.text(), "text/plain; version=0.0.4"),
            "/healthz": lambda _: _verdict(self._worker.stuck_loops()),
            "/readyz": lambda _: _verdict(self._worker.unready_reasons()),
            "/live.json": self._live_json,
            **{f"/{name}": partial(_static, name) for name in LIVE_ASSETS},
        }

    def _live_json(self, query: Mapping[str, str]) -> Reply:
        data = self.view.data(*map(query.get, ("universe", "symbol", "event")))
        return Reply(msgspec.json.encode(data), "application/json")


def _static(name: str, query: Mapping[str, str]) -> Reply:
    return Reply(asset(name), "text/css" if name.endswith(".css") else "text/javascript")


def _verdict(faults: list[str]) -> Reply:
    status = HTTPStatus.SERVICE_UNAVAILABLE if faults else HTTPStatus.OK
    return Reply("\n".join([*(faults or ["ok"]), ""]).encode(), status=status)
