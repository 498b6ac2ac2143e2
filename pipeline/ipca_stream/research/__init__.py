"""Tools for studying a data set."""

TRAINING_SHARE = 0.2  # of the bars, which are learned from but not scored
MOST_RETURNS = 3_000_000  # that `evaluate` forecasts by default
