"""Write the files for Prometheus, Alertmanager and Grafana."""

from pathlib import Path

from consumer.config.settings import Settings
from consumer.errors import InputError
from driftgauge.provision.files import GENERATED, alerting_files, dashboard_files
from driftgauge.provision.routes import receiver_for
from driftgauge.provision.rules import DRIFT


def write_files(settings: Settings, folder: Path, *, force: bool = False) -> list[Path]:
    """Writes nothing if that would replace a file that driftgauge did not write."""
    texts = {folder / name: text for name, text in (alerting_files(settings) | dashboard_files()).items()}
    for path in texts:
        if not force and path.exists() and GENERATED.encode() not in path.read_bytes():
            raise InputError(f"{path} was not written by driftgauge: choose another folder, or give --force")
    for path, text in texts.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return list(texts)


def routing_gaps(settings: Settings) -> list[str]:
    """Alerts that would reach nobody, and routes that no alert would take."""
    alerting = settings.alerting
    owners = dict.fromkeys(model.owner for model in settings.models.values())
    unheard = [
        f"{severity} alerts of the owner {owner!r} reach nobody: set alerting.default.{severity}"
        for owner in owners
        for severity in DRIFT
        if receiver_for(alerting, owner, severity) is None
    ]
    unused = [
        f"alerting.routes has {owner!r}, which owns no model"
        for owner in alerting.routes
        if owner not in owners
    ]
    return unheard + unused
