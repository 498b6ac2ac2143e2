"""What a layout is, and the columns that it may be made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ipca_stream.core.errors import InputError
from ipca_stream.files import vocabulary as words
from ipca_stream.files.layout.path_names import constants_in_path
from ipca_stream.files.table import Column, Holds, Table, argument, listed, quoted
from ipca_stream.files.vocabulary import key
from ipca_stream.ticks.fields import Fields, Names, joined_names
from ipca_stream.ticks.vendors import Vendor

UNKNOWN_VALUES = "unknown"  # a wide table whose numbers must show if they are prices or returns
TIMES = (Holds.STAMP, Holds.EPOCH)
NUMBERS = (Holds.NUMBER, Holds.EPOCH, Holds.NOTHING)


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


class Choices:
    """A table's columns and the user's names for them. Its errors say which flag would help."""

    def __init__(self, table: Table, given: Mapping[str, str], vendor: Vendor) -> None:
        self.table, self.given, self.vendor = table, given, vendor
        self.constants = constants_in_path(table)
        self.columns = [*table.columns] + [
            Column(name, Holds.STAMP if key(name) in words.DATE else Holds.TEXT, is_day=True)
            for name in self.constants
        ]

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


def best_named(columns: Sequence[Column], ranked: Names) -> Column | None:
    found = [column for column in columns if key(column.name) in ranked]
    return min(found, key=lambda column: ranked.index(key(column.name)), default=None)


def like_ticker(name: str) -> bool:
    return name.isupper() and len(name) <= 4


def has_text_symbol(columns: Sequence[Column]) -> bool:
    """Whether there is a symbol column. SYM and RIC with numbers under them are tickers."""
    named = (x for x in columns if key(x.name) in words.SYMBOL)
    return any(x.holds is Holds.TEXT or not like_ticker(x.name) for x in named)


def has_unknown_labels(columns: Sequence[Column]) -> bool:
    """Whether some column of text might tell symbols apart."""
    return any(
        x.holds is Holds.TEXT and len(x.sample) > 1 and key(x.name) not in words.KNOWN
        for x in columns
    )
