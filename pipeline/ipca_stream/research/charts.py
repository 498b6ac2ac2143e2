"""The results as one HTML page that needs no network."""

from html import escape

import plotly.graph_objects as go
import polars as pl
from plotly.subplots import make_subplots

from ipca_stream.research.evaluation import Evaluation
from ipca_stream.research.labels import CURVES, MEASURES, READING, SERIES, SKIP_NAMES, TARGETS
from ipca_stream.research.selection import Selection

PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{title}</title><link rel="icon" href="data:,">
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; color: #1d2733; max-width: 1200px; margin: 2em auto;
  padding: 0 1em }}
h2 {{ font-size: 1.1em; margin: 1.6em 0 0 }}
li {{ white-space: pre-line }}
.notes {{ color: #5b6673; font-size: 0.9em }}
</style>
<h1>{title}</h1><ul>{findings}</ul>{figures}<ul class="notes">{notes}</ul></html>
"""


def page(result: Selection | Evaluation) -> str:
    return _selection_page(result) if isinstance(result, Selection) else _evaluation_page(result)


def _selection_page(selection: Selection) -> str:
    curve, k = selection.curve, selection.curve["k"].to_list()
    fit = go.Figure()
    for column, (name, colour) in CURVES.items():
        trace = go.Scatter if column == "heldout" else go.Bar
        fit.add_trace(trace(x=k, y=curve[column].to_list(), name=name, marker_color=colour))
    if curve["heldout"].lt(-0.5).any():  # a far too large k would flatten the rest
        fit.update_yaxes(range=[-0.5, 1])
    gains = go.Figure(go.Bar(x=k, y=curve["t"].to_list(), marker_color=CURVES["heldout"][1]))
    gains.add_hline(2, line_dash="dash", line_width=1, annotation_text="t = 2")
    for figure, title, height in ((fit, "R²", 440), (gains, "t", 280)):
        figure.add_vline(selection.k, line_dash="dot", annotation_text=f" k = {selection.k}")
        figure.update_layout(height=height, yaxis_title=title, hovermode="x unified")
        figure.update_xaxes(title="factors removed, k", range=[-0.5, k[-1] + 0.5])
    figures = {"Raw against de-diagonalised R²": fit, "Held-out gain of each added factor": gains}
    return _page("How many factors?", selection.findings, figures, selection.notes)


def _evaluation_page(evaluation: Evaluation) -> str:
    own = evaluation.table.filter(pl.col("k").is_null())
    figures = {
        f"{title}, at the filter's own k (median {evaluation.k})": _scores(own.filter(target=name))
        for name, title in TARGETS.items()
    }
    if evaluation.table["k"].count():
        figures["The ridge model with k fixed"] = _by_k(evaluation)
    notes = [*evaluation.notes, READING]
    return _page("Does the filter help forecasts?", evaluation.findings, figures, notes)


def _scores(rows: pl.DataFrame) -> go.Figure:
    measures = [name for name in MEASURES if name != "r2_gain"]
    titles = [MEASURES[name][0] for name in measures]
    figure = make_subplots(
        len(SKIP_NAMES), len(measures), column_titles=titles, shared_yaxes="columns"
    )
    for (source, target, skip), part in rows.group_by(
        "input", "target", "skip", maintain_order=True
    ):
        for place, name in enumerate(measures):
            chance = 50 if name == "hit_rate" else 0
            values, errors = _with_errors(part, name, chance)
            bar = go.Bar(x=part["model"].to_list(), y=values, base=chance, error_y=errors)
            bar.update(_series(source, target), showlegend=not (skip or place))
            figure.add_trace(bar, skip + 1, place + 1)
        figure.update_yaxes(title=SKIP_NAMES[skip], row=skip + 1, col=1)
    return figure.update_layout(height=440)


def _by_k(evaluation: Evaluation) -> go.Figure:
    rows = evaluation.table.filter(model="ridge").drop_nulls("k")
    figure = make_subplots(1, len(SKIP_NAMES), column_titles=SKIP_NAMES, shared_yaxes=True)
    ks = rows["k"].unique().sort().cast(pl.String).to_list()
    for skip in range(len(SKIP_NAMES)):
        for source, target in SERIES:
            values, errors = _with_errors(rows.filter(input=source, target=target, skip=skip), "r2")
            line = go.Scatter(x=ks, y=values, error_y=errors)
            if source == "raw":
                level = MEASURES["r2"][1] * evaluation.row("raw", "raw", skip)["r2"]
                line = go.Scatter(x=ks, y=[level] * len(ks), mode="lines", line_dash="dash")
            figure.add_trace(line.update(_series(source, target), showlegend=not skip), 1, skip + 1)
    figure.update_xaxes(title="factors removed, k", type="category")
    return figure.update_layout(height=400, yaxis_title=MEASURES["r2"][0])


def _series(source: str, target: str) -> dict[str, object]:
    name = f"{source} → {target}"
    return {"name": name, "legendgroup": name, "marker": {"color": SERIES[source, target]}}


def _with_errors(
    rows: pl.DataFrame, name: str, base: float = 0
) -> tuple[list[float], dict[str, object]]:
    value, low, high = (rows[name + end] * MEASURES[name][1] for end in ("", "_low", "_high"))
    errors = {"array": (high - value).to_list(), "arrayminus": (value - low).to_list()}
    return (value - base).to_list(), {**errors, "thickness": 1, "width": 3}


def _page(title: str, findings: list[str], figures: dict[str, go.Figure], notes: list[str]) -> str:
    parts: list[str] = []
    for heading, figure in figures.items():
        figure.update_layout(
            template="plotly_white",
            margin={"l": 60, "r": 10, "t": 60, "b": 40},
            legend={"orientation": "h", "y": 1, "yref": "container", "yanchor": "top"},
        )
        chart = figure.update_annotations(font_size=13).to_html(
            full_html=False, include_plotlyjs=not parts, config={"displaylogo": False}
        )
        parts.append(f"<h2>{escape(heading)}</h2>{chart}")
    return PAGE.format(
        title=title, findings=_items(findings), figures="".join(parts), notes=_items(notes)
    )


def _items(sentences: list[str]) -> str:
    return "".join(f"<li>{escape(sentence)}</li>" for sentence in sentences)
