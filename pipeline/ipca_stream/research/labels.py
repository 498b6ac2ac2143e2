"""The words and colours that the results, the terminal and the HTML charts share."""

from ipca_stream.model.advice import FEWEST_SYMBOLS

GREY, BLUE, ORANGE, GREEN = "#8a939e", "#2a6fbb", "#e08a1e", "#1f9468"

CURVES = {"raw": ("raw", GREY), "dediag": ("de-diag", BLUE), "heldout": ("held-out", ORANGE)}

TARGETS = {"raw": "Forecasting the raw return", "residual": "Forecasting the residual itself"}
SERIES = {  # by input and target
    ("raw", "raw"): GREY,
    ("top", "raw"): ORANGE,
    ("residual", "raw"): BLUE,
    ("residual", "residual"): GREEN,
}
SKIP_NAMES = ("next bar", "one skipped")
MEASURES = {  # title, unit and decimals
    "r2": ("R² %", 100, 3),
    "r2_gain": ("over raw", 100, 3),
    "hit_rate": ("hit rate %", 100, 1),
    "rank_corr": ("rank IC %", 100, 1),
    "break_even_bp": ("cost bp", 1, 2),
}
READING = (
    "Intervals are 95%, by block bootstrap. The input 'top' is the removed components (ordinary "
    "PCA). 'rank IC' is the rank correlation within a bar. 'cost bp' is the one-way cost at which "
    "trading the forecasts breaks even; a residual's hedge costs extra. No profit is promised."
)


def small_universe(symbols: int) -> list[str]:
    note = f"With fewer than {FEWEST_SYMBOLS} symbols, factors cannot be told well from noise."
    return [note] if symbols < FEWEST_SYMBOLS else []
