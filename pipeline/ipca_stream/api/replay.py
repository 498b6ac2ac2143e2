"""Running the engine over files or frames."""

import logging
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from ipca_stream.core.atomic import atomic_path
from ipca_stream.core.errors import InputError
from ipca_stream.files.output.tables import residual_table
from ipca_stream.files.output.writers import as_frame
from ipca_stream.files.reader import Sources, TickReader, read_ticks
from ipca_stream.files.sources import refuse_overwriting
from ipca_stream.settings import Settings, names_in, settings_for
from ipca_stream.settings.files import FileSettings, TickSettings
from ipca_stream.settings.market import MarketSettings
from ipca_stream.settings.model import ModelSettings
from ipca_stream.state.files import state_file, write_draft
from ipca_stream.ticks.batch import Ticks, chosen_ticks
from ipca_stream.ticks.verdict import Outcome

if TYPE_CHECKING:
    import polars as pl

    from ipca_stream.engine.engine import Engine
    from ipca_stream.engine.output import Output

REPLAY_SETTINGS = names_in(TickSettings, FileSettings, MarketSettings, ModelSettings)
_CROWDED_BATCH = 1 << 12
_CELLS = 1 << 15  # closing fewer at a time would cost more in calls than in work
Feeder = Callable[["Engine", Iterable[Ticks]], Iterator["Output"]]


def replay(
    sources: Sources,
    settings: Settings | None = None,
    *,
    save_state: str | Path | None = None,
    **overrides: object,
) -> "pl.DataFrame":
    """The residual rows of ticks in files, folders, globs, or polars or pandas frames.

    Overrides are settings by name, as in `bar="1m"`. Bad ticks are skipped with a warning.
    """
    return replayed("replay", sources, settings, overrides, save_state, outputs)


def replayed(
    call: str,
    sources: Sources,
    settings: Settings | None,
    overrides: Mapping[str, object],
    save_state: str | Path | None,
    feed: Feeder,
) -> "pl.DataFrame":
    """The work of a library `call`. `feed` is `outputs`, or wraps it to see more than the rows."""
    settings = settings_for(call, (*REPLAY_SETTINGS, "load_state"), settings, overrides)
    if save_state:
        sources = list(sources) if isinstance(sources, Iterator) else sources
        refuse_overwriting(sources, [Path(save_state)])
    with atomic_path(Path(save_state)) if save_state else nullcontext() as state_draft:
        engine = None
        if settings.load_state is not None:
            engine = loaded_engine(Path(settings.load_state), settings)
        reader = read_ticks(sources, engine.settings if engine else settings)
        rows, engine = _filtered(reader, reader.settings, engine, feed)
        if state_draft:
            write_draft(state_draft, engine.to_bytes())
    logging.getLogger("ipca_stream").info("\n".join(engine.notes + reader.notes))
    count, first = reader.faults
    lines = [f"{count:,} bad ticks were skipped; {x}" for x in first[:1]]
    if skipped := engine.counts[Outcome.BEFORE_STATE]:
        lines.append(f"{skipped:,} ticks lie before the end of the loaded state, and were skipped.")
    for line in lines + engine.advice():
        warnings.warn(line, stacklevel=3)
    return rows


def residual_rows(reader: TickReader, **overrides: object) -> "pl.DataFrame":
    """A replay from a cold start, for a caller that has the reader and its notes."""
    return _filtered(reader, reader.settings.updated(overrides), None, outputs)[0]


def bar_returns(reader: TickReader) -> "pl.DataFrame":
    """Each symbol's return in each bar in which it ticked, without fitting a model."""
    unfitted = residual_rows(reader, k=0, warm_up=10**7, rank=1, k_max=1)
    return unfitted.select("ts", "symbol", "ret", "gap", "status")


def loaded_engine(path: Path, settings: Settings, events: bool = False) -> "Engine":
    from ipca_stream.engine.engine import Engine

    with state_file(path) as data:
        return Engine.from_bytes(data, settings, events=events)


def _filtered(
    reader: TickReader, settings: Settings, engine: "Engine | None", feed: Feeder
) -> "tuple[pl.DataFrame, Engine]":
    batches = reader.batches()  # these load while the engine's libraries do
    from ipca_stream.engine.engine import Engine

    engine = engine or Engine(settings)
    tables = [residual_table(output.bars) for output in feed(engine, batches)]
    require_sound_ticks(engine, reader)
    return as_frame(pa.concat_tables(tables)), engine


def outputs(engine: "Engine", batches: Iterable[Ticks]) -> Iterator["Output"]:
    """Feeds ordered ticks. A bar closes once a later tick is in, so no tick is late."""
    for ticks in batches:
        # A full universe has room again only once the bars of its stale symbols have closed.
        crowded = len(engine.settings.symbols or ticks.names) > engine.settings.max_symbols
        while crowded and len(ticks) > _CROWDED_BATCH:
            engine.add(chosen_ticks(ticks, slice(_CROWDED_BATCH)))
            yield engine.close(engine.watermark(0) or 0)
            ticks = chosen_ticks(ticks, slice(_CROWDED_BATCH, None))
        engine.add(ticks)
        if engine.open_cells >= _CELLS:
            yield engine.close(engine.watermark(0) or 0)
    yield engine.flush()


def require_sound_ticks(engine: "Engine", reader: TickReader) -> None:
    count, first = reader.faults
    if count == engine.counts.sum() and first:
        raise InputError(f"no tick can be used; {first[0]}")
