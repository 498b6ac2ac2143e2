"""Reads messages of several kinds a kind at a time, and puts their ticks back in order.

While a schema evolves, old and new producers take turns. A batch for each run of one kind would
then hold a tick or two, at a hundred times the cost.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from ipca_stream.kafka.wire.format import Batch
from ipca_stream.ticks.batch import chosen_ticks, joined_ticks

Key = TypeVar("Key", bound=Hashable)


def read_by_kind(
    messages: Sequence[Any],
    kinds: Sequence[Key],
    read: Callable[[Key, Sequence[Any]], Iterable[Batch]],
) -> Iterable[Batch]:
    """`read` gives batches that cover the messages of one kind in order."""
    if kinds.count(kinds[0]) == len(kinds):
        return read(kinds[0], messages)
    places = defaultdict(list)
    for place, kind in enumerate(kinds):
        places[kind].append(place)
    batches = [x for kind, own in places.items() for x in read(kind, [messages[at] for at in own])]
    return [_in_order(batches, np.concatenate(list(places.values())))]


def _in_order(batches: Sequence[Batch], places: Any) -> Batch:
    """`places` says where each of their messages belongs."""
    sizes = np.concatenate([batch.sizes for batch in batches])
    order = np.argsort(np.repeat(places, sizes), kind="stable")
    ticks = chosen_ticks(joined_ticks([batch.ticks for batch in batches]), order)
    whole, moved_to = Batch(ticks, sizes[np.argsort(places)]), np.argsort(order)
    left_out = np.zeros(len(ticks), np.bool_)
    for batch in batches:
        own, moved_to = moved_to[: len(batch.ticks)], moved_to[len(batch.ticks) :]
        whole.faults |= {int(own[place]): fault for place, fault in batch.faults.items()}
        whole.actions |= {int(own[place]): action for place, action in batch.actions.items()}
        whole.ends |= {int(own[place]) for place in batch.ends}
        if batch.left_out is not None:
            left_out[own], whole.left_out = batch.left_out, left_out
    return whole
