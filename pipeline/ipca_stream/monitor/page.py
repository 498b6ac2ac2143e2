"""The one page, put together for a server or as a file that needs nothing else."""

from html import escape
from importlib.resources import files
from string import Template

import msgspec

from ipca_stream.monitor.figures import Json

_SHARED_SCRIPTS = ("plotly.js", "format.js", "plot.js", "charts.js", "explore.js", "panels.js")
LIVE_ASSETS = ("page.css", *_SHARED_SCRIPTS, "live.js")


def asset(name: str) -> bytes:
    if name == "plotly.js":
        return (files("plotly") / "package_data" / "plotly.min.js").read_bytes()
    return (files("ipca_stream.monitor") / "static" / name).read_bytes()


def live_page() -> str:
    scripts = "".join(f'<script src="{name}"></script>' for name in LIVE_ASSETS[1:])
    return _page("Live", "'self'", '<link rel="stylesheet" href="page.css">', scripts)


def report_page(title: str, data: Json) -> str:
    # With no "<" left, no symbol can end the element that holds it.
    text = msgspec.json.encode(data).decode().replace("<", "\\u003c")
    scripts = f'<script id="data" type="application/json">{text}</script>' + "".join(
        f"<script>{asset(name).decode()}</script>" for name in (*_SHARED_SCRIPTS, "report.js")
    )
    return _page(title, "'unsafe-inline'", f"<style>{asset('page.css').decode()}</style>", scripts)


def _page(title: str, script_source: str, style: str, scripts: str) -> str:
    return Template(asset("page.html").decode()).substitute(
        title=escape(title), script_source=script_source, style=style, scripts=scripts
    )
