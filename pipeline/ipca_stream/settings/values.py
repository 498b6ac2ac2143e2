"""How a setting is declared, and how its value is checked."""

import re
from dataclasses import MISSING, field
from typing import Any, TypeVar, cast

from ipca_stream.errors import SettingsError

T = TypeVar("T")

SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": SECOND // 1000}
_SPELLINGS = {"min": "m", "sec": "s", "D": "d", "H": "h", "S": "s"}


def setting(default: T, help: str, *, flag: bool = True, secret: bool = False) -> T:
    """A field whose `help` serves `--help` and the docs. Without `flag` it is for files alone."""
    mutable = isinstance(default, dict)
    options: dict[str, Any] = {
        "default": MISSING if mutable else default,
        "default_factory": dict if mutable else MISSING,
    }
    return cast(T, field(**options, repr=not secret, metadata={"help": help, "flag": flag}))


def require(holds: bool, name: str, value: object, expected: str) -> None:
    if not holds:
        raise SettingsError(f"{name} is {value!r}, but must be {expected}")


def nanoseconds(text: str, name: str = "duration") -> int:
    """The length of a duration such as `250ms`, `1s`, `5m`, `1h` or `1d`."""
    if text == "0":
        return 0
    found = re.fullmatch(r"\s*(\d{1,9}(?:\.\d+)?)\s*([a-zA-Z]+)\s*", text)
    unit = _UNITS.get(_SPELLINGS.get(found[2], found[2])) if found else None
    if found is None or unit is None or float(found[1]) * unit > 36_500 * DAY:
        raise SettingsError(f"{name} is {text!r}, but must be like 250ms, 1s, 5m, 1h or 1d")
    return round(float(found[1]) * unit)


def duration_text(length: int) -> str:
    """The inverse of `nanoseconds`, in the largest unit that divides the length."""
    for unit, size in _UNITS.items():
        if length % size == 0:
            return f"{length // size}{unit}"
    return f"{length / _UNITS['ms']:f}ms"
