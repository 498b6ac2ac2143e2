from types import SimpleNamespace

import pytest

from ipca_stream import Settings
from ipca_stream.monitor.service import Monitor
from tests.brokers import broker  # noqa: F401
from tests.monitor.browsing import browser, page, phone  # noqa: F401


@pytest.fixture
def clock():
    return SimpleNamespace(now=0.0)


@pytest.fixture
def monitor(clock):
    """Of a worker that has joined its group, and owns neither of its two universes yet."""
    with Monitor(Settings(port=0), lambda: clock.now) as started:
        started.configured({"stocks": Settings(), "funds": Settings()})
        started.alive(True, True)
        yield started
