"""Ticks in; residual bars and model events out. It has no I/O and no clock of its own."""

from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np

from ipca_stream.core.arrays import Codes, Flags, Floats, Indices, Ints
from ipca_stream.core.durations import MINUTE, duration_text, nanoseconds
from ipca_stream.engine.assembly import Assembly, finished, gather, new_assembly
from ipca_stream.engine.output import ModelEvent, Output
from ipca_stream.market.actions import Due, WaitingActions
from ipca_stream.market.binning import STRAYS, TIES
from ipca_stream.market.calendar import TradingHours
from ipca_stream.market.columns import SymbolColumns, width_for
from ipca_stream.market.grid import bar_around, bar_starts, dates_of, first_days
from ipca_stream.market.open_bars import ClosedCells, OpenBars
from ipca_stream.market.watermarks import Position, position_of
from ipca_stream.model.advice import advice
from ipca_stream.model.drift.watch import DriftWatch
from ipca_stream.model.factors import FactorModel, Refit
from ipca_stream.model.results import ByBar, new_results
from ipca_stream.model.stream import FactorStream
from ipca_stream.settings import Settings
from ipca_stream.settings.carried import ENGINE_SETTINGS, differences, with_saved
from ipca_stream.state.loading import ensure, read_state, state_bytes
from ipca_stream.state.schema import SavedEngine
from ipca_stream.ticks.actions import Action
from ipca_stream.ticks.batch import Ticks

_GRACE = MINUTE
Timer = Callable[[], float]


class Engine:
    """With `events`, each refit is given out with its drift figures; `timer` times the refits."""

    def __init__(
        self, settings: Settings, events: bool = False, timer: Timer | None = None
    ) -> None:
        self._open = OpenBars(settings)
        self.settings = _spelled_one_way(settings, self._open.hours)
        self.notes: list[str] = []  # on the settings of a loaded state
        self._columns = SymbolColumns(settings, self._open.grid, self._open.hours)
        self._stream = FactorStream(
            self.settings, settings.bars_per_row, settings.overnight, settings.bar_ns
        )
        self._stream.names = self._columns.names
        self._watch = DriftWatch(settings) if events else None
        self.on_refit: Callable[[Refit], None] | None = None  # takes the place of `events`
        # Is told, for each bar in turn, the regime that was forecast for it, and `ByBar.steps`.
        self.on_forecasts: Callable[[Floats, Ints], None] | None = None
        self._actions = WaitingActions(lambda: self._open.days, self._columns.last_end_of)
        self._refused_actions: list[str] = []
        self._timer = timer
        self._just_loaded = False
        self._no_room_at: object = None  # saves looking again while nothing can have changed
        self._names: tuple[str, ...] = ()
        ends = np.zeros(0, np.int64)
        self._no_bars = finished(
            new_assembly(0, 0, 0), ends, first_days(self._open.grid, ends), ends, ()
        )

    @property
    def counts(self) -> Ints:
        """Ticks by `Outcome`, since this object was made."""
        return self._open.counts

    @property
    def closed_until(self) -> int | None:
        return self._open.closed_until

    @property
    def next_close(self) -> int | None:
        """The end of the first open bar that holds ticks."""
        return int(self._open.ends.min()) if len(self._open) else None

    @property
    def pending_until(self) -> int | None:
        """The end of the last open bar that holds ticks."""
        return int(self._open.ends.max()) if len(self._open) else None

    @property
    def open_cells(self) -> int:
        """The (bar, symbol) cells that wait, which is the only memory that grows."""
        return len(self._open)

    @property
    def hours(self) -> TradingHours | None:
        return self._open.hours

    @property
    def model(self) -> FactorModel | None:
        return self._stream.model

    @property
    def rows_learned(self) -> int:
        return self._stream.rows_learned

    @property
    def oddities(self) -> dict[str, int]:
        """Counts, since this object was made, of what may have made a bar wrong."""
        counts = self._open.oddities.tolist()
        return {"stray_stamp": counts[STRAYS], "tie_across_partitions": counts[TIES]}

    def position(self, source: int) -> Position:
        return position_of(self._open.watermarks, source)

    def watermark(self, source: int) -> int | None:
        return self.position(source).reached

    def bar_end(self, ts: int) -> int:
        return int(bar_around(self._open.grid, ts)[1])

    def add(self, ticks: Ticks, source: int | Indices = 0, waits: Ints | None = None) -> Codes:
        """Returns each tick's `Outcome`. Sources, such as partitions, are numbered from 0.

        `waits` gives, for every source, the real time since it was last heard: it may jump that far
        at once. Without them every stamp is trusted, as in a sorted file.
        """
        for action in ticks.actions:
            self.announce(action)
        return self._open.add(ticks, source, waits, self._make_room)

    def announce(self, action: Action) -> bool:
        """It acts just before its date's first bar. False if its symbol has had one since."""
        return self._actions.add(action)

    def bar_starts(self, ts: Ints) -> Ints:
        return bar_starts(self._open.grid, ts)

    def dates(self, ts: Ints) -> Ints:
        """The trading day of each stamp's bar, in days since 1970."""
        return np.asarray(dates_of(self._open.days, self.bar_starts(ts)))

    def forget_open_bars(self) -> None:
        self._open.drop_cells()

    def close(self, until: int) -> Output:
        """Closes and filters the bars that end at or before `until`."""
        output = Output(self._no_bars, [], [])
        cells = self._open.close(until)
        if cells is None:
            return output
        if self._just_loaded:
            self._just_loaded = False
            self._stream.obey_settings(self._reporter(self._columns.last_end, output))
        most_factors = self._stream.largest_k(len(self._open.directory.names))
        assembly = new_assembly(len(cells.ends), len(cells.keys), most_factors)
        first, retired = 0, False
        while first < len(cells.ends):
            silent = self._columns.silent_columns(int(cells.ends[first]))
            retired |= silent is not None and self._retire(self._stream.dismiss(silent))
            while (due := self._actions.next) is not None and due < cells.ends[first]:
                retired |= self._act(self._actions.take())
            stop = len(cells.ends) if due is None else int(cells.ends.searchsorted(due, "right"))
            last = self._columns.seat(cells, first, stop, self._open.directory.names)
            self._fit_width(np.arange(self._columns.width))
            self._filter(cells, first, last, assembly, output)
            first = last
        if len(self._names) != len(self._open.directory.names):
            self._names = tuple(self._open.directory.names)
        late = np.array(
            [self._open.late.pop(end, 0) for end in cells.ends.tolist()]
            if self._open.late
            else np.zeros(len(cells.ends), np.int64)
        )
        bars = finished(
            assembly, cells.ends, first_days(self._open.grid, cells.ends), late, self._names
        )
        if retired:
            self._free_numbers()
        return replace(output, bars=bars)

    def flush(self) -> Output:
        """Closes every bar that holds ticks."""
        until = self.pending_until
        return Output(self._no_bars, [], []) if until is None else self.close(until)

    def advice(self) -> list[str]:
        """What a user should know about the residuals so far."""
        notes, hours, settings = advice(self._stream), self._open.hours, self.settings
        if not self._stream.rows_learned and self._columns.busy_bars > settings.warm_up_rows:
            notes.append("No bar could be learned from; daily prices need --bar 1d.")
        for name, listed in settings.values_of(["symbols", "followers"]).items():
            if absent := sorted(set(listed).difference(self._open.directory.names)):
                notes.append(
                    f"No ticks have come for {len(absent)} of --{name}, such as {absent[0]}."
                )
        notes += hours.advice() if hours else []
        if refused := self._refused_actions:
            notes.append(f"{len(refused):,} corporate actions were left out: {refused[0]}.")
        return notes + self._columns.missed_days.advice()

    def to_bytes(self) -> bytes:
        settings, watch = self.settings.values_of(ENGINE_SETTINGS), self._watch
        parts = self._open.save(), self._columns.save(), self._stream.save()
        return state_bytes(
            SavedEngine(settings, *parts, watch.save() if watch else None, self._actions.save())
        )

    @classmethod
    def from_bytes(
        cls,
        data: bytes,
        settings: Settings,
        resume: bool = False,
        events: bool = False,
        timer: Timer | None = None,
    ) -> Self:
        """With `resume`, the same sources go on; without, ticks of closed bars are skipped."""
        saved = read_state(data, SavedEngine)
        engine = cls(with_saved(settings, saved.settings), events, timer)
        engine.notes = differences(settings, engine.settings, saved.settings)
        engine._open.load(saved.open_bars)
        engine._stream.load(saved.stream)
        engine._columns.load(saved.columns, engine._stream.columns, engine._open.directory.names)
        unnamed = engine._stream.learner.scales.member[len(saved.columns.names) :]
        ensure(not unnamed.any(), "a symbol of the model has no name")
        if engine._watch and saved.watch:
            engine._watch.load(saved.watch)
        engine._actions.load(saved.actions)
        engine._just_loaded = True
        if not resume:
            engine._open.forget_sources()
        return engine

    def _filter(
        self, cells: ClosedCells, first: int, last: int, assembly: Assembly, output: Output
    ) -> None:
        columns, stream = self._columns, self._stream
        rows = columns.rows(cells, first, last)
        by_bar = ByBar(assembly.factor_returns[first:last], *np.zeros((2, last - first), np.int64))
        results, at = new_results(last - first, columns.width, by_bar), 0
        while at < last - first:
            end, due = stream.filter(rows.returns, at, rows.timing, results)
            if self.on_forecasts:
                regimes = stream.regimes(by_bar.row[at:end], rows.timing.slot[at:end])
                self.on_forecasts(regimes, by_bar.steps[at:end])
            done, at = slice(first + at, first + end), end
            assembly.k[done], assembly.model[done] = stream.k, stream.number
            assembly.factor_ids[done, : stream.k] = stream.factor_ids
            if due:
                self._refit(int(cells.ends[done.stop - 1]), output)
        gather(rows, results, first, columns.numbers, columns.columns, assembly)

    def _act(self, due: Due) -> bool:
        """Returns whether any name has been given up."""
        columns, directory = self._columns, self._open.directory
        for name in due.dividends | due.splits:
            if not columns.adjust(name, due.dividends.get(name, 0), due.splits.get(name, 1)):
                self._refused_actions.append(f"a dividend of {name} is more than its price")
        # A ticker's last holder leaves the model only at a refit, so until then it needs a name.
        taken = set(due.new_names.values()).intersection(columns.names) - due.new_names.keys()
        names = due.new_names | {name: f"{name} (until {due.day})" for name in sorted(taken)}
        if not names:
            return False
        if not all(map(directory.reserve, names.values())):
            self._refused_actions.append(f"the universe has no room for the new names of {due.day}")
            return True
        gone = np.zeros(columns.width, np.bool_)
        gone[: len(columns.names)] = [name in taken for name in columns.names]
        self._stream.dismiss(gone)
        columns.names[:] = [names.get(name, name) for name in columns.names]
        columns.index(directory.names)
        self._stream.rename(columns.names)
        return True

    def _reporter(self, ts: int, output: Output) -> Callable[[Refit], None] | None:
        if (watch := self._watch) is None:
            return self.on_refit
        days = first_days(self._open.grid, np.array([ts]))
        date = None if days is None else int(days[0])
        return lambda refit: output.events.append(
            ModelEvent(ts, refit.model, watch.observe(refit), date)
        )

    def _refit(self, ts: int, output: Output) -> None:
        began = self._timer() if self._timer else 0.0
        self._stream.refit(self._reporter(ts, output))
        if self._timer:
            output.refit_seconds.append(self._timer() - began)

    def _make_room(self) -> None:
        """Symbols that are not in the model, and have not gone on ticking, give up their places."""
        now = int(bar_around(self._open.grid, int(self._open.watermarks.trusted.max()))[0])
        if self._no_room_at == (moment := (now, self.closed_until)):
            return
        self._no_room_at, columns, learner = moment, self._columns, self._stream.learner
        # Each move that a symbol has made earns it more time to make the next.
        grace = max(_GRACE, self.settings.bar_ns) * (1 + learner.statistics.moves.astype(np.int64))
        stale = columns.stale_columns(now - grace)
        stale[
            [at for at, x in enumerate(columns.names) if not self._open.directory.is_listed(x)]
        ] = True
        waiting = columns.columns[: len(self._open.directory.names)][self._open.has_cells()]
        stale[waiting[waiting >= 0]] = False
        if self._retire(stale & ~learner.scales.member):
            self._free_numbers()

    def _free_numbers(self) -> None:
        """Those of the symbols that have no column."""
        self._open.keep_symbols(self._columns.columns[: len(self._open.directory.names)] >= 0)
        self._columns.index(self._open.directory.names)
        self._names = ()

    def _retire(self, gone: Flags) -> bool:
        columns = self._columns
        if not gone.any():
            return False
        kept = np.flatnonzero(~gone[: len(columns.names)])
        columns.names[:] = [columns.names[column] for column in kept]
        columns.index(self._open.directory.names)
        self._fit_width(kept)
        return True

    def _fit_width(self, kept: Ints) -> None:
        width = width_for(len(self._columns.names))
        if not len(kept) == self._columns.width == width:
            self._columns.rearrange(kept, width)
            self._stream.rearrange(kept, width)


def _spelled_one_way(settings: Settings, hours: TradingHours | None) -> Settings:
    """So that `60s` is no change from a state's `1m`, nor `NYSE` from `XNYS`."""
    lengths = settings.values_of(["learn_every", "session_break", "retire_after"])
    spelled = {name: duration_text(nanoseconds(text)) for name, text in lengths.items()}
    calendar = hours.name if hours else None
    settings = settings.updated(settings.durations_as_rows())
    return settings.updated(spelled | {"bar": duration_text(settings.bar_ns), "calendar": calendar})
