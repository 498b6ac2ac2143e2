"""Reads messages of several kinds a kind at a time, and puts their ticks back in order.

While a schema evolves, old and new producers take turns. A batch for each run of one kind would
then hold a tick or two, at a hundred times the cost.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from ipca_stream.kafka.wire.format import Batch
from ipca_stream.ticks.batch import NO_ID, SharedNames, Ticks, chosen_ticks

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
    ticks = chosen_ticks(_joined([batch.ticks for batch in batches]), order)
    whole, moved_to = Batch(ticks, sizes[np.argsort(places)]), np.argsort(order)
    left_out = np.zeros(len(ticks), np.bool_)
    for batch in batches:
        own, moved_to = moved_to[: len(batch.ticks)], moved_to[len(batch.ticks) :]
        whole.faults |= {int(own[place]): fault for place, fault in batch.faults.items()}
        whole.ends |= {int(own[place]) for place in batch.ends}
        if batch.left_out is not None:
            left_out[own], whole.left_out = batch.left_out, left_out
    return whole


def _joined(parts: Sequence[Ticks]) -> Ticks:
    shared, ids = SharedNames(), None
    if any(x.ids is not None for x in parts):
        ids = np.concatenate([np.full(len(x), NO_ID) if x.ids is None else x.ids for x in parts])
    return Ticks(
        np.concatenate([x.ts for x in parts]),
        np.concatenate([shared.adopt(x).symbol for x in parts]),
        shared.names,
        np.concatenate([x.value for x in parts]),
        np.concatenate([np.full(len(x), x.kind, np.uint8) for x in parts]),
        ids,
    )
