"""The `ipca-stream` command."""

import atexit
import gc
import os
import sys
from importlib import import_module

import typer

from ipca_stream.core.errors import IpcaError

COMMANDS = (
    "demo", "run", "tail", "state", "publish", "simulate", "bars", "replay", "attribute",
    "select-k", "evaluate",
)  # fmt: skip


def build(names: tuple[str, ...] = COMMANDS) -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback(help="Takes the market out of stock returns as they happen.")(lambda: None)
    for name in names:
        module = name.replace("-", "_")
        command = getattr(import_module(f"ipca_stream.cli.{module}"), module)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main() -> None:
    # Idle BLAS threads spin, and the collector would walk the imports' objects again and again.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Building a command's flags takes time, so only the one that was asked for is built.
    asked = tuple(name for name in sys.argv[1:2] if name in COMMANDS)
    try:
        build(asked or COMMANDS)()
    except IpcaError as error:
        sys.exit(f"error: {error}")
