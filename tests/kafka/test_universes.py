import pytest

from ipca_stream import Settings
from ipca_stream.core.errors import SettingsError
from ipca_stream.kafka.clients import make
from ipca_stream.kafka.universes import universes_of

BASE = Settings(brokers="unused", input_topic=("ticks",), output_topic="residuals")
FILE = """
brokers = "unused"
output_topic = "residuals"
bar = "1m"

[kafka]
sasl.password = "hunter2"
"security.protocol" = "SASL_SSL"

[universes.us]
input_topic = ["nyse", "nasdaq"]

[universes.banks]
input_topic = "nyse"
symbols = ["JPM", "BAC"]
bar = "1s"
"""


@pytest.fixture
def from_file(tmp_path):
    (tmp_path / "desk.toml").write_text(FILE)
    return Settings.from_toml(tmp_path / "desk.toml")


def test_a_universe_takes_the_top_settings_that_it_does_not_override(from_file):
    us, banks = universes_of(from_file)
    assert (us.inputs, us.settings.bar, us.state) == (
        ("nasdaq", "nyse"),
        "1m",
        "residuals.state.us",
    )
    assert (banks.settings.symbols, banks.settings.bar) == (("JPM", "BAC"), "1s")
    assert us.group == banks.group == "ipca-stream.residuals"


def test_properties_come_from_the_file_and_the_environment_and_stay_secret(from_file, monkeypatch):
    monkeypatch.setenv("IPCA_STREAM_KAFKA_SECURITY_PROTOCOL", "SSL")
    properties = make(dict, from_file, {})
    assert (properties["sasl.password"], properties["security.protocol"]) == ("hunter2", "SSL")
    assert "hunter2" not in repr(universes_of(from_file)) + repr(from_file)


def test_a_property_that_delivery_rests_on_cannot_be_changed():
    with pytest.raises(SettingsError, match=r"remove isolation\.level"):
        make(dict, BASE.updated({"kafka": {"isolation.level": "read_uncommitted"}}), {})


def test_unrelated_pipelines_share_no_state_and_no_lease():
    changes = [{}, {"input_topic": "other"}, {"output_topic": "other"}]
    assert len({universes_of(BASE.updated(change))[0].state for change in changes}) == 3


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"output_topic": None}, "--output-topic"),
        ({"output_topic": "ticks"}, "a topic that this universe does not write"),
        ({"input_topic": "my ticks"}, "input_topic is 'my ticks'"),
        ({"columns": "ts=price"}, "two parts of a tick both need price"),
        ({"vendor": "krakn"}, "no vendor 'krakn'"),
        ({"actions": "splits.csv"}, "send corporate actions to the topic"),
        ({"universes": {"us": {"brokers": "x"}}}, "universes.us: brokers holds for a whole worker"),
        ({"universes": {"us": {"barr": "1s"}}}, "universes.us: .* did you mean bar"),
        ({"universes": {"a": {}, "b": {}}, "load_state": "x"}, "move load_state into its table"),
    ],
)
def test_mistaken_settings_are_named(values, message):
    with pytest.raises(SettingsError, match=message):
        universes_of(BASE.updated(values))
