"""A folder that version 1 of `bars` wrote."""

from math import log
from pathlib import Path

import pytest

from ipca_stream import replay


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_kept_bars_replay_with_their_halt_and_their_split():
    rows = replay(Path(__file__).with_name("bars-1"))
    assert [str(day) for day in rows["date"]] == ["2024-02-05", "2024-02-07"]
    assert rows["ret"][1] == pytest.approx(log(12 / 10))
