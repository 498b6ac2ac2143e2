"""Tools for studying a data set."""

MOST_RETURNS = (
    3_000_000  # that `evaluate` forecasts by default; here, so that --help imports nothing
)
