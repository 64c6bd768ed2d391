"""The `provision` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from driftgauge.cli.common import AsJson, SettingsFile, console, show
from driftgauge.options import DEFAULT_SETTINGS


def provision(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to write.")],
    force: Annotated[bool, Option("--force", help="Replace files that driftgauge did not write.")] = False,
    kubernetes: Annotated[
        bool, Option("--kubernetes", help="Also write ConfigMaps and values for the Helm chart.")
    ] = False,
    config: SettingsFile = DEFAULT_SETTINGS,
    as_json: AsJson = False,
) -> None:
    """Write Prometheus rules, Alertmanager routes and Grafana dashboards for these settings."""
    from consumer.config.settings import load_settings
    from driftgauge.provision.files import kubernetes_files, write_files
    from driftgauge.provision.kubernetes import pod_gaps
    from driftgauge.provision.routes import routing_gaps

    settings = load_settings(config)
    written = write_files(
        settings, folder, more=kubernetes_files(config) if kubernetes else None, force=force
    )
    gaps = routing_gaps(settings) + (pod_gaps(config) if kubernetes else [])
    for gap in gaps:
        console(stderr=True).print(f"warning: {gap}", style="yellow", soft_wrap=True)
    advice = "Next: have Prometheus scrape each replica's /metrics, and add the rules to its rule_files."
    if kubernetes:
        advice = "Next: `kubectl apply --server-side` the ConfigMaps, and give the values to `helm upgrade`."
    show(as_json, {"files": written, "warnings": gaps}, *(f"wrote {path}" for path in written), advice)
