"""A real browser, and what is asked of every page."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.brokers import until
from tests.monitor.support import program

QUIET = ["--disable-gpu", "--disable-quic", "--disable-component-update", "--disable-sync"]
DESKTOP = {"viewport": {"width": 1440, "height": 900}}
PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
# What reaches past the card or chart that holds it, or past the page.
SPILLS = """() => [...document.querySelectorAll(
    "table, h1, h2, dd, .tile b, .gauge span, .main-svg, .main-svg text, .key")]
  .filter((part) => {
    const holder = part.parentElement.closest(".chart, .scroll, .gauge, .tile, section, body");
    const [own, room] = [part, holder].map((each) => each.getBoundingClientRect());
    const outside = own.left < room.left - 1 || own.right > Math.min(room.right, innerWidth) + 1;
    const cut = part instanceof HTMLElement && part.scrollWidth > part.clientWidth + 1;
    return own.width && !part.closest("#js-plotly-tester") && (outside || cut);
  })
  .map((part) => part.outerHTML.slice(0, 200))"""
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


def _watched(browser, **device):
    """Fails the test if the console shows an error or the page asks anyone else for anything."""
    page, asked = browser.new_page(**device), []
    page.faults = []
    page.on("console", lambda message: message.type == "error" and page.faults.append(message.text))
    page.on("pageerror", lambda error: page.faults.append(error.stack))
    page.on("request", lambda request: asked.append(request.url))
    yield page
    page.close()
    # A worker that was stopped under its page refuses the next poll.
    assert [fault for fault in page.faults if "net::ERR_" not in fault] == []
    assert all(url.startswith(("http://127.0.0.1:", "file:", "data:", "blob:")) for url in asked)


@pytest.fixture
def page(browser):
    yield from _watched(browser, **DESKTOP)


@pytest.fixture
def phone(browser):
    """With the dark theme."""
    yield from _watched(browser, color_scheme="dark", **PHONE)


def show(page, html, folder):
    (folder / "page.html").write_text(html, encoding="utf-8")
    page.goto((folder / "page.html").as_uri())


def tile(page, label):
    return page.locator(".tile", has=page.get_by_text(label, exact=True))


def traces(chart):
    """The named ones, as they are drawn."""
    return dict(chart.evaluate("(x) => x.data.filter((y) => y.name).map((y) => [y.name, y.y])"))


def middle(chart):
    chart.evaluate("(x) => x.scrollIntoView({block: 'center'})")
    box = chart.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] * 0.6


def assert_fit_for_a_dark_phone(phone, chart):
    assert phone.evaluate("document.documentElement.scrollWidth") == 390
    assert phone.evaluate(SPILLS) == []
    ground = phone.evaluate("getComputedStyle(document.body).backgroundColor")
    ink = chart.locator(".xtick text").first.evaluate("(x) => getComputedStyle(x).fill")
    assert max(_channels(ground)) < 60 < 140 < min(_channels(ink))
    (x, y), before = middle(chart), phone.evaluate("scrollY")
    touch = phone.context.new_cdp_session(phone)
    for kind, rise in (("Start", 0), ("Move", 40), ("Move", 80), ("Move", 120), ("End", None)):
        points = [] if rise is None else [{"x": x, "y": y - rise}]
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    until(lambda: phone.evaluate("scrollY") > before + 50, 30)


def assert_fit_for_paper(page):
    """As the page stands when the browser prints it: no wider than A4 less its margins."""
    page.evaluate(
        f"addEventListener('beforeprint', () => window.printed = [document.body.offsetWidth,"
        f" ({SPILLS})()]), null"
    )
    page.pdf(format="A4")
    width, spills = page.evaluate("printed")
    assert (width <= 718, spills) == (True, [])
    assert page.evaluate("document.body.offsetWidth") > 1000


def _channels(colour):
    return [int(each) for each in re.findall(r"\d+", colour)[:3]]
