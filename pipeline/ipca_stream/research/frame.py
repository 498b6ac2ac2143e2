"""The frame of a page of charts: one HTML file that needs no network and sends nothing."""

from collections.abc import Sequence
from html import escape
from importlib.resources import files
from string import Template
from typing import NamedTuple

import plotly.graph_objects as go
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

_HEIGHT = 320  # pixels, for a figure that names none
_AXIS = {"automargin": True, "title": {"standoff": 6}, "ticklabelstandoff": 4}
# The colours of text and grid are in the style sheet, where they follow the theme.
_LOOK = {
    "margin": {"l": 10, "r": 10, "t": 28, "b": 10},
    "paper_bgcolor": "rgba(0,0,0,0)",
    "plot_bgcolor": "rgba(0,0,0,0)",
    "font": {"family": "system-ui, sans-serif", "size": 12},
    "title": {"font": {"size": 13}, "x": 0.5, "y": 1, "yanchor": "top", "pad": {"t": 6}},
    "showlegend": False,
    "hoverlabel": {"namelength": -1},
    "xaxis": _AXIS | {"showgrid": False, "zeroline": False},
    "yaxis": _AXIS,
}


class Section(NamedTuple):
    """Its figures stand side by side, or one under another where there is no room.

    They share one key, made from each trace's `name`, `marker_color` and `meta`, which is a
    sentence that defines it.
    """

    heading: str
    caption: str
    figures: Sequence[go.Figure]


def page(
    title: str, findings: Sequence[str], sections: Sequence[Section], notes: Sequence[str]
) -> str:
    frame = (files("ipca_stream.research") / "static" / "frame.html").read_text(encoding="utf-8")
    return Template(frame).substitute(
        title=escape(title),
        findings=_items(findings),
        sections="".join(map(_section, sections)),
        notes=_items(notes),
        plotly=get_plotlyjs(),
    )


def _section(section: Section) -> str:
    named = {trace.name: trace for figure in section.figures for trace in figure.data if trace.name}
    key = "".join(
        f'<li><i style="background: {escape(trace.marker.color or "")}"></i><b>{escape(name)}</b>'
        f"{f': {escape(trace.meta)}' if trace.meta else ''}</li>"
        for name, trace in named.items()
    )
    return (
        f"<section><h2>{escape(section.heading)}</h2><p>{escape(section.caption)}</p>"
        f'<ul class="key">{key}</ul><div class="charts">{"".join(map(_chart, section.figures))}'
        "</div></section>"
    )


def _chart(figure: go.Figure) -> str:
    data = figure.to_dict()
    data["layout"]["template"] = {"layout": _LOOK}
    height = data["layout"].pop("height", _HEIGHT)
    text = escape(to_json_plotly(data))
    return f'<div class="chart" style="height: {height}px" data-figure="{text}"></div>'


def _items(sentences: Sequence[str]) -> str:
    return "".join(f"<li>{escape(sentence)}</li>" for sentence in sentences)
