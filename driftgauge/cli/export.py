"""`driftgauge export`."""

from typing import Annotated

import typer
from typer import Option

from consumer.errors import InputError
from driftgauge.cli.common import AsJson, SettingsFile, show
from driftgauge.options import DEFAULT_SETTINGS


def export(
    config: SettingsFile = DEFAULT_SETTINGS,
    model: Annotated[str | None, Option(help="Only this model. Default: every one.")] = None,
    force: Annotated[bool, Option("--force", help="Also replace what was never deployed.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write the settings and references that are in force into their files, for git."""
    from consumer.config.settings import load_settings
    from driftgauge.export.writing import ModelExport, export_model
    from driftgauge.project import connect

    settings = load_settings(config, partly=True)
    with connect(settings) as store:
        names = [settings.model_name(model)] if model else settings.models
        exports = {name: export_model(config, settings, store, name, force=force) for name in names}
    if not model:
        exports |= {name: ModelExport(errors=[str(error)]) for name, error in settings.broken.items()}
    lines = []
    for name, own in exports.items():
        if own.written:
            lines += [f"{name}: wrote {', '.join(map(str, own.written))}", *(f"  {t}" for t in own.changes)]
        elif own.errors:
            lines += [f"{name}: not exported", *(f"  error: {text}" for text in own.errors)]
        else:
            lines.append(f"{name}: {'the files hold what is' if own.in_force else 'nothing is'} in force")
    show(as_json, {"models": exports}, *lines)
    if any(own.errors for own in exports.values()):
        raise typer.Exit(InputError.exit_status)
