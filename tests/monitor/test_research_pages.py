"""The pages of `select-k` and `evaluate`, in a real browser."""

from dataclasses import replace

import polars as pl
import pytest
from playwright.sync_api import expect

from ipca_stream import evaluate
from ipca_stream.research import charts
from ipca_stream.research.selection import Selection
from tests.kafka.desk import frame_of, market
from tests.monitor.browsing import (
    assert_fit_for_a_dark_phone,
    assert_fit_for_paper,
    middle,
    show,
    traces,
)

HELDOUT = [0.0, 0.3, 0.33, 0.34, 0.345, 0.348, 0.35, 0.351, 0.3520, 0.3516, 0.3513, 0.35, 0.349]
SELECTION = Selection(
    k=10,
    curve=pl.DataFrame({"k": range(13), "raw": HELDOUT, "dediag": HELDOUT, "heldout": HELDOUT}),
    rules={"Onatski": 3},
    notes=["Read </script><img src=x>."],
    margin=0.001,
)


@pytest.fixture(scope="module")
def evaluation():
    return evaluate(frame_of(market().ticks(600)), ks=[1, 3], models=["ridge", "river"])


@pytest.mark.parametrize(
    ("k", "reason", "band"),
    [
        (8, "the peak is at k = 8, with 0.3520", []),
        (10, "The peak is now at 8, but gains only 0.0007", [0.351, 0.352]),
    ],
)
def test_select_k_shows_why_its_k_was_chosen(page, tmp_path, k, reason, band):
    show(page, charts.page(replace(SELECTION, k=k)), tmp_path)
    why, whole = page.locator("section").all()
    expect(why).to_contain_text(reason)
    close = why.locator(".chart").first
    low, high = close.evaluate("(x) => x.layout.yaxis.range")
    assert low < HELDOUT[k] < high < low + 0.02, "the deciding curve looks flat"
    shapes = close.evaluate("(x) => x.layout.shapes.filter((y) => y.type === 'rect')")
    assert [x[end] for x in shapes for end in ("y0", "y1")] == pytest.approx(band)
    expect(whole.locator(".key li")).to_contain_text(
        ["raw: each", "de-diag: each", "held-out: each"]
    )
    assert "t = 2" not in page.locator("body").inner_text()
    assert page.locator("img").count() == 0


def test_evaluate_shows_the_gain_over_raw_offers_no_upload_and_prints(page, tmp_path, evaluation):
    show(page, charts.page(evaluation), tmp_path)
    chart = page.locator("section", has_text="The gain over raw").locator(".chart").first
    gains = [100 * evaluation.row("raw", "residual", 0, x)["r2_gain"] for x in ("ridge", "river")]
    assert traces(chart)["residual → raw"] == pytest.approx(gains)
    page.mouse.move(*middle(chart))
    assert page.locator(".modebar-btn").count() == 0
    assert_fit_for_paper(page)


def test_both_fit_a_phone(phone, tmp_path, evaluation):
    for result in (SELECTION, evaluation):
        show(phone, charts.page(result), tmp_path)
        assert_fit_for_a_dark_phone(phone, phone.locator(".chart").first)
