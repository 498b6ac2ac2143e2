import pytest

from ipca_stream.core.errors import StateError
from ipca_stream.kafka.checkpoint.journal import (
    Entry,
    Snapshot,
    Step,
    entry_record,
    latest_state,
    snapshot_records,
)
from ipca_stream.kafka.consume.sources import Source
from ipca_stream.kafka.registry import Schema
from ipca_stream.state.codec import pack

SNAPSHOT = Snapshot(b"engine", [Source("ticks", 0, 7, True)], {"ticks": "id"}, {}, {})
ENTRY = Entry([Step([(0, 2)], None, None), Step([], 60, None)], [9], 1234)
VERSION_1 = [
    (
        b"snapshot/0",
        bytes.fromhex(
            "495043415354415401000000c85fc30084a17601a6656e67696e65c406656e67696e65a7736f7572"
            "6365739184a5746f706963a57469636b73a9706172746974696f6e00a66f666673657407a5656e64"
            "6564c3a9746f7069635f69647381a57469636b73a26964"
        ),
    ),
    (
        b"journal/0",
        bytes.fromhex(
            "4950434153544154010000003d97788d84a17601a57374657073929291920002c092903ca76f6666"
            "736574739109a8636865636b73756dcd04d2"
        ),
    ),
]


def test_version_1_of_the_state_topic_still_opens():
    assert latest_state(VERSION_1) == (SNAPSHOT, [Entry(ENTRY.steps, [9], None)])


def test_version_4_of_the_state_topic_holds_the_schemas_of_a_step():
    stored = bytes.fromhex(
        "495043415354415404000000b9ec200483a57374657073919491920002c005810783a46b696e64a4"
        "4156524fa474657874a3224122a7696d706f7274739192a141a27b7da76f6666736574739109a8636865636b73756dcd04d2"
    )
    step = Step([(0, 2)], None, 5, {7: Schema("AVRO", '"A"', (("A", "{}"),))})
    _, entries = latest_state([*snapshot_records(SNAPSHOT), (b"journal/0", stored)])
    assert entries == [Entry([step], [9], 1234)]


def test_what_older_snapshots_left_behind_is_ignored():
    large = list(snapshot_records(Snapshot(bytes(2_000_000), [], {}, {}, {})))
    assert latest_state(large)[0].engine == bytes(2_000_000)
    leftovers = [*large[2:], entry_record(5, ENTRY)]
    assert latest_state(leftovers) is None
    assert latest_state([*leftovers, *large, *snapshot_records(SNAPSHOT)]) == (SNAPSHOT, [])


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (entry_record(1, ENTRY), "records are missing"),
        ((b"journal/0", entry_record(0, ENTRY)[1][:-1]), "damaged"),
        ((b"journal/0", pack(ENTRY, [print] * 8)), "upgrade"),
    ],
)
def test_a_state_that_cannot_be_trusted_is_refused(record, message):
    with pytest.raises(StateError, match=message):
        latest_state([*snapshot_records(SNAPSHOT), record])
