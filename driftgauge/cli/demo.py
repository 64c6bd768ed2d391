"""`driftgauge demo`."""

import logging
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Option

from driftgauge.cli.common import SettingsFile, console
from driftgauge.options import DEFAULT_SETTINGS


def demo(
    listen: Annotated[str | None, Option(metavar="HOST:PORT", help="Default: 127.0.0.1:9464.")] = None,
    speed: Annotated[float, Option(min=1, help="Simulated seconds in each real one.")] = 1800,
    seconds: Annotated[float | None, Option(min=0, help="Stop after this long.")] = None,
    write: Annotated[
        Path | None, Option(metavar="DIR", help="Only write the demo's settings and reference there.")
    ] = None,
    send: Annotated[
        bool, Option("--send", help="Only produce the traffic, to the Kafka that the settings name.")
    ] = False,
    config: SettingsFile = DEFAULT_SETTINGS,
) -> None:
    """Watch an incident on simulated traffic. Needs no Kafka, Redis or settings."""
    from consumer.config.settings import load_settings
    from consumer.runtime.logs import start_logging
    from consumer.times import wall_clock
    from driftgauge.demo.delivery import send_for_ever
    from driftgauge.demo.project import write_project
    from driftgauge.demo.show import show
    from driftgauge.demo.traffic import Story

    start_logging("text", logging.ERROR)
    if write:
        console().print(f"Wrote {write_project(write)} and its reference.")
    elif send:
        send_for_ever(Story(wall_clock(), speed), load_settings(config).kafka)
    else:
        with tempfile.TemporaryDirectory(prefix="driftgauge-demo-") as folder:
            console().print("Learning what is normal from 14 days of history...")
            show(write_project(Path(folder)), console(), listen, speed, seconds)
