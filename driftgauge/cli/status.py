"""`driftgauge status`."""

from typing import TYPE_CHECKING

from driftgauge.cli.common import AsJson, FailOn, Model, SettingsFile, exit_on_drift, show
from driftgauge.options import DEFAULT_SETTINGS

if TYPE_CHECKING:
    from consumer.config.settings import Settings
    from consumer.store.interface import Store


def status(
    config: SettingsFile = DEFAULT_SETTINGS,
    model: Model = None,
    as_json: AsJson = False,
    fail_on: FailOn = None,
) -> None:
    """Show the current state, read from the store."""
    from driftgauge.project import open_project

    with open_project(config) as (settings, store):
        show_status(settings, store, model, as_json, fail_on)


def show_status(
    settings: "Settings", store: "Store", model: str | None, as_json: bool, fail_on: FailOn
) -> None:
    from consumer.config.spec import ModelSpec
    from consumer.outputs.reports.reporter import Reporter
    from consumer.runtime.replay import replay
    from driftgauge.terminal.performance import status_tables

    reports = {}
    for name in [settings.model_name(model)] if model else settings.models:
        # A model that has not run yet is shown as it will start: with no events, and so not as healthy.
        report = (
            Reporter(store, name).report()
            or Reporter(replay(ModelSpec.from_file(name, settings.models[name]), []), name).report()
        )
        assert report is not None
        reports[name] = report
    show(as_json, {"models": reports}, *(status_tables(*pair) for pair in reports.items()))
    exit_on_drift(fail_on, (level for report in reports.values() for level in report.levels()))
