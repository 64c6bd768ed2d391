"""`driftgauge status`."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING

from consumer.errors import DriftgaugeError
from driftgauge.cli.common import AsJson, FailOn, Model, SettingsFile, exit_if_failed, show
from driftgauge.options import DEFAULT_SETTINGS, AlertLevel

if TYPE_CHECKING:
    from consumer.config.settings import Settings
    from consumer.outputs.reports.model import ModelReport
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
    settings: "Settings",
    store: "Store",
    model: str | None,
    as_json: bool,
    fail_on: FailOn,
    failed: Mapping[str, DriftgaugeError] | None = None,
) -> None:
    """A model that has `failed`, or cannot be read, fails the command after the others have been shown."""
    from driftgauge.terminal.status import status_tables

    reports, failures = {}, {**({} if model else settings.broken), **(failed or {})}
    for name in [settings.model_name(model)] if model else settings.models:
        try:
            if name not in failures:
                reports[name] = _report(settings, store, name)
        except DriftgaugeError as error:
            failures[name] = error
    if reports:
        show(as_json, {"models": reports}, *(status_tables(*pair) for pair in reports.items()))
    if failures:
        *others, last = {str(error): error for error in failures.values()}.values()
        for other in others:
            print(f"error: {other}", file=sys.stderr)
        raise last
    if fail_on:
        exit_if_failed([f"{name}: {why}" for name, own in reports.items() if (why := _failure(own, fail_on))])


def _failure(report: "ModelReport", fail_on: AlertLevel) -> str | None:
    if reached := {fail_on, "red"} & report.levels():
        return "red" if "red" in reached else fail_on
    statuses = {found.status for window in report.all_windows() for found in window.features.values()}
    return None if statuses - {"insufficient"} else "there is too little data to judge any feature"


def _report(settings: "Settings", store: "Store", model: str) -> "ModelReport":
    from consumer.config.spec import ModelSpec
    from consumer.outputs.reports.reporter import Reporter
    from consumer.runtime.replay import replay
    from consumer.state import in_force
    from consumer.text import listed
    from driftgauge.terminal.progress import note

    own = settings.models[model]
    # A model that has not run yet is shown as it will start: with no events, and so not as healthy.
    report = (
        Reporter(store, model).report()
        or Reporter(replay(ModelSpec.from_file(model, own), []), model).report()
    )
    assert report is not None
    stored = report.settings.values | {"reference": ""}
    if differences := in_force.differences(stored, in_force.settings_document(own)):
        note(f"{model}: the settings in this file are not those in force ({listed(differences)})")
    return report
