"""The steps that bring a saved state of any released version up to `schema.py`.

A step works on plain dictionaries and uses no running code, so that it never has to change.
"""

from collections import Counter

import numpy as np

from ipca_stream.state.codec import Migrations, Plain


def _from_1(state: Plain) -> None:
    stream = state["stream"]
    del stream["levels"]["gap_sums"]
    stream["learner"]["statistics"] = stream["learner"].pop("history")
    if state["kind"] == "filter":
        return
    state["open_bars"], state["columns"] = state.pop("open"), state.pop("universe")
    # Version 1 held a zone for daily bars only, and wrote UTC for none.
    if state["settings"]["timezone"] in (None, "UTC"):
        del state["settings"]["timezone"]
    named = [state["open_bars"]["names"], state["columns"]["names"]]
    if watch := state["watch"]:
        named += (symbols := watch.pop("past_symbols"))
        watch["subspaces"] = [
            {"symbols": names} | {x: watch.pop(f"past_{x}_{place}") for x in ("scale", "vectors")}
            for place, names in enumerate(symbols)
        ]
        watch["rows_since_subspace"] = watch.pop("past_rows")
        watch |= {name: watch[name].tolist() for name in ("comovements", "shares")}
    # Symbols from Kafka and Parquet kept their padding. Their next ticks will come without it.
    uses = Counter(name.strip() for name in named[0])
    for names in named:
        names[:] = [name.strip() if uses[name.strip()] == 1 else name for name in names]


def _from_2(state: Plain) -> None:
    """Adds followers, loudness, the regime, and levels for each minute and for the night."""
    stream, learner = state["stream"], state["stream"]["learner"]
    statistics, scales, levels = learner["statistics"], learner["scales"], stream["levels"]
    member, columns, k = scales["member"], len(scales["member"]), learner["k"]
    for name, default in (("outlier_threshold", 10), ("loud_row", 2)):  # these have new defaults
        if state["settings"][name] == default:
            del state["settings"][name]
    if state["kind"] == "engine":
        state["columns"]["recent_days"] = []
    span = stream["block"]["span"]
    span[np.isinf(span)] = 1  # which marked an outlier
    stream["regime"] = np.ones(2)
    stream["spreads"]["loudness"] = np.ones((3, columns))
    levels["time_of_day"] = levels["time_of_day"].repeat(5, axis=1) / [[1], [5]]
    levels["night"] = np.array([[1.0], [0.0]])
    statistics |= {"trades": statistics["rows"].copy(), "missed": np.zeros(columns)}
    weight = np.where(member, statistics["damped_rows"] * scales["scale"] ** 2, np.inf)
    variance, squares = statistics["damped_squares"] / weight, learner["vectors"][:k] ** 2
    left = variance - learner["eigenvalues"][:k] @ squares
    scales |= {
        "shaping": member.copy(),
        "variance": variance,
        "residual_variance": np.maximum(left, 0.01 * variance),
        "freedom": np.maximum(1 - squares.sum(axis=0), 1e-6),
    }
    learner["links"] = {
        "partner": np.full(columns, -1),
        "follows": np.zeros(columns, bool),
        "evidence": np.zeros(columns),
        "sums": np.zeros((2, 3, columns)),
        "pending": np.zeros((2, 2, columns)),
        "pending_rows": np.full(columns, np.inf),
        "signatures": np.zeros((2, columns), np.int64),
    }


def _from_3(state: Plain) -> None:
    """Adds what each source has shown of its timing."""
    if state["kind"] == "filter":
        return
    bars = state["open_bars"]
    trusted, never = bars["watermarks"], np.iinfo(np.int64).min
    bars["keys"][:, 4] = -1 - bars["keys"][:, 4]  # from a source's number to its order
    bars["late"], bars["watermarks"] = (
        {},
        {
            "trusted": trusted,
            "passed": np.full(len(trusted), never),  # its next tick sets it
            "run": np.zeros(len(trusted), np.int64),
            "run_start": np.full(len(trusted), never),
            "disorder": np.zeros(len(trusted)),
            "paused_share": np.zeros(len(trusted)),
        },
    )


def _from_4(state: Plain) -> None:
    """Adds the factors' ids, the shape of the day for risk, and the names of a filter's columns."""
    stream, learner = state["stream"], state["stream"]["learner"]
    ids = np.arange(1, len(learner["factor"]) + 1)
    learner["last_id"] = learner["k"] if stream["number"] else 0
    learner["ids"] = np.where(ids <= learner["last_id"], ids, 0)
    stream["season"] = {
        "level": np.ones((2, 1440)),
        "evidence": np.zeros((2, 1440)),
        "slots": np.full(len(stream["block"]["span"]), -1),
        "clock": np.zeros(5, np.int64),
    }
    if state["kind"] == "filter":
        state["symbols"] = None


MIGRATIONS: Migrations = (_from_1, _from_2, _from_3, _from_4)
