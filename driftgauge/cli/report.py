"""`driftgauge report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from driftgauge.cli.common import AsJson, Model, SettingsFile, show
from driftgauge.options import DEFAULT_SETTINGS


def report(
    since: Annotated[str, Option(metavar="TIME", help="From this day, such as 2026-01-01, or 90d for ago.")],
    until: Annotated[
        str | None, Option(metavar="TIME", help="Up to this day, and without it. Default: now.")
    ] = None,
    html: Annotated[Path | None, Option(metavar="FILE", help="Write the report as one file.")] = None,
    model: Model = None,
    as_json: AsJson = False,
    config: SettingsFile = DEFAULT_SETTINGS,
) -> None:
    """Report on a period, from the store: what was in force, incidents, drift, performance and gaps."""
    from driftgauge.audit.report import run_report

    found = run_report(config, model, since, until, html)
    ending = f"The whole report is in {html}." if html else "For the whole report, add --html FILE or --json."
    show(as_json, found, *found.lines(), ending)
    if found.failure:
        raise found.failure
