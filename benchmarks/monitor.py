"""What watching costs: a scrape, the page's poll, the work added to each bar, and the report."""

import time
from collections.abc import Callable, Iterator
from http.client import HTTPConnection
from statistics import median

from benchmarks.table import Row
from ipca_stream.engine.engine import Engine
from ipca_stream.engine.observer import Commit, Restore
from ipca_stream.market.simulator import SimulatedMarket
from ipca_stream.monitor.report import Report
from ipca_stream.monitor.service import Monitor
from ipca_stream.settings import Settings

SIZES = (500, 5000)
HISTORY, TIMED = 1024, 256  # bars


def measure() -> Iterator[Row]:
    small, large = (_timings(symbols) for symbols in SIZES)
    for path in small:
        (ours, beside), (ours_large, beside_large) = small[path], large[path]
        yield Row(
            f"{path}, {SIZES[0]:,} / {SIZES[1]:,} symbols",
            f"{1e3 * ours:.2f} / {1e3 * ours_large:.2f} ms",
            f"the engine: {1e3 * beside:.2f} / {1e3 * beside_large:.2f} ms" if beside else "",
        )


def _timings(symbols: int) -> dict[str, tuple[float, float]]:
    """Seconds for each path, and for the engine's own work where that compares."""
    market, settings = SimulatedMarket(symbols, 10), Settings(port=0)
    engine, report = Engine(settings, events=True), Report("benchmark", settings, None)
    with Monitor(settings) as monitor:
        monitor.configured({"stocks": settings})
        monitor.gained("stocks")
        monitor.restored("stocks", Restore("nothing", 0.0, None))

        def advance(bars: int) -> tuple[float, float]:
            ticks, began = market.ticks(bars), time.perf_counter()
            engine.add(ticks)
            output = engine.flush()
            filtered = time.perf_counter()
            monitor.committed("stocks", Commit([output], {"used": len(ticks)}, 0.01, [0.01]))
            watched = time.perf_counter()
            report.add(output)
            return watched - filtered, filtered - began

        advance(HISTORY)
        watching, filtering = zip(*(advance(1) for _ in range(TIMED)), strict=True)
        address = monitor.url.removeprefix("http://")
        return {
            "Watching one bar": (sum(watching) / TIMED, sum(filtering) / TIMED),
            "A scrape of `/metrics`": (_seconds(lambda: _get(address, "/metrics")), 0),
            # The pause outlasts the page's cache.
            "A poll by the live page": (_seconds(lambda: _get(address, "/live.json"), 0.6), 0),
            "Writing the report": (_seconds(lambda: report.html({}, [], [])), 0),
        }


def _get(address: str, path: str) -> None:
    connection = HTTPConnection(address)
    connection.request("GET", path)
    reply = connection.getresponse()
    assert reply.status == 200 and reply.read()
    connection.close()


def _seconds(job: Callable[[], object], pause: float = 0.0) -> float:
    times = []
    for _ in range(7):
        time.sleep(pause)
        began = time.perf_counter()
        job()
        times.append(time.perf_counter() - began)
    return median(times)
