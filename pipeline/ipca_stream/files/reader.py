"""The one reader: any tick files or frames in, time-ordered batches out."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import groupby
from operator import attrgetter

import numpy as np

from ipca_stream.core.durations import DAY, SECOND, duration_text
from ipca_stream.core.errors import InputError
from ipca_stream.files.ahead import ahead
from ipca_stream.files.beside import EarlierPrices
from ipca_stream.files.decoder import FROM_PATH
from ipca_stream.files.faults import FAULTS_SHOWN
from ipca_stream.files.gathering import Means as Means
from ipca_stream.files.gathering import gather
from ipca_stream.files.mixups import NEARLY_THE_SAME, check_one_value, compare_files, lookalikes
from ipca_stream.files.sources import Sources as Sources
from ipca_stream.files.sources import expand
from ipca_stream.files.spacing import SAMPLE, Spacing, exact_steps
from ipca_stream.files.table import listed
from ipca_stream.market.thinning import Grain, grain_for
from ipca_stream.settings import Settings
from ipca_stream.ticks.actions import Action
from ipca_stream.ticks.batch import Ticks, chosen_ticks
from ipca_stream.ticks.repeats import Repeats
from ipca_stream.ticks.values import Zoneless


class TickReader:
    """Iterate for `Ticks` in time order; equal stamps keep the order of their files and rows.

    The input is read once, on construction, and whatever is ambiguous is refused then. Bad ticks
    stay in, for the engine to count. All batches have the same list of names.
    """

    def __init__(
        self, sources: Sources, settings: Settings, grain: Grain | None, means: Means
    ) -> None:
        self._progress, self._dropped = means.progress, Counter[str]()
        self.actions: list[Action] = []  # those of `--actions`, and then the files' own so far
        if settings.actions is not None:
            from ipca_stream.files.action_tables import read_actions

            self.actions = read_actions(settings.actions, settings)
        self._listed = len(self.actions)
        self._spool, self._reports = gather(expand(sources), settings, grain, means)
        self.windows, self.names = self._spool.windows(), self._spool.names
        self._refuse_what_files_show_together()
        # The first and the last show the spacing. The first is kept, so as not to be sorted twice.
        first, last = self.windows[0](), self.windows[-1]() if self.windows[1:] else None
        self.windows[0] = lambda: first
        size = max(SAMPLE, 8 * len(self.names))
        samples = [
            chosen_ticks(first, slice(size)),
            chosen_ticks(last or first, slice(-size, None)),
        ]
        if settings.stamps in ("auto", "start"):
            self._refuse_mixed_bars(samples)
        if self._reports[1:] and all(x.is_bars for x in self._reports if x.reading):
            for sample in samples:
                check_one_value("two of the files", sample, NEARLY_THE_SAME)
        self._spacing = Spacing(samples, settings)
        self.settings = self._spacing.settings

    def __iter__(self) -> Iterator[Ticks]:
        self._dropped.clear()
        del self.actions[self._listed :]
        repeats, actions = Repeats(SECOND), list(self.actions)
        earlier = None
        if any(report.has_file_kinds for report in self._reports):
            earlier = EarlierPrices(len(self.names), self.settings.timezone)
        with ThreadPoolExecutor(1) as thread:
            for done, loading in enumerate(ahead(thread.submit, self.windows, 1), 1):
                if len(again := repeats.among(ticks := loading.result())):
                    self._dropped["ticks repeat an id, and were dropped"] += len(again)
                    ticks = chosen_ticks(ticks, np.delete(np.arange(len(ticks)), again))
                if len(ticks):
                    repeats.forget_before(int(ticks.ts[-1]))
                    ticks = self._spacing.restamped(earlier.settled(ticks) if earlier else ticks)
                    self.actions += ticks.actions
                    yield replace(ticks, actions=[*ticks.actions, *actions])
                    actions = []
                if self._progress:
                    self._progress("Filtering", done / len(self.windows))
        if earlier and earlier.halted:
            self._dropped["bars repeat a close with no volume, and were left out"] = earlier.halted

    @property
    def notes(self) -> list[str]:
        """Complete after the last batch."""
        dropped = [f"{count:,} {what}." for what, count in self._dropped.items()]
        known = set(self.names)
        if strangers := [x.symbol for x in self.actions if x.symbol not in known]:
            some = listed([*dict.fromkeys(strangers)], 3)
            dropped.append(f"{len(strangers):,} corporate actions are of no symbol here: {some}.")
        return self.reading_notes + dropped + self._spacing.notes

    @property
    def reading_notes(self) -> list[str]:
        """What was read as what, and where the bad ticks are."""
        readings: dict[str, dict[str, str | None]] = defaultdict(dict)
        for name, parts in groupby(self._reports, attrgetter("name")):
            report = max(parts, key=lambda part: len(part.reading))
            readings[report.reading][name] = report.symbol_in_name
        empty = [f"Empty: {_named([*readings.pop('')])}."] if "" in readings else []
        notes = [_reading(how, tables) for how, tables in readings.items()]
        if len(notes) > 10:
            notes[9:] = [f"{len(notes) - 9:,} more layouts were read."]
        for cause, count in self._left_out.items():
            notes.append(f"{cause[0].upper()}{cause[1:]} left out {count:,} rows.")
        count, first = self.faults
        if count > len(first):
            first.append(f"In all, {count:,} ticks are bad.")
        return notes + empty + lookalikes(self.names) + first

    @property
    def zoneless(self) -> Zoneless:
        return max(report.zoneless for report in self._reports)

    @property
    def faults(self) -> tuple[int, list[str]]:
        """How many bad ticks were met, and the first of them, located."""
        first = []
        for name, parts in groupby(self._reports, attrgetter("name")):
            lines = 0
            for part in parts:
                first += [f"{name} {part.unit} {lines + row:,}{why}" for row, why in part.faults]
                lines += part.lines
        return sum(report.bad for report in self._reports), first[:FAULTS_SHOWN]

    @property
    def _left_out(self) -> Counter[str]:
        return sum((Counter({x.left_out_by: x.left_out}) for x in self._reports), Counter())

    def _refuse_what_files_show_together(self) -> None:
        reports = self._reports
        if not self.windows:
            causes = "".join(f"; {x} left out all {n:,} rows" for x, n in self._left_out.items())
            causes += "; --vendor none reads them plainly" * ("the layout" in causes)
            state = (
                "there are no ticks"
                if any(x.reading for x in reports)
                else "empty; there are no ticks"
            )
            raise InputError(
                f"{_named([*dict.fromkeys(x.name for x in reports)])}: {state}{causes}"
            )
        compare_files((x.name, x.cover) for x in reports if x.cover)

    def _refuse_mixed_bars(self, samples: Sequence[Ticks]) -> None:
        steps = {step: x.name for x in self._reports for step in sorted(x.steps)}
        for sample in samples:
            steps = dict.fromkeys(sorted(exact_steps(sample)), "the input") | steps
        if len(steps) > 1:
            (one, first), (other, second), *_ = steps.items()
            raise InputError(
                f"{first} holds bars of {duration_text(one)} and {second} of "
                f"{duration_text(other)}, so their closes were known after different waits; read "
                "them apart, or if each price was known at its stamp, add --stamps end or instant"
            )


def read_ticks(
    sources: Sources, settings: Settings, means: Means | None = None, thin: bool = True
) -> TickReader:
    """With `thin`, only those prices are kept that bars of the settings' length can use."""
    keep_closes = bool(settings.calendar) and settings.bar_ns >= DAY
    grain = grain_for(settings.bar_ns, keep_closes) if thin else None
    return TickReader(sources, settings, grain, means or Means())


def _reading(how: str, tables: dict[str, str | None]) -> str:
    named = listed([*dict.fromkeys(filter(None, tables.values()))], 4)
    return f"Read {_named([*tables])}: {how.replace(FROM_PATH, f'{FROM_PATH} ({named})', 1)}."


def _named(tables: Sequence[str]) -> str:
    return tables[0] + (f" and {len(tables) - 1:,} more" if tables[1:] else "")
