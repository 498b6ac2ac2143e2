"""Between saved records and running ones.

Compiled code checks no bounds, so every shape and index of a state is checked on its way in.
"""

from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ipca_stream.core.errors import StateError
from ipca_stream.state.codec import damaged, pack, unpack
from ipca_stream.state.migrations import MIGRATIONS
from ipca_stream.state.schema import SavedEngine, SavedFilter, SavedRecord

R = TypeVar("R", bound=NamedTuple)
Saved = TypeVar("Saved", bound=SavedRecord)
Whole = TypeVar("Whole", SavedEngine, SavedFilter)

_SAVERS = {SavedEngine: "replay or run", SavedFilter: "ResidualFilter.to_bytes"}
_EITHER: Any = SavedEngine | SavedFilter


def state_bytes(state: SavedEngine | SavedFilter) -> bytes:
    return pack(state, MIGRATIONS)


def read_state(data: bytes, kind: type[Whole]) -> Whole:
    state = unpack(data, _EITHER, MIGRATIONS)
    if not isinstance(state, kind):
        raise StateError(f"this state was not saved by {_SAVERS[kind]}")
    return state


def is_filter_state(data: bytes) -> bool:
    return isinstance(unpack(data, _EITHER, MIGRATIONS), SavedFilter)


def saved_as(kind: type[Saved], running: object) -> Saved:
    """The fields of `running` that the saved record names."""
    return kind(**{name: getattr(running, name) for name in kind.__struct_fields__})


def restored(blank: R, saved: SavedRecord) -> R:
    """`blank` with the saved arrays, each of which must be like the one that it replaces."""
    arrays = {}
    for name in saved.__struct_fields__:
        like = getattr(blank, name)
        arrays[name] = checked(name, getattr(saved, name), like.dtype, *like.shape)
    return blank._replace(**arrays)


def checked(name: str, array: NDArray[Any], dtype: Any, *shape: int | None) -> NDArray[Any]:
    """None in `shape` stands for any length."""
    sizes = zip(array.shape, shape, strict=False)
    fits = array.ndim == len(shape) and all(wanted in (None, size) for size, wanted in sizes)
    if not fits or array.dtype != dtype:
        wanted = np.dtype(dtype), tuple("any" if size is None else size for size in shape)
        raise damaged(f"{name} is {array.dtype} {array.shape}, not {wanted[0]} {wanted[1]}")
    return array


def ensure(holds: object, fault: str) -> None:
    if not holds:
        raise damaged(fault)
