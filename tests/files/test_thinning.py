"""However the ticks are cut into parts and thinned, the bars are those of all the ticks."""

import gzip
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from ipca_stream import IpcaError, Settings, replay
from ipca_stream.api.replay import residual_rows
from ipca_stream.core.durations import MINUTE
from ipca_stream.files import bars_folder, gathering, parts, spool
from ipca_stream.files.formats import text
from ipca_stream.market.thinning import Grain, thinned
from ipca_stream.ticks.batch import Ticks
from tests.files.reading import at, command, days_of_ticks, read

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TICKS = days_of_ticks()
NEW_YORK = {"calendar": "XNYS"}


@pytest.fixture(autouse=True)
def small_parts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gathering, "PART", 200_000)
    monkeypatch.setattr(text, "BLOCK", 70_000)
    for name, value in {"RUN": 4000, "WINDOW": 3000, "_PAGE": 256, "IN_MEMORY": 5000}.items():
        monkeypatch.setattr(spool, name, value)
    monkeypatch.setattr(parts, "RUN", 4000)


def unthinned(source=TICKS, **flags):
    return residual_rows(read(source, **flags))


TICK = st.tuples(st.integers(0, 30), st.integers(-1, 2), st.sampled_from([1.0, 2.0, 3.0, np.nan]))


@given(st.lists(TICK, max_size=40))
def test_thinning_keeps_each_grains_last_price_and_counts_every_tick(rows):
    def last_prices(ticks):
        order = np.argsort(ticks.ts, kind="stable")
        sound = order[(ticks.symbol[order] >= 0) & (ticks.value[order] > 0)]
        return {(ticks.ts[n] // 10, ticks.symbol[n]): (ticks.ts[n], ticks.value[n]) for n in sound}

    ts, symbol, value = np.array(rows, float).reshape(-1, 3).T
    ticks = Ticks(ts.astype(np.int64), symbol.astype(np.int32), "ABC", value)
    thin = thinned(thinned(ticks, Grain(5, False)), Grain(10, False))
    assert last_prices(thin) == last_prices(ticks)
    assert thin.counts.sum() == len(rows)


@pytest.mark.parametrize(
    "flags",
    [{}, {"bar": "7s"}, {"bar": "1h"} | NEW_YORK, {"bar": "1d"} | NEW_YORK, {"max_symbols": 7}],
)
def test_each_format_in_parts_gives_the_bits_of_unthinned_ticks(flags):
    TICKS.write_parquet("t.parquet", row_group_size=3000)
    TICKS.sort("symbol", maintain_order=True).write_csv("t.csv")
    TICKS.write_ndjson("t.jsonl")
    Path("t.csv.gz").write_bytes(gzip.compress(Path("t.csv").read_bytes(), 1))
    want = unthinned(**flags)
    for path in list(Path().iterdir()):
        assert_frame_equal(replay(path, **flags), want, check_exact=True)


def test_every_tick_is_counted_and_a_bad_one_in_a_later_part_is_located():
    lines = TICKS.write_csv().splitlines()
    lines[30_000] = lines[30_000].rpartition(",")[0] + ",n/a"
    Path("t.csv").write_text("\n".join(["A title", *lines]))
    summary = command("replay t.csv --calendar XNYS --symbols S00,S01")
    inside = pl.col("ts").dt.time() < pl.time(21)
    sound = TICKS.with_row_index().filter(pl.col("index") != 29_999)
    used = len(sound.filter(inside, pl.col("symbol") <= "S01"))
    assert 't.csv line 30,002: "n/a" in column "price" is not a price' in summary
    assert f"{len(TICKS):,}: {used:,} used" in summary
    assert f"{len(sound.filter(~inside)):,} out of hours, 1 with a bad price" in summary


def test_an_error_in_a_later_part_names_its_line():
    lines = TICKS.write_csv().splitlines()
    lines[30_000] = "2024-02-06 10:07 IST,S00,5"
    Path("t.csv").write_text("\n".join(lines))
    with pytest.raises(IpcaError, match=r"t.csv line 30,001: .* needs a time zone"):
        replay("t.csv")


@pytest.mark.parametrize(
    ("form", "flags"),
    [
        ({}, {}),
        ({"line_terminator": "\r"}, {}),
        ({"line_terminator": "\r\n"}, {"encoding": "utf-16"}),
    ],
)
def test_a_file_that_cannot_be_cut_at_line_feeds_is_read_whole(form, flags):
    noted = TICKS.with_columns(note=pl.lit("one\n2024-02-05T20:59:59Z,S00,1,two"))
    saved = (TICKS if form else noted).write_csv(**form)
    Path("t.csv").write_bytes(saved.encode(flags.get("encoding", "utf-8")))
    assert replay("t.csv", **flags).equals(unthinned())


def by_day():
    for (day,), ticks in TICKS.group_by(pl.col("ts").dt.date(), maintain_order=True):
        ticks.write_csv(f"{day}.csv")
    return sorted(map(str, Path().glob("*.csv")))


@pytest.mark.parametrize("bar", ["1s", "1m"])
def test_a_replay_from_kept_bars_gives_the_bits_of_one_from_the_ticks(bar):
    command(f"bars {' '.join(by_day())} --bar {bar} --out kept")
    assert [x.stem for x in sorted(Path("kept").glob("*.parquet"))] == [x[:10] for x in by_day()]
    for flags in ({"bar": bar}, {}, {"bar": "7m"} | NEW_YORK, {"bar": "1d"} | NEW_YORK):
        assert replay("kept", **flags).equals(unthinned(**flags))
    assert f"{len(TICKS):,}: {len(TICKS):,} used" in command("replay kept")
    with pytest.raises(IpcaError, match="--bar must be a multiple"):
        replay("kept", bar="250ms")


def test_kept_bars_keep_returns_halts_and_the_length_of_their_bars():
    stamps = pl.Series(at("2024-02-05T15:00") + 5 * MINUTE * np.arange(6)).cast(pl.Datetime("ns"))
    bars = {"ts": stamps, "symbol": "A", "close": [5, 6, 6, 6, 7, 7], "volume": [9, 9, 0, 0, 9, 9]}
    returns = {"ts": pl.concat([stamps, stamps]), "symbol": "B", "return": np.arange(12) / 1e3}
    pl.DataFrame(bars).write_csv("a.csv")
    pl.DataFrame(returns).write_csv("b.csv")
    command("bars a.csv b.csv --out kept")
    assert replay("kept", bar="1m").equals(unthinned(["a.csv", "b.csv"], bar="1m"))


def test_bars_reads_only_new_and_changed_files(monkeypatch):
    monkeypatch.setattr(bars_folder, "BATCH", 1)
    first, second, third = by_day()
    command(f"bars {first} {second} --out kept")
    written = Path("kept/2024-02-05.parquet").stat().st_mtime_ns
    assert "1 files were read, and 2 were there already" in command("bars *.csv --out kept")
    assert "0 files were read" in command(f"bars {third} --out kept")
    pl.read_csv(second).filter(pl.col("symbol") != "S03").write_csv(second)
    pl.read_csv(third).filter(symbol="S03").with_columns(symbol=pl.lit("X")).write_csv("x.csv")
    assert "2 files were read" in command("bars *.csv --out kept")
    assert Path("kept/2024-02-05.parquet").stat().st_mtime_ns == written
    assert replay("kept").equals(unthinned("*.csv"))
    with pytest.raises(IpcaError, match="made with bar = 1m"):
        command("bars *.csv --out kept --bar 1s")


def test_bars_refuses_a_moved_file_and_makes_a_lost_day_again():
    days = by_day()
    command("bars *.csv --out kept")
    Path("kept/2024-02-06.parquet").unlink()
    command("bars *.csv --out kept")
    Path(days[0]).rename("moved.csv")
    with pytest.raises(IpcaError, match="has these ticks already"):
        command("bars *.csv --out kept")
    assert replay("kept").equals(unthinned())


def test_stamps_that_named_no_zone_cannot_be_given_one_later():
    Path("t.csv").write_text("date,symbol,close\n2024-02-05,A,1\n")
    command("bars t.csv --out kept")
    with pytest.raises(IpcaError, match="make the bars again with --timezone"):
        replay("kept", timezone="America/New_York")


def test_a_days_file_keeps_its_rows_from_before_a_loaded_state():
    TICKS.head(5000).write_csv("early.csv")
    TICKS.write_csv("all.csv")
    command("replay early.csv --out out/{date}.csv --save-state s")
    with pytest.raises(IpcaError, match="rows from before the loaded state"):
        command("replay all.csv --out out/{date}.csv --load-state s")


def test_a_run_of_bars_that_stopped_halfway_doubles_nothing(monkeypatch):
    days = by_day()
    command(f"bars {days[0]} --out kept")
    index = Path("kept/_bars.json").read_text()
    command("bars *.csv --out kept")
    Path("kept/_bars.json").write_text(index)
    command("bars *.csv --out kept")
    assert f"{len(TICKS):,}: {len(TICKS):,} used" in command("replay kept")
    assert len(json.loads(Path("kept/_bars.json").read_text())["batches"]) == 2


def test_output_may_be_split_by_day():
    by_day()
    command("replay *.csv --out out/{date}.parquet --model-out models.parquet")
    assert len(list(Path("out").iterdir())) == 3
    assert pl.read_parquet("out/*.parquet").equals(unthinned())
    with pytest.raises(IpcaError, match="also an input"):
        command("replay *.csv --out {date}.csv")


@pytest.mark.parametrize("stage", ["reading", "filtering"])
def test_an_interrupted_replay_goes_on_without_doing_finished_work_again(stage, monkeypatch):
    from ipca_stream.api import replay as api

    monkeypatch.setattr(gathering, "PART", 1 << 30)
    days, read_files, want = by_day(), [], unthinned()
    words = "replay *.csv --out out/{date}.parquet --checkpoint work --save-state s"
    read_part, outputs = gathering.read_part, api.outputs

    def watched(task, host):
        if stage == "reading" and task.source.name == days[2] and not Path("again").exists():
            raise KeyboardInterrupt
        read_files.append(task.source.name)
        return read_part(task, host)

    def interrupted(engine, batches):
        if Path("out/2024-02-06.parquet").exists() and not Path("again").exists():
            raise KeyboardInterrupt
        return outputs(engine, batches)

    monkeypatch.setattr(gathering, "read_part", watched)
    monkeypatch.setattr(api, "outputs", interrupted)
    command(words)
    finished = {x: x.stat().st_mtime_ns for x in Path().glob("out/*")}
    assert len(finished) == (2 if stage == "filtering" else 0) and not Path("s").exists()
    with pytest.raises(IpcaError, match="other files, settings or outputs"):
        command(f"{words} --k 2")
    Path("again").touch()
    command(words)
    assert sorted(read_files) == days
    assert {x: x.stat().st_mtime_ns for x in finished} == finished
    assert pl.read_parquet("out/*.parquet").equals(want)
    assert Path("s").exists() and not list(Path("work").iterdir())


def test_research_reads_its_input_once(monkeypatch):
    from ipca_stream import evaluate, select_k

    TICKS.write_parquet("t.parquet")
    monkeypatch.setattr(gathering, "PART", 1 << 30)
    tasks, read_part = [], gathering.read_part
    monkeypatch.setattr(gathering, "read_part", lambda *x: tasks.append(x) or read_part(*x))
    select_k("t.parquet", bar="30s")
    evaluate("t.parquet", bar="30s", ks=[1, 2], models=["ridge"])
    assert len(tasks) == 2


def test_no_secret_goes_with_a_task(monkeypatch):
    tasks, read_part = [], gathering.read_part
    monkeypatch.setattr(gathering, "read_part", lambda *x: tasks.append(x) or read_part(*x))
    replay(TICKS.head(9), Settings(kafka={"sasl.password": "hunter2"}))
    assert tasks[0][0].settings.kafka == {}
