"""The entry point: finds the commands, and turns errors into one line and an exit status."""

import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from consumer.errors import DriftgaugeError, InputError

_COMMANDS = {
    "Get started": ["demo", "init", "compare", "send", "peek"],
    "Serve": ["run", "status", "provision"],
    "Tune": ["backtest", "calibrate", "drill", "reference"],
    "Respond": ["log", "ack", "annotate", "inspect"],
}


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"driftgauge {version('driftgauge')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Streaming drift detection for ML models: Kafka in, Prometheus out."""


def build_app() -> typer.Typer:
    """Each command is a function, or a group of commands, named like its module."""
    app = typer.Typer(
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for panel, names in _COMMANDS.items():
        for name in names:
            command = getattr(import_module(f"driftgauge.cli.{name}"), name)
            if isinstance(command, typer.Typer):
                app.add_typer(command, name=name, rich_help_panel=panel)
            else:
                app.command(name, rich_help_panel=panel)(command)
    return app


def main() -> None:
    # The matrices here are small: BLAS threads would only spin, at the cost of a core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        build_app()()
    except DriftgaugeError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        if error.filename is None:
            raise
        print(f"error: {error.filename}: {error.strerror}", file=sys.stderr)
        sys.exit(InputError.exit_status)
