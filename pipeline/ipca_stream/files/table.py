"""What every kind of source looks like to the reader: named columns, read in chunks."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple, Protocol

from ipca_stream.core.arrays import Flags, Ints
from ipca_stream.core.errors import InputError
from ipca_stream.ticks.fields import Fields
from ipca_stream.ticks.values import BLANKS, MIDNIGHT, FieldValues

SAMPLE_ROWS = 100


class Holds(Enum):
    STAMP = auto()  # a date, with or without a time of day
    CLOCK = auto()  # a time of day alone
    EPOCH = auto()  # a number that could be a stamp
    NUMBER = auto()
    TEXT = auto()
    NOTHING = auto()


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    holds: Holds  # judging by the first rows
    sample: Sequence[str] = ()  # their different values, as text
    is_day: bool = False  # its stamps have no time of day
    at_midnight: bool = False  # or they all say midnight in a zone that they name


class Part(NamedTuple):
    """One of the equal shares in which a file is read."""

    number: int = 0
    of: int = 1


WHOLE = Part()


class NotInPartsError(InputError):
    """A file must be read from its start, as its rows depend on those before them."""


@dataclass(frozen=True, slots=True)
class Chunk:
    cells: Mapping[str, FieldValues]
    rows: range | Ints  # the row or line on which users find each value
    done: float  # the share of the table that has been read
    broken: Flags | None = None  # rows that do not fit the format


class Table(Protocol):
    name: str
    path: Path | None
    columns: Sequence[Column]
    unit: str  # what `Chunk.rows` counts
    flaw: str  # what is wrong with a broken row
    has_open_fields: bool  # a row may hold fields that `columns` lacks
    lines_read: int  # what later parts must add to their `Chunk.rows`

    def chunks(self, fields: Fields, part: Part = WHOLE) -> Iterator[Chunk]: ...


_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_SHAPES = re.compile(
    rf"""(?P<STAMP>(?:\d{{1,4}}([-/.])\d\d?\2\d{{1,4}}|\d{{8}}(?=[ T-]+\d))(?:[ ,TD_-].*)?
        |(?:[a-z]+,?\ )?(?:\d\d?[ -]?{_MONTH}[ ,-]*|{_MONTH}[ -]\d\d?[ ,-]+)\d\d.*
        |\d{{4}}-\d\d)
    |(?P<CLOCK>\d\d?:\d\d.*)
    |(?P<EPOCH>(?:19|20)\d\d[01]\d[0-3]\d(?:\.0|\d{{4}}|\d{{6}}|\d{{9}})?
        |\d{{10}}(?:\d{{3}})*(?:\.\d+)?|\d\.\d+e\+?(?:0?9|1\d))
    |(?P<NUMBER>[-+−(]?[$€£¥₹]?\s?[-−]?[.,]?\d[\d.,'\s]*(?:e[-+]?\d+)?[-)%$€£¥₹]?)""",
    re.IGNORECASE | re.VERBOSE,
)


def holds_of(cell: str) -> Holds:
    cell = cell.strip()
    is_error = cell.startswith("#") and cell.endswith(("!", "?"))  # such as #REF!
    if is_error or cell.lower() in BLANKS:
        return Holds.NOTHING
    found = _SHAPES.fullmatch(cell[:64])
    return Holds[found.lastgroup or ""] if found else Holds.TEXT


def text_column(name: str, sample: Iterable[str]) -> Column:
    """A column that holds what most of its filled cells hold."""
    distinct = list(dict.fromkeys(sample))
    kinds = Counter(holds_of(cell) for cell in distinct[:9])
    del kinds[Holds.NOTHING]
    holds = max(kinds, key=kinds.__getitem__, default=Holds.NOTHING)
    stamps = list(filter(None, distinct)) if holds is Holds.STAMP else []
    is_day = bool(stamps) and max(map(len, stamps)) <= 11
    at_midnight = bool(stamps) and all(re.search(MIDNIGHT, cell) for cell in stamps)
    return Column(name, holds, distinct, is_day, at_midnight)


def listed(names: Sequence[str], limit: int = 8) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(printable, names[:limit])) + more


def quoted(value: object) -> str:
    return f'"{printable(str(value))}"'


def argument(text: str) -> str:
    """In quotes that a shell will leave as they are."""
    escaped = re.sub(r'(["$`\\])', r"\\\1", printable(text, 200))
    return '"' + escaped.replace("!", "\"'!'\"") + '"'


def printable(text: str, limit: int = 60) -> str:
    """A file's own text, made short and harmless to a terminal."""
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[:limit])
    return shown + "…" * (len(text) > limit)
