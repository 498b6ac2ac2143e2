"""The results of `attribute` as a page of charts."""

from html import escape

import plotly.graph_objects as go
import polars as pl

from ipca_stream.research import frame
from ipca_stream.research.attribution import PARTS
from ipca_stream.research.book_report import BookReport, money
from ipca_stream.research.frame import Section
from ipca_stream.research.labels import BLUE, GREEN, GREY, ORANGE

_PROFITS = {
    "profit": (GREY, "the sum of the four parts"),
    "market": (BLUE, "from the first factor"),
    "factors": (ORANGE, "from the other factors"),
    "residual": (GREEN, "from the symbols' own moves"),
    "overnight": ("#a05cc8", "from returns across a break between sessions"),
}
_RISKS = {
    "realised": (BLUE, "the root mean square of a bar's profit, without the nights"),
    "forecast": (ORANGE, "what the model expected of it before each bar"),
}
_PROFIT_POINTS, _RISK_POINTS, _FEWEST_BARS = 1500, 100, 20


def page(report: BookReport) -> str:
    bars = report.past.bars
    when = "date" if "date" in bars.columns else "ts"
    sections = [
        Section("Where the profit came from", "Summed from the first bar.", [_profit(bars, when)]),
        Section(
            "Realised against forecast risk",
            "Each point pools a stretch of bars. Times are in UTC.",
            _risk(bars, when),
        ),
        Section(
            "What makes up the risk now",
            "The largest shares of the forecast variance of the last positions.",
            [
                _shares(report.factors, pl.format("{}: {}", "factor", "label"), "By factor"),
                _shares(report.positions, pl.col("symbol"), "By position"),
            ],
        ),
    ]
    findings = report.findings
    if trades := ", ".join(f"{x} {money(y)}" for x, y in report.hedge.rows()):
        findings = [*findings, f"The hedge: {trades}."]
    return frame.page("A book's profit and risk", findings, sections, report.notes)


def _profit(bars: pl.DataFrame, when: str) -> go.Figure:
    sums = bars.select(when, pl.col("profit", *PARTS).cum_sum())
    sums = sums.reverse().gather_every(len(sums) // _PROFIT_POINTS + 1).reverse()
    shown = {x: y for x, y in _PROFITS.items() if x != "overnight" or sums[x].abs().max()}
    return _lines(sums, when, shown, "", "money")


def _risk(bars: pl.DataFrame, when: str) -> list[go.Figure]:
    bars = bars.drop_nulls("forecast").with_columns(realised=pl.col("profit") - pl.col("overnight"))
    sizes = pl.col(*_RISKS).pow(2).mean().sqrt()
    stretch = pl.int_range(pl.len()) // max(len(bars) // _RISK_POINTS, _FEWEST_BARS)
    by_time = bars.group_by(stretch=stretch, maintain_order=True).agg(pl.col(when).last(), sizes)
    figures = [_lines(by_time, when, _RISKS, "Over time", "money a bar")]
    if when == "ts":
        clock = (pl.col("ts") - pl.duration(nanoseconds=1)).dt.truncate("15m").dt.strftime("%H:%M")
        by_clock = bars.group_by(clock).agg(sizes).sort("ts")
        figures.append(_lines(by_clock, "ts", _RISKS, "By time of day", "money a bar"))
    return [figure.update_yaxes(rangemode="tozero") for figure in figures]


def _lines(
    table: pl.DataFrame, x: str, lines: dict[str, tuple[str, str]], title: str, unit: str
) -> go.Figure:
    traces = [
        go.Scatter(
            x=table[x].to_list(),
            y=table[name].to_list(),
            name=name,
            marker_color=colour,
            meta=meaning,
        )
        for name, (colour, meaning) in lines.items()
    ]
    layout = {"title": title, "yaxis_title": unit, "hovermode": "x unified"}
    return go.Figure(traces, layout).update_xaxes(nticks=8)


def _shares(table: pl.DataFrame, name: pl.Expr, title: str) -> go.Figure:
    names = [escape(text) for text in table.select(name).to_series()]
    bars = go.Bar(x=table["share"].to_list(), y=names, orientation="h", marker_color=BLUE)
    figure = go.Figure(bars, {"title": title, "xaxis_tickformat": ".0%"})
    return figure.update_yaxes(type="category", autorange="reversed")
