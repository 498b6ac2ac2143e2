"""Running the engine over files or frames."""

import logging
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import nullcontext
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ipca_stream.api.splits import SplitWatch
from ipca_stream.core.atomic import atomic_path, write_draft
from ipca_stream.core.errors import InputError
from ipca_stream.files.cluster import Workers
from ipca_stream.files.gathering import Means
from ipca_stream.files.output.tables import residual_table
from ipca_stream.files.output.writers import as_frame
from ipca_stream.files.reader import Sources, TickReader, read_ticks
from ipca_stream.files.sources import refuse_overwriting
from ipca_stream.files.table import listed
from ipca_stream.settings import Settings, names_in, settings_for
from ipca_stream.settings.files import FileSettings, TickSettings
from ipca_stream.settings.market import MarketSettings
from ipca_stream.settings.model import ModelSettings
from ipca_stream.state.files import state_file
from ipca_stream.ticks.batch import EARLIEST, LATEST, Ticks, chosen_ticks, joined_ticks, runs_of
from ipca_stream.ticks.verdict import Outcome

if TYPE_CHECKING:
    import polars as pl

    from ipca_stream.engine.engine import Engine
    from ipca_stream.engine.output import Output

REPLAY_SETTINGS = names_in(TickSettings, FileSettings, MarketSettings, ModelSettings)
_CELLS = 1 << 15  # closing fewer at a time would cost more in calls than in work
Feeder = Callable[["Engine", Iterable[Ticks]], Iterator["Output"]]


def replay(
    sources: Sources,
    settings: Settings | None = None,
    *,
    save_state: str | Path | None = None,
    executor: Executor | None = None,
    **overrides: object,
) -> "pl.DataFrame":
    """The residual rows of ticks in files, folders, globs, or polars or pandas frames.

    Overrides are settings by name, as in `bar="1m"`. Bad ticks are skipped with a warning.
    Files are read by `executor`, or else on this machine's cores.
    """
    overrides = {**overrides, "executor": executor}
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
    overrides = dict(overrides)
    executor: Any = overrides.pop("executor", None)
    means = Means(workers=executor and Workers(executor), meanwhile=load_engine)
    settings = settings_for(call, (*REPLAY_SETTINGS, "load_state"), settings, overrides)
    if save_state:
        sources = list(sources) if isinstance(sources, Iterator) else sources
        refuse_overwriting(sources, [Path(save_state)])
    with atomic_path(Path(save_state)) if save_state else nullcontext() as state_draft:
        engine = None
        if settings.load_state is not None:
            engine = loaded_engine(Path(settings.load_state), settings)
        reader = read_ticks(sources, engine.settings if engine else settings, means)
        rows, engine, splits = _filtered(reader, reader.settings, engine, feed)
        if state_draft:
            write_draft(state_draft, engine.to_bytes())
    logging.getLogger("ipca_stream").info("\n".join(engine.notes + reader.notes))
    count, first = reader.faults
    lines = [f"{count:,} bad ticks were skipped; {x}" for x in first[:1]]
    if skipped := engine.counts[Outcome.BEFORE_STATE]:
        lines.append(f"{skipped:,} ticks lie before the end of the loaded state, and were skipped.")
    for line in lines + engine.advice() + splits:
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


def load_engine() -> None:
    """Its libraries and its compiled code load while the files are read."""
    from ipca_stream.engine.engine import Engine
    from ipca_stream.market.simulator import SimulatedMarket

    engine = Engine(Settings(warm_up=8, refit_every=8, min_observations=4))
    engine.add(SimulatedMarket(symbols=8, factors=2).ticks(17, activity=0.9))
    engine.flush()


def _filtered(
    reader: TickReader, settings: Settings, engine: "Engine | None", feed: Feeder
) -> "tuple[pl.DataFrame, Engine, list[str]]":
    """The rows, the engine, and any advice on splits."""
    from ipca_stream.engine.engine import Engine

    engine, tables, splits = engine or Engine(settings), [], SplitWatch(reader.actions)
    for output in feed(engine, reader):
        tables.append(residual_table(output.bars))
        splits.add(output.bars)
    require_used_ticks(engine, reader)
    return as_frame(pa.concat_tables(tables)), engine, splits.advice()


def outputs(engine: "Engine", batches: Iterable[Ticks]) -> Iterator["Output"]:
    """Feeds ordered ticks. A bar closes once a later tick is in, so no tick is late."""
    for ticks in _for_room(engine, batches):
        if isinstance(ticks, int):
            yield engine.close(ticks)
            continue
        engine.add(ticks)
        if engine.open_cells >= _CELLS:
            yield engine.close(engine.watermark(0) or 0)
    yield engine.flush()


def _for_room(engine: "Engine", batches: Iterable[Ticks]) -> Iterator[Ticks | int]:
    """The batches, and between them any times until which bars must first be closed.

    A full universe has room again only once the bars of its stale symbols have closed. There each
    bar's symbols ask for it in name order, so that how the ticks were thinned decides nothing.
    """
    batches = iter(batches)
    if (first := next(batches, None)) is None:
        return
    if len(engine.settings.symbols or first.names) <= engine.settings.max_symbols:
        yield from chain([first], batches)
        return
    ranks = np.argsort(np.argsort(np.array([*first.names, ""], object)))
    runs = (
        x for ticks in chain([first], batches) for x in runs_of(ticks, engine.bar_starts(ticks.ts))
    )
    for start, parts in groupby(runs, itemgetter(0)):
        bar = joined_ticks([ticks for _, ticks in parts])
        if EARLIEST < start < LATEST:
            yield start
        yield chosen_ticks(bar, np.argsort(ranks[bar.symbol], kind="stable"))


def by_day(engine: "Engine", batches: Iterable[Ticks]) -> Iterator[tuple[str, Iterator[Ticks]]]:
    """Each date, with the ticks of its bars."""
    runs = (x for ticks in batches for x in runs_of(ticks, engine.dates(ticks.ts)))
    for date, parts in groupby(runs, itemgetter(0)):
        yield str(np.datetime64(date, "D")), (ticks for _, ticks in parts)


def latest_date(engine: "Engine") -> str | None:
    """Of the bars that have closed."""
    if engine.closed_until is None:
        return None
    return str(engine.dates(np.array([engine.closed_until - 1])).astype("datetime64[D]")[0])


def require_used_ticks(engine: "Engine", reader: TickReader) -> None:
    counts, settings = engine.counts, engine.settings
    if counts[Outcome.USED]:
        return
    causes = {
        Outcome.BEFORE_STATE: "lie before the end of the loaded state",
        Outcome.UNLISTED: f"are not in --symbols; the input has {listed(reader.names, 5)}",
        Outcome.OUT_OF_HOURS: f"lie outside the hours of {settings.calendar}, with stamps in "
        f"{settings.timezone or 'their own zone or UTC'} and bars of {settings.bar}; "
        "check --calendar, --timezone and --bar",
    }
    found = [f"{counts[x]:,} ticks {cause}" for x, cause in causes.items() if counts[x]]
    found += reader.faults[1][:1] + (engine.hours.advice() if engine.hours else [])
    raise InputError("; ".join(["no tick can be used", *found]))
