"""Finding the separator and the column names among the first lines of a delimited file."""

import csv
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from ipca_stream.files.table import Holds, holds_of
from ipca_stream.files.vocabulary import CLOCK, DATE, FIELDS, KNOWN, key, without_count

Row = list[str]
_TIMES = (Holds.STAMP, Holds.EPOCH)


@dataclass(frozen=True, slots=True)
class Header:
    separator: str
    names: list[str]  # `column 3` where the file gives none
    lines: int  # above the data
    sample: list[Row]


def split_rows(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def find_header(lines: Sequence[str], named: Collection[str]) -> Header:
    """`named` are the keys of the column names that the user gave."""
    separator = max(",;\t|", key=lambda separator: _fit(lines, separator))
    reader = split_rows(lines, separator)
    numbered = [([cell.strip() for cell in row], reader.line_num) for row in reader if any(row)]
    rows = [row for row, _ in numbered]
    first = _first_data_row(rows)
    width = max((_filled(row) for row in rows[first : first + 5] or rows), default=0)
    # Half of the names may be missing, as where each symbol has its own column of dates.
    full = [at for at in range(first) if _filled(rows[at]) >= max(2, (width + 1) // 2)]
    if not full:
        names = _padded([], max(map(len, rows[first:]), default=0))
        return Header(separator, names, numbered[first - 1][1] if first else 0, rows[first:])

    def merit(at: int) -> tuple[bool, bool, int, int]:
        keys = {key(cell) for cell in rows[at] if cell}
        has_time = any(x in CLOCK or x in DATE or x in named for x in keys)
        return (
            has_time,
            not _has(rows[at], Holds.STAMP),
            len(keys) + sum(x in KNOWN for x in keys),
            at,
        )

    best = max(full, key=merit)
    # Under the names may come units, or bad ticks, which must be counted.
    data = (at for at in range(best + 1, first) if _has(rows[at], Holds.NUMBER, *_TIMES))
    start = next(data, first)
    names = _two_levels(rows[:start]) or rows[best]
    if not merit(best)[0] and _lacks_corner(names, rows[start:]):
        names = ["", *names]
    last = max(at for at, name in enumerate(names) if name)
    return Header(separator, _padded(names, last + 1), numbered[start - 1][1], rows[start:])


def _fit(lines: Sequence[str], separator: str) -> tuple[int, bool]:
    """How many lines agree on a number of fields. In a tie, commas are decimal commas."""
    some = [*lines[:15], *lines[15:][-15:]]
    widths = Counter(len(row) for row in split_rows(some, separator) if len(row) > 1)
    return max(widths.values(), default=0), separator != ","


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _has(row: Row, *kinds: Holds) -> bool:
    return any(holds_of(cell) in kinds for cell in row)


def _has_number(row: Row) -> bool:
    return _has(row, Holds.NUMBER, Holds.EPOCH)


def _time_places(row: Row) -> Iterator[int]:
    ends = range(len(row)) if len(row) < 64 else (*range(32), len(row) - 1)
    return (at for at in ends if holds_of(row[at]) in _TIMES)


def _first_data_row(rows: Sequence[Row]) -> int:
    """The first row with a number, and with a stamp where the last rows have theirs."""
    places = Counter(at for row in rows[-5:] for at in _time_places(row))
    for place, _ in places.most_common(1):
        for at, row in enumerate(rows):
            stamped = len(row) > place and holds_of(row[place]) in _TIMES
            if stamped and _has_number(row[:place] + row[place + 1 :]):
                return at
    # No stamps: a later step says why, and it needs the names for that.
    data = (at for at, row in enumerate(rows) if _has_number(row if at else row[:-1][:1]))
    return next(data, len(rows))


def _lacks_corner(names: Row, sample: Sequence[Row]) -> bool:
    """R writes no header cell above its row names."""
    return bool(sample) and all(len(row) == len(names) + 1 and row[-1] for row in sample)


def _two_levels(rows: Sequence[Row]) -> Row | None:
    """`Close|AAPL` and so on, where one row names fields and the one beside it symbols."""
    for at, fields in enumerate(rows):
        fields = list(map(without_count, fields))
        words = [key(cell) for cell in fields[1:] if cell]
        if at and key(fields[0]) in DATE and key(fields[0]) in words and rows[at - 1][0]:
            # Bloomberg gives each symbol its own dates, and its name above them.
            pairs = zip(fields, _spread(rows[at - 1] + [""] * len(fields)), strict=False)
            if FIELDS.issuperset(set(words) - {key(fields[0])}):
                return [f"{x}|{symbol}" if key(x) in FIELDS else x for x, symbol in pairs]
        if not words or not FIELDS.issuperset(words):
            continue
        for beside in (*rows[at + 1 : at + 2], *rows[:at][-1:]):
            symbols = [cell for cell in beside[1:] if cell]
            labelled = key(beside[0]) in ("ticker", "tickers", "symbol", "symbols")
            repeats = len(set(words)) < max(len(words), len(set(symbols))) and len(symbols) > 1
            if len(beside) == len(fields) and symbols and (labelled or (repeats and not beside[0])):
                pairs = zip(_spread(fields[1:]), _spread(beside[1:]), strict=True)
                return ["", *(f"{field}|{symbol}" for field, symbol in pairs)]
    return None


def _spread(cells: Row) -> Iterator[str]:
    """A merged cell is saved as its text followed by empty cells."""
    return accumulate(cells, lambda before, cell: cell or before)


def _padded(names: Row, width: int) -> Row:
    return [(at < len(names) and names[at]) or f"column {at + 1}" for at in range(width)]
