"""Shares the first compile between two cores.

The kernel that filters bars takes about as long to compile as all the others together. This
process does that one, while a second process puts the others into numba's cache.
"""

import subprocess
import sys
from typing import Any

import numpy as np

from ipca_stream.core.durations import MINUTE
from ipca_stream.engine.engine import Engine
from ipca_stream.files.formats.text import census_of
from ipca_stream.market.simulator import SimulatedMarket
from ipca_stream.market.thinning import grain_for, thinned
from ipca_stream.model import stream
from ipca_stream.model.residual_filter import ResidualFilter
from ipca_stream.settings import Settings

_stream: Any = stream  # numba's side of a kernel has no types


def precompile() -> None:
    """Quick when all is cached. Whatever the second process leaves undone is compiled on use."""
    with subprocess.Popen([sys.executable, "-Pm", __name__], stderr=subprocess.DEVNULL) as second:
        ResidualFilter().update(np.zeros(2))
        if not _stream.filter_bars.dispatcher.stats.cache_misses:
            second.kill()
        Engine(Settings(), events=True)  # loads river, while there is time to spare


if __name__ == "__main__":
    _stream.filter_bars = _stream.filter_bars.__wrapped__
    engine = Engine(Settings(warm_up=8, refit_every=8, min_observations=4))
    ticks = SimulatedMarket(symbols=8, factors=2).ticks(32, activity=0.9)
    engine.add(thinned(ticks, grain_for(MINUTE, keep_closes=False)))
    census_of(b"\n")
    engine.flush()
