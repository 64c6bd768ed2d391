"""The first layer: is anything wrong? Readable in thirty seconds."""

from grafana_foundation_sdk.builders import common, dashboard, stat, table
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as kinds

from consumer.outputs.view import LEVELS
from driftgauge.provision.links import DIAGNOSIS, HEALTH
from grafana import parts
from grafana.parts import agreed, line, now

_MODELS = 'model=~"$model"'
_LOOKS = {
    "ok": ("OK", "green"),
    "insufficient": ("No verdict", "gray"),
    "yellow": ("Yellow", "yellow"),
    "red": ("Red", "red"),
}
_ASPECTS = {
    "inputs": "Alerts on the model's features.",
    "score": "Alerts on its score and its prediction.",
    "performance": "Alerts on its measured or estimated performance.",
    "freshness": "Whether events arrive and are evaluated. Red also while no replica answers.",
}


def _lights(aspect: str) -> stat.Panel:
    # A model that is silent keeps its tile: one that vanished would leave only green ones.
    silent = LEVELS.index("red" if aspect == "freshness" else "insufficient")
    known = f"driftgauge:expected{{{_MODELS}}} or last_over_time(driftgauge_fresh{{{_MODELS}}}[1d])"
    lit = agreed("model", f'driftgauge_light{{{_MODELS}, aspect="{aspect}"}}')
    expression = f"{lit} or {silent} * group by (model) ({known})"
    panel = stat.Panel()
    parts.describe(panel, aspect.capitalize(), _ASPECTS[aspect], [now(expression, "{{model}}")], "none", 6)
    return (
        panel.height(7)
        .no_value(parts.NO_DATA)
        .thresholds(parts.steps("gray"))
        .mappings(parts.mapping({str(level): _LOOKS[status] for level, status in enumerate(LEVELS)}))
        .color_mode(styles.BigValueColorMode.BACKGROUND)
        .graph_mode(styles.BigValueGraphMode.NONE)
        .text_mode(styles.BigValueTextMode.VALUE_AND_NAME)
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
        .data_links([parts.link("Diagnose", DIAGNOSIS, "var-model=${__field.labels.model}")])
    )


def _listing(title: str, description: str, metric: str, *shown: str, **renamed: str) -> table.Panel:
    """A row for each series, red ones first. It leads to the feature and segment that it names."""
    rows = agreed(", ".join([*shown, *renamed]), f"driftgauge_{metric}{{{_MODELS}}}")
    coloured = [
        kinds.DynamicConfigValue(
            "mappings", parts.mapping({level: _LOOKS[level] for level in ("yellow", "red")})
        ),
        kinds.DynamicConfigValue("custom.cellOptions", {"type": "color-background"}),
    ]
    wide = [kinds.DynamicConfigValue("custom.width", 600), kinds.DynamicConfigValue("custom.wrapText", True)]
    subject = "&".join(
        f"var-{name}=${{__data.fields.{name}:percentencode}}" for name in ("model", "feature", "segment")
    )
    return (
        parts.grid(title, f"{description} One that has ended stays for up to five minutes.", now(rows))
        .no_value("None reported")
        .with_transformation(parts.columns(*shown, **renamed))
        .sort_by([common.TableSortByFieldState().display_name("severity")])
        .override_by_name("severity", coloured)
        .override_by_name("summary", wide)
        .data_links([parts.link("Diagnose", DIAGNOSIS, subject)])
    )


def build() -> dashboard.Dashboard:
    incidents = _listing(
        "Open incidents",
        "One for each cause. Red pages and yellow opens a ticket, unless a known event explains it.",
        "incident_info",
        *("severity", "model", "incident", "summary", "effect", "cause", "feature", "segment", "owner"),
        onset_text="onset",
        known_event="known event",
    )
    alerts = _listing(
        "Their alerts",
        "The evidence: what each detector found, for each feature and segment. Alerts notify nobody.",
        "alert_info",
        *("severity", "model", "incident", "summary", "feature", "segment", "detector", "id"),
    )
    worst = parts.chart(
        "Highest PSI",
        "Of any feature, for each window. A gap is too little data.",
        line(agreed("model, window", f'driftgauge_psi{{{_MODELS}, segment="all"}}'), "{{model}}, {{window}}"),
    )
    traffic = parts.chart(
        "Predictions counted",
        "By the wall clock, so a catch-up shows as a peak.",
        line(agreed("model", f"rate(driftgauge_events_total{{{_MODELS}}}[$__rate_interval])"), "{{model}}"),
        unit="cps",
    )
    result = parts.board(HEALTH, "1 Health", "Traffic lights and open incidents for every model.")
    result.with_variable(parts.variable("model", "driftgauge_fresh", several=True))
    return parts.add_rows(
        result, {"Now": [*map(_lights, _ASPECTS), incidents], "Evidence": [alerts, worst, traffic]}
    )
