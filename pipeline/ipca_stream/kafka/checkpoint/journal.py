"""A universe's state as its state topic holds it: a snapshot, and a journal of what came after.

Which tick is late, which symbol is one too many and when a quiet partition lets a bar close all
depend on how partitions were interleaved, and no second reading repeats that. So each transaction
records its steps exactly, and a restore takes the same steps again, under the settings of the time.

Keys are `snapshot/0`, `snapshot/1`, … for the pieces of a snapshot, then `journal/0`, `journal/1`,
… Each snapshot starts both counts again, so compaction keeps the topic bounded.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from ipca_stream.core.arrays import Ints
from ipca_stream.core.errors import StateError
from ipca_stream.kafka.consume.sources import Source
from ipca_stream.kafka.registry import Schema
from ipca_stream.settings import names_in
from ipca_stream.settings.files import TickSettings
from ipca_stream.state.codec import Migrations, Plain, pack, unpack

READING_SETTINGS = (*names_in(TickSettings), "lateness", "max_ahead")
_PIECE = 512 << 10  # bytes


class Snapshot(msgspec.Struct):
    engine: bytes
    sources: list[Source]
    topic_ids: dict[str, str]
    settings: dict[str, Any]  # of READING_SETTINGS; the engine's state has the others
    ids: dict[int, Ints]  # of recent ticks, as `Repeats` keeps them


class Step(msgspec.Struct, array_like=True):
    reads: list[tuple[int, int]]  # sources, each with its number of messages, taken as one batch
    until: int | None  # then bars were closed up to here
    now: int | None  # the wall clock at the read, in epoch nanoseconds
    schemas: dict[int, Schema] = {}  # by id: those that no step since the snapshot had used


class Entry(msgspec.Struct):
    """One transaction."""

    steps: list[Step]
    offsets: list[int]  # of each source, afterwards
    checksum: int | None  # of the messages' values


def _from_1(record: Plain) -> None:
    del record["v"]
    if "steps" in record:
        # It covered each tick as that release read and judged it, which no other can repeat.
        record["checksum"] = None
    else:
        record["settings"] = {}


def _from_2(record: Plain) -> None:
    """Steps had no clock, and without one every stamp is trusted, as it was then."""
    for step in record.get("steps", ()):
        step.append(None)
    if "steps" not in record:
        record["ids"] = {}


def _from_3(record: Plain) -> None:
    """No message was read under a schema, as `Step` assumes where it names none."""


_MIGRATIONS: Migrations = (_from_1, _from_2, _from_3)


def snapshot_records(snapshot: Snapshot, room: int = _PIECE) -> Iterator[tuple[bytes, bytes]]:
    data, size = pack(snapshot, _MIGRATIONS), min(room, _PIECE)
    for number, start in enumerate(range(0, len(data), size)):
        yield b"snapshot/%d" % number, data[start : start + size]


def entry_record(number: int, entry: Entry) -> tuple[bytes, bytes]:
    return b"journal/%d" % number, pack(entry, _MIGRATIONS)


def latest_state(
    records: Iterable[tuple[bytes | None, bytes | None]],
) -> tuple[Snapshot, list[Entry]] | None:
    """From committed keys and values, in order. None if they include no snapshot's start."""
    pieces: list[bytes] = []
    entries: list[bytes] = []
    stray = False
    for key, value in records:
        if key == b"snapshot/0":
            pieces, entries, stray = [value or b""], [], False
        elif pieces and key == b"snapshot/%d" % len(pieces):
            pieces.append(value or b"")
        elif key == b"journal/%d" % len(entries):
            entries.append(value or b"")
        else:
            stray = True
    if not pieces:
        return None
    if stray:
        raise StateError("records are missing, or were written by another program")
    snapshot = unpack(b"".join(pieces), Snapshot, _MIGRATIONS)
    return snapshot, [unpack(entry, Entry, _MIGRATIONS) for entry in entries]
