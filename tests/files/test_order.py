from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ipca_stream.core.durations import DAY, HOUR, MINUTE, SECOND
from ipca_stream.files import parts, spool
from tests.files.reading import at, read, rows

START = at("2024-05-20T13:30")


def frame(offsets, symbols="A", first_price=1):
    return pl.DataFrame(
        {
            "ts": pl.Series(START + np.asarray(offsets)).cast(pl.Datetime("ns", "UTC")),
            "symbol": [symbols[n % len(symbols)] for n in range(len(offsets))],
            "price": np.arange(len(offsets), dtype=float) + first_price,
        }
    )


def stably_sorted(frames):
    every = pl.concat(frames).with_columns(pl.col("ts").cast(int)).rows()
    return sorted(every, key=lambda row: row[0])


offsets = st.lists(st.integers(0, 6) | st.integers(0, 2**60), min_size=1, max_size=40)


@given(st.lists(offsets, min_size=1, max_size=5))
def test_ticks_come_back_in_time_then_file_then_row_order_through_the_disk(files):
    files = [[*range(-80, -70), *x] for x in files]  # so that none runs newest first
    frames = [frame(x, "ABC"[: n % 3 + 1], 100 * n + 1) for n, x in enumerate(files)]
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"RUN": 16, "WINDOW": 4, "_PAGE": 2, "IN_MEMORY": 20}.items():
            patch.setattr(spool, name, value)
        patch.setattr(parts, "RUN", 16)
        patch.setattr("ipca_stream.files.formats.columnar._chunk_rows", lambda _: 50)
        assert rows(read(frames, stamps="instant")) == stably_sorted(frames)


@pytest.mark.parametrize(
    "files",
    [
        [[6, 7, 8, 9], [1, 2, 3, 4]],
        [[2, 1, 3, 4], [4, 4, 4, 5]],
        [[4, 4, 5, 6], [1, 2, 3, 4]],
        [[1, 5, 2, 6], [3, 4, 7, 8]],
    ],
)
def test_parquet_files_may_be_given_in_any_order_and_overlap(files, tmp_path):
    frames = [frame(x, "AB", 100 * n + 1) for n, x in enumerate(files)]
    for n, part in enumerate(frames):
        part.write_parquet(tmp_path / f"{n}.parquet", row_group_size=2)
    reader = read(tmp_path)
    assert rows(reader) == rows(reader) == stably_sorted(frames)
    assert all(one.names is other.names for one, other in pairwise(reader))


def sessions(step, count, days=9):
    return (np.arange(days)[:, None] * DAY + np.arange(count) * step).ravel()


RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("offsets", "bar"),
    [
        (sessions(SECOND, 99), None),
        (sessions(MINUTE, 390), None),
        (sessions(5 * MINUTE, 78), "5m"),
        (RANDOM.choice(sessions(5 * MINUTE, 78), 150, replace=False), "5m"),
        (sessions(HOUR, 7), "30m"),
        (sessions(HOUR, 7) + 30 * MINUTE, "1h"),
        (sessions(4 * HOUR, 2) - 90 * MINUTE, "4h"),
        (sessions(0, 1) + RANDOM.integers(0, HOUR, 9), "1d"),
        (np.arange(9) * 7 * DAY, "7d"),
        (RANDOM.integers(0, DAY, 150), None),
        ([0], None),
    ],
)
def test_coarse_data_sets_its_own_bar_and_sparse_ticks_do_not(offsets, bar):
    reader = read(frame(offsets))
    assert reader.settings.bar == bar
    assert any(f"sets the bar: {bar}" in note for note in reader.notes) == bool(bar)
    assert read(frame(offsets), bar="2s").settings.bar == "2s"
