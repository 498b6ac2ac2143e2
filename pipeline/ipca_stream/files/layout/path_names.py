"""The symbols and dates that a file's path holds in place of a column."""

import re
from pathlib import Path
from urllib.parse import unquote

from ipca_stream.files.table import Holds, Table
from ipca_stream.files.vocabulary import DATE, SYMBOL, TIME, key

DATE_IN_NAME = "date (in the file's name)"
_DAY = re.compile(r"(?<!\d)(?:19|20)\d\d(-?)[01]\d\1[0-3]\d(?!\d)")
# A whole date ends the symbol even with nothing between them.
_DATE_ON = re.compile(
    r"(?<!\d)[-_ .]*(?:(?:19|20)\d\d([-_.]?)(?:0[1-9]|1[0-2])\1[0-3]\d"
    r"|[0-3]\d([-_.]?)[01]\d\2(?:19|20)\d\d|[01]\d([-_.])[0-3]\d\3(?:19|20)\d\d"
    r"|(?<=[-_ ])(?:[0-3]\d[01]\d[0-3]\d"
    r"|\d{0,2}-?(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)-?(?:19|20)\d\d)).*"
)
# What follows the symbol in a file's name: a date, a bar length or the kind of data.
_NAME_TAIL = re.compile(
    r"(?:^|[-_ ])(?:(?:19|20)\d\d(?:\d\d){0,5}|\d+(?:s|m|min|minute|h|hour|d|day)"
    r"|trades?|aggtrades|quotes?|ticks?|bookticker|prices?|data|daily|minute|full|history|part"
    r"|[mhdw]\d\d?|candlesticks?|klines?)(?:[-_ .].*)?$",
    re.IGNORECASE,
)


def constants_in_path(table: Table) -> dict[str, str]:
    """Stand-in columns, from a path like `symbol=AAPL/part-0.parquet` or `2025-03-17.csv`."""
    if table.path is None:
        return {}
    own = {column.name for column in table.columns}
    pairs = (part.split("=", 1) for part in table.path.absolute().parent.parts if "=" in part)
    found = {k: unquote(v) for k, v in pairs if key(k) in SYMBOL + DATE and k not in own}
    has_date = any(key(name) in DATE for name in (*own, *found)) or any(
        x.holds is Holds.STAMP or (key(x.name) in TIME and x.holds is Holds.EPOCH)
        for x in table.columns
    )
    days = [day[0] for day in _DAY.finditer(table.path.stem)]
    has_clock = any(x.holds is Holds.CLOCK or key(x.name) == "time" for x in table.columns)
    if len(days) == 1 and not has_date and has_clock:
        found[DATE_IN_NAME] = days[0]
    return found


def symbol_in(path: Path) -> str | None:
    """The symbol in `AAPL.csv`, `AAPL-trades-2025-03-17.csv` or `AAPL/2025-03-17.csv`."""
    stem = re.sub(r"^(?:19|20)\d\d-?\d\d-?\d\d[-_ ]", "", path.stem)
    if re.fullmatch(r"\d{4}", stem) and not path.absolute().parent.name.isupper():
        return stem  # Tokyo, Hong Kong and Taipei number their stocks
    if stem.isupper() and stem.isalpha():
        return stem
    folder = path.absolute().parent.name
    name = _NAME_TAIL.sub("", _DATE_ON.sub("", stem).rstrip("-_ "))
    return name or (folder if folder.isupper() or folder.isdecimal() else None)
