"""The schemas that a running universe uses. While the registry gives no answer, it waits.

Each schema that messages were read with goes into the journal. So a restore needs no registry, and
reads every message as it was read before, whatever the registry has gained or lost since.
"""

import time
from collections.abc import Callable
from functools import partial
from math import inf
from typing import TypeVar

from ipca_stream.kafka.registry import Registry, RegistryError, Schema

Answer = TypeVar("Answer")

# In seconds. A registry's replica may not know a new id yet, so an unknown one is asked for again.
# That is done seldom, or a feed with garbage in it would crawl.
_REPLICA_LAG, _DOUBT_EVERY = 2.0, 60.0


class Schemas:
    def __init__(self, registry: Registry, wait: Callable[[str], None]) -> None:
        """`wait` is told why, pauses, and raises if the universe is to stop."""
        self._registry, self._wait = registry, wait
        self._known: dict[int, Schema] = {}
        self._journaled: set[int] = set()
        self._news: dict[int, Schema] = {}
        self._doubted_at = -inf

    def find(self, number: int) -> Schema | None:
        if number not in self._known:
            ask = partial(self._patiently, partial(self._registry.schema, number))
            if (schema := ask()) is None and time.monotonic() - self._doubted_at > _DOUBT_EVERY:
                time.sleep(_REPLICA_LAG)
                schema, self._doubted_at = ask(), time.monotonic()
            if schema is None:
                return None
            self._known[number] = schema
        if number not in self._journaled:
            self._journaled.add(number)
            self._news[number] = self._known[number]
        return self._known[number]

    def register(self, topic: str, text: str) -> int:
        return self._patiently(partial(self._registry.register, topic, text))

    def news(self) -> dict[int, Schema]:
        """Those that were used since the last call, and that the journal does not hold yet."""
        news, self._news = self._news, {}
        return news

    def start_journal(self) -> None:
        """After a snapshot, which makes the journal before it void."""
        self._journaled.clear()

    def _patiently(self, ask: Callable[[], Answer]) -> Answer:
        while True:
            try:
                return ask()
            except RegistryError as error:
                self._wait(str(error))
