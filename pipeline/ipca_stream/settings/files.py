"""Settings that say how ticks are laid out."""

import io
from dataclasses import dataclass
from typing import Literal

from ipca_stream.settings.values import require, setting


@dataclass(frozen=True, kw_only=True)
class TickSettings:
    vendor: str | None = setting(
        None, "Whose layout the ticks have, such as polygon. Unset: a file's columns tell."
    )
    columns: dict[str, str] = setting(
        {}, "Which field holds what, such as ts=time,symbol=data.s,price=last."
    )
    where: str | None = setting(
        None, "Keep only the rows or messages that pass this SQL condition."
    )
    stamps: Literal["auto", "start", "end", "instant"] = setting(
        "auto", "Whether a row is a bar stamped at its start or its end, or a price at an instant."
    )
    percent: bool = setting(False, "Returns are simple returns in percent.")
    date_order: Literal["auto", "dmy", "mdy"] = setting(
        "auto", "Whether 03/04/2025 starts with the day or the month."
    )
    decimal: Literal["auto", "point", "comma"] = setting("auto", "The decimal mark in text.")
    repeated_hour: Literal["stop", "first", "second", "reject"] = setting(
        "stop", "What to make of a local time that occurs twice, when the clocks go back."
    )

    def __post_init__(self) -> None:
        roles = (
            "ts",
            "symbol",
            "price",
            "return",
            "bid",
            "ask",
            "id",
            "volume",
            "split",
            "dividend",
        )
        for role in self.columns:
            require(role in roles, "a key of columns", role, f"one of {', '.join(roles)}")


@dataclass(frozen=True, kw_only=True)
class FileSettings:
    encoding: str = setting("utf-8", "Encoding of text files, such as cp1252 or utf-16.")
    actions: str | None = setting(
        None, "A table of corporate actions: date, symbol, split, dividend, new_symbol."
    )
    cluster: str | None = setting(None, "Read the files on the workers of this Dask scheduler.")

    def __post_init__(self) -> None:
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            require(False, "encoding", self.encoding, "a name like utf-8, cp1252 or utf-16")
