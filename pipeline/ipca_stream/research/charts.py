"""The results of `select-k` and `evaluate` as pages of charts."""

import plotly.graph_objects as go
import polars as pl
from plotly.subplots import make_subplots

from ipca_stream.model.parameters import RISING_SHARE
from ipca_stream.research import frame
from ipca_stream.research.evaluation import Evaluation
from ipca_stream.research.frame import Section
from ipca_stream.research.labels import CURVES, MEASURES, READING, SERIES, SKIP_NAMES, TARGETS
from ipca_stream.research.selection import Selection

_CURVE_MEANINGS = {
    "heldout": "each symbol is explained by the others alone, on rows that the model had not seen."
    " This curve decides.",
    "dediag": "each symbol is explained by the others alone, but on the rows that were fitted.",
    "raw": "each symbol also helps to explain itself, so it always rises and cannot choose k.",
}
_INPUT_MEANINGS = {
    "raw": "from past returns",
    "top": "from the part that the filter removes",
    "residual": "from past residuals",
}
_NEAR = 5  # values of k on each side of the peak and the choice, in the close view


def page(result: Selection | Evaluation) -> str:
    return _selection_page(result) if isinstance(result, Selection) else _evaluation_page(result)


def _selection_page(selection: Selection) -> str:
    sections = [
        Section(f"Why k = {selection.k}", _reason(selection), _close_view(selection)),
        Section(
            "The whole curves",
            "R² is the share of the variance of returns that k factors explain.",
            [_whole_curves(selection)],
        ),
    ]
    return frame.page("How many factors?", selection.findings, sections, selection.notes)


def _peak(selection: Selection) -> int:
    return selection.curve["heldout"].arg_max() or 0


def _needed_gain(selection: Selection) -> float:
    """What the peak must gain over k to take its place."""
    return selection.margin * (RISING_SHARE if _peak(selection) > selection.k else 1)


def _reason(selection: Selection) -> str:
    heldout, k, peak = selection.curve["heldout"], selection.k, _peak(selection)
    rule = (
        "k follows the peak of the held-out R². So that noise does not move it, it rises only for"
        f" a gain of over {selection.margin * RISING_SHARE:g}, and falls only for one of over"
        f" {selection.margin:g} (--k-margin)."
    )
    if peak == k:
        return f"{rule} Here the peak is at k = {k}, with {heldout[k]:.4f}."
    return (
        f"{rule} An earlier refit chose k = {k}. The peak is now at {peak}, but gains only"
        f" {heldout[peak] - heldout[k]:.2g} over it, so k stays. The band shows what is within"
        f" {_needed_gain(selection):g} of the peak."
    )


def _close_view(selection: Selection) -> list[go.Figure]:
    """Beside the first factor's gain, the differences that decide would be too small to see."""
    low, high = sorted((selection.k, _peak(selection)))
    curve = selection.curve.with_columns(gain=pl.col("heldout").diff())
    near = curve.filter(pl.col("k").is_between(max(low - _NEAR, min(low, 1)), high + _NEAR))
    top = go.Figure(_curve(near, "heldout"), {"title": "Held-out R², near its peak"})
    if low != high:
        best = curve["heldout"][_peak(selection)]
        band = {"fillcolor": CURVES["heldout"][1], "opacity": 0.25, "line_width": 0}
        top.add_hrect(best - _needed_gain(selection), best, **band)
    steps = near[1:]
    bars = go.Bar(
        x=steps["k"].to_list(),
        y=steps["gain"].to_list(),
        marker_color=CURVES["heldout"][1],
        hovertemplate="%{y:+.5f}<extra></extra>",
    )
    gains = go.Figure(bars, {"title": "What each factor adds to it"})
    return [_with_choice(figure, selection.k, near) for figure in (top, gains)]


def _whole_curves(selection: Selection) -> go.Figure:
    figure = go.Figure([_curve(selection.curve, column) for column in CURVES])
    # A far too large k would flatten the rest.
    figure.update_yaxes(title="R²", autorangeoptions_clipmin=-0.1)
    return _with_choice(figure, selection.k, selection.curve)


def _curve(curve: pl.DataFrame, column: str) -> go.Scatter:
    name, colour = CURVES[column]
    return go.Scatter(
        x=curve["k"].to_list(),
        y=curve[column].to_list(),
        name=name,
        meta=_CURVE_MEANINGS[column],
        mode="lines+markers",
        marker={"color": colour, "size": 5},
        yhoverformat=".5f",
    )


def _with_choice(figure: go.Figure, k: int, curve: pl.DataFrame) -> go.Figure:
    first, last = curve["k"][0], curve["k"][-1]
    figure.add_vline(k, line_dash="dot", line_width=1.5, line_color=CURVES["raw"][1])
    figure.add_annotation(
        x=k, y=1, yref="paper", yanchor="bottom", text=f"k = {k}", showarrow=False
    )
    figure.update_xaxes(
        title="factors removed, k",
        range=[first - 0.5, last + 0.5],
        dtick=(last - first) // 12 + 1,
        unifiedhovertitle_text="k = %{x}",
    )
    return figure.update_layout(hovermode="x unified", margin_t=48, yaxis_exponentformat="none")


def _evaluation_page(evaluation: Evaluation) -> str:
    own = evaluation.table.filter(pl.col("k").is_null())
    at_k = f"At the filter's own k (median {evaluation.k})."
    gains = own.filter(pl.col("input") != "raw", target="raw")
    sections = [
        Section(
            "The gain over raw",
            "R² in forecasting the raw return, less that of the same model fed raw returns, in"
            " percentage points. It is evidence only if its whisker clears zero and that of its"
            f" own R², below, does too. {at_k}",
            [_bars(gains.filter(skip=skip), "r2_gain", name) for skip, name in _skips()],
        )
    ]
    for target, title in TARGETS.items():
        rows = own.filter(target=target)
        sections.append(
            Section(title, at_k, [_scores(rows, x) for x in MEASURES if x != "r2_gain"])
        )
    if evaluation.table["k"].count():
        figures = [_by_k(evaluation, skip).update_layout(title=name) for skip, name in _skips()]
        sections.append(Section("The ridge model with k fixed", "Raw returns need no k.", figures))
    notes = [*evaluation.notes, READING]
    return frame.page("Does the filter help forecasts?", evaluation.findings, sections, notes)


def _skips() -> list[tuple[int, str]]:
    return list(enumerate(SKIP_NAMES))


def _scores(rows: pl.DataFrame, measure: str) -> go.Figure:
    figure = make_subplots(len(SKIP_NAMES), 1, shared_yaxes="all", vertical_spacing=0.14)
    for skip, name in _skips():
        figure.add_traces(_bars(rows.filter(skip=skip), measure, name).data, skip + 1, 1)
        figure.update_yaxes(title=name, showticklabels=True, row=skip + 1)
    return figure.update_layout(title=MEASURES[measure][0])


def _bars(rows: pl.DataFrame, measure: str, title: str) -> go.Figure:
    figure, chance = go.Figure(layout={"title": title}), 50 if measure == "hit_rate" else 0
    for (source, target), part in rows.group_by("input", "target", maintain_order=True):
        values, errors = _with_errors(part, measure, chance)
        bar = go.Bar(x=part["model"].to_list(), y=values, base=chance, error_y=errors)
        figure.add_trace(bar.update(_series(source, target)))
    return figure


def _by_k(evaluation: Evaluation, skip: int) -> go.Figure:
    rows = evaluation.table.filter(model="ridge", skip=skip).drop_nulls("k")
    figure, ks = go.Figure(), rows["k"].unique().sort().cast(pl.String).to_list()
    for source, target in SERIES:
        values, errors = _with_errors(rows.filter(input=source, target=target), "r2")
        line = go.Scatter(x=ks, y=values, error_y=errors)
        if source == "raw":
            level = MEASURES["r2"][1] * evaluation.row("raw", "raw", skip)["r2"]
            line = go.Scatter(x=ks, y=[level] * len(ks), mode="lines", line_dash="dash")
        figure.add_trace(line.update(_series(source, target)))
    figure.update_xaxes(title="factors removed, k", type="category")
    return figure.update_yaxes(title=MEASURES["r2"][0])


def _series(source: str, target: str) -> dict[str, object]:
    return {
        "name": f"{source} → {target}",
        "meta": f"forecast {_INPUT_MEANINGS[source]}",
        "marker": {"color": SERIES[source, target]},
        "yhoverformat": ".3f",
    }


def _with_errors(
    rows: pl.DataFrame, name: str, base: float = 0
) -> tuple[list[float], dict[str, object]]:
    value, low, high = (rows[name + end] * MEASURES[name][1] for end in ("", "_low", "_high"))
    errors = {"array": (high - value).to_list(), "arrayminus": (value - low).to_list()}
    return (value - base).to_list(), {**errors, "thickness": 1, "width": 3}
