"""`ipca-stream replay`: the engine over files."""

from pathlib import Path
from typing import Annotated

import typer

from ipca_stream.cli.options import with_settings
from ipca_stream.settings import Settings
from ipca_stream.settings.files import ColumnSettings, FileSettings
from ipca_stream.settings.market import MarketSettings
from ipca_stream.settings.model import ModelSettings


@with_settings(ColumnSettings, FileSettings, MarketSettings, ModelSettings)
def replay(
    settings: Settings,
    files: Annotated[list[str], typer.Argument(help="Files, folders or globs of ticks.")],
    out: Annotated[Path, typer.Option(help="Where the residuals go.")],
) -> None:
    """Filter historical ticks from files."""
    from ipca_stream.api import replay

    replay.replay(files, settings).write_parquet(out)
