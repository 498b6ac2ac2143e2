"""The forms in which a model is stored, each brought to that of `FactorModel.to_event`."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import msgspec
import numpy as np

from ipca_stream.core.errors import InputError
from ipca_stream.model.parameters import LEAST_RESIDUAL_SHARE

Event = bytes | str | Mapping[str, Any]
# These have an entry for each symbol or follower. A large event is sent in parts, which share them.
SPLIT_FIELDS = (
    *("symbols", "scale", "variances", "vectors", "own_variances"),
    *("followers", "leaders", "follower_vectors", "leader_slopes"),
)
_LISTS = (*SPLIT_FIELDS, "factor_ids", "eigenvalues", "heldout", "raw", "regime")


def whole_event(given: Event | Sequence[Event]) -> dict[str, Any]:
    parts = [given] if isinstance(given, bytes | str) or hasattr(given, "keys") else given
    event = _joined([_decoded(part) for part in parts])
    event = event if "followers" in event else _with_followers(event)
    if "noise" not in event:
        event["noise"] = float(np.mean(event["own_variances"] / np.square(event["scale"])))
    return event


def _decoded(part: Any) -> dict[str, Any]:
    """A row's `symbols` is only their count. Its lists are text in CSV, and arrays in pandas."""
    event = dict(msgspec.json.decode(part) if isinstance(part, bytes | str) else part)
    if isinstance(event["symbols"], Integral):
        if "names" not in event:
            raise InputError("this table of refits holds no loadings; write it again")
        event["symbols"] = event["names"]
    for name in _LISTS:
        if isinstance(value := event.get(name), str):
            event[name] = msgspec.json.decode(value)
        elif isinstance(value, np.ndarray):
            event[name] = value.tolist()
    return event


def _joined(parts: list[dict[str, Any]]) -> dict[str, Any]:
    first, count = parts[0], parts[0].get("parts", 1)
    found = [(part["model"], part.get("universe"), part.get("part", 0)) for part in parts]
    if found != [(first["model"], first.get("universe"), place) for place in range(count)]:
        raise InputError(
            f"model {first['model']} came in {count} part(s); give a list of just those, in order"
        )
    names = first.keys() & SPLIT_FIELDS
    return first | {name: [entry for part in parts for entry in part[name]] for name in names}


def _with_followers(event: Mapping[str, Any]) -> dict[str, Any]:
    """For an event that was stored before models had followers."""
    variances, k = np.array(event["variances"]), event["k"]
    squares = np.reshape(event["vectors"], (len(variances), k)) ** 2
    left = variances - np.square(event["scale"]) * (squares @ event["eigenvalues"][:k])
    none = dict.fromkeys(("followers", "leaders", "follower_vectors", "leader_slopes"), ())
    own = np.maximum(left, LEAST_RESIDUAL_SHARE * variances)
    return {**event, **none, "own_variances": own, "regime": (1, 1)}
