"""Deciding which column of a table holds what."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

from ipca_stream.core.errors import InputError
from ipca_stream.files import vocabulary as words
from ipca_stream.files.layout.choices import (
    NUMBERS,
    TIMES,
    Choices,
    Layout,
    best_named,
    has_text_symbol,
    has_unknown_labels,
    like_ticker,
)
from ipca_stream.files.layout.path_names import DATE_IN_NAME, symbol_in
from ipca_stream.files.layout.recognition import has_no_header, symbol_by_vendor
from ipca_stream.files.layout.wide import (
    dates_alternate,
    wide_by_field,
    wide_layout,
    with_own_dates,
)
from ipca_stream.files.table import Column, Holds, Table, listed, quoted
from ipca_stream.files.vocabulary import key
from ipca_stream.ticks.fields import RECORD_TIME, VALUE_FIELDS, Fields, Names
from ipca_stream.ticks.vendors import UNKNOWN, Vendor


def find_layout(
    table: Table, given: Mapping[str, str], tested: Names = (), vendor: Vendor = UNKNOWN
) -> Layout:
    """`tested` are the columns that `where` names."""
    finder = _Finder(table, given, vendor)
    layout, ids = finder.layout(), finder.named("id")
    if layout.wide and ids:
        raise finder.error("a wide table has no id for each tick; leave it out of --columns")
    fields = replace(
        layout.fields, id=ids, tested=tuple(finder.column(x, table.has_open_fields) for x in tested)
    )
    layout = replace(layout, fields=fields if layout.wide else finder.with_beside(fields))
    counts = Counter(column.name for column in table.columns)
    for name in layout.wanted:
        if counts[name] > 1:
            raise InputError(f"{table.name}: two columns are named {quoted(name)}; rename one")
    return layout


class _Finder(Choices):
    def layout(self) -> Layout:
        if not self.given.keys() - {"id"} and has_no_header(x.name for x in self.table.columns):
            example = _columns_by_number(self.table.columns)
            raise self.error(f"no header names the columns; give their numbers{example}")
        if self.given.get("ts") == RECORD_TIME:
            raise self.error("its quotes have no stamps; save each with the time that it came")
        ts = self.stamp_columns()
        rest = [x for x in self.columns if x.name not in ts]
        wide = wide_by_field(self, ts, rest)
        values = None if wide or "*" in self.given.values() else self.value_columns(rest)
        return (
            self.long(ts, values)
            if values
            else with_own_dates(self, wide or wide_layout(self, ts, rest))
        )

    def with_beside(self, fields: Fields) -> Fields:
        """Adds the volume, and the corporate actions that the prices do not yet allow for."""
        if "price" not in fields.values:
            return fields
        rest = [x for x in self.columns if x.name not in fields.of_the_tick]
        is_adjusted = self.vendor.adjusted or "adj" in key(fields.values["price"][0])
        beside = {}
        for role, usual in words.BESIDE_WORDS.items():
            found = None if is_adjusted and role != "volume" else best_named(rest, usual)
            if role == "volume" and not found and "close" in key(fields.values["price"][0]):
                found = next((x for x in rest if re.match("volume|qty$|size$", key(x.name))), None)
            if names := self.named(role) or (found and (found.name,)):
                beside[role] = names
        return replace(fields, beside=beside)

    def stamp_columns(self) -> Names:
        given = self.named("ts")
        if self.vendor.since_midnight and len(given) < 2:
            if DATE_IN_NAME not in self.constants:
                raise self.error("its times count from midnight, so its name must hold the date")
            return (DATE_IN_NAME, *(given or ["time"]))
        if given:
            return given
        if self.columns[0].holds is Holds.STAMP and dates_alternate(self.table.columns):
            return (self.columns[0].name,)
        times = [x for x in self.columns if x.holds in TIMES]
        date = best_named(times, words.DATE)
        timed = [x for x in times if re.search("time|stamp", key(x.name))]
        best = best_named(times, words.TIME) or self.only(timed, "time", "ts") or date
        best = best or self.only([x for x in times if x.holds is Holds.STAMP], "time", "ts")
        best = best or best_named(self.columns, words.DATE + words.TIME)
        if best is None and self.columns[0].holds is Holds.EPOCH:
            best = self.columns[0]
        if best is None:
            raise self.missing("time", "ts")
        if (key(best.name) in words.TIME or best in timed) and not best.is_day:
            return (best.name,)
        clock = self.clock_column(best)
        return (best.name,) if clock is None else (best.name, clock.name)

    def clock_column(self, date: Column) -> Column | None:
        clocks = [x for x in self.columns if x.holds is Holds.CLOCK and x is not date]
        is_long = any(key(x.name) in words.PRICE + words.BID for x in self.columns)
        is_long &= len(self.columns) < 32  # among many tickers, TIME is one more
        numbers = [x for x in self.columns if x.holds is Holds.NUMBER and x is not date]
        numbers = [x for x in numbers if is_long and x.name != "TS"]  # TS is always the ticker
        named = best_named(clocks + numbers, words.CLOCK)
        return named or self.only(clocks * date.is_day, "time", "ts", f"{date.name}+")

    def value_columns(self, rest: Sequence[Column]) -> dict[str, Names]:
        """The kinds of value that the table holds, in the order in which a tick uses them."""
        given = {role: self.named(role) for role in ("price", "return") if role in self.given}
        if given and not self.given.keys() & {"bid", "ask"}:
            return given
        strangers = sum(key(x.name) not in words.KNOWN and x.holds in NUMBERS for x in rest)
        is_long = "symbol" in self.given or has_text_symbol(rest) or best_named(rest, words.ASK)
        if 2 * strangers >= len(rest) and not is_long:
            # Among tickers, PX, BID and LAST are tickers too.
            rest = [x for x in rest if not like_ticker(x.name)]
        bid, ask = (
            self.named(side) or tuple(x.name for x in [best_named(rest, names)] if x)
            for side, names in (("bid", words.BID), ("ask", words.ASK))
        )
        quotes = {"quotes": bid + ask} if bid and ask else {}
        if "bid" in self.given or "ask" in self.given:
            if not quotes:
                raise self.missing("ask", "ask") if bid else self.missing("bid", "bid")
            return _in_order(given | quotes)
        # JSON names its fields line by line, so the first lines need not show them all.
        unseen = VALUE_FIELDS if self.table.has_open_fields else {}
        likely = [x for x in rest if key(x.name) in words.PRICE + words.RETURN]
        if quotes:  # a feed of quotes may have a column for trades that it never fills
            likely = [x for x in likely if x.holds is not Holds.NOTHING]
        if unseen and {x.name for x in likely} == {"price", "return"}:
            return _in_order({**unseen, **quotes})
        lesser = best_named(rest, words.LESSER_PRICE)
        found: dict[str, Names]
        if value := self.only(likely, "price", "price"):
            found = {"return" if key(value.name) in words.RETURN else "price": (value.name,)}
        else:  # beside an unknown label, `value` may hold volumes as well as prices
            usable = lesser and not quotes and not has_unknown_labels(rest)
            found = {"price": (lesser.name,)} if lesser and usable else {}
        if value and ("return" in found or "adj" in key(value.name)) and not unseen:
            return found  # these allow for splits, and the quotes beside them do not
        named = any(x.name in names for x in rest for names in unseen.values())
        return _in_order({**unseen, **quotes, **found}) if found or quotes or named else {}

    def long(self, ts: Names, values: Mapping[str, Names]) -> Layout:
        fields = Fields(ts, (), values)
        rest = [x for x in self.columns if x.name not in fields.names]
        path, asked = self.table.path, self.given.get("symbol")
        if asked in ("@file", "@folder"):
            if path is None:
                raise self.error(f"symbol={asked} is for files; add a symbol column")
            whole = path.stem if asked == "@file" else path.absolute().parent.name
            return Layout(fields, symbols=(whole,), constants=self.constants)
        symbol = self.named("symbol")
        for x in self.columns:
            if x.name in symbol[:1] and _cannot_be_symbols(x):
                raise self.error(
                    f"{quoted(x.name)} holds {listed(x.sample, 3)}, which are no symbols; "
                    "name another with --columns symbol=NAME, or none to use the file's name"
                )
        if not symbol and (name := symbol_by_vendor(self.table, self.vendor)):
            return Layout(fields, symbols=(name,), guessed=True, constants=self.constants)
        if not symbol and (best := best_named(rest, words.SYMBOL)):
            symbol = (best.name, *(x.name for x in rest if key(x.name) == words.SUFFIX))
        if symbol:
            return Layout(Fields(ts, symbol, values), constants=self.constants)
        if path is None or has_unknown_labels(rest) or (name := symbol_in(path)) is None:
            hint = "" if path is None else ", or use the file's name with symbol=@file"
            raise InputError(f"{self.missing('symbol', 'symbol')}{hint}")
        return Layout(fields, symbols=(name,), guessed=True, constants=self.constants)


def _in_order(values: Mapping[str, Names]) -> dict[str, Names]:
    return {role: values[role] for role in VALUE_FIELDS if role in values}


def _cannot_be_symbols(column: Column) -> bool:
    """Times cannot, nor can fractions. Whole numbers can, as in Tokyo."""
    fractions = column.holds is Holds.NUMBER and any(
        re.search(r"\.\d*[1-9]", x) for x in column.sample
    )
    return fractions or column.holds in (Holds.STAMP, Holds.CLOCK)


def _columns_by_number(columns: Sequence[Column]) -> str:
    """An example of `--columns`, as far as the first rows suggest one."""

    def places(*kinds: Holds) -> list[int]:
        return [at for at, x in enumerate(columns, 1) if x.holds in kinds]

    ts = (places(Holds.STAMP) or places(Holds.EPOCH))[:1] + places(Holds.CLOCK)[:1]
    numbers = [at for at in places(Holds.NUMBER) if _cannot_be_symbols(columns[at - 1])]
    if not ts or not numbers:
        return " with --columns, for ts, price and any symbol"
    # Four prices in a row are a bar's, whose close comes last.
    price = numbers[3] if numbers[3:4] == [numbers[0] + 3] else numbers[0]
    named = (at for at in places(Holds.TEXT) if re.match(r"[A-Z]{2,}", columns[at - 1].sample[0]))
    symbol = "".join(f",symbol={at}" for at in islice(named, 1))
    return f", as in --columns ts={'+'.join(map(str, ts))}{symbol},price={price}"
