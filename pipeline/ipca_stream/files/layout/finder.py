"""Deciding which column of a table holds what."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, pairwise

from ipca_stream.core.errors import InputError
from ipca_stream.files import vocabulary as words
from ipca_stream.files.layout.path_names import DATE_IN_NAME, constants_in_path, symbol_in
from ipca_stream.files.layout.recognition import has_no_header, symbol_by_vendor
from ipca_stream.files.table import Column, Holds, Table, argument, listed, quoted
from ipca_stream.files.vocabulary import field_and_symbol, is_unnamed, key
from ipca_stream.ticks.fields import RECORD_TIME, VALUE_FIELDS, Fields, Names, joined_names
from ipca_stream.ticks.vendors import UNKNOWN, Vendor

UNKNOWN_VALUES = "unknown"  # a wide table whose numbers must show if they are prices or returns
_TIMES = (Holds.STAMP, Holds.EPOCH)
_NUMBERS = (Holds.NUMBER, Holds.EPOCH, Holds.NOTHING)


@dataclass(frozen=True)
class Layout:
    fields: Fields  # a wide table has one kind of value, with a column for each symbol
    symbols: Names = ()  # without a symbol column: the table's one symbol, or a wide table's
    wide: bool = False
    skipped: Names = ()  # a wide table's columns that are no symbols
    guessed: bool = False  # the symbols are only likely: part of the file's name, or any header
    constants: Mapping[str, str] = field(default_factory=dict)  # stand-in columns, from the path
    own_dates: Names = ()  # a wide table's stamps for each symbol, if they have their own

    @property
    def in_table(self) -> Fields:
        """The fields that the table itself holds."""
        ts, symbol, tested = (
            tuple(name for name in names if name not in self.constants)
            for names in (self.fields.ts, self.fields.symbol, self.fields.tested)
        )
        return replace(self.fields, ts=ts, symbol=symbol, tested=tested + self.own_dates)

    @cached_property
    def wanted(self) -> Names:
        return self.in_table.names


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


class _Finder:
    def __init__(self, table: Table, given: Mapping[str, str], vendor: Vendor) -> None:
        self.table, self.given, self.vendor = table, given, vendor
        self.constants = constants_in_path(table)
        self.columns = [*table.columns] + [
            Column(name, Holds.STAMP if key(name) in words.DATE else Holds.TEXT, is_day=True)
            for name in self.constants
        ]

    def layout(self) -> Layout:
        if not self.given.keys() - {"id"} and has_no_header(x.name for x in self.table.columns):
            example = _columns_by_number(self.table.columns)
            raise self.error(f"no header names the columns; give their numbers{example}")
        if self.given.get("ts") == RECORD_TIME:
            raise self.error("its quotes have no stamps; save each with the time that it came")
        ts = self.stamp_columns()
        rest = [x for x in self.columns if x.name not in ts]
        wide = self.wide_by_field(ts, rest)
        values = None if wide or "*" in self.given.values() else self.value_columns(rest)
        return self.long(ts, values) if values else self.with_own_dates(wide or self.wide(ts, rest))

    def with_beside(self, fields: Fields) -> Fields:
        """Adds the volume, and the corporate actions that the prices do not yet allow for."""
        if "price" not in fields.values:
            return fields
        rest = [x for x in self.columns if x.name not in fields.of_the_tick]
        is_adjusted = self.vendor.adjusted or "adj" in key(fields.values["price"][0])
        beside = {}
        for role, usual in words.BESIDE_WORDS.items():
            found = None if is_adjusted and role != "volume" else _best(rest, usual)
            if role == "volume" and not found and "close" in key(fields.values["price"][0]):
                found = next((x for x in rest if re.match("volume|qty$|size$", key(x.name))), None)
            if names := self.named(role) or (found and (found.name,)):
                beside[role] = names
        return replace(fields, beside=beside)

    def with_own_dates(self, layout: Layout) -> Layout:
        """Where dates stand between a wide table's symbols, each has those on its left."""
        (ts, *clock), dates = layout.fields.ts, {}
        for column in self.table.columns:
            ts = column.name if _holds_dates(column) else ts
            dates[column.name] = ts
        own = tuple(dates[name] for name in layout.fields.value_names)
        if clock or len(set(own)) < 2:
            return layout
        skipped = tuple(name for name in layout.skipped if name not in own)
        return replace(layout, own_dates=own, skipped=skipped)

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.table.name}: {cause}")

    def missing(self, what: str, role: str) -> InputError:
        names = listed([column.name for column in self.table.columns], 12)
        return self.error(f"no {what} column among {names}; name it with --columns {role}=NAME")

    def only(
        self, columns: Sequence[Column], what: str, role: str, prefix: str = ""
    ) -> Column | None:
        if len(columns) > 1:
            raise self.unclear([prefix + column.name for column in columns], what, role)
        return columns[0] if columns else None

    def unclear(self, names: Sequence[str], what: str, role: str) -> InputError:
        # An adjusted price is the one whose changes are returns.
        best = min(names, key=lambda name: ("adj" not in key(name), "close" not in key(name)))
        role = "return" if role == "price" and key(best) in words.RETURN else role
        return self.error(
            f"{' and '.join(map(quoted, names[:4]))} could each be the {what}; "
            f"choose with --columns {argument(f'{role}={best}')}"
        )

    def named(self, role: str) -> Names:
        """The columns that the user gave for a role, by name or number, joined with `+`."""
        spelling = self.given.get(role)
        if spelling is None:
            return ()
        names = [column.name for column in self.columns]
        joined = role in ("ts", "symbol") and spelling not in names
        return tuple(map(self.column, joined_names(spelling) if joined else [spelling]))

    def column(self, spelling: str, may_lack: bool = False) -> str:
        names = [column.name for column in self.columns]
        if self.vendor.is_message and not spelling.isdecimal():
            return spelling  # letter case matters there, and the first lines need not show it
        alike = [name for name in names if key(name) == key(spelling)]
        if spelling in names or len(alike) == 1:
            return spelling if spelling in names else alike[0]
        if spelling.isdecimal() and 1 <= int(spelling) <= len(names):
            return names[int(spelling) - 1]
        if may_lack:
            return spelling
        raise self.error(f"no column {quoted(spelling)} among {listed(names, 12)}")

    def stamp_columns(self) -> Names:
        given = self.named("ts")
        if self.vendor.since_midnight and len(given) < 2:
            if DATE_IN_NAME not in self.constants:
                raise self.error("its times count from midnight, so its name must hold the date")
            return (DATE_IN_NAME, *(given or ["time"]))
        if given:
            return given
        if self.columns[0].holds is Holds.STAMP and _dates_alternate(self.table.columns):
            return (self.columns[0].name,)
        times = [x for x in self.columns if x.holds in _TIMES]
        date = _best(times, words.DATE)
        timed = [x for x in times if re.search("time|stamp", key(x.name))]
        best = _best(times, words.TIME) or self.only(timed, "time", "ts") or date
        best = best or self.only([x for x in times if x.holds is Holds.STAMP], "time", "ts")
        best = best or _best(self.columns, words.DATE + words.TIME)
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
        named = _best(clocks + numbers, words.CLOCK)
        return named or self.only(clocks * date.is_day, "time", "ts", f"{date.name}+")

    def value_columns(self, rest: Sequence[Column]) -> dict[str, Names]:
        """The kinds of value that the table holds, in the order in which a tick uses them."""
        given = {role: self.named(role) for role in ("price", "return") if role in self.given}
        if given and not self.given.keys() & {"bid", "ask"}:
            return given
        strangers = sum(key(x.name) not in words.KNOWN and x.holds in _NUMBERS for x in rest)
        is_long = "symbol" in self.given or _text_symbol(rest) or _best(rest, words.ASK)
        if 2 * strangers >= len(rest) and not is_long:
            # Among tickers, PX, BID and LAST are tickers too.
            rest = [x for x in rest if not _like_ticker(x.name)]
        bid, ask = (
            self.named(side) or tuple(x.name for x in [_best(rest, names)] if x)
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
        lesser = _best(rest, words.LESSER_PRICE)
        found: dict[str, Names]
        if value := self.only(likely, "price", "price"):
            found = {"return" if key(value.name) in words.RETURN else "price": (value.name,)}
        else:  # beside an unknown label, `value` may hold volumes as well as prices
            usable = lesser and not quotes and not _unknown_labels(rest)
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
        if not symbol and (best := _best(rest, words.SYMBOL)):
            symbol = (best.name, *(x.name for x in rest if key(x.name) == words.SUFFIX))
        if symbol:
            return Layout(Fields(ts, symbol, values), constants=self.constants)
        if path is None or _unknown_labels(rest) or (name := symbol_in(path)) is None:
            hint = "" if path is None else ", or use the file's name with symbol=@file"
            raise InputError(f"{self.missing('symbol', 'symbol')}{hint}")
        return Layout(fields, symbols=(name,), guessed=True, constants=self.constants)

    def wide_by_field(self, ts: Names, rest: Sequence[Column]) -> Layout | None:
        """A table with several columns for each symbol, such as `AAPL.Close` and `AAPL.Volume`."""
        has_price = any(key(x.name) in words.PRICE and not _like_ticker(x.name) for x in rest)
        if "symbol" in self.given or _text_symbol(rest) or has_price:
            return None
        series = [x.name for x in rest if x.holds in _NUMBERS and not is_unnamed(x.name)]
        parts = {x: field_and_symbol(x) for x in series if key(x) not in words.KNOWN}
        pairs = {name: pair for name, pair in parts.items() if pair}
        role = next((role for role in ("price", "return") if role in self.given), None)
        if 2 * len(pairs) <= len(series) or (role and self.given[role] in ("*", *series)):
            return None
        fields = list(dict.fromkeys(field for field, _ in pairs.values()))
        accepted = (key(self.given[role]),) if role else (*words.PRICE, *words.RETURN, "adjusted")
        likely = [field for field in fields if key(field) in accepted]
        if {*map(key, likely)} == {"close", "adjclose"} and len(fields) == 6:  # as yfinance writes
            likely = [field for field in likely if key(field) == "adjclose"]
        if not likely:
            raise self.error(f"no price among {listed(fields)}; choose with --columns price=NAME")
        if len(likely) > 1:
            raise self.unclear(likely, "price", "price")
        chosen = {name: symbol for name, (field, symbol) in pairs.items() if field == likely[0]}
        role = role or ("return" if key(likely[0]) in words.RETURN else "price")
        volumes = {
            symbol: name for name, (field, symbol) in pairs.items() if key(field) == "volume"
        }
        paired = role == "price" and volumes.keys() >= set(chosen.values())
        beside = {"volume": tuple(map(volumes.__getitem__, chosen.values()))} if paired else {}
        columns = Fields(ts, (), {role: tuple(chosen)}, beside=beside)
        return Layout(columns, symbols=tuple(chosen.values()), wide=True)

    def wide(self, ts: Names, rest: Sequence[Column]) -> Layout:
        role = next((role for role in ("price", "return") if self.given.get(role) == "*"), None)
        rest = [x for x in rest if x.holds is Holds.STAMP or not _holds_dates(x)]
        names = tuple(x.name for x in rest if not is_unnamed(x.name) and x.holds in _NUMBERS)
        # Beside `AAPL`, `AAPL Volume` is no symbol.
        known = set(names)
        extras = {x for x in names if (pair := field_and_symbol(x)) and pair[1] in known}
        extras = {x for x in extras if not _like_ticker(x.rpartition(".")[2])}  # not BRK.PER
        names = tuple(name for name in names if name not in extras)
        fields = sum(key(name) in words.KNOWN for name in names)
        is_long = (
            "symbol" in self.given
            or _text_symbol(rest)
            or (_unknown_labels(rest) and len(names) < 8)
            or 2 * fields > len(names)
            or {"o", "h", "l", "c"} <= set(names)
        )
        if not names or (is_long and role is None):
            hint = "" if _text_symbol(rest) else ", or price=* if each column is a symbol"
            raise InputError(f"{self.missing('price', 'price')}{hint}")
        left = (
            x for x in rest if x.holds not in _NUMBERS or is_unnamed(x.name) or x.name in extras
        )
        skipped = tuple(x.name for x in left if x.holds is not Holds.NOTHING)
        symbols = tuple(map(str.strip, names))
        columns = Fields(ts, (), {role or UNKNOWN_VALUES: names})
        return Layout(columns, symbols=symbols, wide=True, skipped=skipped, guessed=not role)


def _in_order(values: Mapping[str, Names]) -> dict[str, Names]:
    return {role: values[role] for role in VALUE_FIELDS if role in values}


def _best(columns: Sequence[Column], ranked: Names) -> Column | None:
    found = [column for column in columns if key(column.name) in ranked]
    return min(found, key=lambda column: ranked.index(key(column.name)), default=None)


def _holds_dates(column: Column) -> bool:
    """They may be numbers, under a name such as `Date.1`."""
    repeat = re.fullmatch(r"(\D+)\d+", key(column.name))
    return column.holds is Holds.STAMP or bool(repeat and repeat[1] in ("date", "dates"))


def _dates_alternate(columns: Sequence[Column]) -> bool:
    """Whether there are several columns of stamps, each followed by a symbol's numbers."""
    filled = [x for x in columns if x.holds is not Holds.NOTHING]
    after = [next_ for x, next_ in pairwise([*filled, columns[0]]) if x.holds is Holds.STAMP]
    return len(after) > 1 and all(
        x.holds in _NUMBERS and key(x.name) not in words.KNOWN for x in after
    )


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


def _like_ticker(name: str) -> bool:
    return name.isupper() and len(name) <= 4


def _text_symbol(columns: Sequence[Column]) -> bool:
    """Whether there is a symbol column. SYM and RIC with numbers under them are tickers."""
    named = (x for x in columns if key(x.name) in words.SYMBOL)
    return any(x.holds is Holds.TEXT or not _like_ticker(x.name) for x in named)


def _unknown_labels(columns: Sequence[Column]) -> bool:
    """Whether some column of text might tell symbols apart."""
    return any(
        x.holds is Holds.TEXT and len(x.sample) > 1 and key(x.name) not in words.KNOWN
        for x in columns
    )
