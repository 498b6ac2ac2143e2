"""What the engine gives out: residual bars and model events."""

from collections.abc import Sequence
from dataclasses import dataclass

from ipca_stream.core.arrays import Codes, Floats, Indices, Ints
from ipca_stream.model.drift.watch import Drift
from ipca_stream.model.factors import FactorModel
from ipca_stream.model.results import Parts


@dataclass(frozen=True, slots=True)
class Bars:
    """Closed bars in time order. Bar `b` owns rows `starts[b]:starts[b + 1]`, in symbol order."""

    # One value a bar.
    ts: Ints  # the bar's end, in epoch nanoseconds
    date: Indices | None  # daily bars only: the trading day, in days since 1970
    k: Indices
    model: Indices  # 0 before the first refit
    late: Ints  # ticks of earlier bars that it took in
    starts: Ints

    # (bars, k or more). Bar `b` has the first `k[b]`, in the order of its model's loadings.
    factor_ids: Ints
    factor_returns: Floats

    # One value a row. NaN, and a gap of 0, are written as null.
    symbol: Indices  # places in `names`, which holds for these bars only
    ret: Floats
    gap: Indices
    parts: Parts
    status: Codes

    names: Sequence[str]  # the same object from one call to the next until a symbol comes or goes

    def __len__(self) -> int:
        return len(self.ts)


@dataclass(frozen=True, slots=True)
class ModelEvent:
    """A refit. Its model filters the bars that end after `ts`."""

    ts: int
    model: FactorModel
    drift: Drift
    date: int | None = None  # as in `Bars`, of the bar that ends at `ts`


@dataclass(frozen=True, slots=True)
class Output:
    bars: Bars
    events: list[ModelEvent]
    refit_seconds: list[float]  # by the timer that the engine was given
