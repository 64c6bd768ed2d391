"""The files that `provision` writes, for Prometheus, Alertmanager, Grafana and Kubernetes."""

from importlib.resources import files
from pathlib import Path

import yaml

from consumer.config.settings import Settings
from consumer.errors import InputError
from driftgauge.provision.kubernetes import chart_inputs
from driftgauge.provision.routes import alertmanager_file
from driftgauge.provision.rules import rule_file

GENERATED = "Written by driftgauge"
"""Stands in every file, so that a file without it is known to be someone's own."""
RULES = "driftgauge.rules.yml"
ALERTMANAGER = "alertmanager.yml"


def alerting_files(settings: Settings) -> dict[str, str]:
    return {RULES: _yaml(rule_file(settings)), ALERTMANAGER: _yaml(alertmanager_file(settings.alerting))}


def dashboard_files() -> dict[str, str]:
    """They find models, features, windows and thresholds in the metrics, and so fit any settings."""
    folder = files(__package__) / "dashboards"
    return {f"dashboards/{file.name}": file.read_text("utf-8") for file in sorted(folder.iterdir(), key=str)}


def kubernetes_files(config: Path) -> dict[str, str]:
    config_maps, values = chart_inputs(config, dashboard_files())
    return {"kubernetes/configmaps.yaml": _yaml(config_maps), "kubernetes/values.yaml": _yaml(values)}


def write_files(
    settings: Settings, folder: Path, *, more: dict[str, str] | None = None, force: bool = False
) -> list[Path]:
    """Writes nothing if that would replace a file that driftgauge did not write."""
    named = alerting_files(settings) | dashboard_files() | (more or {})
    texts = {folder / name: text for name, text in named.items()}
    for path in texts:
        if not force and path.exists() and GENERATED.encode() not in path.read_bytes():
            raise InputError(f"{path} was not written by driftgauge: choose another folder, or give --force")
    for path, text in texts.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return list(texts)


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, style="|" if "\n" in data else None)


_Dumper.add_representer(str, _Dumper.represent_str)


def _yaml(document: object) -> str:
    header = f"# {GENERATED} provision. Change the settings, not this file.\n"
    return header + yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10_000)
