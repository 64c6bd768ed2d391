"""Prometheus rules. They forward the policy's alerts, and add what only Prometheus can see.

Every replica exports the same values, so each rule takes `max`, and several replicas make one alert.
Users' text reaches an alert as the labels of a series, never as part of a template.
"""

from collections.abc import Iterator
from typing import Any

from consumer.alerts.detectors import ON_LABELS
from consumer.alerts.detectors.cusum import CusumDetector
from consumer.alerts.detectors.volume import VolumeDetector
from consumer.config.oncall import AlertingSettings, Lineage
from consumer.config.settings import Settings
from consumer.outputs import catalogue as metric
from consumer.state.alerts import WHOLE_MODEL
from driftgauge.provision.links import DIAGNOSIS, FORENSICS, Links, PanelId
from sketches.psi import Severity

DRIFT: dict[Severity, str] = {"red": "DriftgaugeDriftRed", "yellow": "DriftgaugeDriftYellow"}
SERVICE_DOWN = "DriftgaugeServiceDown"
DEPENDENCY_DOWN = "DriftgaugeDependencyDown"
STALE = "DriftgaugeEvaluationStale"
NO_TRAFFIC = "DriftgaugeNoTraffic"

Rule = dict[str, Any]
_IDENTITY = ", ".join(metric.ALERT.labels)


def rule_file(settings: Settings) -> dict[str, Any]:
    """One group, because its rules run in order, and the alerts read what the first ones record."""
    links = Links.of(settings)
    rules = [
        *_owners(settings),
        _open_alerts(),
        *(_drift(severity, links) for severity in DRIFT),
        *_service(settings.alerting, links),
    ]
    return {"groups": [{"name": "driftgauge", "interval": "10s", "rules": rules}]}


def _owners(settings: Settings) -> Iterator[Rule]:
    for name, model in settings.models.items():
        labels = {"model": name, "owner": _literal(model.owner)}
        yield {"record": "driftgauge:expected", "expr": "vector(1)", "labels": labels}
    yield {
        "record": "driftgauge:owner",
        "expr": "topk by (model) (1,\n"
        "  group by (model, owner) (driftgauge_model_info)\n"
        "  or on (model) driftgauge:expected\n"
        "  or on (model) group by (model) (driftgauge_fresh)\n"
        ")",
    }


def _literal(text: str) -> str:
    """Prometheus refuses a label that looks like a broken template, even where it expands none."""
    return text.replace("{{", "{ {")


def _open_alerts() -> Rule:
    """Each alert with all its text. While no replica knows a model's alerts, they are held.

    That ends only for a model that these rules do not list, a day after its last replica.
    """
    of_model = [label for label in metric.MODEL_INFO.labels if label not in metric.ALERT_INFO.labels]
    return {
        "record": "driftgauge:alert",
        "expr": f"max by ({', '.join(metric.ALERT_INFO.labels)}) (driftgauge_alert_info)\n"
        f"  * on (model) group_left ({', '.join(of_model)})\n"
        "  topk by (model) (1, driftgauge_model_info)\n"
        f"or on ({_IDENTITY}) max by ({_IDENTITY}) (driftgauge_alert)\n"
        "or (\n"
        "  driftgauge:alert unless on (model) driftgauge_model_info\n"
        "  and on (model) (driftgauge:owner or last_over_time(driftgauge_fresh[1d]))\n"
        ")",
    }


def _with_text(template: str) -> str:
    """Inside `template`, the dot is the labels of this alert's `driftgauge:alert`."""
    matchers = ",".join(f"{label}=%q" for label in metric.ALERT.labels)
    values = " ".join(f"$labels.{label}" for label in metric.ALERT.labels)
    lookup = f'printf "driftgauge:alert{{{matchers}}}" {values} | query'
    return "{{ with " + lookup + " }}{{ with (first .).Labels }}" + template + "{{ end }}{{ end }}"


def _if_given(label: str, before: str) -> str:
    return "{{ with ." + label + " }}" + before + "{{ . }}{{ end }}"


def _drift(severity: Severity, links: Links) -> Rule:
    lineage = "".join(
        _if_given(label, f"\n{label.replace('_', ' ').capitalize()}: ") for label in Lineage.model_fields
    )
    description = (
        "{{ .summary }}\n"
        "Points to: {{ .cause }}\n"
        "Onset: {{ .onset }}; fired at {{ .fired_at }} (event time)\n"
        "Feature: {{ .feature }}; segment: {{ .segment }}; detector: {{ .detector }}"
        + _if_given("window", "; window: ")
        + _if_given("versions", "\nModel versions seen: ")
        + "\nReference: {{ .reference_id }}"
        + lineage
        + "\nOwner: {{ .owner }}, to respond within {{ ." + severity + "_within }}\n"
        "Agreed action: {{ ." + severity + "_action }}\n"
        "See the events: driftgauge inspect {{ .id }} --model {{ .model }}\n"
        "Record the verdict: driftgauge ack {{ .id }} --model {{ .model }} --verdict VERDICT --note TEXT"
    )  # fmt: skip
    panels = {
        "|".join(ON_LABELS): PanelId.PERFORMANCE,
        CusumDetector.name: PanelId.CUSUM,
        VolumeDetector.name: PanelId.TRAFFIC,
    }
    by_detector = "{{ else ".join(f'if match "^({d})$" $labels.detector }}}}{p}' for d, p in panels.items())
    panel = (
        f'{{{{ if ne $labels.feature "{WHOLE_MODEL}" }}}}'
        "var-feature={{ $labels.feature | urlquery }}&{{ end }}var-segment={{ $labels.segment | urlquery }}"
        "&viewPanel={{ " + by_detector + "{{ else }}" + str(PanelId.PSI) + "{{ end }}"
    )
    alert_id = _with_text("{{ .id }}")
    return {
        "alert": DRIFT[severity],
        "expr": f'max by ({_IDENTITY}) (driftgauge:alert{{severity="{severity}"}})',
        "labels": {"severity": severity},
        "annotations": {
            "summary": "{{ $labels.model }}: " + _with_text("{{ or .summary .feature }}"),
            "description": _with_text(description),
            "id": alert_id,
            "onset": _with_text("{{ .onset }}"),
            **links.annotations(DRIFT[severity], DIAGNOSIS, panel, anchor=f"#alert-{alert_id}"),
        },
    }


def _service(alerting: AlertingSettings, links: Links) -> list[Rule]:
    def rule(
        name: str,
        severity: Severity,
        expression: str,
        wait: str,
        panel: PanelId,
        summary: str,
        description: str,
    ) -> Rule:
        owned = f"(\n  {expression}\n) * on (model) group_left (owner) driftgauge:owner"
        return {
            "alert": name,
            "expr": owned,
            "for": wait,
            "labels": {"severity": severity},
            "annotations": {
                "summary": "{{ $labels.model }}: " + summary,
                "description": description,
                **links.annotations(name, FORENSICS, f"viewPanel={panel}"),
            },
        }

    def agreed(name: str) -> str:
        return f"max by (model) ({name})"

    rejected = "sum by (model) (max by (model, reason) (rate(driftgauge_rejected_total[10m])))"
    lost = agreed("driftgauge_lost_offsets_total")
    return [
        rule(
            SERVICE_DOWN,
            "red",
            f"{agreed('driftgauge:expected')} unless on (model) driftgauge_fresh",
            "2m",
            PanelId.SERVICE,
            "no replica of driftgauge answers",
            "Nothing watches this model. Check that driftgauge runs and that Prometheus can reach it. "
            "Events wait in Kafka meanwhile, and open alerts stay open.",
        ),
        rule(
            DEPENDENCY_DOWN,
            "red",
            "count by (model, dependency) (driftgauge_dependency_up == 0)",
            "2m",
            PanelId.SERVICE,
            "driftgauge cannot use {{ $labels.dependency }}",
            "Replicas affected: {{ $value }}. Each gives the reason at /readyz, and keeps trying.",
        ),
        rule(
            STALE,
            "red",
            f"{agreed('driftgauge_fresh')} == 0",
            "2m",
            PanelId.SERVICE,
            "drift is not being evaluated",
            "driftgauge answers, but has not evaluated this model for minutes. Read /healthz and its log.",
        ),
        rule(
            NO_TRAFFIC,
            "red",
            f"time() - {agreed('driftgauge_last_event_timestamp_seconds')}\n"
            f"    > {agreed('driftgauge_silence_allowed_seconds')}\n"
            # A model that never had an event has no time of its last.
            f"  or {agreed('driftgauge_events_total')} + {agreed('driftgauge_events_total offset 15m')} == 0",
            "1m",
            PanelId.SERVICE,
            "no predictions are being counted",
            "{{ if gt $value 0.0 }}The last was counted {{ $value | humanizeDuration }} ago"
            "{{ else }}None has ever been counted{{ end }}. "
            "Check the producer, then run: driftgauge peek --model {{ $labels.model }}",
        ),
        rule(
            "DriftgaugeEventTimeStalled",
            "red",
            f"{agreed('driftgauge_stalled')} == 1",
            "2m",
            PanelId.SERVICE,
            "the events' timestamps do not advance",
            "Events are counted, but no bucket closes, so drift is not being judged. "
            "See their times with: driftgauge peek --model {{ $labels.model }}",
        ),
        rule(
            "DriftgaugeClockSkew",
            "yellow",
            f"{agreed('abs(driftgauge_clock_skew_seconds)')} > 0",
            "5m",
            PanelId.SERVICE,
            "a producer's clock is off",
            "Some timestamps are {{ $value | humanizeDuration }} from the rest, so those events are judged "
            "late or not by CUSUM. For their partitions: driftgauge status --model {{ $labels.model }}",
        ),
        rule(
            "DriftgaugeReplicasDisagree",
            "yellow",
            f"{agreed('driftgauge_replicas_disagreeing')} > 0",
            "30m",
            PanelId.SERVICE,
            "replicas disagree",
            "A rollout has not finished, or a copy with another store is in the consumer group. "
            "See which replica, and why: driftgauge status --model {{ $labels.model }}",
        ),
        rule(
            "DriftgaugeNoVerdict",
            "yellow",
            agreed('driftgauge_light{aspect="inputs"}') + " == 1",
            "3d",  # Longer than a weekend.
            PanelId.SERVICE,
            "too little data to judge drift",
            "For three days no window has held enough events for a verdict, so drift would go unseen.",
        ),
        rule(
            "DriftgaugeLateEvents",
            "yellow",
            f"{agreed('rate(driftgauge_late_total[30m])')}\n"
            f"  / {agreed('rate(driftgauge_events_total[30m])')} > 0.1",
            "30m",
            PanelId.SERVICE,
            "many events arrive late",
            "{{ $value | humanizePercentage }} of the last half hour's events came after their bucket had "
            "closed, so CUSUM did not see them. Check the producers' clocks, or raise lateness.",
        ),
        rule(
            "DriftgaugeLagging",
            "yellow",
            f"{agreed('driftgauge_lag_messages')} > {alerting.most_lag}",
            "15m",
            PanelId.LAG,
            "driftgauge is behind its topic",
            "{{ $value | humanize }} messages are unread, so alerts come late. "
            "If that does not fall, add replicas.",
        ),
        rule(
            "DriftgaugeRejectingEvents",
            "yellow",
            f"{rejected}\n  / ({rejected}\n"
            f"    + {agreed('rate(driftgauge_events_total[10m])')}) > {alerting.most_rejected}",
            "5m",
            PanelId.REJECTED,
            "messages are being rejected",
            "{{ $value | humanizePercentage }} of the last ten minutes' messages could not be read. "
            "For their reasons and offsets: driftgauge status --model {{ $labels.model }}",
        ),
        rule(
            "DriftgaugeOffsetsLost",
            "yellow",
            # Not increase(): the loss shows on the first scrape after a long outage, with none before it.
            f"{lost} - (\n"
            f"    {agreed('max_over_time(driftgauge_lost_offsets_total[7d] offset 1h)')}\n"
            f"    or 0 * {lost}\n  ) > 0",
            "0s",
            PanelId.LAG,
            "Kafka removed messages before they were read",
            "{{ $value | humanize }} offsets are lost, and their windows are short of them. "
            "Lengthen the topic's retention.",
        ),
    ]
