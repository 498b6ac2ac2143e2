import html
import sys

import polars as pl
import pytest

from ipca_stream import evaluate, select_k
from ipca_stream.cli.main import main
from ipca_stream.market.simulator import SimulatedMarket


@pytest.fixture
def ticks(as_ticks, tmp_path):
    path = tmp_path / "<b>ticks.parquet"
    as_ticks(SimulatedMarket(20, 2).sample(600).returns).write_parquet(path)
    return path


@pytest.fixture
def run(monkeypatch, capsys):
    def command(*words):
        monkeypatch.setattr(sys, "argv", ["ipca-stream", *map(str, words)])
        monkeypatch.setenv("COLUMNS", "80")
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code or capsys.readouterr().out

    return command


def test_select_k_prints_and_saves_what_the_library_gives(run, ticks, tmp_path):
    out, chart = tmp_path / "curve.csv", tmp_path / "curve.html"
    printed = run("select-k", ticks, "--out", out, "--chart", chart)
    assert "chooses k = 2" in printed
    assert [line.split()[0] for line in printed.splitlines() if "◀" in line] == ["2"]
    assert pl.read_csv(out).equals(select_k(ticks).curve)
    page = chart.read_text(encoding="utf-8")
    assert html.escape(ticks.name) in page
    assert ticks.name not in page
    assert "<script src" not in page
    assert page.count("<section>") == 2


def test_evaluate_prints_every_figure_whole_in_80_columns(run, ticks, tmp_path):
    out, chart = tmp_path / "scores.parquet", tmp_path / "scores.html"
    flags = ("--ks", "1,3", "--models", "ridge", "--out", out, "--chart", chart)
    printed = run("evaluate", ticks, *flags)
    table = pl.read_parquet(out)
    assert table.equals(evaluate(ticks, ks=[1, 3], models=["ridge"]).table)
    assert all(f"{100 * r2:z.3f}±" in printed for r2 in table["r2"])
    assert "…" not in printed
    assert chart.read_text(encoding="utf-8").count("<section>") == 4


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--ks", "1-5"), "must be whole numbers"),
        (("--ks", "-1"), "k is -1"),
        (("--models", "lstm"), "there is no model 'lstm'"),
        (("--max-returns", "0"), "must be positive"),
        (("--max-returns", "5"), "only 0 bars"),
        (("--chart", "chart.png"), "must end in .html"),
    ],
)
def test_a_wrong_flag_gets_one_line_and_no_file(run, ticks, tmp_path, flags, message):
    assert message in run("evaluate", ticks, "--out", tmp_path / "scores.csv", *flags)
    assert list(tmp_path.iterdir()) == [ticks]


def test_the_input_is_never_overwritten(run, ticks):
    before = ticks.read_bytes()
    assert run("select-k", ticks, "--out", ticks).startswith("error: ")
    assert ticks.read_bytes() == before
