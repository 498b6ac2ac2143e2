"""The results as tables and bar charts for a terminal."""

from collections.abc import Callable
from typing import Any

import polars as pl
from rich import box
from rich.bar import Bar
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from ipca_stream.research.book_report import SHOWN, BookReport, money
from ipca_stream.research.evaluation import Evaluation
from ipca_stream.research.labels import CURVES, MEASURES, READING, SERIES, SKIP_NAMES, TARGETS
from ipca_stream.research.selection import Selection

BAR_WIDTH = 10  # so that every table fits 80 columns


def selection_view(selection: Selection) -> RenderableType:
    table = _table("R² by number of factors")
    table.add_column("k", justify="right", width=3)  # fixed widths save measuring every cell
    for name, _ in CURVES.values():
        table.add_column(name, justify="right", width=max(7, len(name)))
        table.add_column(width=BAR_WIDTH)
    table.add_column("t", justify="right", width=6)
    table.add_column(width=1)
    longest = max(selection.curve.select(*CURVES).max().row(0))
    for row in selection.curve.iter_rows(named=True):
        cells: list[RenderableType] = [str(row["k"])]
        for column, (_, colour) in CURVES.items():
            cells += [f"{row[column]:z.3f}", Bar(longest, 0, row[column], color=colour)]
        chosen = row["k"] == selection.k
        t = "" if row["t"] is None else f"{row['t']:.1f}"
        table.add_row(*cells, t, "◀" if chosen else "", style="bold" if chosen else None)
    return Group(table, *_lines(selection.notes), "", *_lines(selection.findings, "bold"))


def evaluation_view(evaluation: Evaluation) -> RenderableType:
    tables = [_scores(evaluation, target) for target in TARGETS]
    if evaluation.table["k"].count():
        tables.append(_by_k(evaluation))
    notes = _lines([*evaluation.notes, READING])
    return Group(*tables, *notes, "", *_lines(evaluation.findings, "bold"))


def book_view(report: BookReport) -> RenderableType:
    best = report.past.symbols.sort(-pl.col("profit").abs()).head(SHOWN)
    tables = {
        "Profit of the symbols that gained or lost most": best,
        "Risk a bar, without the nights": report.past.risk,
        "Risk now by factor; a move is the profit of a rise of one spread": report.factors,
        "Risk now by position": report.positions,
        "The hedge": report.hedge,
    }
    shown = [_listing(title, rows) for title, rows in tables.items() if len(rows)]
    return Group(*shown, *_lines(report.notes), "", *_lines(report.findings, "bold"))


def _listing(title: str, rows: pl.DataFrame) -> Table:
    table = _table(title)
    table.min_width = len(title)
    formats: dict[str, Callable[[Any], str]] = {"share": "{:z.1%}".format, "ratio": "{:.2f}".format}
    for column in rows:
        table.add_column(column.name, justify="right" if column.dtype.is_numeric() else "left")
        formats.setdefault(column.name, money if column.dtype.is_numeric() else _printable)
    for row in rows.iter_rows(named=True):
        table.add_row(*(Text("" if x is None else formats[name](x)) for name, x in row.items()))
    return table


def _printable(text: str) -> str:
    """A symbol must not steer the terminal."""
    return text if text.isprintable() else repr(text)


def _scores(evaluation: Evaluation, target: str) -> Table:
    rows = evaluation.table.filter(pl.col("k").is_null(), target=target)
    measures = [name for name in MEASURES if name != "r2_gain" or target == "raw"]
    table = _table(f"{TARGETS[target]} (median k = {evaluation.k})")
    table.add_column("model")
    table.add_column("input")
    for name in measures:
        table.add_column(MEASURES[name][0], justify="right", overflow="fold")
    for skip, title in enumerate(SKIP_NAMES):
        table.add_section()
        table.add_row(*title.split(maxsplit=1), style="italic")
        for row in rows.filter(skip=skip).iter_rows(named=True):
            table.add_row(row["model"], row["input"], *(_cell(row, name) for name in measures))
    return table


def _by_k(evaluation: Evaluation) -> Table:
    rows = evaluation.table.filter(model="ridge").drop_nulls("k")
    table = _table("R² % of the ridge model with k fixed")
    table.add_column("input → target", no_wrap=True)
    table.add_column("k", justify="right")
    for title in SKIP_NAMES:
        table.add_column(title, justify="right", no_wrap=True)
        table.add_column(width=BAR_WIDTH)
    baseline = [evaluation.row("raw", "raw", skip) for skip in range(len(SKIP_NAMES))]
    longest = max(row["r2_high"] or 0 for row in [*baseline, *rows.to_dicts()])
    for (source, target), colour in SERIES.items():
        asked = rows.filter(input=source, target=target).partition_by("k")
        for place, pair in enumerate([part.to_dicts() for part in asked] or [baseline]):
            cells: list[RenderableType] = ["" if place else f"{source} → {target}"]
            cells.append("" if pair[0]["k"] is None else str(pair[0]["k"]))
            for row in pair:
                cells += [_cell(row, "r2"), Bar(longest, 0, row["r2"] or 0, color=colour)]
            table.add_row(*cells)
    return table


def _cell(row: dict[str, Any], name: str) -> str:
    if row[name] is None:
        return ""
    _, unit, digits = MEASURES[name]
    half = (row[f"{name}_high"] - row[f"{name}_low"]) / 2
    return f"{unit * row[name]:z.{digits}f}±{unit * half:.{digits}f}"


def _table(title: str) -> Table:
    return Table(
        title=title,
        title_justify="left",
        title_style="bold",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        padding=(0, 1, 0, 0),
        pad_edge=False,
        caption=" ",
    )


def _lines(sentences: list[str], style: str = "") -> list[Text]:
    return [Text(sentence, style) for sentence in sentences]
