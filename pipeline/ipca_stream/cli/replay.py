"""`ipca-stream replay`: the engine over files."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from ipca_stream.cli.options import Files, with_settings
from ipca_stream.core.atomic import atomic_path
from ipca_stream.settings import Settings
from ipca_stream.settings.files import FileSettings, TickSettings
from ipca_stream.settings.market import MarketSettings
from ipca_stream.settings.model import ModelSettings
from ipca_stream.state.files import write_draft


@with_settings(TickSettings, FileSettings, MarketSettings, ModelSettings)
def replay(
    settings: Settings,
    files: Files,
    out: Annotated[
        Path | None, typer.Option(help="The residuals, as .parquet, .csv or .jsonl.")
    ] = None,
    model_out: Annotated[
        Path | None, typer.Option(help="A table of refits: each one's model, curves and drift.")
    ] = None,
    factors_out: Annotated[
        Path | None, typer.Option(help="A table of each bar's factor returns.")
    ] = None,
    report: Annotated[Path | None, typer.Option(help="Charts, in one HTML file.")] = None,
    save_state: Annotated[Path | None, typer.Option(help="Save the final state here.")] = None,
    load_state: Annotated[Path | None, typer.Option(help="Go on from this saved state.")] = None,
) -> None:
    """Filter historical ticks from files."""
    began = time.monotonic()
    sys.setswitchinterval(2e-4)  # the decoding threads need the GIL often, and never for long
    from ipca_stream.api.replay import loaded_engine, outputs, require_sound_ticks
    from ipca_stream.cli.replay_summary import Summary
    from ipca_stream.files.output.tables import factor_table, model_table, residual_table
    from ipca_stream.files.output.writers import table_writer
    from ipca_stream.files.reader import read_ticks
    from ipca_stream.files.sources import refuse_overwriting

    results = [out, model_out, factors_out, report]
    refuse_overwriting(files, [*results, save_state or load_state])
    if load_state and save_state:
        refuse_overwriting([load_state], results)
    events, summary = bool(model_out or report), Summary()
    with ExitStack() as stack:
        # Every path is checked before the work. The state lands last, so no rerun skips bars.
        state_draft, report_draft = (
            x and stack.enter_context(atomic_path(x)) for x in (save_state, report)
        )
        write_models, write_factors, write_bars = (
            x and stack.enter_context(table_writer(x)) for x in (model_out, factors_out, out)
        )
        engine = loaded_engine(load_state, settings, events) if load_state else None
        reader = read_ticks(
            files, engine.settings if engine else settings, stack.enter_context(_progress_bar())
        )
        batches = reader.batches()  # these load while the engine's libraries do
        from ipca_stream.engine.engine import Engine

        engine = engine or Engine(reader.settings, events)
        if report:
            from ipca_stream.monitor.report import Report

            charts = Report(
                ", ".join(Path(name).name for name in files[:3]) + "…" * (len(files) > 3)
            )
        for output in outputs(engine, batches):
            summary.add(output.bars)
            if write_bars:
                write_bars(residual_table(output.bars))
            if write_models:
                write_models(model_table(output))
            if write_factors:
                write_factors(factor_table(output.bars))
            if report:
                charts.add(output)
        require_sound_ticks(engine, reader)
        if report_draft:
            write_draft(report_draft, charts.html().encode())
        if state_draft:
            write_draft(state_draft, engine.to_bytes())
    written = [path for path in (*results, save_state) if path]
    typer.echo(summary.text(engine, engine.notes + reader.notes, written, time.monotonic() - began))


@contextmanager
def _progress_bar() -> Iterator[Callable[[str, float], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Opening", total=1)
        yield lambda stage, done: bar.update(task, description=stage, completed=min(done, 0.999))
