"""The Prometheus rules that forward incidents. An alert's identity is its model, incident and owner.

Users' text reaches an alert as the labels of a series, never as part of a template.
"""

from typing import Any, TypeAlias

from consumer.alerts.detectors.contract import ContractDetector
from consumer.alerts.detectors.cusum import CusumDetector
from consumer.alerts.detectors.missing_labels import MissingLabelsDetector
from consumer.alerts.detectors.volume import VolumeDetector
from consumer.config.oncall import Lineage
from consumer.outputs import catalogue as metric
from consumer.state.alerts import WHOLE_MODEL
from driftgauge.provision.links import DIAGNOSIS, OF_A_CONTRACT, Links, PanelId
from sketches.psi import Severity

Rule: TypeAlias = dict[str, Any]

DRIFT: dict[Severity, str] = {"red": "DriftgaugeDriftRed", "yellow": "DriftgaugeDriftYellow"}
TICKET_WAIT = "10m"
"""Prometheus keeps no shorter `for` across its own restart."""

_SAME = "on (model, incident)"
_UNLESS_CUT_OFF = 'unless on (model, job, instance) driftgauge_dependency_up{dependency="store"} == 0'
"""A replica without its store exports what it last knew."""


def incident_rules(links: Links) -> list[Rule]:
    """A ticket that was sent stays open under its page: to end it would announce the incident as over."""

    def of(severity: Severity) -> str:
        return f'driftgauge:incident{{severity="{severity}", expected!="true"}}'

    ticketed = f"\n  {of('yellow')}\n  or driftgauge:incident and {_SAME} {_tickets('firing')}\n"
    return [
        _open_incidents(),
        _alert("red", of("red"), links),
        _alert("yellow", ticketed, links) | {"for": TICKET_WAIT},
    ]


def _tickets(state: str) -> str:
    return f'ALERTS{{alertname="{DRIFT["yellow"]}", alertstate="{state}"}}'


def _latest(series: metric.Metric) -> str:
    """One for each incident. Replicas are scraped at different moments, so red outweighs yellow."""
    return (
        f"max by ({', '.join(series.labels)}) (topk by (model, incident) (1,\n"
        f'  (2 * {series.name}{{severity="red"}} or {series.name})\n'
        f"  {_UNLESS_CUT_OFF}\n"
        "))"
    )


def _open_incidents() -> Rule:
    """One series for each incident, with all its text.

    While no replica knows a model's incidents, they are held. That ends only for a model that these rules do
    not list, a day after its last replica. One that ends while its ticket waits is held until that is sent.
    """
    of_model = [label for label in metric.MODEL_INFO.labels if label not in metric.INCIDENT_INFO.labels]
    return {
        "record": "driftgauge:incident",
        "expr": f"{_latest(metric.INCIDENT_INFO)}\n"
        f"  * on (model) group_left ({', '.join(of_model)})\n"
        "  topk by (model) (1, driftgauge_model_info)\n"
        f"or {_SAME} {_latest(metric.INCIDENT)}\n"
        f"or {_SAME} (\n"
        "  driftgauge:incident\n"
        f"  unless on (model) (driftgauge_model_info {_UNLESS_CUT_OFF})\n"
        "  and on (model) (driftgauge:owner or last_over_time(driftgauge_fresh[1d]))\n"
        ")\n"
        f"or {_SAME} (\n"
        f'  driftgauge:incident{{severity="yellow"}} and {_SAME} last_over_time({_tickets("pending")}[5m])\n'
        ")",
    }


def _alert(severity: Severity, incidents: str, links: Links) -> Rule:
    incident = "&incident={{ $labels.incident }}"
    return {
        "alert": DRIFT[severity],
        "expr": f"max by (model, incident, owner) ({incidents})",
        "labels": {"severity": severity},
        "annotations": {
            "summary": "{{ $labels.model }}: " + _with_text("{{ .summary }}" + _if_given("effect", " ")),
            "description": _with_text(_description(severity))
            + _cost("excess", "on the labels that have come:")
            + _cost("estimated_excess", "a guess without labels: about"),
            "id": "{{ $labels.incident }}",
            **{label: _with_text("{{ ." + label + " }}") for label in ("onset", "feature", "segment")},
            **links.annotations(DRIFT[severity], DIAGNOSIS, _with_text(_panel()), incident),
        },
    }


def _description(severity: Severity) -> str:
    lineage = "".join(
        _if_given(label, f"\n{label.replace('_', ' ').capitalize()}: ") for label in Lineage.model_fields
    )
    incident = "{{ .incident }} --model {{ .model }}"
    return (
        "{{ .summary }}"
        + _if_given("effect", "\n")
        + "\nPoints to: {{ .cause }}\n"
        "Onset: {{ .onset_text }}; {{ .severity }} at {{ .fired_at_text }}"
        + _if_given("resolved_at_text", "; ended at ")
        + " (event time)\n"
        "Feature: {{ .feature }}; segment: {{ .segment }}; detector: {{ .detector }}"
        + _if_given("window", "; window: ")
        + _if_given("versions", "\nModel versions seen: ")
        + "\nReference: {{ .reference_id }}"
        + lineage
        + "\nOwner: {{ .owner }}, to respond within {{ ." + severity + "_within }}\n"
        "Agreed action: {{ ." + severity + "_action }}\n"
        f"See the events: driftgauge inspect {incident}\n"
        f"Record the verdict: driftgauge ack {incident} --verdict VERDICT --note TEXT"
    )  # fmt: skip


def _cost(figure: str, basis: str) -> str:
    """It grows, so it is a gauge that is looked up at each evaluation, and no label of the incident."""
    series = f"{metric.INCIDENT_COST.name}{{model=%q,incident=%q,figure='{figure}'}}"
    amount = '{{ (first .).Value | printf "%+.0f" }}{{ with (first .).Labels.unit }} {{ . }}{{ end }}'
    return (
        f'{{{{ with printf "max by (unit) ({series})" $labels.model $labels.incident | query }}}}'
        f"\nCost so far against the reference's rate, {basis} {amount}{{{{ end }}}}"
    )


def _panel() -> str:
    """The part of the dashboard's address that shows what the headline is about."""
    panels = {
        f'eq .detector "{MissingLabelsDetector.name}"': PanelId.COVERAGE,
        "and .chart_measure .own_reference": PanelId.VERSIONS,
        'and .chart_measure (ne .segment "all")': PanelId.SEGMENTS,
        ".chart_measure": PanelId.PERFORMANCE,
        f'eq .detector "{CusumDetector.name}"': PanelId.CUSUM,
        f'eq .detector "{VolumeDetector.name}"': PanelId.TRAFFIC,
        f'eq .detector "{ContractDetector.name}"': PanelId.CONTRACTS,
    }
    # Grafana keeps even an empty value, so none is given. A version's own slices are not exported.
    return (
        f'{{{{ if ne .feature "{WHOLE_MODEL}" }}}}var-feature='
        f'{{{{ reReplaceAll `^{OF_A_CONTRACT}$` "$1" .feature | urlquery }}}}&{{{{ end }}}}'
        'var-segment={{ if .own_reference }}{{ reReplaceAll ",.*" "" .segment | urlquery }}'
        "{{ else }}{{ .segment | urlquery }}{{ end }}"
        "{{ if .chart_measure }}&var-period={{ .chart_window }}&var-measure={{ .chart_measure }}"
        "{{ else if .chart_window }}&var-window={{ .chart_window }}{{ end }}&viewPanel={{ if "
        + "{{ else if ".join(f"{condition} }}}}{panel}" for condition, panel in panels.items())
        + f"{{{{ else }}}}{PanelId.PSI}{{{{ end }}}}"
    )


def _with_text(template: str) -> str:
    """Inside `template`, the dot is the labels of this alert's `driftgauge:incident`."""
    lookup = 'printf "driftgauge:incident{model=%q,incident=%q}" $labels.model $labels.incident | query'
    return "{{ with " + lookup + " }}{{ with (first .).Labels }}" + template + "{{ end }}{{ end }}"


def _if_given(label: str, before: str) -> str:
    return "{{ with ." + label + " }}" + before + "{{ . }}{{ end }}"
