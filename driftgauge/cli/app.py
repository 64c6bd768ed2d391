"""The entry point: lists the commands, and turns errors into one line and an exit status."""

import io
import sys
from typing import Annotated

import typer
from typer import Option

from consumer.errors import DriftgaugeError, InputError
from driftgauge.cli import (
    analysis,
    check,
    demo,
    expect,
    export,
    monitoring_log,
    provision,
    reference,
    repair,
    report,
    run,
    status,
    topics,
    training,
)
from driftgauge.cli.common import Command
from driftgauge.cli.strict import StrictCommand

_COMMANDS: dict[str, list[Command | typer.Typer]] = {
    "Get started": [demo.demo, training.init, analysis.compare, topics.send, topics.peek],
    "Serve": [run.run, check.check, export.export, status.status, repair.repair, provision.provision],
    "Tune": [analysis.backtest, training.calibrate, analysis.drill, reference.reference],
    "Respond": [
        monitoring_log.log,
        monitoring_log.ack,
        monitoring_log.annotate,
        expect.expect,
        topics.inspect,
        report.report,
    ],
}


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"driftgauge {version('driftgauge')}")
        raise typer.Exit


def _options(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Streaming drift detection for ML models: Kafka in, Prometheus out."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for panel, commands in _COMMANDS.items():
        for command in commands:
            if isinstance(command, typer.Typer):
                for own in command.registered_commands:
                    own.cls = StrictCommand
                app.add_typer(command, rich_help_panel=panel)
            else:
                app.command(cls=StrictCommand, rich_help_panel=panel)(command)
    return app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # The data may hold letters that the locale lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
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
