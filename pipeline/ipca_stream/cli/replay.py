"""`ipca-stream replay`: the engine over files."""

import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ipca_stream.cli.options import Files, with_settings
from ipca_stream.cli.progress import progress_bar
from ipca_stream.core.atomic import atomic_path, write_draft
from ipca_stream.core.errors import IpcaError
from ipca_stream.settings import Settings
from ipca_stream.settings.files import FileSettings, TickSettings
from ipca_stream.settings.market import MarketSettings
from ipca_stream.settings.model import ModelSettings

if TYPE_CHECKING:
    from ipca_stream.engine.output import Output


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
    checkpoint: Annotated[
        Path | None, typer.Option(help="Keep the work here, and go on from it when run again.")
    ] = None,
) -> None:
    """Filter historical ticks from files. An output with {date} in its path is split by day."""
    began = time.monotonic()
    sys.setswitchinterval(2e-4)  # the decoding threads need the GIL often, and never for long
    from ipca_stream.api import replay as api
    from ipca_stream.api.checkpoint import Checkpoint
    from ipca_stream.cli.replay_summary import Summary
    from ipca_stream.files.output.daily import EACH_DATE, OutputFile
    from ipca_stream.files.output.tables import factor_table, model_table, residual_table
    from ipca_stream.files.reader import Means, read_ticks
    from ipca_stream.files.sources import expand, refuse_overwriting

    sources, results = expand(files), [out, model_out, factors_out, report]
    refuse_overwriting(sources, [*results, save_state or load_state])
    if load_state and save_state:
        refuse_overwriting([load_state], results)
    if checkpoint and (report or not all(EACH_DATE in str(x) for x in results if x)):
        raise IpcaError(
            "--checkpoint needs outputs that are split by day, as in --out 'out/{date}.parquet', "
            "and cannot go on with a --report"
        )
    kept = Checkpoint(checkpoint, sources, settings, [*results, load_state]) if checkpoint else None
    makers: list[tuple[Path | None, Callable[[Output], Any]]] = [
        (model_out, model_table),
        (factors_out, lambda output: factor_table(output.bars)),
        (out, lambda output: residual_table(output.bars)),
    ]
    events = bool(model_out or report)
    with ExitStack() as stack:
        # Every path is checked before the work. The state lands last, so no rerun skips bars.
        state_draft, report_draft = (
            x and stack.enter_context(atomic_path(x)) for x in (save_state, report)
        )
        tables = [(OutputFile(path, stack), make) for path, make in makers if path]
        engine = api.loaded_engine(load_state, settings, events) if load_state else None
        progress = stack.enter_context(progress_bar())
        means = Means(progress, finished=kept.parts if kept else None, meanwhile=api.load_engine)
        reader = read_ticks(sources, engine.settings if engine else settings, means)
        from ipca_stream.engine.engine import Engine

        goes_on = bool(kept and kept.state.exists())
        if kept and goes_on:
            engine = api.loaded_engine(kept.state, reader.settings, events)
        engine = engine or Engine(reader.settings, events)
        notes = (
            ["The days that the checkpoint had finished are skipped."] if goes_on else engine.notes
        )
        if report:
            from ipca_stream.monitor.report import Report

            title = ", ".join(Path(name).name for name in files[:3]) + "…" * (len(files) > 3)
            charts = Report(title, engine.settings, engine.model)
        summary = Summary(reader.actions)
        # A loaded state may end within a day, whose file must not lose the rows before.
        begun = None if goes_on else api.latest_date(engine)
        is_split = kept or any(file.is_split for file, _ in tables)
        for date, batches in api.by_day(engine, reader) if is_split else [("", iter(reader))]:
            before = summary.bars
            with ExitStack() as day:
                writers = [
                    (day.enter_context(file.day(date, date == begun)), make)
                    for file, make in tables
                ]
                for output in api.outputs(engine, batches):
                    summary.add(output.bars)
                    for write, make in writers:
                        write(make(output))
                    if report:
                        charts.add(output)
            if kept and summary.bars > before:
                kept.save(engine)
        if not goes_on:
            api.require_used_ticks(engine, reader)
        notes, advice = notes + reader.notes, summary.advice(engine)
        if report_draft:
            write_draft(report_draft, charts.html(summary.facts(engine), notes, advice).encode())
        if state_draft:
            write_draft(state_draft, engine.to_bytes())
    if kept:
        kept.remove()
    written = [path for path in (*results, save_state) if path]
    typer.echo(summary.text(engine, notes, advice, written, time.monotonic() - began))
