"""`ipca-stream publish`: historical ticks into Kafka."""

import time
from typing import Annotated, Literal

import typer

from ipca_stream.cli.options import Files, with_settings
from ipca_stream.cli.signals import stop_on_signals
from ipca_stream.core.errors import SettingsError
from ipca_stream.settings import Settings
from ipca_stream.settings.files import FileSettings, TickSettings
from ipca_stream.settings.live import BrokerSettings
from ipca_stream.settings.values import require


@with_settings(BrokerSettings, TickSettings, FileSettings)
def publish(
    settings: Settings,
    files: Files,
    topic: Annotated[str, typer.Option(help="Where the ticks go; created if it is missing.")],
    partitions: Annotated[
        int | None, typer.Option(min=1, help="Of a new topic.", show_default="1")
    ] = None,
    speed: Annotated[str, typer.Option(help="Times the ticks' own pace, or max.")] = "max",
    format: Annotated[
        Literal["json", "arrow", "avro"],
        typer.Option(help="arrow sends batches; the others, single ticks."),
    ] = "json",
    timezone: Annotated[
        str | None, typer.Option(envvar="IPCA_STREAM_TIMEZONE", help="Of stamps that name none.")
    ] = None,
) -> None:
    """Send historical ticks to a Kafka topic."""
    pace = None if speed == "max" else _pace(speed)
    if timezone is not None:
        settings = settings.updated({"timezone": timezone})
    from ipca_stream.files.reader import read_ticks
    from ipca_stream.kafka.publish import publisher

    began, reader = time.monotonic(), read_ticks(files, settings, thin=False)
    stop = stop_on_signals()
    sent = publisher.publish(reader, settings, topic, partitions, pace, stop, format=format)
    for note in reader.notes:
        typer.echo(note)
    typer.echo(f"published {sent:,} ticks to {topic} in {time.monotonic() - began:.1f} s")
    if stop.is_set():
        typer.echo("stopped before the end of the files", err=True)
        raise typer.Exit(130)


def _pace(speed: str) -> float:
    try:
        pace = float(speed)
    except ValueError:
        raise SettingsError(f"speed is {speed!r}, but must be a number or max") from None
    require(0 < pace <= 1e9, "speed", speed, "above 0 and at most 1e9")
    return pace
