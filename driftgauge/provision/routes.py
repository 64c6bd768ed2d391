"""Alertmanager's settings: red pages, yellow opens a ticket, and each owner may have receivers of its own."""

import yaml

from consumer.config.oncall import AlertingSettings, Route
from consumer.config.settings import Settings
from consumer.text import listed
from driftgauge.provision import rules
from driftgauge.yaml_template import render

_PURPOSE = {"red": "pager", "yellow": "tickets"}


def alertmanager_file(alerting: AlertingSettings) -> object:
    """The owners' routes come first, since the first that matches is taken."""
    own = [
        (f"{owner} {_PURPOSE[severity]}", severity, _matchers(severity=severity, owner=owner), receiver)
        for owner, route in alerting.routes.items()
        for severity, receiver in route
        if receiver
    ]
    default = [
        (_PURPOSE[severity], severity, _matchers(severity=severity), receiver)
        for severity, receiver in alerting.default
    ]
    return yaml.safe_load(render(__package__, "alertmanager.yml.jinja", routes=[*own, *default], rules=rules))


def routing_gaps(settings: Settings) -> list[str]:
    """Alerts that would reach nobody, and routes that no alert would take."""
    routes, default = settings.alerting.routes, settings.alerting.default
    owners = dict.fromkeys(model.owner for model in settings.models.values())
    unheard = [
        f"{severity} alerts of the owner{'s' * (len(names) > 1)} {listed(names)} reach nobody: "
        f"set alerting.default.{severity}"
        for severity, receiver in default
        if not receiver
        and (names := [repr(owner) for owner in owners if not getattr(routes.get(owner, Route()), severity)])
    ]
    unused = [owner for owner in routes if owner not in owners]
    return unheard + [f"alerting.routes has {owner!r}, which owns no model" for owner in unused]


def _matchers(**labels: str) -> list[str]:
    escapes = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
    return [f'{label}="{value.translate(escapes)}"' for label, value in labels.items()]
