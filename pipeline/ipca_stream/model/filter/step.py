"""The order of work in one bar. Bars go one at a time, so their grouping changes no bit."""

from typing import NamedTuple

from ipca_stream.core.arrays import Floats, Ints
from ipca_stream.core.compiled import steady_kernel
from ipca_stream.model.filter.news import fit_without_news
from ipca_stream.model.filter.overnight import gather_night, split_night
from ipca_stream.model.filter.projection import label, measure, settle, split, withhold
from ipca_stream.model.filter.zscores import (
    EVIDENCE,
    LEVEL,
    Levels,
    Spreads,
    expect,
    learn_gap_levels,
    learn_level,
    learn_spreads,
    score,
    square_scores,
    widening,
)
from ipca_stream.model.learn.block import add_bar, finish_row
from ipca_stream.model.learn.regime import Season
from ipca_stream.model.parameters import LEVEL_MEMORY, THIN_EVIDENCE
from ipca_stream.model.records import (
    BAR,
    BARS_IN_ROW,
    LAST_BUSY_BAR,
    ROW,
    Basis,
    Block,
    Carry,
    Cells,
    Rules,
    Timing,
)
from ipca_stream.model.regression import Regression
from ipca_stream.model.results import Results


class Running(NamedTuple):
    """All that changes between two refits."""

    clock: Ints
    carry: Carry
    spreads: Spreads
    levels: Levels
    block: Block
    season: Season


@steady_kernel
def filter_bars(
    returns: Floats,
    first: int,
    timing: Timing,
    rules: Rules,
    basis: Basis,
    running: Running,
    cells: Cells,
    fit: Regression,
    results: Results,
) -> tuple[int, bool]:
    """Filters bars from `first` on. Returns the next bar, and whether a refit is due."""
    clock, carry, spreads, levels, block, season = running
    parts, by_bar = results.parts, results.by_bar
    for t in range(first, len(returns)):
        at = min(t, len(timing.steps) - 1)
        bar, opening, slot = returns[t], timing.opening[at], timing.slot[at]
        clock[BAR] += timing.steps[at]
        now, row, steps = float(clock[BAR]), clock[ROW], float(clock[BAR] - clock[LAST_BUSY_BAR])

        trades, openings = measure(bar, opening, now, steps, basis, carry, cells)
        # Ordinary returns, then any that span a break. One loop, so that it is compiled once.
        for is_night in range(2 if openings and rules.overnight and basis.ready else 1):
            table, place = (levels.night, 0) if is_night else (levels.time_of_day, slot)
            row_bars = 1.0 if is_night else rules.bars_per_row
            if is_night:
                gather_night(bar, opening, basis, carry, cells)
            long_gaps = expect(table[LEVEL, place], row_bars, basis, spreads, levels, cells)
            fit_without_news(rules.outlier_threshold, basis, cells, fit)
            thin = table[EVIDENCE, place] < THIN_EVIDENCE * row_bars
            wider = widening(basis, cells) if thin or is_night else 1.0
            if is_night:
                total, count = split_night(bar, opening, t, wider, basis, carry, cells, parts)
                learn_level(table, place, total, count, LEVEL_MEMORY)
                continue
            split(bar, t, basis, carry, cells, parts)
            if len(by_bar.row):
                by_bar.row[t] = row
                by_bar.steps[t] = int(steps) if trades and timing.in_session[at] else 0
                for j in range(len(basis.vectors) if basis.ready else 0):
                    by_bar.factors[t, j] = cells.factors[j]
            score(parts.residual[t], wider, spreads, cells, parts.zscore[t])
            label(opening, basis, cells, results.status[t])
            if trades and timing.in_session[at]:
                total, count = square_scores(parts.residual[t], basis, cells)
                learn_level(table, place, total, count, LEVEL_MEMORY * row_bars)
                learn_gap_levels(total, count, long_gaps, rules, basis, levels, cells)
                learn_spreads(wider, rules, spreads, cells)
                add_bar(bar, row, basis, carry, cells, block)
                clock[BARS_IN_ROW] += int(steps)
        if not basis.ready:
            withhold(t, parts)
        if trades or openings:
            settle(bar, opening, now, float(row), carry)
            clock[LAST_BUSY_BAR] = clock[BAR]

        if clock[BARS_IN_ROW] >= rules.bars_per_row:
            finish_row(row, float(clock[BARS_IN_ROW]), rules, block)
            season.slots[row % len(season.slots)] = slot
            clock[ROW], clock[BARS_IN_ROW] = row + 1, 0
            if clock[ROW] % len(block.returns) == 0:
                return t + 1, True
    return len(returns), False
