"""`ipca-stream attribute`: a book's profit by source, and its risk."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

from ipca_stream.cli.findings import Chart, Out, saving
from ipca_stream.cli.options import Files, with_settings
from ipca_stream.settings import Settings
from ipca_stream.settings.files import FileSettings, TickSettings
from ipca_stream.settings.market import MarketSettings
from ipca_stream.settings.model import ModelSettings

_Positions = Annotated[
    Path,
    typer.Option(help="A table of symbol and position, in money; with date or ts if they change."),
]
_Hedge = Annotated[
    str, typer.Option(help="Symbols to hedge the last positions with, such as SPY,QQQ.")
]


@with_settings(TickSettings, FileSettings, MarketSettings, ModelSettings)
def attribute(
    settings: Settings,
    files: Files,
    positions: _Positions,
    hedge: _Hedge = "",
    out: Out = None,
    chart: Chart = None,
    load_state: Annotated[Path | None, typer.Option(help="Go on from this saved state.")] = None,
) -> None:
    """Split a book's profit into market, other factors, residual and overnight; show its risk."""
    from rich import print
    from rich.console import Console

    from ipca_stream.api.history import history
    from ipca_stream.api.positions import read_holdings
    from ipca_stream.files.sources import refuse_overwriting
    from ipca_stream.research.book_report import BookReport
    from ipca_stream.research.terminal import book_view

    refuse_overwriting([x for x in (positions, load_state) if x], [out, chart])
    read_holdings(positions, settings)  # a fault in them shows before the work
    instruments = [name.strip() for name in hedge.split(",") if name.strip()]
    with saving(files, out, chart) as save, Console(stderr=True).status("Replaying"):
        with warnings.catch_warnings(record=True) as advice:
            warnings.simplefilter("always", UserWarning)
            past = history(files, settings, load_state=load_state)
        report = BookReport.of(past.attribute(positions), instruments)
        report.notes[:0] = [str(x.message) for x in advice if x.category is UserWarning]
        save(report.past.bars, report, "book_charts")
    print(book_view(report))
