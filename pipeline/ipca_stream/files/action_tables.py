"""Reading the table that `--actions` names."""

from collections import defaultdict
from datetime import date, timedelta
from itertools import chain
from typing import Any

from ipca_stream.core.durations import DAY
from ipca_stream.core.errors import InputError
from ipca_stream.files.small_table import numbers_in, read_small_table, stamps_in
from ipca_stream.files.vocabulary import BESIDE_WORDS
from ipca_stream.settings import Settings
from ipca_stream.ticks.actions import Action

# Each column's names, of which the first that a table has is used.
_COLUMNS = {
    "date": ("ex_date", "date"),
    "symbol": ("symbol", "ticker", "permno"),
    "split": BESIDE_WORDS["split"],
    "dividend": BESIDE_WORDS["dividend"],
    "new_symbol": ("new_symbol", "new_ticker"),
}


def read_actions(source: Any, settings: Settings) -> list[Action]:
    """One for each symbol and date. A row that stands twice counts once, and dividends add up."""
    rows = read_small_table(source, [*chain(*_COLUMNS.values())], settings)
    present = {name: [x for x in others if x in rows.columns] for name, others in _COLUMNS.items()}
    rows = rows.select("place", **{name: found[0] for name, found in present.items() if found})
    for name in ("date", "symbol"):
        if name not in rows.columns:
            raise InputError(f"{source}: corporate actions need a column {name}")
    # pandas turns whole numbers into floats when one is missing.
    rows = rows.with_columns(rows["symbol"].str.replace(r"^(\d+)\.0$", "$1"))
    if not (given := [name for name in [*_COLUMNS][2:] if name in rows.columns]):
        raise InputError(f"{source}: corporate actions need a column split, dividend or new_symbol")
    values: dict[str, list[Any]] = {
        name: rows[name].to_list()
        if name == "new_symbol"
        else numbers_in(rows, name, settings, ratios=name == "split").tolist()
        for name in given
    }
    # A date means the same in every zone.
    days = stamps_in(rows, "date", settings.updated({"timezone": "UTC"})) // DAY
    found: dict[tuple[date, str], set[tuple[str, Any]]] = defaultdict(set)
    for at, (symbol, place) in enumerate(rows.select("symbol", "place").iter_rows()):
        day = date(1970, 1, 1) + timedelta(int(days[at]))
        # Vendors write 0 where there is none, or for a split 1.
        parts = {name: x for name in given if (x := values[name][at]) and x == x}
        if parts.get("split") == 1:
            del parts["split"]
        try:
            if parts:
                Action(day, symbol or "", **parts)
        except ValueError as error:
            raise InputError(f"{place}: {error}") from None
        for name, value in parts.items():
            if name != "dividend" and any(x == name and y != value for x, y in found[day, symbol]):
                raise InputError(f"{place}: {symbol} already has another {name} on {day}")
            found[day, symbol].add((name, value))
    return [Action(*named, **_merged(parts)) for named, parts in found.items()]


def _merged(parts: set[tuple[str, Any]]) -> dict[str, Any]:
    dividends = sorted(value for name, value in parts if name == "dividend")
    return dict(parts) | ({"dividend": sum(dividends)} if dividends else {})
