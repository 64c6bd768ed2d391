"""The `provision` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from driftgauge.cli.common import AsJson, SettingsFile, console, show
from driftgauge.options import DEFAULT_SETTINGS


def provision(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to write.")],
    force: Annotated[bool, Option("--force", help="Replace files that driftgauge did not write.")] = False,
    config: SettingsFile = DEFAULT_SETTINGS,
    as_json: AsJson = False,
) -> None:
    """Write Prometheus rules, Alertmanager routes and Grafana dashboards for these settings."""
    from consumer.config.settings import load_settings
    from driftgauge.provision.files import write_files
    from driftgauge.provision.routes import routing_gaps

    settings = load_settings(config)
    written, gaps = write_files(settings, folder, force=force), routing_gaps(settings)
    for gap in gaps:
        console(stderr=True).print(f"warning: {gap}", style="yellow", soft_wrap=True)
    advice = "Next: have Prometheus scrape each replica's /metrics, and add the rules to its rule_files."
    show(as_json, {"files": written, "warnings": gaps}, *(f"wrote {path}" for path in written), advice)
