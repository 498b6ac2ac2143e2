"""From a chunk of one table to ticks, with the place and the cause of each bad one."""

import re
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np
import pyarrow as pa

from ipca_stream.core.arrays import Floats, Ints
from ipca_stream.core.errors import InputError
from ipca_stream.files.beside import QuoteSides, own_actions, with_untraded
from ipca_stream.files.faults import Faults, columns_text, names_text
from ipca_stream.files.layout.choices import UNKNOWN_VALUES
from ipca_stream.files.layout.finder import find_layout
from ipca_stream.files.layout.recognition import find_vendor
from ipca_stream.files.table import Chunk, Column, Table, listed, quoted
from ipca_stream.files.vocabulary import DATE, ENDS, is_unnamed, key
from ipca_stream.settings import Settings
from ipca_stream.ticks.batch import NO_TIME, Kind, Ticks, chosen_ticks, joined_ticks, no_ticks
from ipca_stream.ticks.fields import Fields
from ipca_stream.ticks.reading import KINDS, FieldReader, where_of
from ipca_stream.ticks.symbols import with_clean_names
from ipca_stream.ticks.values import FileHints, UnclearCellError, UnclearOrderError, blank, chosen
from ipca_stream.ticks.vendors import UNKNOWN, with_vendor

FROM_PATH = "symbol from the file's name"
_TELLING_TICKS = 4096


class UnclearDatesError(InputError):
    """A table's dates could start with the day or the month, unless other tables show which."""


class TableDecoder:
    """`date_order` is the one that other tables have shown."""

    def __init__(self, table: Table, settings: Settings, date_order: str | None = None) -> None:
        vendor = find_vendor(table, settings.vendor)
        self._where = where_of(settings, vendor, _may_filter(table, settings))
        settings = with_vendor(settings, vendor)
        tested = self._where.names if self._where else ()
        layout = find_layout(table, settings.columns, tested, vendor)
        self.table, self.layout, self.vendor = table, layout, vendor
        columns = {column.name: column for column in table.columns}
        stamp, *clock = layout.fields.ts
        if settings.stamps == "auto" and key(layout.fields.ts[-1]) in ENDS:
            settings = settings.updated({"stamps": "end"})
        returns = (columns.get(x) for x in layout.fields.values.get("return", ()))
        if any(x and _is_headed_percent(x) for x in returns):
            settings = settings.updated({"percent": True})
        whole = None if clock else columns.get(stamp)
        hints = FileHints(
            key(stamp) in DATE or is_unnamed(stamp),
            lambda: self._own_order() or date_order,
            are_dates=bool(whole and whole.is_day),
            at_midnight=bool(whole and whole.at_midnight),
        )
        samples = (columns[x].sample for x in layout.fields.value_names if x in columns)
        if vendor.unit != 1 and any("." in cell for sample in samples for cell in sample):
            vendor = replace(vendor, unit=1)
        self.settings, self.are_dates = settings, hints.are_dates or hints.at_midnight
        # A bar has one close, and a day one return.
        is_close = layout.wide or bool(
            re.search("close|cls", " ".join(layout.fields.value_names), re.I)
        )
        are_returns = [*layout.fields.values] == ["return"]
        self.is_bars = settings.stamps != "instant" and (
            self.are_dates if are_returns else is_close
        )
        self.reader = FieldReader(layout.fields, settings, hints, vendor)
        self.faults = Faults(table, layout.fields, settings)
        self.left_out = 0  # rows
        self.newest_first: bool | None = None  # until the stamps have shown it
        self.sides = QuoteSides(self.reader, layout.fields)
        self._wide_role = "return" if settings.percent else next(iter(layout.fields.values))

    def aside(self) -> Self:
        """One for a second look at some rows, which changes none of this one's counts."""
        other = copy(self)
        other.faults = Faults(self.table, self.layout.fields, self.settings)
        other.sides = QuoteSides(self.reader, self.layout.fields)
        return other

    def describe(self) -> str:
        """What was read as what."""
        layout, fields, settings = self.layout, self.layout.fields, self.settings
        form = "simple" if self.vendor.returns == "simple" else settings.returns
        returns = f"{'percent' if settings.percent else form} return"
        held = {"price": "price from", "quotes": "price from the middle of"}
        held["return"] = f"{returns} from"
        stamps = "end" if settings.stamps == "end" else "time"
        parts = [f"in the layout {self.vendor.name}"] * (self.vendor is not UNKNOWN)
        parts.append(f"{stamps} from {names_text(fields.ts)}")
        parts += ["and from each symbol's own dates"] * bool(layout.own_dates)
        if layout.wide:
            value = returns if self._wide_role == "return" else "price"
            parts.append(f"a {value} for each symbol from {listed(fields.value_names, 4)}")
            parts += [f"leaving out {listed(layout.skipped)}"] * bool(layout.skipped)
        else:
            parts.append(f"symbol from {names_text(fields.symbol)}" if fields.symbol else FROM_PATH)
            values = self.faults.seen_values.items()
            parts.append(", or else ".join(f"{held[x]} {names_text(names)}" for x, names in values))
            parts += [
                f"{x} from {names_text(fields.beside[x])}" for x in fields.beside if x != "volume"
            ]
        return ", ".join(parts + ["newest first"] * bool(self.newest_first) + self.reader.notes)

    def decode(self, chunk: Chunk) -> Ticks:
        """Ticks in the order of their rows. Empty rows, and a wide table's gaps, are no ticks."""
        return self.with_places(chunk)[0]

    def with_places(self, chunk: Chunk) -> tuple[Ticks, Chunk, Ints | slice]:
        """Also the chunk's rows that pass `where`, and for a long table each tick's place there."""
        layout, rows = self.layout, len(chunk.rows)
        if layout.constants:
            fixed = {name: pa.repeat(value, rows) for name, value in layout.constants.items()}
            chunk = replace(chunk, cells={**fixed, **chunk.cells})
        if self._where:
            tested = [chunk.cells[name] for name in layout.fields.tested]
            if not (kept := self._where.keeps(tested, chunk.broken)).all():
                chunk = _chosen_rows(chunk, np.flatnonzero(kept))
                self.left_out += rows - len(chunk.rows)
        if not len(chunk.rows):
            return no_ticks(), chunk, slice(0)
        try:
            ticks, places = (self._wide(chunk), slice(0)) if layout.wide else self._long(chunk)
        except UnclearCellError as unclear:
            cell = f"{quoted(unclear.value)} in {columns_text(unclear.columns)}"
            place = f"{self.table.name} {self.table.unit} {int(chunk.rows[unclear.place]):,}"
            kind = UnclearDatesError if isinstance(unclear, UnclearOrderError) else InputError
            raise kind(f"{place}: {cell} {unclear.cause}") from None
        return ticks, chunk, places

    def _long(self, chunk: Chunk) -> tuple[Ticks, Ints | slice]:
        layout, ticks = self.layout, self.reader.ticks(chunk.cells)
        if layout.symbols:
            symbol, names = with_clean_names(ticks.symbol, layout.symbols)
            ticks = replace(ticks, symbol=symbol, names=names)
        self._note_order(ticks)
        if self.vendor.blank_side_stands and not self.table.has_open_fields:
            ticks = self.sides.filled(ticks, chunk.cells, bool(self.newest_first))
        if chunk.broken is not None:
            ticks = replace(ticks, value=np.where(chunk.broken, np.nan, ticks.value))
        places: Ints | slice = slice(None)
        if (faults := self.faults.among(ticks)) is not None:
            empty = np.all([blank(chunk.cells[name], False) for name in layout.wanted], axis=0)
            empty &= chunk.broken is None or ~chunk.broken
            self.faults.record(chunk, faults * ~empty, np.arange(len(ticks)))
            places = np.flatnonzero(~empty)
        for name in layout.fields.beside.get("volume", ()):
            ticks = with_untraded(ticks, chunk.cells[name])
        actions = own_actions(ticks, chunk.cells, layout.fields, self.reader)
        return joined_ticks([chosen_ticks(ticks, places), *actions]), places

    def _wide(self, chunk: Chunk) -> Ticks:
        from ipca_stream.ticks.numbers import joined

        layout, headers, rows = self.layout, self.layout.fields.value_names, len(chunk.rows)
        cells = joined([chunk.cells[name] for name in headers])
        try:
            values = self.reader.numbers(cells).reshape(len(headers), -1)
        except UnclearCellError as unclear:
            at, unclear.place = divmod(unclear.place, rows)
            unclear.columns = [headers[at]]
            raise
        filled = ~np.isnan(values)
        if len(gaps := np.flatnonzero(~filled)):
            filled.flat[gaps] = ~blank(cells.gather(gaps), True)
        filled &= ~np.isin(values, self.vendor.missing)
        if chunk.broken is not None:
            values = np.where(chunk.broken, np.nan, values)
        if self._wide_role == UNKNOWN_VALUES and filled.any():
            self._wide_role = self._role_of(values[np.isfinite(values)])
        row, column = np.nonzero(filled.T)
        if layout.own_dates:
            dates = {
                x: self.reader.stamps(chunk.cells, (x,)) for x in dict.fromkeys(layout.own_dates)
            }
            ts = np.array([dates[name] for name in layout.own_dates])[column, row]
        else:
            ts = self.reader.stamps(chunk.cells)[row]
        symbol, names = with_clean_names(column.astype(np.int32), layout.symbols)
        value = self.reader.meant(self._wide_role, values[column, row])
        ticks = Ticks(ts, symbol, names, value, KINDS.get(self._wide_role, Kind.PRICE))
        self._note_order(ticks)
        if (faults := self.faults.among(ticks)) is not None:
            self.faults.record(chunk, faults, row, column)
        if volumes := [chunk.cells[name] for name in layout.fields.beside.get("volume", ())]:
            ticks = with_untraded(ticks, joined(volumes).gather(column * rows + row))
        return ticks

    def _role_of(self, values: Floats) -> str:
        """Returns are small and often negative. Prices are neither, but for a few mistakes."""
        negative = int(np.count_nonzero(values < 0)) / max(int(np.count_nonzero(values)), 1)
        are_small = negative > 0 and np.quantile(np.abs(values), 0.9) < 0.25
        if are_small and negative > 0.02:
            return "return"
        if not are_small and negative < 0.1:
            return "price"
        raise InputError(
            f"{self.table.name}: its numbers look like neither prices nor returns; if they are "
            "returns in percent add --percent, or choose with --columns 'price=*' or 'return=*'"
        )

    def _note_order(self, ticks: Ticks) -> None:
        if self.newest_first is None:
            known = np.flatnonzero(ticks.ts[:_TELLING_TICKS] != NO_TIME)
            known = known[np.argsort(ticks.symbol[known], kind="stable")]
            steps = np.diff(ticks.ts[known])[np.diff(ticks.symbol[known]) == 0]
            back, on = np.count_nonzero(steps < 0), np.count_nonzero(steps > 0)
            self.newest_first = bool(back > 4 * on) if back or on else None

    def _own_order(self) -> str | None:
        from ipca_stream.ticks.stamps import date_order_in

        name = self.layout.fields.ts[0]
        chunks = copy(self.table).chunks(Fields((name,))) if name in self.layout.wanted else ()
        return next(filter(None, (date_order_in(chunk.cells[name]) for chunk in chunks)), None)


def _is_headed_percent(column: Column) -> bool:
    """Cells that have their own sign are read as fractions anyway."""
    is_headed = re.search(r"%|[\W_](pct|percent)", column.name.lower())
    return bool(is_headed) and "%" not in "".join(column.sample)


def _may_filter(table: Table, settings: Settings) -> Callable[[str], bool]:
    """A vendor's condition needs its column, and yields to a user who has a use for that."""
    present = {key(column.name) for column in table.columns}
    used = {key(name) for given in settings.columns.values() for name in given.split("+")}
    return lambda name: (table.has_open_fields or key(name) in present) and key(name) not in used


def _chosen_rows(chunk: Chunk, kept: Ints) -> Chunk:
    cells = {name: chosen(column, kept) for name, column in chunk.cells.items()}
    broken = None if chunk.broken is None else chunk.broken[kept]
    rows = kept + chunk.rows.start if isinstance(chunk.rows, range) else chunk.rows[kept]
    return Chunk(cells, rows, chunk.done, broken)
