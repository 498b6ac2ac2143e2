"""Frames go by their columns' names, and results come back in their kind."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ipca_stream import IpcaError, ResidualFilter, Status
from ipca_stream.market.simulator import SimulatedMarket

NAMES = [f"S{i}" for i in range(20)]
RETURNS = SimulatedMarket(20, 2).sample(300).returns
DAYS = pd.bdate_range("2020-01-01", periods=300, name="day")
FRAME = pd.DataFrame(RETURNS, DAYS, NAMES)


def warmed(rows=FRAME[:200], **settings):
    stream = ResidualFilter(**settings)
    stream.update(rows)
    return stream


@given(st.permutations(NAMES), st.integers(1, 20))
def test_columns_in_any_order_or_absent_are_an_array_in_order_with_gaps(order, count):
    names = order[:count]
    want = warmed(RETURNS[:200]).update(FRAME[200:][names].reindex(columns=NAMES).to_numpy())
    got = warmed().update(FRAME[200:][names])
    for part in "residual", "systematic", "market", "zscore", "status":
        expected = pd.DataFrame(getattr(want, part), DAYS[200:], NAMES)[names]
        pd.testing.assert_frame_equal(getattr(got, part), expected, check_exact=True)
    assert (got.k == want.k).all()


def test_a_new_column_anywhere_is_a_new_symbol_and_names_survive_a_save():
    early = FRAME[:200].drop(columns="S3")
    stream = pickle.loads(pickle.dumps(warmed(early, followers=["S5"])))
    before = stream.to_bytes()
    assert stream.transform(FRAME[200:]).status["S3"].eq(Status.WARMING).all()
    assert stream.to_bytes() == before
    result = stream.update(FRAME[200:])
    assert result.residual["S3"].notna().sum() == 300 - 256
    assert (stream.model.symbols, stream.model.followers) == ([*early, "S3"], {"S5": None})


@pytest.mark.parametrize(
    "kind", [lambda x: x.reset_index(), lambda x: pl.from_pandas(x.reset_index()), pa.table]
)
def test_a_column_of_times_passes_through_and_a_gap_is_null(kind):
    frame = FRAME.astype({"S1": "Float64"})
    frame.iloc[250, 1] = pd.NA
    given, got = kind(frame), ResidualFilter().update(kind(frame)).residual
    assert type(got) is type(given)
    got = pl.DataFrame(got)
    assert got.columns == ["day", *NAMES]
    assert got["day"].to_list() == DAYS.tolist()
    assert got["S1"].is_null().arg_true().to_list() == [*range(128), 250]
    want = ResidualFilter().update(frame.to_numpy(float, na_value=np.nan)).residual
    np.testing.assert_array_equal(got.drop("day"), want)


def test_one_row_may_be_a_series_or_a_mapping():
    want, row = warmed().update(FRAME[200:201]).residual.iloc[0], FRAME.iloc[200][::-1]
    pd.testing.assert_series_equal(warmed().update(row).residual, want[::-1])
    result = pickle.loads(pickle.dumps(warmed().update(row.to_dict())))
    assert (result.residual, result.k) == (want.to_dict(), 2)


def test_arrays_and_frames_mix_only_while_their_order_is_clear():
    want = warmed().update(FRAME[200:]).residual
    np.testing.assert_array_equal(warmed().update(RETURNS[200:]).residual, want)
    assert warmed(RETURNS[:200]).update(FRAME[200:]).residual.equals(want)
    numbered = pd.DataFrame(RETURNS[200:]).iloc[:, ::-1]
    np.testing.assert_array_equal(
        warmed(RETURNS[:200]).update(numbered).residual, want[NAMES[::-1]]
    )
    stream = warmed()
    stream.update(FRAME[200:210][NAMES[::-1]])
    with pytest.raises(IpcaError, match="by name"):
        stream.update(RETURNS[210:, ::-1])


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (FRAME[["S1", "S1"]], "two columns"),
        (FRAME.iloc[0][["S1", "S1"]], "two returns"),
        (FRAME.assign(sector="energy"), "must be numbers"),
        (FRAME.assign(volume=1e6), "column 'volume'"),
        (pd.concat({"close": FRAME}, axis=1), "text or a whole number"),
    ],
)
def test_a_bad_frame_is_refused_and_changes_nothing(frame, cause):
    stream = warmed()
    before = stream.to_bytes()
    with pytest.raises(IpcaError, match=cause):
        stream.update(frame)
    assert stream.to_bytes() == before


def test_factor_returns_of_rows_with_gaps_are_those_that_the_filter_fits():
    stream, frame = warmed(followers=["S5"], outlier_threshold=np.inf), FRAME[200:]
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.4).drop(columns="S9")
    frame.iloc[7] = np.nan
    model = stream.model
    factors = model.factor_returns(frame[frame.columns[::-1]].assign(unknown=0.5))
    assert (list(factors), factors.index.equals(frame.index)) == (model.factor_ids, True)
    explained = factors @ pd.DataFrame(model.loadings, model.factor_ids)[frame.columns]
    systematic = stream.transform(frame).systematic
    np.testing.assert_allclose(explained.where(frame.notna()), systematic, rtol=0, atol=1e-15)
    row = frame.reindex(columns=model.symbols).to_numpy()[3]
    np.testing.assert_allclose(model.factor_returns(row), factors.iloc[3])
    with pytest.raises(IpcaError, match="no column is named"):
        model.factor_returns(frame.add_prefix("x"))
