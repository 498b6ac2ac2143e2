"""Conditions under which the residuals are not what a user would expect."""

from ipca_stream.model.stream import FactorStream

FEWEST_SYMBOLS = 10


def advice(stream: FactorStream) -> list[str]:
    settings, model = stream.settings, stream.model
    if model is None:
        rows = settings.warm_up_rows
        return [
            f"The data is shorter than the warm-up ({stream.rows_learned} of {rows} rows), "
            "so there are no residuals yet."
        ]
    notes, symbols = [], model.shapers
    if symbols < FEWEST_SYMBOLS:
        notes.append(
            f"The universe is too small to filter well: the factors rest on {symbols} "
            f"{'symbol' if symbols == 1 else 'symbols'}, and need {FEWEST_SYMBOLS} or more."
        )
    if settings.k is None and 0 < model.k == model.ceiling:
        remedy = "add symbols" if model.k == symbols // 2 else "raise --k-max"
        notes.append(f"k is at its ceiling of {model.k}, so factors may remain; {remedy}.")
    if settings.k is not None and model.k < settings.k:
        notes.append(f"k is fixed at {settings.k}, but the data gives only {model.k} factors.")
    return notes
