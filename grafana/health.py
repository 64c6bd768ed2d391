"""The first layer: is anything wrong? Readable in thirty seconds."""

from grafana_foundation_sdk.builders import common, dashboard, stat
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as kinds

from consumer.outputs.view import LEVELS
from driftgauge.provision.links import DIAGNOSIS, HEALTH
from grafana import listings, parts
from grafana.parts import agreed, line, now, select

_UNEXPECTED = select("incident", expected="false")
_ASPECTS = {
    "inputs": "Alerts on the model's features.",
    "score": "Alerts on its score and its prediction.",
    "performance": "Alerts on its measured or estimated performance.",
    "freshness": "Whether events arrive and are evaluated. Red also while no replica answers.",
}


def _lights(aspect: str) -> stat.Panel:
    # A model that is silent keeps its tile: one that vanished would leave only green ones.
    silent = LEVELS.index("red" if aspect == "freshness" else "insufficient")
    known = f"driftgauge:expected{{{parts.chosen('model')}}} or last_over_time({select('fresh')}[1d])"
    lit = agreed("model", select("light", aspect=aspect))
    expression = f"{lit} or {silent} * group by (model) ({known})"
    panel = stat.Panel()
    parts.describe(panel, aspect.capitalize(), _ASPECTS[aspect], [now(expression, "{{model}}")], "none", 6)
    return (
        panel.height(7)
        .no_value(parts.NO_DATA)
        .thresholds(parts.steps("gray"))
        .mappings(parts.mapping({str(level): listings.LOOKS[status] for level, status in enumerate(LEVELS)}))
        .color_mode(styles.BigValueColorMode.BACKGROUND)
        .graph_mode(styles.BigValueGraphMode.NONE)
        .text_mode(styles.BigValueTextMode.VALUE_AND_NAME)
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
        .data_links([parts.link("Diagnose", DIAGNOSIS, "var-model=${__field.labels.model:percentencode}")])
    )


def build() -> dashboard.Dashboard:
    worst = parts.chart(
        "Highest PSI",
        "Of any feature, for each window. A gap is too little data.",
        line(agreed("model, window", select("psi", segment="all")), "{{model}}, {{window}}"),
    )
    traffic = parts.chart(
        "Predictions counted",
        "By the wall clock, so a catch-up shows as a peak.",
        line(agreed("model", f"rate({select('events_total')}[$__rate_interval])"), "{{model}}"),
        unit="cps",
    )
    course = parts.chart(
        "Incidents over time",
        "How many were open, without those that a known event explains.",
        line(
            f"count by (severity) ({agreed('model, incident, severity', _UNEXPECTED)}) "
            f'or label_replace(0 * max({select("fresh")} == 1), "severity", "red", "", "")',
            "{{severity}}",
        ),
        width=24,
    )
    for severity in ("yellow", "red"):
        course.override_by_name(
            severity, [kinds.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": severity})]
        )
    result = parts.board(HEALTH, "Traffic lights and open incidents for every model.", {})
    result.with_variable(parts.variable("model", "driftgauge_fresh", several=True))
    return parts.add_rows(
        result,
        {
            "Now": [*map(_lights, _ASPECTS), listings.incidents()],
            "Evidence": [listings.alerts(), course.min(0).decimals(0), worst, traffic],
        },
    )
