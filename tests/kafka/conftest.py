import pytest

from tests.brokers import broker  # noqa: F401
from tests.kafka.desk import Desk


@pytest.fixture
def desk(broker):
    with Desk(broker) as opened:
        yield opened
