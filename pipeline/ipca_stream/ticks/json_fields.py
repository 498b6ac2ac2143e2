"""A tick's fields in JSON.

A message, or a file's line, holds one tick or an array of them, and a message may hold several
lines. Where the way to the tick's value leads through arrays, each of their items is a tick.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from ipca_stream.core.arrays import Ints
from ipca_stream.ticks.actions import Action
from ipca_stream.ticks.fields import Fields
from ipca_stream.ticks.values import FieldValues
from ipca_stream.ticks.verdict import Outcome

UNREADABLE = (ValueError, TypeError, RecursionError)  # msgspec's errors are ValueErrors
Keys = tuple[str, ...]  # the way to a nested field
Getter = Callable[[list[Any]], list[Any]]  # one field of each row
Fault = tuple[Outcome, str]  # with its particulars

_BARE_WORDS = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|(NaN|-?Infinity)', re.DOTALL)
_ACTION_KEYS = re.compile(rb'"(split|dividend|new_symbol)"\s*:')
_read_action = msgspec.json.Decoder(Action, strict=False).decode
_VALUE = int | float | str | None


@dataclass
class ParsedJson(Mapping[str, FieldValues]):
    """The ticks of some texts, by field. One that cannot be read keeps its place, all blank."""

    getters: Mapping[str, Getter]
    rows: list[Any]
    sizes: Ints  # how many ticks each text holds
    texts: Sequence[Any]  # each tick's own JSON; None within an array that was read whole
    faults: dict[int, Fault] = field(default_factory=dict)

    def __getitem__(self, name: str) -> list[Any]:
        return self.getters[name](self.rows)

    def __contains__(self, name: object) -> bool:
        return name in self.getters

    def __iter__(self) -> Iterator[str]:
        return iter(self.getters)

    def __len__(self) -> int:
        return len(self.getters)

    def actions(self, suspects: Ints) -> dict[int, Action | Fault]:
        """Those of these places that speak of a corporate action, and what each says."""
        found: dict[int, Action | Fault] = {}
        for place in suspects.tolist():
            if (text := self.texts[place]) and _ACTION_KEYS.search(text):
                try:
                    found[place] = _read_action(text)
                except UNREADABLE as error:
                    found[place] = Outcome.BAD_ACTION, str(error)
        return found


class JsonParser:
    """`keys` gives the way to any field whose name is not simply its keys joined by dots."""

    def __init__(self, fields: Fields, keys: Mapping[str, Keys] | None = None) -> None:
        paths = {name: (keys or {}).get(name, tuple(name.split("."))) for name in fields.names}
        kinds = dict.fromkeys(fields.names, Any) | dict.fromkeys(fields.of_the_tick, _VALUE)
        tick, attributes = _struct(paths, kinds)
        # Another kind of event may use a tick's field for anything, and must still be left out.
        only_tested = _struct(paths, {name: kinds[name] for name in fields.tested})[0]
        self._tested = msgspec.json.Decoder(only_tested).decode
        self._getters = {name: _getter(path) for name, path in attributes.items()}
        self._blank = tick()
        self._one = msgspec.json.Decoder(tick).decode
        self._many = msgspec.json.Decoder(list[tick]).decode  # type: ignore[valid-type]
        self._split = msgspec.json.Decoder(list[msgspec.Raw]).decode
        stamp = {name: paths[name] for name in fields.ts}
        end = [] if any(path[0] == "end" for path in stamp.values()) else [("end", bool, False)]
        beat = _struct(stamp, kinds, end, forbid_unknown_fields=True)[0]
        self._heartbeat = msgspec.json.Decoder(beat).decode
        self._sign_of_a_tick = self._getters[fields.sign_of_a_tick]
        self._nesting = paths[(fields.value_names + fields.names)[0]][:-1]
        self._keys = {key for path in paths.values() for key in path}

    def parse(self, texts: Sequence[Any]) -> ParsedJson:
        try:
            rows = list(map(self._one, texts))
        except UNREADABLE:
            return self._assorted(texts)
        return ParsedJson(self._getters, rows, np.ones(len(rows), np.int64), texts)

    def heartbeats(self, cells: ParsedJson, suspects: Ints) -> dict[int, bool]:
        """Those of these places that hold a stamp alone, and whether each also says `end`.

        Any other field rules one out, so that a tick with misnamed fields does not pass for one.
        """
        found = {}
        for place in suspects.tolist():
            with suppress(*UNREADABLE):
                found[place] = bool(getattr(self._heartbeat(cells.texts[place]), "end", False))
        return found

    def _assorted(self, texts: Sequence[Any]) -> ParsedJson:
        rows: list[Any] = []
        items: list[Any] = []
        faults, sizes = {}, []
        for text in texts:
            before, text = len(rows), text and with_standard_numbers(text)
            if (whole := self._sound_array(text)) is not None:
                rows += whole
                items += [None] * len(whole)
            else:  # one bad tick must not take its neighbours with it
                found = self._items(text)
                for item in chain(*map(self._inner_items, found)) if self._nesting else found:
                    row, fault = self._row(item)
                    if fault:
                        faults[len(rows)] = fault
                    rows.append(row)
                    items.append(item)
            sizes.append(len(rows) - before)
        return ParsedJson(self._getters, rows, np.array(sizes, np.int64), items, faults)

    def _row(self, item: Any) -> tuple[Any, Fault | None]:
        try:
            return self._one(item), None
        except UNREADABLE as error:
            return self._tested_fields(item), _fault(error, item)

    def _inner_items(self, item: Any) -> Sequence[Any]:
        """A copy of it for each item of its nested arrays, unless those are out of all scale."""
        with suppress(*UNREADABLE):
            copies, room = [], 64 * len(item)
            for copy in _unnested(msgspec.json.decode(item), self._nesting, self._keys):
                copies.append(msgspec.json.encode(copy))
                if (room := room - len(copies[-1])) < 0:
                    return [item]
            return copies
        return [item]

    def _tested_fields(self, item: Any) -> Any:
        try:
            return self._tested(item)
        except UNREADABLE:
            return self._blank

    def _sound_array(self, text: bytes | None) -> list[Any] | None:
        if text and not text.startswith(b"{"):
            with suppress(*UNREADABLE):
                rows: list[Any] = self._many(text)
                is_odd = None in self._sign_of_a_tick(rows) or b'"date"' in text
                return None if is_odd else rows
        return None

    def _items(self, text: bytes | None) -> Sequence[Any]:
        if text and not text.startswith(b"{"):
            with suppress(*UNREADABLE):
                return self._split(text)
        if text and len(lines := text.strip().splitlines()) > 1:
            with suppress(*UNREADABLE):  # unless it is one value, laid out over several lines
                msgspec.json.decode(lines[0], type=msgspec.Raw)
                return [item for line in lines if line.strip() for item in self._items(line)]
        return [text]


def _unnested(record: Any, way: Keys, wanted: Collection[str]) -> Iterator[Any]:
    """A record for each item of the arrays along `way`. The rest keeps the `wanted` keys alone."""
    if not (way and isinstance(record, dict) and way[0] in record):
        yield record
        return
    below, rest = record[way[0]], {key: record[key] for key in wanted if key in record}
    for item in below if isinstance(below, list) else [below]:
        yield from (rest | {way[0]: x} for x in _unnested(item, way[1:], wanted))


def with_standard_numbers(text: bytes) -> bytes:
    """Python writes NaN and Infinity, which JSON lacks. In quotes they spoil one tick only."""
    if b"NaN" not in text and b"Infinity" not in text:
        return text
    return _BARE_WORDS.sub(lambda found: found[1] or b'"%s"' % found[2], text)


def _getter(attribute: str) -> Getter:
    """Three times as fast as `attrgetter`. The names are `_struct`'s own, and never a user's."""
    getter: Getter = eval(f"lambda rows: [row.{attribute} for row in rows]")
    return getter


def _fault(error: Exception, text: bytes | None) -> Fault:
    if text is None:
        return Outcome.TOMBSTONE, "the message has no value"
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except UNREADABLE as broken:
        return Outcome.MALFORMED, str(broken)
    return Outcome.WRONG_TYPE, str(error)


def _struct(
    paths: Mapping[str, Keys], kinds: Mapping[str, Any], more: Sequence[Any] = (), **options: Any
) -> tuple[Any, dict[str, str]]:
    """A struct type that holds these fields, and each one's dotted attribute within it.

    A field that `kinds` lacks is never read, and stays None.
    """
    fields = list(more)
    attributes: dict[str, str] = {}
    for number, head in enumerate(dict.fromkeys(path[0] for path in paths.values())):
        below = {name: path[1:] for name, path in paths.items() if path[0] == head}
        attribute = f"field_{number}"  # a key need not be a name that Python allows
        if all(below.values()):
            inner, within = _struct(below, kinds, **options)
            fields.append((attribute, inner, msgspec.field(default_factory=inner, name=head)))
            attributes |= {name: f"{attribute}.{rest}" for name, rest in within.items()}
        else:
            kind = kinds.get(next(iter(below)))
            key = f"{head} (unread)" if kind is None else head
            fields.append((attribute, kind, msgspec.field(default=None, name=key)))
            attributes |= dict.fromkeys(below, attribute)
    return msgspec.defstruct("Tick", fields, gc=False, **options), attributes
