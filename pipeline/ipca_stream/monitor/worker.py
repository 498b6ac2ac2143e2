"""What a worker owns, what it has heard of the others, and whether each is well."""

from collections.abc import Mapping
from threading import Lock
from typing import NamedTuple

import msgspec

from ipca_stream.engine.observer import Holder
from ipca_stream.monitor.condition import Condition, State, universe_condition, worker_trouble
from ipca_stream.monitor.intake import Clock
from ipca_stream.monitor.universe import OwnedUniverse
from ipca_stream.settings import Settings

_LONGEST_DETAIL = 600  # characters in a bulletin; a broker takes 4,096 once they are escaped
_NO_BULLETIN = (
    "its owner has posted no state; if this lasts, let every worker's login read the group whose"
    " name ends in .status"
)


class Standing(NamedTuple):
    owner: str | None
    condition: Condition


class _Bulletin(msgspec.Struct):
    """Workers of other releases read it, so it may only gain fields."""

    worker: str
    state: str
    detail: str


class Worker:
    def __init__(self, clock: Clock) -> None:
        self.name = ""  # its machine and port
        self.configured: Mapping[str, Settings] = {}
        self.owned: Mapping[str, OwnedUniverse] = {}  # replaced whole, so that readers need no lock
        self.refusals: Mapping[str, str] = {}  # why it could not run these universes
        self.holders: Mapping[str, Holder] | None = None  # None until the group has been asked
        self.step = "loading"  # of its start
        self.reachable = self.joined = False
        self._clock = clock
        self._turned = clock()
        self._lock = Lock()

    def turned(self, reachable: bool, joined: bool) -> None:
        self.reachable, self.joined, self._turned = reachable, joined, self._clock()
        self.step = ""

    def gain(self, name: str) -> OwnedUniverse:
        with self._lock:
            if name not in self.owned:
                self.owned = {**self.owned, name: OwnedUniverse(self.configured[name], self._clock)}
            return self.owned[name]

    def lose(self, name: str) -> None:
        with self._lock:
            self.owned = {other: kept for other, kept in self.owned.items() if other != name}

    def trouble(self) -> Condition | None:
        return worker_trouble(self.step, self._clock() - self._turned, self.reachable, self.joined)

    def condition(self, universe: OwnedUniverse) -> Condition:
        with universe.lock:
            return self.trouble() or universe_condition(universe)

    def conditions(self) -> dict[str, Condition]:
        """Of the universes that it owns."""
        return {name: self.condition(universe) for name, universe in self.owned.items()}

    def standings(self) -> dict[str, Standing]:
        """Of every universe, whoever owns it."""
        own = self.conditions()
        return {
            name: Standing(self.name, own[name]) if name in own else self._elsewhere(name)
            for name in sorted(self.configured)
        }

    def bulletins(self) -> dict[str, str]:
        return {
            name: msgspec.json.encode(
                _Bulletin(self.name, state.name, detail[:_LONGEST_DETAIL])
            ).decode()
            for name, (state, detail) in self.conditions().items()
        }

    def stuck_loops(self) -> list[str]:
        """What a restart may cure: a loop that has stopped turning while Kafka is there."""
        return [text for state, text in self._faults() if state is State.STUCK]

    def unready_reasons(self) -> list[str]:
        """Why it is not doing all of its work. A standby in its group has none."""
        refused = [f"{name}: {reason}" for name, reason in self.refusals.items()]
        return [text for _, text in self._faults()] or refused

    def _faults(self) -> list[tuple[State, str]]:
        if trouble := self.trouble():
            return [trouble]
        return [
            (state, f"{name}: {state.label.lower()}: {detail}")
            for name, (state, detail) in self.conditions().items()
            if not state.working
        ]

    def _elsewhere(self, name: str) -> Standing:
        trouble, holders = self.trouble(), self.holders
        if trouble or holders is None:
            why = trouble.detail if trouble else "Kafka has not said who owns it"
            return Standing(None, Condition(State.UNKNOWN, f"this worker cannot tell: {why}"))
        if name not in holders:
            return Standing(None, Condition(State.UNOWNED, "a worker should take it in seconds"))
        try:
            said = msgspec.json.decode(holders[name].bulletin or "", type=_Bulletin)
        except msgspec.DecodeError:
            return Standing(holders[name].host, Condition(State.UNKNOWN, _NO_BULLETIN))
        state = State.__members__.get(said.state, State.UNKNOWN)
        return Standing(said.worker, Condition(state, said.detail))
