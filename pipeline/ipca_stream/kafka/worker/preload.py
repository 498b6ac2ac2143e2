"""Loads all that the loop needs before it takes a lease, so that a standby takes over quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ipca_stream.core.compiled import one_blas_thread
from ipca_stream.engine.engine import Engine
from ipca_stream.market.simulator import SimulatedMarket
from ipca_stream.settings import Settings


@contextmanager
def warmed_up() -> Iterator[None]:
    settings = Settings()
    engine = Engine(settings, events=True)
    ticks = SimulatedMarket(symbols=8, factors=2).ticks(2 * settings.warm_up_rows, activity=0.9)
    engine.add(ticks, np.zeros(len(ticks), np.int32))
    engine.flush()
    Engine.from_bytes(engine.to_bytes(), settings, resume=True, events=True)
    gc.freeze()  # or each full collection would walk the libraries, and hold up a bar
    with one_blas_thread:  # held throughout, so that no refit has to set it
        yield
