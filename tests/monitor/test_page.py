"""The live page, in a real browser."""

import re

from playwright.sync_api import expect

from ipca_stream import Settings
from ipca_stream.engine.observer import Commit, Progress
from ipca_stream.market.simulator import SimulatedMarket
from ipca_stream.monitor.service import Monitor
from tests.brokers import until
from tests.kafka.desk import Desk, market, tick
from tests.monitor.browsing import assert_fit_for_a_dark_phone, tile, traces
from tests.monitor.support import Owned, renamed, with_jumps

MARKUP = ("<b>x</b>", "</script><img src=x>")
CHARTS = ("k", "curve", "spectrum", "drift", "before", "after", "path", "factor", "close-up")


def assert_state(page, label, detail="", old=False):
    page.evaluate("poll()")  # spares the wait for the next
    expect(page.locator("#state")).to_have_text(label)
    expect(tile(page, "Pipeline").locator("b")).to_have_text(label)
    expect(page.locator("#notice")).to_contain_text(detail)
    for part in (
        page.locator("section", has=page.locator("#moves")),
        tile(page, "Factor structure"),
    ):
        expect(part).to_have_css("filter", "grayscale(0.6)" if old else "none")


def test_the_page_follows_a_universe_from_its_restore_to_an_alarm_and_a_failure(
    monitor, clock, page
):
    monitor.gained("stocks")
    page.goto(monitor.url)
    assert_state(page, "Restoring", old=True)
    assert "warming" not in page.locator("main").inner_text().lower().replace("symbols warming", "")
    source, owned = SimulatedMarket(60, 4), Owned(monitor, half_life=200)
    owned.feed(source.ticks(33))
    assert_state(page, "Warming up", "32 of 128 rows")
    expect(tile(page, "Pipeline")).to_contain_text("25%, with 96 min of trading to go")
    owned.feed(source.ticks(1000))
    expect(tile(page, "Factors removed (k)").locator("b")).to_have_text("4")
    expect(tile(page, "Factor structure")).to_contain_text("Steady")
    assert_state(page, "Live")
    source.change_regime(6)
    owned.feed(source.ticks(100))
    expect(tile(page, "Factor structure")).to_contain_text("Changed")
    monitor.alive(False, True)
    assert_state(page, "No broker", "check Kafka", old=True)
    clock.now += 600
    monitor.alive(True, True)
    monitor.progressed("stocks", Progress(0, None, 1, 1, 0))
    assert_state(page, "Quiet", "check the feed", old=True)
    page.locator("#health").scroll_into_view_if_needed()
    expect(page.locator("#age")).to_have_text("Last bar 10 min ago")
    expect(page.locator("#age")).to_be_in_viewport()
    monitor.committed("stocks", Commit([], {"late_dropped": 9}, 0.01, []))
    assert_state(page, "Ticks unusable", "see --lateness", old=True)
    monitor.failed("stocks", "<i>ticks</i> expired")
    assert_state(page, "Failed", "<i>ticks</i> expired", old=True)


def test_nothing_stays_green_when_the_worker_is_gone(page):
    with Monitor(Settings(port=0), lambda: 0.0) as monitor:
        monitor.configured({"stocks": Settings(), "funds": Settings()})
        monitor.alive(True, True)
        Owned(monitor).feed(SimulatedMarket(4, 1).ticks(300))
        Owned(monitor, "funds").feed(SimulatedMarket().ticks(300))
        page.goto(f"{monitor.url}#universe=stocks")
        assert_state(page, "Too few symbols", "need 10 or more")
        expect(tile(page, "Factors removed (k)")).to_contain_text("too few symbols")
        page.get_by_role("button", name="funds").click()
        assert_state(page, "Live")
    assert_state(page, "Offline", "does not answer", old=True)
    expect(page.locator("#universes b")).to_have_text(["Unknown", "Unknown"])


def test_each_worker_shows_every_universe_with_its_state_and_owner(broker, page):
    with Desk(broker, partitions=1) as desk:
        config, odd = desk.folder / "desk.toml", broker.topic()
        inputs = {"good": desk.input, "odd": odd, "unfed": f"{odd}-missing"}
        tables = (f"[universes.{name}]\ninput_topic = '{x}'\n" for name, x in inputs.items())
        config.write_text("".join(tables))
        workers = [desk.process(config=config) for _ in range(2)]
        desk.feed(market(), bars_a_second=100)
        urls = [worker.says(r"http://127\.0\.0\.1:(\d+)") for worker in workers]
        until(lambda: all(x.get("/metrics")[1].count("ipca_universe_up{") for x in workers))
        desk.send([{"when": tick(0)["ts"], "what": "A", "level": 1}] * 5, topic=odd)
        for url, worker in zip(urls, workers, strict=True):
            page.goto(url[0])
            rows = page.locator("#universes tr")
            expect(rows.locator("b")).to_have_text(["Live", "Ticks unusable", "Failed"])
            expect(rows.nth(1)).to_contain_text(re.compile("dead-letters.*--columns"))
            expect(rows.nth(2)).to_contain_text(inputs["unfed"])
            owned = re.findall(r'ipca_universe_up{universe="(\w+)"', worker.get("/metrics")[1])
            other = next(x for x in urls if x is not url)
            for row, name in zip(rows.all(), inputs, strict=True):
                expect(row).to_contain_text(f":{(url if name in owned else other)[1]}")

        away = next(name for name in inputs if name not in owned)
        page.goto(f"{url[0]}#universe={away}")
        expect(page.locator("#notice")).to_contain_text(f":{other[1]}, whose page has its charts")
        expect(page.locator("h1")).to_have_text(away)
        expect(page.locator("main")).to_be_hidden()
        workers[0].stop()
        expect(page.locator("main")).to_be_visible()
        page.goto(f"{url[0]}#universe=nonesuch")
        expect(page.locator("#state")).to_have_text("No such universe")
        expect(page.locator("main")).to_be_hidden()


def test_the_page_shows_symbols_as_text_and_never_one_for_another(monitor, page):
    ticks = with_jumps(SimulatedMarket(12, 2).ticks(600), (0, 590, 0.05))
    Owned(monitor, "funds").feed(renamed(ticks, *MARKUP, "MET"))
    Owned(monitor, "stocks").feed(SimulatedMarket(5000, 3).ticks(200))
    page.goto(f"{monitor.url}#symbol=META")
    expect(page.locator("#path")).to_have_text("There is no symbol META here")
    expect(page.locator("#moves button").first).to_have_text(MARKUP[0])
    page.locator("#moves button").first.click()
    expect(page.locator("#chosen")).to_have_text(MARKUP[0])
    for chart in CHARTS:
        expect(page.locator(f"#{chart} :is(.js-line, .point, .hm image)").first).to_be_attached()
    assert MARKUP[0] in page.locator("#before .ytick").all_text_contents()
    assert MARKUP[0] in page.locator("#close-up .legendtext").all_text_contents()
    assert page.locator("img, section :is(td, h2, p) b").count() == 0
    page.get_by_role("button", name="stocks").click()
    expect(page.locator("#before-note")).to_contain_text("60 of 5,000 symbols")
    page.locator("#symbol").fill("s4999")
    page.keyboard.press("Enter")
    expect(page.locator("#chosen")).to_have_text("S4999")
    assert "Residual" in traces(page.locator("#path"))


def test_the_keyboard_and_the_zoom_keep_their_places_as_the_figures_change(monitor, page):
    source, owned = SimulatedMarket(), Owned(monitor)
    owned.feed(source.ticks(300))
    page.goto(monitor.url)
    page.get_by_label("Zoom in").click()
    page.locator("#moves button").nth(2).focus()
    key, symbol = page.evaluate("[document.activeElement.value, document.activeElement.title]")
    owned.feed(with_jumps(source.ticks(20), (7, 5, 0.1)))
    expect(page.locator("#moves button").first).to_have_text("S007")
    assert page.evaluate("document.activeElement.value") == key
    assert page.evaluate("byId('k').layout.xaxis.range") == [75, 225]
    page.keyboard.press("Enter")
    expect(page.locator("#event-name")).to_contain_text(f"{symbol} around")
    assert page.evaluate("document.activeElement.value") == key


def test_the_page_fits_a_phone(monitor, phone):
    names = [f"VERYLONGCOIN{number}/USDT:PERPETUAL" for number in range(20)]
    Owned(monitor).feed(renamed(SimulatedMarket(20).ticks(1500), *names))
    monitor.refused("funds", f"topic {'long.' * 20}name does not exist")
    monitor.surveyed({})
    phone.goto(monitor.url)
    expect(phone.locator("#moves button").first).to_be_visible()
    expect(phone.locator("#universes")).to_contain_text("This worker could not run it: topic")
    assert_fit_for_a_dark_phone(phone, phone.locator("#path"))
