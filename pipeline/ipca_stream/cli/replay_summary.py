"""The closing words of a replay, which account for every tick."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ipca_stream.api.splits import SplitWatch
from ipca_stream.core.stores import shown
from ipca_stream.files.table import listed
from ipca_stream.model.status import STATUS_NAMES
from ipca_stream.ticks.verdict import FIRST_REJECTION, Outcome

if TYPE_CHECKING:
    from ipca_stream.engine.engine import Engine
    from ipca_stream.engine.output import Bars
    from ipca_stream.model.factors import Symbol
    from ipca_stream.ticks.actions import Action

_FATES = {
    Outcome.BEFORE_STATE: "before the loaded state",
    Outcome.UNLISTED: "not in --symbols",
    Outcome.OUT_OF_HOURS: "out of hours",
    Outcome.BAD_STAMP: "with a bad stamp",
    Outcome.BAD_SYMBOL: "with a bad symbol",
    Outcome.BAD_PRICE: "with a bad price",
    Outcome.BAD_RETURN: "with a bad return",
    Outcome.SYMBOL_LIMIT: "past --max-symbols",
}


class Summary:
    def __init__(self, actions: "Sequence[Action]") -> None:
        self.bars = 0
        self._ends: list[int] = []  # of the first bar and the last
        self._rows = np.zeros(len(STATUS_NAMES), np.int64)
        self._symbols: set[str] = set()
        self._splits = SplitWatch(actions)

    def add(self, bars: "Bars") -> None:
        if len(bars):
            self.bars += len(bars)
            self._splits.add(bars)
            self._ends = [(self._ends or bars.ts)[0], bars.ts[-1]]
            self._rows += np.bincount(bars.status, minlength=len(STATUS_NAMES))
            seen = np.flatnonzero(np.bincount(bars.symbol)).tolist()
            self._symbols.update(map(bars.names.__getitem__, seen))

    def facts(self, engine: "Engine") -> dict[str, str]:
        fates = [_FATES.get(x, x.name.lower().replace("_", " ")) for x in Outcome]
        span = ", ending from " + " to ".join(map(_time, self._ends)) if self._ends else ""
        facts = {
            "ticks": _tally(engine.counts.tolist(), fates),
            "bars": f"{self.bars:,} of {engine.settings.bar}{span}",
            "symbols": f"{len(self._symbols):,}",
            "rows": _tally(self._rows.tolist(), STATUS_NAMES),
            "k": "no model yet",
        }
        if model := engine.model:
            how = "chosen" if engine.settings.k is None else "fixed"
            facts["k"] = f"{model.k}, {how}, after refit {model.number:,}"
            facts |= {"follow": followers_text(model.followers, 40)} if model.followers else {}
        return facts

    def advice(self, engine: "Engine") -> list[str]:
        share = engine.counts[FIRST_REJECTION:].sum() / max(engine.counts.sum(), 1)
        rejected = [f"{share:.0%} of the ticks were rejected."] if share >= 0.01 else []
        return rejected + engine.advice() + self._splits.advice()

    def text(
        self,
        engine: "Engine",
        notes: Sequence[str],
        advice: Sequence[str],
        written: Sequence[Path],
        seconds: float,
    ) -> str:
        table = self.facts(engine) | {
            "wrote": ", ".join(map(shown, written)) or "nothing; --out saves the residuals",
            "time": f"{seconds:.1f} s",
        }
        rows = [f"  {name:<8} {value}" for name, value in table.items()]
        return "\n".join([*notes, "", *rows, "", *advice]).rstrip()


def _tally(counts: Sequence[int], names: Sequence[str]) -> str:
    parts = [f"{count:,} {name}" for count, name in zip(counts, names, strict=True) if count]
    return f"{sum(counts):,}: {', '.join(parts)}" if parts else "0"


def followers_text(followers: "Mapping[Symbol, Symbol | None]", most: int) -> str:
    """Each with its leader, if it has one. They are filtered, but shape no factor."""
    pairs = [
        f"{x}" + (f" → {leader}" if leader is not None else "") for x, leader in followers.items()
    ]
    return listed(sorted(pairs), most)


def _time(ts: int) -> str:
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=int(ts) // 1000)
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC"
