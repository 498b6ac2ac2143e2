"""`ipca-stream bars`: thin ticks once, for any number of replays."""

import time
from pathlib import Path
from typing import Annotated, Literal

import typer

from ipca_stream.cli.options import Files, with_settings
from ipca_stream.cli.progress import progress_bar
from ipca_stream.core.stores import shown
from ipca_stream.settings import Settings
from ipca_stream.settings.files import FileSettings, TickSettings


@with_settings(TickSettings, FileSettings, without=["actions"])
def bars(
    settings: Settings,
    files: Files,
    out: Annotated[Path, typer.Option(help="The folder, which gets a Parquet file for each day.")],
    bar: Annotated[
        str | None, typer.Option(help="The shortest bar that replays will use.", show_default="1m")
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(envvar="IPCA_STREAM_TIMEZONE", help="Of stamps that name none.")
    ] = None,
    returns: Annotated[
        Literal["log", "simple"] | None, typer.Option(help="What a `return` column holds.")
    ] = None,
) -> None:
    """Keep each bar's last prices, for quick replays. Run it again to add new files."""
    began, given = time.monotonic(), {"bar": bar, "timezone": timezone, "returns": returns}
    settings = settings.updated({name: x for name, x in given.items() if x is not None})
    from ipca_stream.files.bars_folder import keep_bars
    from ipca_stream.files.reader import Means

    with progress_bar() as progress:
        added = keep_bars(files, out, settings, Means(progress))
    for note in added.notes:
        typer.echo(note)
    days = f", from {min(added.days)} to {max(added.days)}" if added.days else ""
    typer.echo(
        f"{added.files:,} files were read, and {added.unchanged:,} were there already. "
        f"{added.ticks:,} ticks made {added.rows:,} rows in {len(added.days):,} days{days}.\n"
        f"wrote {shown(out)} in {time.monotonic() - began:.1f} s"
    )
