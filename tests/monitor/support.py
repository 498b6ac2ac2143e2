"""An engine that reports to a monitor as the live loop does, and ways to read the monitor."""

import json
import shutil
import sys
import urllib.error
import urllib.request
from dataclasses import replace

import numpy as np
import polars as pl
from prometheus_client.parser import text_string_to_metric_families

from ipca_stream import Settings
from ipca_stream.core.durations import MINUTE
from ipca_stream.engine.engine import Engine
from ipca_stream.engine.observer import Commit, Progress, Restore
from ipca_stream.monitor.timeline import Timeline
from tests.conftest import need

COMMAND = [sys.executable, "-c", "from ipca_stream.cli.main import main; main()"]


def program(name):
    need(shutil.which(name), f"{name} is not installed")
    return shutil.which(name)


def get(url, **headers):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(url, headers=headers), timeout=30) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def live(url, query=""):
    return json.loads(get(f"{url}/live.json?{query}")[1])


def series(url, name, **labels):
    """The values of the series that have these labels."""
    return [
        sample.value
        for family in text_string_to_metric_families(get(f"{url}/metrics")[1])
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    ]


def filtered(engine, ticks):
    engine.add(ticks)
    return engine.flush()


def table(outputs):
    return pl.concat(
        pl.DataFrame(
            {
                "ts": np.repeat(bars.ts, np.diff(bars.starts)),
                "symbol": [bars.names[place] for place in bars.symbol],
                "ret": bars.ret,
                **bars.parts._asdict(),
            },
            nan_to_null=True,
        )
        for bars in (output.bars for output in outputs)
    )


def history_of(outputs):
    history = Timeline()
    for output in outputs:
        history.add(output)
    return history


def with_jumps(ticks, *jumps):
    """Each (symbol's number, bar, log return) moves the price for good. Bars are minutes."""
    value, bars = ticks.value.copy(), (ticks.ts - ticks.ts.min() // MINUTE * MINUTE) // MINUTE
    for symbol, bar, size in jumps:
        value[(ticks.symbol == symbol) & (bars >= bar)] *= np.exp(size)
    return replace(ticks, value=value)


def with_twin(ticks):
    """The second symbol moves twice as far as the first, like a leveraged fund."""
    value = ticks.value.copy()
    leader = value[ticks.symbol == 0]
    value[ticks.symbol == 1] = leader**2 * np.random.default_rng(0).lognormal(0, 1e-4, len(leader))
    return replace(ticks, value=value)


def renamed(ticks, *names):
    """The first symbols get these names."""
    return replace(ticks, names=[*names, *ticks.names[len(names) :]])


class Owned:
    """A universe that the monitor's worker has gained and restored."""

    def __init__(self, monitor, name="stocks", **overrides):
        self.monitor, self.name = monitor, name
        self.engine = Engine(Settings(**overrides), events=True, timer=lambda: 0.0)
        monitor.gained(name)
        monitor.restored(name, Restore("nothing", 0.1, None, self.engine.settings))

    def feed(self, ticks):
        engine, output = self.engine, filtered(self.engine, ticks)
        self.monitor.committed(self.name, Commit([output], {"used": len(ticks)}, 0.004, [0.02]))
        progress = Progress(
            0, engine.closed_until, 3, 1, 0, 0, engine.rows_learned, engine.advice()
        )
        self.monitor.progressed(self.name, progress)
        return output
