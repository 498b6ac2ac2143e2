import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from ipca_stream import (
    IpcaError,
    ResidualFilter,
    ResidualTransformer,
    Settings,
    evaluate,
    replay,
    select_k,
)
from ipca_stream.cli.options import with_settings
from ipca_stream.core.durations import duration_text, nanoseconds
from ipca_stream.market.simulator import SimulatedMarket
from ipca_stream.settings.environment import client_properties
from ipca_stream.settings.model import ModelSettings
from ipca_stream.settings.monitor import MonitorSettings


def test_flags_outrank_the_environment_which_outranks_the_file(tmp_path):
    app, seen, config = typer.Typer(), [], tmp_path / "desk.toml"
    config.write_text("k = 1\nk-max = 1\nwarm_up = 64\n")

    @app.command()
    @with_settings(ModelSettings)
    def command(settings: Settings):
        seen.append(settings)

    environment = {"IPCA_STREAM_K": "2", "IPCA_STREAM_K_MAX": "2"}
    CliRunner().invoke(app, ["--config", str(config), "--k", "3"], env=environment)
    assert seen == [Settings(k=3, k_max=2, warm_up=64)]


def test_the_variables_of_a_kubernetes_service_are_not_settings(monkeypatch):
    for service in ("IPCA_STREAM", "IPCA_STREAM_KAFKA", "IPCA_STREAM_KAFKA_BOOTSTRAP"):
        injected = {"SERVICE_HOST": "10.0.0.7", "PORT_80_TCP_ADDR": "10.0.0.7"}
        injected |= dict.fromkeys(["SERVICE_PORT", "SERVICE_PORT_HTTP", "PORT_80_TCP_PORT"], "80")
        injected |= dict.fromkeys(["PORT", "PORT_80_TCP"], "tcp://10.0.0.7:80")
        for name, value in (injected | {"PORT_80_TCP_PROTO": "tcp"}).items():
            monkeypatch.setenv(f"{service}_{name}", value)
    monkeypatch.setenv("IPCA_STREAM_KAFKA_SASL_KERBEROS_SERVICE_NAME", "kafka")
    app, seen = typer.Typer(), []

    @app.command()
    @with_settings(MonitorSettings)
    def command(settings: Settings):
        seen.append(settings)

    CliRunner().invoke(app, [])
    assert seen == [Settings()]
    assert client_properties({}, "IPCA_STREAM_KAFKA_") == {"sasl.kerberos.service.name": "kafka"}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"halflife": 3}, "did you mean half_life"),
        ({"k": -1}, "k is -1, but must be from 0"),
        ({"k": "many"}, "k: Expected `int"),
        ({"half_life": float("nan")}, "half_life is nan"),
        ({"k": 9, "rank": 5}, "at least k"),
        ({"bar": "1"}, "must be like 250ms"),
        ({"bar": "1M"}, "must be like 250ms"),
        ({"bar": "0s"}, "at least 1ms"),
        ({"bar": "36h"}, "whole days"),
        ({"scale": "None"}, "scale: Invalid"),
        ({"timezone": "New York"}, "like America/New_York"),
        ({"columns": "price"}, "NAME=VALUE"),
    ],
)
def test_a_bad_setting_is_named(values, message):
    with pytest.raises(IpcaError, match=message):
        Settings().updated(values)
    with pytest.raises(IpcaError, match=message):
        Settings(**values)


def test_the_constructor_converts_as_every_other_way_does():
    assert Settings(symbols="AAPL, MSFT", k="4") == Settings(symbols=("AAPL", "MSFT"), k=4)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: ResidualFilter(bar="1m"), "bar"),
        (lambda: ResidualTransformer(symbols="A"), "symbols"),
        (lambda: replay("ticks.parquet", brokers="kafka:9092"), "brokers"),
        (lambda: select_k("ticks.parquet", k=3), "k"),
        (lambda: select_k(np.zeros((99, 9)), calendar="XNYS"), "calendar"),
        (lambda: evaluate("ticks.parquet", load_state="state"), "load_state"),
    ],
)
def test_a_call_refuses_a_setting_that_it_would_ignore(call, name):
    with pytest.raises(IpcaError, match=f"has no use for {name};"):
        call()


def test_the_filter_takes_simple_returns_and_remembers_that():
    simple = np.expm1(50 * SimulatedMarket(12, 2).sample(200).returns)
    stream = ResidualFilter.from_bytes(ResidualFilter(returns="simple").to_bytes())
    expected = ResidualFilter().update(np.log1p(simple))
    np.testing.assert_array_equal(stream.update(simple).residual, expected.residual)
    assert select_k(simple, returns="simple").curve.equals(select_k(np.log1p(simple)).curve)
    with pytest.raises(IpcaError, match=r"-1\.5 is not a simple return"):
        stream.update(np.full(12, -1.5))


@pytest.mark.parametrize(("text", "message"), [("k = = 3", "line 1"), (None, "No such file")])
def test_a_bad_file_is_named(tmp_path, text, message):
    if text:
        (tmp_path / "desk.toml").write_text(text)
    with pytest.raises(IpcaError, match=f"desk.toml: .*{message}"):
        Settings.from_toml(tmp_path / "desk.toml")


def test_durations_have_one_spelling():
    spelled = [duration_text(nanoseconds(text)) for text in ("60s", "5min", "1.5s", "24h", "1D")]
    assert spelled == ["1m", "5m", "1500ms", "1d", "1d"]
