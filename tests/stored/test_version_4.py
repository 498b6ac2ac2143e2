"""A state of version 4 goes on as it did in the code that wrote it."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from ipca_stream import FactorModel, ResidualFilter, replay

STORED = Path(__file__).with_name("4")
pytestmark = pytest.mark.filterwarnings("ignore:.*loaded state")


def test_a_replay_goes_on_with_the_same_rows_until_its_next_refit():
    before = pl.read_parquet(STORED / "next-residuals.parquet").filter(model=6)
    rows = replay(STORED.with_name("1") / "ticks.parquet", load_state=STORED / "minutes.state")
    assert_frame_equal(rows.head(len(before)).select(before.columns), before)


def test_a_filter_goes_on_with_the_same_residuals_and_its_factors_get_ids():
    stream = ResidualFilter.from_bytes((STORED / "filter.state").read_bytes())
    stored = FactorModel.from_event((STORED / "model-event.json").read_bytes())
    assert stream.model.factor_ids == stored.factor_ids == [1, 2]
    np.testing.assert_allclose(stream.model.covariance(), stored.covariance())
    returns, residuals = np.load(STORED / "filter-next.npy")
    np.testing.assert_allclose(stream.update(returns).residual, residuals, atol=1e-12)
    assert stream.model.factor_ids == [1, 2]
