"""`driftgauge check`."""

from typing import Annotated

import typer
from typer import Option

from consumer.errors import InputError, UnavailableError
from driftgauge.cli.common import AsJson, SettingsFile, show
from driftgauge.options import DEFAULT_SETTINGS


def check(
    config: SettingsFile = DEFAULT_SETTINGS,
    offline: Annotated[
        bool, Option("--offline", help="Only validate the files: ask neither the store nor Kafka.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Validate the settings and references, and say what deploying them would change. Writes nothing."""
    from consumer.config.settings import load_settings
    from driftgauge.check import check_settings
    from driftgauge.terminal.progress import note

    settings = load_settings(config, partly=True)
    if settings.model_files and not settings.files:
        note(f"no file matches model_files ({settings.model_files})")
    try:
        checks = check_settings(settings, offline=offline)
    except UnavailableError as error:
        raise UnavailableError(error.dependency, f"{error}; --offline checks the files alone") from None
    lines = []
    for name, own in checks.items():
        verdict = "valid" if own.changes is None or own.changes else "valid, and nothing would change"
        lines.append(f"{name}: {'do not deploy' if own.errors else verdict}")
        for kind, texts in (("error", own.errors), ("warning", own.warnings), ("change", own.changes or [])):
            lines += [f"  {kind}: {text}" for text in texts]
    if any(own.differs for own in checks.values()):
        lines.append(
            "The files differ from what is in force: deploy them, or undo that with `driftgauge export`, "
            "which needs --force for a change that was never deployed."
        )
    show(as_json, {"models": checks}, *lines)
    if any(own.errors for own in checks.values()):
        raise typer.Exit(InputError.exit_status)
