"""Turns groups of settings into a command's flags and environment variables."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import MISSING, Field, fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from ipca_stream.settings import Settings
from ipca_stream.settings.environment import is_injected

Command = Callable[..., None]
Files = Annotated[list[str], typer.Argument(help="Files, folders or globs of ticks.")]
_Config = Annotated[
    Path | None, typer.Option(envvar="IPCA_STREAM_CONFIG", show_envvar=False, help="A TOML file.")
]


def with_settings(*groups: type, without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Fills a command's `settings` from flags, then `IPCA_STREAM_*`, then `--config`."""
    flags = [
        _parameter(field.name, _flag(field, group))
        for group in groups
        for field in fields(group)
        if field.metadata["flag"] and field.name not in without
    ]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(config: Path | None, **arguments: Any) -> None:
            given = {flag.name: arguments.pop(flag.name) for flag in flags}
            base = Settings() if config is None else Settings.from_toml(config)
            settings = base.updated({k: v for k, v in given.items() if v is not None})
            command(settings=settings, **arguments)

        own = [
            parameter.replace(kind=parameter.KEYWORD_ONLY)
            for parameter in inspect.signature(command).parameters.values()
            if parameter.name != "settings"
        ]
        parameters = [*own, _parameter("config", _Config), *flags]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _parameter(name: str, annotation: object) -> inspect.Parameter:
    keyword = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, keyword, default=None, annotation=annotation)


def _flag(field: Field[Any], group: type) -> object:
    kinds = get_args(field.type) or (field.type,)
    kind: Any = field.type if field.type in (bool, int, float) else str
    unset = field.default in (MISSING, None, ()) or kind is bool
    variable = f"IPCA_STREAM_{field.name.upper()}"
    option = typer.Option(
        envvar=None if is_injected(variable) else variable,
        show_envvar=False,
        help=field.metadata["help"],
        metavar="|".join(map(str, kinds)) if get_origin(field.type) is Literal else None,
        show_default=False if unset else str(field.default),
        rich_help_panel=group.__name__.removesuffix("Settings"),
    )
    return Annotated[kind | None, option]
