"""Alertmanager's settings: red pages, yellow opens a ticket, and each owner may have receivers of its own."""

from typing import Any

from consumer.config.oncall import AlertingSettings, Receiver, Route
from consumer.config.settings import Settings
from consumer.state.alerts import WHOLE_MODEL
from driftgauge.provision.rules import DEPENDENCY_DOWN, DRIFT, NO_TRAFFIC, SERVICE_DOWN, STALE
from sketches.psi import Severity

_TIMING: dict[Severity, dict[str, str]] = {
    # The policy has already waited for the breach to persist.
    "red": {"group_wait": "5s", "group_interval": "1m", "repeat_interval": "4h"},
    "yellow": {"group_wait": "30s", "group_interval": "5m", "repeat_interval": "24h"},
}
_PURPOSE: dict[Severity, str] = {"red": "pager", "yellow": "tickets"}
# Slack would read <!channel> in a category's name as a call to everyone.
_FOR_SLACK = 'reReplaceAll "&" "&amp;" | reReplaceAll "<" "&lt;" | reReplaceAll ">" "&gt;"'
_LINKS = {"page_url": "Page", "dashboard_url": "Panel", "runbook_url": "Runbook"}
_LEAD = "(index (or .Alerts.Firing .Alerts) 0).Annotations"
_OTHERS = "{{ if gt (len .Alerts.Firing) 1 }} ({{ len .Alerts.Firing }} alerts in all){{ end }}"


def receiver_for(alerting: AlertingSettings, owner: str, severity: Severity) -> Receiver | None:
    own: Receiver | None = getattr(alerting.routes.get(owner, Route()), severity)
    return own or getattr(alerting.default, severity)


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


def alertmanager_file(alerting: AlertingSettings) -> dict[str, Any]:
    routes: list[dict[str, Any]] = []
    receivers = []
    for owner, route in [*alerting.routes.items(), (None, alerting.default)]:
        for severity, timing in _TIMING.items():
            receiver = getattr(route, severity)
            if owner is not None and receiver is None:
                continue
            name = _PURPOSE[severity] if owner is None else f"{owner} {_PURPOSE[severity]}"
            matchers = [_equals("severity", severity), *([] if owner is None else [_equals("owner", owner)])]
            receivers.append({"name": name, **(_integrations(receiver, severity) if receiver else {})})
            routes.append({"matchers": matchers, "receiver": name, **timing})
            if severity == "red":  # An outage strikes every model at once, and is one page.
                outage = [f'alertname=~"{SERVICE_DOWN}|{DEPENDENCY_DOWN}"']
                routes[-1]["routes"] = [{"matchers": outage, "group_by": ["alertname", "owner"]}]
    return {
        "route": {"receiver": _PURPOSE["yellow"], "group_by": ["model"], "routes": routes},
        "inhibit_rules": [
            _red_holds_back_yellow("!=", "feature"),
            _red_holds_back_yellow("=", "feature", "detector"),  # Volume says nothing of performance.
            {
                "source_matchers": [_equals("alertname", DEPENDENCY_DOWN)],
                "target_matchers": [f'alertname=~"{STALE}|{NO_TRAFFIC}"'],
                "equal": ["model"],
            },
        ],
        "receivers": receivers,
    }


def _red_holds_back_yellow(whole_model: str, *same: str) -> dict[str, list[str]]:
    return {
        "source_matchers": [_equals("alertname", DRIFT["red"])],
        "target_matchers": [_equals("alertname", DRIFT["yellow"]), f'feature{whole_model}"{WHOLE_MODEL}"'],
        "equal": ["model", *same],
    }


def _equals(label: str, value: str) -> str:
    quoted = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'{label}="{quoted}"'


def _integrations(receiver: Receiver, severity: Severity) -> dict[str, list[dict[str, Any]]]:
    integrations = {
        "webhook_configs": receiver.webhook and _webhook(receiver),
        "slack_configs": receiver.slack_url_file and _slack(receiver, severity),
        "pagerduty_configs": receiver.pagerduty_key_file and _pagerduty(receiver, severity),
    }
    return {
        kind: [{**config, "send_resolved": True}]
        for kind, config in integrations.items()
        if isinstance(config, dict)
    }


def _webhook(receiver: Receiver) -> dict[str, Any]:
    token = {"http_config": {"authorization": {"credentials_file": receiver.webhook_token_file}}}
    return {"url": receiver.webhook, **(token if receiver.webhook_token_file else {})}


def _slack(receiver: Receiver, severity: Severity) -> dict[str, Any]:
    title = "[{{ .Status }}] {{ " + f"{_LEAD}.summary | {_FOR_SLACK}" + " }}" + _OTHERS
    links = "".join(
        "{{ with .Annotations." + key + " }}<{{ . }}|" + name + "> {{ end }}" for key, name in _LINKS.items()
    )
    return {
        "api_url_file": receiver.slack_url_file,
        **({"channel": receiver.slack_channel} if receiver.slack_channel else {}),
        "color": '{{ if eq .Status "firing" }}'
        + {"red": "danger", "yellow": "warning"}[severity]
        + "{{ else }}good{{ end }}",
        "title": title,
        "title_link": "{{ " + _LEAD + ".page_url }}",
        "fallback": title,
        "text": "{{ range .Alerts.Firing }}{{ .Annotations.description | "
        + _FOR_SLACK
        + " }}\n"
        + links
        + "\n\n{{ end }}",
        "mrkdwn_in": ["pretext"],  # Not the text, in which a name may hold * or _.
    }


def _pagerduty(receiver: Receiver, severity: Severity) -> dict[str, Any]:
    return {
        "routing_key_file": receiver.pagerduty_key_file,
        "severity": {"red": "critical", "yellow": "warning"}[severity],
        "description": "{{ " + _LEAD + ".summary }}" + _OTHERS,
        "details": {"firing": "{{ range .Alerts.Firing }}{{ .Annotations.description }}\n\n{{ end }}"},
        "links": [{"href": "{{ " + f"{_LEAD}.{key}" + " }}", "text": name} for key, name in _LINKS.items()],
    }
