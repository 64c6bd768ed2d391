"""Tables of incidents and alerts. Each row leads to the diagnosis of what it names."""

import re

from grafana_foundation_sdk.builders import common, table
from grafana_foundation_sdk.models import dashboard as kinds

from consumer.state.alerts import WHOLE_MODEL
from driftgauge.provision.links import DIAGNOSIS, OF_A_CONTRACT
from grafana import parts
from grafana.parts import agreed, now, select

LOOKS = {
    "ok": ("OK", "green"),
    "insufficient": ("No verdict", "gray"),
    "yellow": ("Yellow", "yellow"),
    "red": ("Red", "red"),
}
_FOR_THE_LINK = [
    ("to_feature", "feature", "(.*)", "$1"),
    ("to_feature", "feature", re.escape(WHOLE_MODEL), "All"),
    ("to_feature", "feature", OF_A_CONTRACT, "$1"),
    ("to_segment", "segment", "(.*)", "$1"),
    ("to_segment", "slice", ".+;([^,]*).*", "$1"),  # A version's own slices are not exported.
    ("to_chart", "chart", "(.+);", "&var-window=$1"),
    ("to_chart", "chart", "(.+);(.+)", "&var-period=$1&var-measure=$2"),
]
"""A label, the one that it is made from, a pattern and its replacement. A link itself has no conditions."""
_HIDDEN = tuple(dict.fromkeys(name for name, *_ in _FOR_THE_LINK))


def incidents() -> table.Panel:
    return _listing(
        "Open incidents",
        "One for each cause. Red pages and yellow opens a ticket, unless a known event explains it.",
        "incident_info",
        *("severity", "model", "incident", "summary", "effect", "cause", "feature", "segment", "owner"),
        onset_text="onset",
        known_event="known event",
    )


def alerts() -> table.Panel:
    return _listing(
        "Their alerts",
        "The evidence: what each detector found, for each feature and segment. Alerts notify nobody.",
        "alert_info",
        *("severity", "model", "incident", "summary", "feature", "segment", "detector", "id"),
    )


def _with_destination(series: str) -> str:
    series = f'label_join({series}, "chart", ";", "chart_window", "chart_measure")'
    series = f'label_join({series}, "slice", ";", "own_reference", "segment")'
    for name, source, pattern, replacement in _FOR_THE_LINK:
        series = f'label_replace({series}, "{name}", "{replacement}", "{source}", `{pattern}`)'
    return series


def _listing(title: str, description: str, metric: str, *shown: str, **renamed: str) -> table.Panel:
    """A row for each series, red ones first."""
    rows = agreed(", ".join([*shown, *renamed, *_HIDDEN]), _with_destination(select(metric)))
    coloured = [
        kinds.DynamicConfigValue(
            "mappings", parts.mapping({level: LOOKS[level] for level in ("yellow", "red")})
        ),
        kinds.DynamicConfigValue("custom.cellOptions", {"type": "color-background"}),
    ]
    wide = [kinds.DynamicConfigValue("custom.width", 600), kinds.DynamicConfigValue("custom.wrapText", True)]
    # Newer Grafanas know the second name, and older ones the first.
    hidden = [kinds.DynamicConfigValue(name, True) for name in ("custom.hidden", "custom.hideFrom.viz")]
    subject = "&".join(
        f"var-{name.removeprefix('to_')}=${{__data.fields.{name}:percentencode}}"
        for name in ("model", "to_feature", "to_segment")
    )
    return (
        parts.grid(title, f"{description} One that has ended stays for up to five minutes.", now(rows))
        .no_value("None reported")
        .with_transformation(parts.columns(*shown, **renamed))
        .sort_by([common.TableSortByFieldState().display_name("severity")])
        .override_by_name("severity", coloured)
        .override_by_name("summary", wide)
        .override_by_regexp("^to_.*", hidden)
        .data_links([parts.link("Diagnose", DIAGNOSIS, subject + "${__data.fields.to_chart:raw}")])
    )
