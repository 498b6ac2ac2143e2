"""Settings of the factor model. A row is one bar, or several short bars summed."""

from dataclasses import dataclass
from typing import Literal

from ipca_stream.settings.values import require, setting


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
    half_life: float = setting(1170.0, "Rows after which a row has half its weight.")
    refit_every: int = setting(32, "Rows between two refits.")
    warm_up: int = setting(128, "Rows before the first model.")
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
        for name, low, high in (
            ("k", 0, 500),
            ("k_max", 1, 500),
            ("k_margin", 0, 1),
            ("half_life", 8, float("inf")),
            ("refit_every", 1, 1024),
            ("warm_up", 2, 10**7),
            ("min_observations", 2, 10**7),
            ("rank", 1, 1000),
            ("loud_row", 1, float("inf")),
            ("outlier_threshold", 3, float("inf")),
        ):
            value = getattr(self, name)
            require(value is None or low <= value <= high, name, value, f"from {low} to {high}")
        require((self.k or 0) <= (self.rank or 1000), "rank", self.rank, "at least k")

    @property
    def warm_up_rows(self) -> int:
        """Rows before the first model, which comes with a refit."""
        return -(-self.warm_up // self.refit_every) * self.refit_every
