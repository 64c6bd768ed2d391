"""Writes the checked-in dashboards, rules, routes and docs/metrics.md: `python -m grafana.generate`."""

import json
from pathlib import Path

from grafana_foundation_sdk.builders.dashboard import Dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from consumer.config.settings import load_settings
from consumer.outputs.catalogue import SECTIONS
from driftgauge.provision.files import alerting_files
from grafana import diagnosis, forensics, health

ROOT = Path(__file__).parents[1]
_MARK = "<!-- Below this line, python -m grafana.generate writes the catalogue. -->\n"


def generated() -> dict[Path, str]:
    stack = load_settings(ROOT / "deploy/driftgauge.yaml")
    files = {ROOT / "prometheus" / name: text for name, text in alerting_files(stack).items()}
    for name, layer in {"health": health, "diagnosis": diagnosis, "forensics": forensics}.items():
        files[ROOT / f"grafana/dashboards/{name}.json"] = _as_json(layer.build())
    page = ROOT / "docs/metrics.md"
    files[page] = page.read_text("utf-8").partition(_MARK)[0] + _MARK + _catalogue()
    return files


def _as_json(builder: Dashboard) -> str:
    document = json.loads(JSONEncoder().encode(builder.build()), object_hook=_in_sight)
    for number, panel in enumerate(document["panels"], 1):
        panel["id"] = panel.get("id") or number
    return json.dumps(document, indent=1, sort_keys=True) + "\n"


def _in_sight(part: dict[str, object]) -> dict[str, object]:
    """The SDK puts every link and annotation switch into a menu, and has no way to say otherwise."""
    return {key: value for key, value in part.items() if (key, value) != ("placement", "inControlsMenu")}


def _catalogue() -> str:
    lines = []
    for section, metrics in SECTIONS.items():
        lines += ["", f"## {section}", "", "| Name | Labels | Meaning |", "|---|---|---|"]
        for metric in metrics:
            labels = ", ".join(f"`{label}`" for label in metric.labels)
            lines.append(f"| `{metric.name}` | {labels} | {metric.meaning} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
