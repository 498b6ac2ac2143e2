import pytest

from tests.kafka.desk import Desk


@pytest.fixture
def desk(broker):
    with Desk(broker) as opened:
        yield opened
