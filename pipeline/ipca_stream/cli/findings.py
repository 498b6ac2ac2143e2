"""The arguments and the output files that `select-k`, `evaluate` and `attribute` share."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from ipca_stream.core.atomic import atomic_path
from ipca_stream.core.errors import IpcaError

Out = Annotated[Path | None, typer.Option(help="Save the table: .csv, .parquet or .jsonl.")]
Chart = Annotated[Path | None, typer.Option(help="Save the charts as one offline .html file.")]


@contextmanager
def saving(files: list[str], out: Path | None, chart: Path | None) -> Iterator[Callable[..., None]]:
    """Checks both paths before the work starts. Gives a function of the table and the result."""
    from ipca_stream.files.output.writers import table_writer
    from ipca_stream.files.sources import refuse_overwriting

    refuse_overwriting(files, [out, chart])
    if chart and chart.suffix.lower() not in (".html", ".htm"):
        raise IpcaError(f"{chart}: the name of the chart must end in .html")
    with ExitStack() as stack:
        write = stack.enter_context(table_writer(out)) if out else None
        draft = stack.enter_context(atomic_path(chart)) if chart else None

        def save(table: object, result: object, charts: str = "charts") -> None:
            """`charts` names the module of `research` that draws it, as plotly is slow to load."""
            if write:
                write(table)
            if draft:
                page = import_module(f"ipca_stream.research.{charts}").page
                draft.write_text(page(result), encoding="utf-8")

        yield save
