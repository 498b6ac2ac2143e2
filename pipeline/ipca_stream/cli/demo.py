"""`ipca-stream demo`: the whole pipeline on a simulated market, with no set-up."""

import os
import sys
from math import inf
from threading import Thread
from typing import TYPE_CHECKING, Annotated

import typer

from ipca_stream.cli.options import with_settings
from ipca_stream.cli.signals import stop_on_signals
from ipca_stream.settings import Settings
from ipca_stream.settings.monitor import MonitorSettings

if TYPE_CHECKING:
    from ipca_stream.monitor.figures import Json

_FIRST_LOOK, _LINE_EVERY = 0.1, 2.0  # seconds
_HEADER = """
                    factors                 mean correlation
seconds     ticks   planted  found     R²   returns  residuals"""


@with_settings(MonitorSettings)
def demo(
    settings: Settings,
    seconds: Annotated[float, typer.Option(min=0, help="How long to run; 0 for ever.")] = 60,
    seed: Annotated[int, typer.Option(min=0, help="Picks the simulated market.")] = 0,
) -> None:
    """Filter a simulated market through an in-process broker, with the live page."""
    stop = stop_on_signals()
    typer.echo("Starting. The first run also compiles the model, which takes some seconds.")
    from ipca_stream.api.demo import FIRST_CHANGE, SYMBOLS, Demo

    with Demo(settings, seed, stop) as running:
        typer.echo(
            f"{SYMBOLS} simulated stocks tick through Kafka's protocol into the filter, which is"
            f"\nnot told how many factors move them. After {FIRST_CHANGE} s those factors change."
            f"\n\nLive page: {running.monitor.url}    Ctrl-C stops."
        )
        _open_browser(running.monitor.url)
        typer.echo(_HEADER)
        narrator, view, pause = _Narrator(running.market.factors), running.monitor.view, _FIRST_LOOK
        end = running.seconds + (seconds or inf)
        while not stop.is_set() and (left := end - running.seconds) > 0:
            running.wait(min(pause, left))
            data = view.data()
            if data.get("correlation") and left > pause and not stop.is_set():
                narrator.tell(running.seconds, running.market.factors, data)
                pause = _LINE_EVERY
    typer.echo(_summary(view.data(), running.market.factors))


class _Narrator:
    def __init__(self, planted: int) -> None:
        self._planted, self._alarms = planted, 0

    def tell(self, seconds: float, planted: int, data: "Json") -> None:
        if planted != self._planted:
            typer.secho(
                f"  {planted} new factors. k will cover the old ones too, until they fade.",
                fg="yellow",
            )
        if data["alarm_count"] > self._alarms:
            typer.secho("  Drift alarm: the model no longer fits the market.", fg="red")
        self._planted, self._alarms = planted, data["alarm_count"]
        model, maps = data["model"], data["correlation"]
        k = model["k"]
        typer.echo(
            f"{seconds:7.0f} {data['health']['ticks']:9,} {planted:9}"
            + typer.style(f"{k:7}", fg="green" if k == planted else None)
            + f"{model['heldout'][k]:7.2f}"
            + f"{maps['before']['mean']:10.2f}{maps['after']['mean']:11.2f}"
        )


def _summary(data: "Json", planted: int) -> str:
    if not data.get("correlation"):
        return "\nStopped before the first residuals."
    health, maps = data["health"], data["correlation"]
    return (
        f"\n{health['ticks']:,} ticks ({health['late']:,} late, {health['rejected']:,} rejected)"
        f" made {data['bars']:,} bars. Drift alarms: {data['alarm_count']}."
        f"\nk ended at {data['model']['k']}, with {planted} factors planted."
        f"\nThe mean size of a correlation fell from {maps['before']['mean']:.2f}"
        f" to {maps['after']['mean']:.2f}; chance alone gives {maps['chance']:.2f}."
        "\n\nNext, on your own ticks: ipca-stream replay FILE --out residuals.parquet"
        " --report report.html"
    )


def _open_browser(url: str) -> None:
    """With no display, `webbrowser` would take the terminal over with a text browser."""
    import webbrowser

    desktop = sys.platform in ("darwin", "win32")
    if sys.stdout.isatty() and (desktop or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()):
        Thread(target=webbrowser.open, args=(url,), daemon=True).start()
