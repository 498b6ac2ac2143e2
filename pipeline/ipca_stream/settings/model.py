"""Settings of the factor model. A row is one bar, or several short bars summed."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, cast

import msgspec

from ipca_stream.core.durations import DAY, nanoseconds
from ipca_stream.core.errors import SettingsError
from ipca_stream.settings.market import MarketSettings
from ipca_stream.settings.values import require, setting

_LENGTHS = {"half_life": float, "refit_every": int, "warm_up": int}  # rows, or else durations
_RANGES: dict[str, tuple[float, float]] = {
    "k": (0, 500),
    "k_max": (1, 500),
    "k_margin": (0, 1),
    "half_life": (8, float("inf")),
    "refit_every": (1, 1024),
    "warm_up": (2, 10**7),
    "min_observations": (2, 10**7),
    "rank": (1, 1000),
    "loud_row": (1, float("inf")),
    "outlier_threshold": (3, float("inf")),
}


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    k: int | None = setting(
        None, "Remove this many factors. Unset or auto: the held-out R² picks k."
    )
    k_max: int = setting(32, "The largest k to try; never more than half of the symbols.")
    k_margin: float = setting(0.001, "The gain in held-out R² that lowers k; a tenth raises it.")
    scale: Literal["volatility", "none"] = setting(
        "volatility", "Divide each symbol by its volatility first, or use raw covariance."
    )
    half_life: float | str = setting(
        1170.0, "Rows, or trading time such as 60d, after which a row has half its weight."
    )
    refit_every: int | str = setting(32, "Rows, or trading time, between two refits.")
    warm_up: int | str = setting(128, "Rows, or trading time, before the first model.")
    min_observations: int = setting(30, "Non-zero returns before a symbol joins the model.")
    rank: int | None = setting(
        None, "Components tracked; exact at the number of symbols. Unset: k + 16, or k_max."
    )
    outlier_threshold: float = setting(
        6.0, "Spreads past which a symbol's own move is set aside as news."
    )
    followers: tuple[str, ...] = setting(
        (), "Symbols to filter that shape no factor, such as ETFs."
    )
    loud_row: float = setting(25.0, "A row with more than this times the usual energy counts less.")

    def __post_init__(self) -> None:
        for name, kind in _LENGTHS.items():
            value = getattr(self, name)
            require(value is not None, name, "auto", "a number of rows or a duration")
            with suppress(msgspec.ValidationError):  # flags give numbers as text
                vars(self)[name] = msgspec.convert(value, kind, strict=False)
        for name, (low, high) in _RANGES.items():
            if isinstance(value := getattr(self, name), str):
                require(_is_duration(value), name, value, "a number of rows, or like 90m or 60d")
            else:
                require(value is None or low <= value <= high, name, value, f"from {low} to {high}")
        require((self.k or 0) <= (self.rank or 1000), "rank", self.rank, "at least k")

    @property
    def block_rows(self) -> int:
        """Rows between two refits."""
        return round(self._rows("refit_every"))

    @property
    def warm_up_rows(self) -> int:
        """Rows before the first model, which comes with a refit."""
        return -(-round(self._rows("warm_up")) // self.block_rows) * self.block_rows

    def half_life_rows(self, rows_a_day: float | None = None) -> float:
        """A day is as many rows as the market trades in one; until that is known, 24 hours."""
        if rows_a_day and self._is_in_sessions("half_life"):
            days = nanoseconds(str(self.half_life)) / DAY
            return max(days * rows_a_day, _RANGES["half_life"][0])
        return self._rows("half_life")

    def durations(self) -> list[str]:
        """The settings that are given as lengths of time."""
        return [name for name in _LENGTHS if isinstance(getattr(self, name), str)]

    def durations_as_rows(self) -> dict[str, float]:
        """All but a half-life in trading days, which only the running model can convert."""
        found = {}
        for name in self.durations():
            value, rows, (low, high) = getattr(self, name), self._rows(name), _RANGES[name]
            if self._is_in_sessions(name):
                require(name == "half_life", name, value, "in rows or hours, such as 6.5h")
            else:
                found[name] = rows if name == "half_life" else round(rows)
            require(low <= rows <= high, name, value, f"from {low} to {high} rows, not {rows:g}")
        return found

    def _rows(self, name: str) -> float:
        value: float | str = getattr(self, name)
        return nanoseconds(value) / self._row_length() if isinstance(value, str) else value

    def _is_in_sessions(self, name: str) -> bool:
        value = getattr(self, name)
        return str(value).strip().lower().endswith("d") and self._row_length() < DAY

    def _row_length(self) -> int:
        market = cast(MarketSettings, self)  # a `Settings` is both
        return market.bar_ns * market.bars_per_row


def _is_duration(text: str) -> bool:
    with suppress(SettingsError):
        return nanoseconds(text) > 0
    return False
