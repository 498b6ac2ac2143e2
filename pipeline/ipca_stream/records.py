"""Named tuples of arrays whose last axis is the symbols."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

from ipca_stream.arrays import Ints

R = TypeVar("R", bound=NamedTuple)


def refilled(blank: R, old: R, kept: Ints) -> R:
    """`blank`, with the `kept` symbols of `old` in its first places."""
    target: Any
    source: Any
    for target, source in zip(blank, old, strict=True):
        target[..., : len(kept)] = source[..., kept]
    return blank


def restored(like: R, saved: Mapping[str, Any]) -> R:
    return like._make(saved[name] for name in like._fields)
