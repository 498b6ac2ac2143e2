"""Each bar's factor returns, with its model's loadings, give the systematic returns."""

import numpy as np

from ipca_stream import Settings
from ipca_stream.engine.engine import Engine
from ipca_stream.market.simulator import SimulatedMarket
from tests.engine.tapes import frame


def test_a_rows_systematic_return_is_the_sum_over_the_bars_of_its_gap():
    engine = Engine(Settings(), events=True)
    engine.add(SimulatedMarket(30, 3).ticks(400, activity=0.7))
    output = engine.flush()
    bars, models = output.bars, {event.model.number: event.model for event in output.events}
    assert not bars.factor_returns[bars.model == 0].any()
    owed = np.zeros(len(bars))
    for bar in np.flatnonzero(bars.model):
        model, k = models[bars.model[bar]], bars.k[bar]
        assert bars.factor_ids[bar, :k].tolist() == model.factor_ids
        owed[bar] = model.loadings["S007"] @ bars.factor_returns[bar, :k]
    rows = frame(output).filter(symbol="S007").tail(150)
    places = np.searchsorted(bars.ts, rows["ts"].dt.epoch("ns"))
    assert rows["gap"].max() > 2
    np.testing.assert_allclose(
        np.diff(owed.cumsum()[places]), rows["systematic"][1:], rtol=0, atol=1e-15
    )
