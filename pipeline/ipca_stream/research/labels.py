"""The words and colours that the terminal and the HTML charts share."""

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
    "rank_corr": ("rank corr %", 100, 1),
    "break_even_bp": ("cost bp", 1, 2),
}
READING = (
    "Intervals are 95%, by block bootstrap. The input 'top' is the removed components (ordinary "
    "PCA). 'cost bp' is the one-way cost at which trading the forecasts breaks even; a residual's "
    "hedge costs extra. None of this is a promise of profit."
)
