"""The report of a replay, in a real browser. It shares its charts with the live page."""

import re
import subprocess
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from ipca_stream import Settings
from ipca_stream.core.durations import HOUR
from ipca_stream.engine.engine import Engine
from ipca_stream.market.simulator import SimulatedMarket
from ipca_stream.model.drift.fit import total_variance
from ipca_stream.monitor.report import Report
from tests.kafka.desk import frame_of
from tests.monitor.browsing import (
    assert_fit_for_a_dark_phone,
    assert_fit_for_paper,
    middle,
    show,
    tile,
    traces,
)
from tests.monitor.support import COMMAND, filtered, renamed, with_jumps, with_twin

MARKUP = "</script><img src=x>"
TIME_CHARTS = ("k", "drift", "factor", "path")
NIGHT_BAR, NIGHT_MOVE = 400, 0.3


def report_of(ticks, title="ticks", **overrides):
    engine = Engine(Settings(**overrides), events=True)
    report = Report(title, engine.settings, None)
    report.add(filtered(engine, ticks))
    return report.html({"fact": MARKUP}, [MARKUP], engine.advice()), engine.model


@pytest.fixture(scope="module")
def two_days():
    """MET gaps up overnight. TSLA has news, and so has TSLL, its twin."""
    jumps = (2, NIGHT_BAR, NIGHT_MOVE), (0, 600, 0.04), (0, 602, 0.02), (3, 700, 0.06)
    ticks = with_twin(with_jumps(SimulatedMarket(20, 3).ticks(800), *jumps))
    later = ticks.ts >= np.unique(ticks.ts // (60 * 10**9))[NIGHT_BAR] * 60 * 10**9
    ticks = renamed(replace(ticks, ts=ticks.ts + later * 17 * HOUR), "TSLA", "TSLL", "MET", MARKUP)
    return ticks, *report_of(ticks, "<b>ticks</b> $5")


def look_up(page, symbol):
    page.locator("#symbol").press_sequentially(symbol)
    page.keyboard.press("Enter")


def test_a_symbol_is_found_whole_and_its_total_is_its_return(page, tmp_path, two_days):
    ticks, html, _ = two_days
    show(page, html, tmp_path)
    expect(page.locator("h1")).to_have_text("<b>ticks</b> $5")
    look_up(page, "META")
    expect(page.locator("#path")).to_have_text("There is no symbol META here")
    look_up(page, "met")
    expect(page.locator("#chosen")).to_have_text("MET")
    ends = {name: path[-1] for name, path in traces(page.locator("#path")).items()}
    prices = ticks.value[ticks.symbol == 2]
    assert ends.keys() == {"Total", "Market", "Other factors", "Residual", "Overnight", "Warm-up"}
    assert ends["Total"] == pytest.approx(np.log(prices[-1] / prices[0]), abs=1e-4)
    assert ends["Overnight"] == pytest.approx(NIGHT_MOVE, abs=0.01)
    look_up(page, MARKUP)
    expect(page.locator("#chosen")).to_have_text(MARKUP)
    assert page.locator("img").count() == 0


def test_time_charts_show_dates_and_share_a_zoom(page, tmp_path, two_days):
    def ranges():
        return [page.evaluate(f"byId('{x}').layout.xaxis.range") for x in TIME_CHARTS]

    show(page, two_days[1], tmp_path)
    for chart in (*TIME_CHARTS, "close-up"):
        page.mouse.move(*middle(page.locator(f"#{chart}")))
        tooltip = page.locator(f"#{chart} .hoverlayer")
        expect(tooltip).to_contain_text(re.compile(r"^\s*\d+ Jan 2026 \d\d:\d\d UTC"))
    whole = page.locator("#span").inner_text()
    x, y = middle(page.locator("#drift"))
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 150, y, steps=3)
    page.mouse.up()
    expect(page.locator("#span")).not_to_have_text(whole)
    (first, last), *others = ranges()
    assert others == [[first, last]] * 3
    assert 300 < first < last < 700
    assert len(traces(page.locator("#path"))["Total"]) < 80
    page.get_by_role("button", name="All", exact=True).click()
    assert ranges() == [[0, 800]] * 4
    assert_fit_for_paper(page)


def test_events_and_factors_can_be_explored(page, tmp_path, two_days):
    def column(place):
        texts = page.locator(f"#moves td:nth-child({place})").all_text_contents()
        return [abs(float(text.strip("%").replace("−", "-"))) for text in texts]

    _, html, model = two_days
    show(page, html, tmp_path)
    assert len(column(5)) == 50
    assert column(5) == sorted(column(5), reverse=True)
    page.get_by_role("button", name="Residual").click()
    assert column(4) == sorted(column(4), reverse=True)
    expect(page.locator("#moves button").first).to_have_text("TSLL")
    expect(page.locator("#moves button").nth(1)).to_have_text(MARKUP)
    assert column(4)[2] < 2, "the episode's second jump, or its twin's, has a line of its own"
    page.locator("#moves button").first.click()
    expect(page.locator("#event-note")).to_contain_text("twins: TSLA")
    jumps = {name: np.diff(path)[29] for name, path in traces(page.locator("#close-up")).items()}
    assert jumps == pytest.approx({"TSLL": 0.08, "Its residual": 0.08, "TSLA": 0.04}, abs=0.01)

    factors = page.locator("#factors button")
    expect(factors).to_contain_text(model.labels)
    shares = model.eigenvalues[: model.k] / total_variance(model.without_followers())
    expect(page.locator("#factors td:nth-child(2)")).to_have_text([f"{x:.1%}" for x in shares])
    factors.nth(1).click()
    expect(page.locator("#factor-name")).to_contain_text(model.labels[1])
    page.locator("#sides button").first.click()
    expect(page.locator("#chosen")).to_have_text(model.symbols[model.vectors[:, 1].argmax()])


def test_the_report_fits_a_phone(phone, tmp_path, two_days):
    show(phone, two_days[1], tmp_path)
    phone.get_by_label("Zoom in").tap()
    assert phone.evaluate("byId('drift').layout.xaxis.range") == [200, 600]
    assert_fit_for_a_dark_phone(phone, phone.locator("#k"))


@pytest.mark.parametrize(
    ("symbols", "bars", "k", "note", "warning"),
    [
        (5, 0, None, "no model yet", "shorter than the warm-up"),
        (5, 20, None, "no model yet", "19 of 128 rows"),
        (1, 300, None, "too few symbols", "too small"),
        (12, 300, 6, "fixed by --k", ""),
    ],
)
def test_the_report_says_why_it_has_little_to_show(page, tmp_path, symbols, bars, k, note, warning):
    show(page, report_of(SimulatedMarket(symbols, 1).ticks(bars), k=k)[0], tmp_path)
    expect(tile(page, "Factors removed (k)")).to_contain_text(note)
    expect(page.locator("#notice")).to_contain_text(warning)


def test_the_report_says_what_the_terminal_says_also_after_a_loaded_state(page, tmp_path):
    def replayed(ticks, flags):
        ticks.write_parquet(tmp_path / "ticks.parquet")
        arguments = f"replay ticks.parquet --k 3 --retire-after 30m --report page.html {flags}"
        said = subprocess.check_output([*COMMAND, *arguments.split()], cwd=tmp_path, text=True)
        page.goto((tmp_path / "page.html").as_uri())
        shown = " ".join(page.locator("body").inner_text().split())
        lines = [" ".join(line.split()) for line in said.splitlines()]
        assert [x for x in lines if x not in shown and not x.startswith(("wrote", "time"))] == []

    market = SimulatedMarket(9, 2)
    early, late = frame_of(market.ticks(200)), frame_of(market.ticks(185))
    sound = pl.concat([early, late.filter(pl.col("symbol") != "S008")])
    bad = sound.head(len(sound) * 2 // 3).with_columns(price=-1.0)
    replayed(pl.concat([sound, bad]).sort("ts"), "--save-state state")
    expect(page.locator("#notice p")).to_contain_text(["40% of the ticks", "too small"])
    expect(page.locator("#facts dd")).to_contain_text(["bad price", "of 1m", "9", "3, fixed"])
    look_up(page, "S008")
    assert "Residual" in traces(page.locator("#path"))

    replayed(frame_of(market.ticks(5)), "--load-state state")
    expect(tile(page, "Factors removed (k)").locator("b")).to_have_text("3")
    expect(page.locator("#factors tr")).to_have_count(3)
    assert "No model" not in page.locator("body").inner_text()


def test_replay_writes_a_report_of_daily_bars_under_their_trading_days(page, tmp_path):
    for arguments in (
        "simulate --out ticks.parquet --bar 1d --bars 900 --change-every 700",
        "replay ticks.parquet --bar 1d --out rows.parquet --report report.html",
    ):
        subprocess.run([*COMMAND, *arguments.split()], check=True, cwd=tmp_path)
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#span")).to_have_text("5 Jan 2026 to 22 Jun 2028")
    expect(tile(page, "Drift alarms").locator("b")).to_have_text("1")
