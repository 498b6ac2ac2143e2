"""Which fields of a message, or columns of a table, make up a tick."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain, permutations

from ipca_stream.core.errors import SettingsError

Names = tuple[str, ...]

# The ways to give a tick's value, each with its fields' usual names. A tick uses the first that
# it fills in.
VALUE_FIELDS: Mapping[str, Names] = {
    "price": ("price",),
    "quotes": ("bid", "ask"),
    "return": ("return",),
}
BESIDE = ("volume", "split", "dividend")  # what a file may hold beside its prices
RECORD_TIME = "@record"  # as `ts`: the Kafka record's own timestamp


@dataclass(frozen=True)
class Fields:
    """Dots in a name reach into nested fields."""

    ts: Names  # one field, or a date and a time of day
    symbol: Names = ()  # one field, or a root and a suffix
    values: Mapping[str, Names] = field(default_factory=dict)  # in the order of VALUE_FIELDS
    id: Names = ()  # one field, or none
    tested: Names = ()  # those that `where` looks at
    beside: Mapping[str, Names] = field(default_factory=dict)  # by the roles in BESIDE

    @property
    def value_names(self) -> Names:
        return tuple(chain.from_iterable(self.values.values()))

    @property
    def sign_of_a_tick(self) -> str:
        """A field that no heartbeat fills in."""
        return (self.symbol + self.value_names + self.ts)[0]

    @property
    def of_the_tick(self) -> Names:
        return self.ts + self.symbol + self.value_names + self.id

    @property
    def names(self) -> Names:
        return tuple(dict.fromkeys(chain(self.of_the_tick, self.tested, *self.beside.values())))


def joined_names(spelling: str) -> Names:
    """The parts of a `columns` entry such as `day+clock`."""
    return tuple(spelling.split("+", 1))


def message_fields(columns: Mapping[str, str], tested: Names = ()) -> Fields:
    """From the `columns` setting. Naming one kind of value sets the other kinds aside."""
    for role, name in columns.items():
        if name in ("*", "@file", "@folder") or role in BESIDE:
            raise SettingsError(f"columns: {role}={name} is for files; name a message's field")
    named = {kind: roles for kind, roles in VALUE_FIELDS.items() if columns.keys() & roles}
    ts, symbol = (joined_names(columns.get(role, role)) for role in ("ts", "symbol"))
    values = {
        kind: tuple(columns.get(role, role) for role in roles)
        for kind, roles in (named or VALUE_FIELDS).items()
    }
    fields = Fields(ts, symbol, values, (columns["id"],) if "id" in columns else (), tested)
    for one, other in permutations(fields.of_the_tick + fields.names[len(fields.of_the_tick) :], 2):
        if f"{other}.".startswith(f"{one}."):
            raise SettingsError(f"columns: two parts of a tick both need {one}")
    return fields
