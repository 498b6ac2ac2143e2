import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.brokers import broker  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def need(present, reason):
    """Skips on a user's machine; in CI, everything must be there."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def market_data():
    """The folder of real market data, which is not ours to ship."""
    folder = Path(os.environ.get("IPCA_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    need(folder.is_dir(), "no real market data: set IPCA_TEST_DATA to its folder")
    return folder
