"""The `provision` command."""

from pathlib import Path
from typing import Annotated

import typer

from driftgauge.cli.common import DEFAULT_SETTINGS, AsJson, SettingsFile, console, print_json


def provision(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write.")],
    force: Annotated[
        bool, typer.Option("--force", help="Replace files that driftgauge did not write.")
    ] = False,
    config: SettingsFile = DEFAULT_SETTINGS,
    as_json: AsJson = False,
) -> None:
    """Write Prometheus rules, Alertmanager routes and Grafana dashboards for these settings."""
    from consumer.config.settings import load_settings
    from driftgauge.provision.writing import routing_gaps, write_files

    settings = load_settings(config)
    written, gaps = write_files(settings, folder, force=force), routing_gaps(settings)
    for gap in gaps:
        console(stderr=True).print(f"warning: {gap}", style="yellow", soft_wrap=True)
    if as_json:
        print_json({"files": written, "warnings": gaps})
        return
    for path in written:
        print(f"wrote {path}")
    print("Next: have Prometheus scrape each replica's /metrics, and add the rules to its rule_files.")
