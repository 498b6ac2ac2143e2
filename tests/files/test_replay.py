import csv
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from ipca_stream import IpcaError, replay
from ipca_stream.api import replay as replay_api
from ipca_stream.cli.main import build
from ipca_stream.files.output import writers
from ipca_stream.market.simulator import SimulatedMarket
from ipca_stream.model.drift.watch import Drift
from tests.files.reading import read


def simulated(symbols=12, bars=300):
    ticks = SimulatedMarket(symbols, 1, seed=3).ticks(bars, per_bar=2, activity=0.8)
    return pl.DataFrame(
        {
            "ts": pl.Series(ticks.ts).cast(pl.Datetime("ns", "UTC")),
            "symbol": pl.Series(ticks.names).gather(ticks.symbol),
            "price": ticks.value,
        }
    )


TICKS = simulated()
PROGRAM = Path(sys.executable).with_name("ipca-stream")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TICKS.write_parquet("ticks.parquet", row_group_size=500)


def command(words):
    arguments = ["replay", *words.split()]
    return CliRunner().invoke(build(("replay",)), arguments, catch_exceptions=False).stdout


def test_order_format_and_batch_size_change_no_bit(monkeypatch):
    whole = replay(TICKS)
    assert whole["residual"].count() > 1500
    monkeypatch.setattr(replay_api, "_CELLS", 1)
    TICKS.sort("symbol", "ts").write_csv("by_symbol.csv")
    TICKS.reverse().write_ndjson("newest_first.jsonl")
    for source in ("ticks.parquet", "by_symbol.csv", Path("newest_first.jsonl"), TICKS.to_pandas()):
        assert_frame_equal(replay(source), whole, check_exact=True)


def test_bar_returns_are_those_of_a_replay():
    returns = replay_api.bar_returns(read("ticks.parquet"))
    assert returns.drop("status").equals(replay(TICKS).select("ts", "symbol", "ret", "gap"))


@pytest.mark.parametrize("name", ["out.parquet", "out.csv", "out.jsonl"])
def test_each_output_format_reads_back_as_the_library_result(name, monkeypatch):
    monkeypatch.setattr(replay_api, "_CELLS", 1)
    monkeypatch.setattr(writers, "_ROWS", 700)
    command(f"ticks.parquet --out {name}")
    whole = replay(TICKS)
    readers = {".csv": pl.read_csv, ".jsonl": pl.read_ndjson}
    text = readers.get(Path(name).suffix)
    written = text(name, schema=whole.schema) if text else pl.read_parquet(name)
    assert_frame_equal(written, whole, check_exact=True)


def test_the_columns_of_version_1_stay_as_they_are():
    numbers = dict.fromkeys(["systematic", "residual", "market", "zscore"], pl.Float64)
    command("ticks.parquet --bar 1d --out out.parquet")
    assert list(pl.read_parquet_schema("out.parquet").items()) == [
        ("ts", pl.Datetime("ns", "UTC")), ("date", pl.Date), ("symbol", pl.String),
        ("ret", pl.Float64), ("gap", pl.Int32), *numbers.items(), ("k", pl.Int32),
        ("model", pl.Int32), ("status", pl.String),
    ]  # fmt: skip
    assert pd.api.types.is_string_dtype(pd.read_parquet("out.parquet")["symbol"])


def test_a_spreadsheet_keeps_symbols_as_text():
    symbols = ["+A", "-B", "=1+1", "@C", "A,B", "BRK-B"]
    TICKS.head(6).with_columns(symbol=pl.Series(symbols)).write_parquet("odd.parquet")
    command("odd.parquet --out out.csv")
    written = [row["symbol"] for row in csv.DictReader(Path("out.csv").read_text().splitlines())]
    assert written == ["'+A", "'-B", "'=1+1", "'@C", "A,B", "BRK-B"]


def test_bad_ticks_are_counted_located_and_change_nothing():
    lines = TICKS.write_csv().splitlines()
    stamp = lines[2000].split(",")[0]
    lines[2000:2000] = [f"{stamp},S001,{x}" for x in ("0", "-3", "", "inf")]
    lines += ["never,S001,5", f"{stamp},,5"]
    Path("dirty.csv").write_text("\n".join(lines))
    summary = command("dirty.csv --out out.parquet")
    assert 'dirty.csv line 2,002: "-3" in column "price" is not a price' in summary
    assert (
        f"{len(TICKS) + 6:,}: {len(TICKS):,} used, 1 with a bad stamp, 1 with a bad symbol, "
        "4 with a bad price"
    ) in summary
    assert pl.read_parquet("out.parquet").equals(replay(TICKS))
    with pytest.warns(UserWarning, match="6 bad ticks were skipped; dirty.csv line 2,001"):
        replay("dirty.csv")


def test_a_bad_tick_in_parquet_is_located_by_row():
    TICKS.with_columns(TICKS["price"].clone().scatter(1203, 0)).write_parquet(
        "t.parquet", row_group_size=500
    )
    assert 't.parquet row 1,204: "0" in column "price"' in command("t.parquet")


def test_a_saved_state_continues_bit_for_bit_and_skips_what_it_has_seen():
    cut = TICKS["ts"].dt.truncate("1m")[4000]
    TICKS.filter(pl.col("ts") < cut).write_parquet("first.parquet")
    command("first.parquet --bar 30s --out a.parquet --save-state s")
    summary = command("ticks.parquet --out b.parquet --load-state s --save-state s")
    assert f"{(TICKS['ts'] < cut).sum():,} before the loaded state" in summary
    assert pl.read_parquet(["a.parquet", "b.parquet"]).equals(replay(TICKS, bar="30s"))
    with pytest.raises(IpcaError, match=f"{len(TICKS):,} ticks lie before the end of the loaded"):
        command("ticks.parquet --out c.parquet --load-state s")


def test_the_model_table_has_a_row_for_each_refit():
    command("ticks.parquet --out out.parquet --model-out models.parquet --report report.html")
    command("ticks.parquet --model-out models.csv")
    models, bars = pl.read_parquet("models.parquet"), pl.read_parquet("out.parquet")
    assert models["model"].to_list() == list(range(1, len(models) + 1))
    assert set(bars.filter(pl.col("model") > 0).select("model", "k").rows()) <= set(
        models.select("model", "k").rows()
    )
    assert {field.name for field in fields(Drift)} < set(models.columns)
    assert json.loads(pl.read_csv("models.csv")["heldout"][-1]) == models["heldout"][-1].to_list()
    assert "ticks.parquet" in Path("report.html").read_text()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("ticks.parquet --out ./ticks.parquet", "also an input"),
        (". --save-state ticks.parquet", "also an input"),
        ("ticks.parquet --out old.csv --model-out old.csv", "another option"),
        ("ticks.parquet --out old.csv --load-state old.csv", "another option"),
        ("ticks.parquet --out out.xlsx", "must end in"),
        ("ticks.parquet --out old.csv --save-state nowhere/s", "cannot write"),
        ("ticks.parquet --out old.csv --load-state bad.txt", "bad.txt: "),
        ("bad.txt --out old.csv", 'no tick can be used; bad.txt line 2: "30:00.0"'),
    ],
)
def test_a_refused_replay_leaves_every_file_as_it_was(words, cause):
    Path("old.csv").write_text("ts,symbol,price\n")
    Path("bad.txt").write_text("ts,symbol,price\n30:00.0,A,1\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(IpcaError, match=cause):
        command(words)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("symbols", "bars", "advice"),
    [(1, 300, "too small"), (2, 300, "too small"), (12, 20, "shorter than the warm-up")],
)
def test_tiny_inputs_replay_and_say_what_they_lack(symbols, bars, advice):
    simulated(symbols, bars).write_parquet("tiny.parquet")
    assert advice in command("tiny.parquet --out out.parquet")
    assert not pl.read_parquet("out.parquet")["residual"].is_nan().any()


@pytest.mark.parametrize("option", ["--out out.parquet", "--out out.csv", "--save-state s"])
def test_a_full_disk_gets_one_line_and_leaves_no_file(option):
    command("ticks.parquet")  # compiles while there is room
    full = ["sh", "-c", f'ulimit -f 1; exec "$0" replay ticks.parquet {option}', PROGRAM]
    done = subprocess.run(full, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "cannot write there" in done.stderr
    assert list(Path().iterdir()) == [Path("ticks.parquet")]


def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    program = [PROGRAM, "replay", "ticks.parquet"]
    shown, environment = b"", os.environ | {"TERM": "xterm"}
    with subprocess.Popen(program, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        with suppress(OSError):
            while part := os.read(ours, 4096):
                shown += part
    os.close(ours)
    assert process.returncode == 0
    assert b"Filtering" in shown


def test_real_files_replay_on_default_settings(market_data):
    for path in market_data.glob("*.parquet"):
        reader = read(path)
        out = replay_api.residual_rows(reader)
        assert not out.select(pl.any_horizontal(~pl.col(pl.Float64).is_finite()).any()).item()
        symbols = out["symbol"].n_unique()
        assert symbols < 10 or 1 <= out["k"][-1] <= symbols / 2, path.name
        assert (reader.settings.bar == "1d") == ("daily" in path.name)
