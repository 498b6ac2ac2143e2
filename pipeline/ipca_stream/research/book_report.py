"""What `attribute` tells of a book: its past, and the risk of its last positions now."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from ipca_stream.research.attribution import PARTS, Attribution

SHOWN = 8  # rows of a table


@dataclass(frozen=True)
class BookReport:
    past: Attribution
    findings: list[str]
    notes: list[str]
    factors: pl.DataFrame  # factor, label, move (the profit of a rise of one spread) and share
    positions: pl.DataFrame  # symbol, position and share
    hedge: pl.DataFrame  # symbol and trade

    @classmethod
    def of(cls, past: Attribution, instruments: Sequence[str]) -> Self:
        model, notes, totals = past.model, list(past.notes), past.totals
        known = model.places(past.book, absent=-1) >= 0
        book = {x: y for (x, y), is_known in zip(past.book.items(), known, strict=True) if is_known}
        if len(book) < len(past.book):
            lost = sorted(past.book.keys() - book.keys())
            notes.append(
                f"The risk now leaves out {len(lost):,} of the positions, such as {lost[0]!r}, "
                "whose symbols the last model lacks."
            )
        risk = model.risk(book)
        parts = ", ".join(f"{name} {money(totals[name])}" for name in PARTS)
        findings = [f"Profit over {len(past.bars):,} bars: {money(totals['profit'])} ({parts})."]
        if ratios := past.risk.drop_nulls().select("period", "ratio").rows():
            listed = ", ".join(f"{ratio:.2f} ({period})" for period, ratio in ratios)
            findings.append(f"Realised over forecast risk: {listed}.")
        span = "bar" if model.bars_per_row == 1 else f"{model.bars_per_row:,} bars"
        findings.append(
            f"Risk now, over the next {span}: {money(risk.total)} "
            f"(factors {money(risk.factors)}, own {money(risk.own)})."
        )
        hedged = model.hedged(book, instruments)
        trades = {x: hedged[x] - book.get(x, 0) for x in instruments}
        if trades:
            findings.append(f"The hedge would leave a risk of {money(model.risk(hedged).total)}.")
        spreads = np.sqrt(model.structure.variances * model.structure.multipliers(model.regime))
        factors = {
            "factor": model.factor_ids,
            "label": model.labels,
            "move": spreads * list(risk.exposures.values()),
            "share": list(risk.factor_shares.values()),
        }
        positions = {"symbol": list(book), "position": list(book.values())}
        largest = (
            pl.DataFrame(x).cast({"share": float}).sort(-pl.col("share").abs()).head(SHOWN)
            for x in (factors, positions | {"share": list(risk.shares.values())})
        )
        hedge = pl.DataFrame({"symbol": list(trades), "trade": list(trades.values())})
        return cls(past, findings, notes, next(largest), next(largest), hedge)


def money(amount: float) -> str:
    """Positions may be millions, or weights that add up to 1."""
    return f"{amount:z,.0f}" if abs(amount) >= 1000 else f"{amount:z.4g}"
