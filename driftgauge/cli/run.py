"""`driftgauge run`."""

import gc
from typing import Annotated

from typer import Option

from driftgauge.cli.common import AsJson, FailOn, SettingsFile
from driftgauge.cli.status import show_status
from driftgauge.options import DEFAULT_SETTINGS

_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def collect_seldom() -> None:
    """A Kafka client makes objects for every message. Collect less often, and never among the imports."""
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def run(
    config: SettingsFile = DEFAULT_SETTINGS,
    until_caught_up: Annotated[
        bool, Option("--until-caught-up", help="Read to the end of the topics, evaluate, and exit.")
    ] = False,
    as_json: AsJson = False,
    fail_on: FailOn = None,
) -> None:
    """Run the service: count the topic's events, evaluate them, and serve the metrics."""
    from consumer.runtime.logs import start_logging
    from consumer.runtime.service import Service
    from driftgauge.project import open_project

    with open_project(config, create=True) as (settings, store):
        start_logging(settings.log_format)
        service = Service(settings, store, until_caught_up=until_caught_up, config=config)
        collect_seldom()
        with service.serving():
            service.run()
        if until_caught_up or as_json or fail_on:
            show_status(settings, store, None, as_json, fail_on, service.failures)
