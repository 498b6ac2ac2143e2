"""Where arrays lie in memory changes no bit.

LLVM runs a loop without SIMD if an array that it stores to begins just after one that it reads, as
two small arrays may by chance. Both versions of every loop must then round alike.
"""

import sys

import numpy as np
import pytest

from ipca_stream import ResidualFilter
from ipca_stream.market.simulator import SimulatedMarket


def arrays_in(value):
    if isinstance(value, tuple):
        return [array for part in value for array in arrays_in(part)]
    return [value] if isinstance(value, np.ndarray) and value.flags.c_contiguous else []


def replaced(value, copies):
    if not isinstance(value, tuple):
        return copies.get(id(value), value)
    parts = [replaced(part, copies) for part in value]
    return value._make(parts) if hasattr(value, "_make") else tuple(parts)


def placed(kernel, rng, differing):
    """Calls it on copies that touch, in a random order, and notes any difference."""

    def call(*arguments):
        arrays = list({id(x): x for x in arrays_in(arguments)}.values())
        arena, at, copies = np.zeros(sum(x.nbytes + 8 for x in arrays), np.uint8), 0, {}
        for array in (arrays[place] for place in rng.permutation(len(arrays))):
            copies[id(array)] = np.ndarray(array.shape, array.dtype, arena, at)
            copies[id(array)][...] = array
            at += -(-array.nbytes // 8) * 8
        kernel(*replaced(arguments, copies))
        result = kernel(*arguments)
        if any(x.tobytes() != copies[id(x)].tobytes() for x in arrays):
            differing.append(kernel.__name__)
        return result

    return call


@pytest.mark.parametrize("symbols", [9, 12, 20, 28])
def test_every_kernel_gives_the_same_bits_on_arrays_that_touch(symbols, monkeypatch):
    rng, differing = np.random.default_rng(0), []
    returns = SimulatedMarket(symbols, 2, tails=3).sample(640).returns
    returns[rng.random(returns.shape) < 0.3] = np.nan
    returns[:200, 0] = np.nan
    ResidualFilter().update(returns)  # compiles
    for name, module in list(sys.modules.items()):
        for key, value in vars(module).items() if name.startswith("ipca_stream.model") else ():
            if hasattr(value, "dispatcher") or hasattr(value, "overloads"):
                monkeypatch.setattr(module, key, placed(value, rng, differing))
    stream = ResidualFilter(refit_every=4)
    for row in returns:
        stream.update(row)
    assert not differing
