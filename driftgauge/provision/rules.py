"""Prometheus rules. They forward incidents, and add what only Prometheus can see.

Every replica exports the same values, so each rule takes `max`, and several replicas make one alert.
"""

from collections.abc import Iterator
from typing import Any

from consumer.config.oncall import AlertingSettings
from consumer.config.settings import Settings
from driftgauge.provision.incident_rules import Rule, incident_rules
from driftgauge.provision.links import FORENSICS, Links, PanelId
from sketches.psi import Severity

SERVICE_DOWN = "DriftgaugeServiceDown"
DEPENDENCY_DOWN = "DriftgaugeDependencyDown"
STALE = "DriftgaugeEvaluationStale"
NO_TRAFFIC = "DriftgaugeNoTraffic"


def rule_file(settings: Settings) -> dict[str, Any]:
    """One group, because its rules run in order, and the alerts read what the first ones record."""
    links = Links.of(settings)
    rules = [*_owners(settings), *incident_rules(links), *_service(settings.alerting, links)]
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
            "Events wait in Kafka meanwhile, and open incidents stay open.",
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
