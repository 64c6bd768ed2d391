"""The third layer: one feature bin by bin, and the service itself."""

from grafana_foundation_sdk.builders import barchart, dashboard
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as kinds

from consumer.outputs.metrics import MOST_BINS
from driftgauge.provision.links import DIAGNOSIS, FORENSICS, PanelId
from grafana import parts
from grafana.parts import Panel, agreed, chart, dashed, line, now, select

_WHICH = (
    f"Of the feature's shortest window that has enough data. A model exports {MOST_BINS} bins, those of the "
    "most drifted features; driftgauge's own page has them all."
)


def _of_feature(metric: str) -> str:
    return select(metric, "model feature")


def _bars(title: str, unit: str, **metrics: str) -> barchart.Panel:
    expression = " or ".join(
        f'label_replace({agreed("bin", _of_feature(metric))}, "series", "{name}", "", "")'
        for name, metric in metrics.items()
    )
    panel = barchart.Panel().no_value(parts.NO_DATA).legend(parts.legend())
    parts.describe(panel, title, _WHICH, [now(expression)], unit, 12)
    in_order = kinds.DataTransformerConfig("sortBy", options={"sort": [{"field": "bin"}]})
    panel.with_transformation(in_order).with_transformation(parts.matrix("bin", "series"))
    return panel.orientation(styles.VizOrientation.HORIZONTAL).height(11)


def _feature() -> list[Panel]:
    def by(labels: str, metric: str) -> str:
        return agreed(labels, _of_feature(metric))

    mean = chart(
        "Mean",
        "Of a numeric feature, for each window.",
        line(by("window", "mean"), "{{window}}"),
        line(by("", "reference_mean"), "reference"),
        width=6,
    )
    return [
        _bars(
            "Reference against current",
            "percentunit",
            reference="bin_reference_ratio",
            current="bin_current_ratio",
        ),
        _bars("Each bin's part of PSI", "none", PSI="bin_psi"),
        chart(
            "Share of each bin", _WHICH, line(by("bin", "bin_current_ratio"), "{{bin}}"), unit="percentunit"
        ),
        dashed(mean, "B", "gray"),
        chart(
            "Standard deviation",
            "Of a numeric feature, for each window.",
            line(by("window", "stddev"), "{{window}}"),
            width=6,
        ),
    ]


def _service() -> list[Panel]:
    def rate(counter: str, by: str = "") -> str:
        return agreed(by, f"rate({select(counter)}[$__rate_interval])")

    def age(metric: str) -> str:
        return f"time() - {agreed('', select(f'{metric}_timestamp_seconds'))}"

    rejected = rate("rejected_total", "reason")
    return [
        chart(
            "Replicas and dependencies",
            "How many replicas evaluate the model, and how many can use each dependency.",
            line(f"sum({select('fresh')}) or vector(0)", "evaluating"),
            line(f"sum by (dependency) ({select('dependency_up')})", "{{dependency}}"),
            width=8,
        ).id(PanelId.SERVICE).min(0).decimals(0),
        chart(
            "Time since",
            "The last evaluation, and the last event that was counted.",
            line(age("heartbeat"), "evaluation"),
            line(age("last_event"), "event"),
            unit="s",
            width=8,
        ),
        chart(
            "Lag and lost offsets",
            "Messages not yet read, and all that Kafka has removed unread.",
            line(agreed("", select("lag_messages")), "unread"),
            line(agreed("", select("lost_offsets_total")), "lost"),
            unit="short",
            width=8,
        ).id(PanelId.LAG).min(0),
        chart(
            "Messages",
            "Late events are among those counted.",
            line(rate("events_total"), "counted"),
            line(rate("late_total"), "late"),
            line(rate("filtered_total"), "filtered out"),
            unit="cps",
            width=8,
        ),
        chart(
            "Rejected messages",
            "By reason. `driftgauge status` lists the offsets of the latest.",
            line(f'{rejected} > 0 or label_replace(sum({rejected}), "reason", "all", "", "")', "{{reason}}"),
            unit="cps",
            width=8,
        ).id(PanelId.REJECTED).min(0),
        chart(
            "Labels",
            "By what became of them.",
            line(agreed("outcome", select("labels")), "{{outcome}}"),
            unit="short",
            width=8,
        ),
    ]  # fmt: skip


def build() -> dashboard.Dashboard:
    result = parts.model_board(
        FORENSICS, "One feature bin by bin, and the service itself.", {DIAGNOSIS: "model feature"}
    )
    result.with_variable(parts.variable("feature", select("feature_status")))
    return parts.add_rows(result, {"$feature": _feature(), "The service": _service()})
