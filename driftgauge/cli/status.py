"""`driftgauge status`."""

from typing import TYPE_CHECKING

from driftgauge.cli.common import (
    DEFAULT_SETTINGS,
    AsJson,
    FailOn,
    Level,
    ModelOption,
    SettingsFile,
    console,
    exit_on_drift,
    print_json,
    settings_and_store,
)

if TYPE_CHECKING:
    from consumer.config.settings import Settings
    from consumer.store.interface import Store


def status(
    config: SettingsFile = DEFAULT_SETTINGS,
    model: ModelOption = None,
    as_json: AsJson = False,
    fail_on: FailOn = None,
) -> None:
    """Show the current state, read from the store."""
    with settings_and_store(config) as (settings, store):
        show_status(settings, store, model, as_json, fail_on)


def show_status(
    settings: "Settings", store: "Store", model: str | None, as_json: bool, fail_on: Level | None
) -> None:
    from consumer.config.spec import ModelSpec
    from consumer.outputs.reports.reporter import Reporter
    from consumer.runtime.replay import replay
    from driftgauge.terminal.performance import performance_table
    from driftgauge.terminal.reports import model_tables

    reports = {}
    for name in [settings.model_name(model)] if model else settings.models:
        # A model that has not run yet is shown as it will start: with no events, and so not as healthy.
        report = (
            Reporter(store, name).report()
            or Reporter(replay(ModelSpec.from_file(name, settings.models[name]), []), name).report()
        )
        assert report is not None
        reports[name] = report
    if as_json:
        print_json({"models": reports})
    else:
        for name, report in reports.items():
            console().print(model_tables(name, report))
            if report.labels:
                console().print(performance_table(report.labels))
    exit_on_drift(fail_on, (level for report in reports.values() for level in report.levels()))
