"""The second layer: what moved, where, and does it matter?"""

from grafana_foundation_sdk.builders import dashboard, prometheus, timeseries
from grafana_foundation_sdk.models import dashboard as kinds

from driftgauge.provision.links import DIAGNOSIS, FORENSICS, PanelId
from grafana import listings, parts
from grafana.parts import Panel, agreed, chart, dashed, line, now, select

_FEATURES = "model feature window"
_MEASURED = "model period measure"
_MOST_LINES = 10


def _highest(metric: str, variables: str, by: str, legend: str) -> prometheus.Dataquery:
    """The lines that peak highest in the time range. A plain topk would change its mind at each step."""
    series = select(metric, variables)
    peaks = agreed(by, f"max_over_time({series}[$__range] @ end())")
    return line(f"{agreed(by, series)} and topk({_MOST_LINES}, {peaks})", legend)


def _by_feature(title: str, description: str, metric: str, unit: str = "none") -> timeseries.Panel:
    return chart(
        title, description, _highest(metric, _FEATURES, "feature", "{{feature}}"), unit=unit, width=6
    )


def _drift() -> list[Panel]:
    slices = "feature, segment", "{{feature}}, {{segment}}"
    to_bins = parts.link(
        "Bins", FORENSICS, "${model:queryparam}", "var-feature=${__field.labels.feature:percentencode}"
    )
    psi = chart(
        "PSI over $window",
        f"The {_MOST_LINES} highest of the chosen features. A gap is too little data. Dashed: the lowest "
        "thresholds in force among them, so choose one feature to see its own.",
        _highest("psi", f"{_FEATURES} segment", *slices),
        *(
            line(f"min({select('psi_threshold', _FEATURES, severity=s)})", f"{s} at")
            for s in ("yellow", "red")
        ),
    )
    cusum = chart(
        "CUSUM",
        "A small shift that lasts adds up here. It fires at 1.",
        _highest("cusum", "model feature segment", *slices),
        line("vector(1)", "fires at"),
    )
    by_segment = parts.grid(
        "PSI over $window, by feature and segment",
        "Each slice against its own slice of the reference. Shaded from 0.10 and from 0.25. A small "
        "slice's own thresholds may be higher, so shading is no alert.",
        now(agreed("feature, segment", select("psi", _FEATURES))),
    )
    by_segment.with_transformation(parts.matrix("feature", "segment")).decimals(3).no_value("too few")
    by_segment.thresholds(parts.steps("transparent", (0.1, "light-blue"), (0.25, "dark-blue")))
    by_segment.override_by_field_type(
        "number", [kinds.DynamicConfigValue("custom.cellOptions", {"type": "color-background"})]
    )
    return [
        dashed(dashed(psi, "B", "yellow"), "C", "red").id(PanelId.PSI).min(0).data_links([to_bins]),
        dashed(cusum, "B", "red").id(PanelId.CUSUM).min(0).data_links([to_bins]),
        by_segment,
    ]


def _tests() -> list[Panel]:
    p_value = f"bottomk({_MOST_LINES}, {agreed('feature', select('chi2_p_value', _FEATURES))})"
    return [
        _by_feature("Kolmogorov-Smirnov", "The largest gap between the two distribution functions.", "ks"),
        _by_feature("Jensen-Shannon", "From 0 to 1, for any kind of feature.", "js"),
        _by_feature("Wasserstein", "How far values moved, in each feature's own unit.", "wasserstein"),
        chart(
            "Chi-square p-value",
            "With many events, tiny shifts give tiny values.",
            line(p_value, "{{feature}}"),
            width=6,
        ),
    ]


def _quality() -> list[Panel]:
    meanings = {
        "Missing": "Absent or null.",
        "Invalid": "Present, but not of the feature's kind.",
        "Unseen": "In categories that the reference lacks.",
        "Out of range": "Beyond the reference's lowest or highest value.",
    }
    return [
        _by_feature(title, meaning, f"{title.lower().replace(' ', '_')}_ratio", "percentunit").min(0)
        for title, meaning in meanings.items()
    ]


def _contracts() -> list[Panel]:
    def of(metric: str, by: str) -> str:
        return agreed(by, select(metric, f"{_FEATURES} segment"))

    violations = of("contract_violations", "feature, segment, kind")
    share = chart(
        "Violations of contracts in $window",
        "The share of events that broke a column's contract. Dashed: the share that may.",
        line(
            f"sum by (feature, segment) ({violations}) / {of('contract_events', 'feature, segment')}",
            "{{feature}}, {{segment}}",
        ),
        line(agreed("feature", select("contract_tolerance_ratio", "model feature")), "{{feature}} allows"),
        unit="percentunit",
    )
    ways = chart(
        "How they were broken",
        "Events in the window, by the way in which they broke it.",
        line(f"{violations} > 0", "{{feature}}, {{segment}}: {{kind}}"),
        unit="short",
    )
    return [
        dashed(share, "B", "red").id(PanelId.CONTRACTS).min(0).no_value("No contracts"),
        ways.min(0).no_value("None"),
    ]


def _volume() -> list[Panel]:
    events = chart(
        "Events in $window",
        "Dashed: what a calibrated model expects at this time of the week.",
        line(agreed("", select("window_events", "model window")), "events"),
        line(agreed("", select("window_expected_events", "model window")), "expected"),
        unit="short",
    )
    flagged = chart(
        "Flag rate",
        "The share of predictions that are positive.",
        line(agreed("", select("flag_ratio", "model window")), "current"),
        line(agreed("", select("reference_flag_ratio")), "reference"),
        unit="percentunit",
    )
    return [dashed(events, "B", "gray").id(PanelId.TRAFFIC).min(0), dashed(flagged, "B", "gray").min(0)]


def _with_band(panel: timeseries.Panel) -> timeseries.Panel:
    """The second query gives the lines `lower` and `upper`."""
    band = [
        kinds.DynamicConfigValue("custom.lineWidth", 0),
        kinds.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": "gray"}),
    ]
    fill = [
        kinds.DynamicConfigValue("custom.fillBelowTo", "lower"),
        kinds.DynamicConfigValue("custom.fillOpacity", 20),
    ]
    return panel.override_by_query("B", band).override_by_name("upper", fill)


def _performance() -> list[Panel]:
    def of(prefix: str) -> str:
        measure = parts.chosen("measure", prefix)
        return select("performance", "model period", measure, population="live", segment="all")

    bounds = select("performance_bound", _MEASURED)
    measured = chart(
        "$measure, with its 95% interval",
        "Of the predictions made in the last $period. The estimate needs no labels, and cannot see a "
        "change in how inputs relate to outcomes.",
        line(agreed("", of("")), "measured"),
        line(agreed("bound", bounds), "{{bound}}"),
        line(agreed("", select("reference_performance", "model measure")), "reference"),
        line(agreed("", of("estimated_")), "estimated"),
    )
    rivals = select("performance", _MEASURED, segment="all")
    slices = select("performance", _MEASURED, population="live")
    sides = {
        "measured": select("performance", "model period", population="live", segment="all"),
        "reference": select("reference_performance"),
    }
    versions = chart(
        "$measure by version",
        "Of each version that has a reference of its own, beside all the others. Dashed: on its reference.",
        line(agreed("version", select("version_performance", _MEASURED)), "{{version}}"),
        line(
            agreed("version", select("version_reference_performance", "model measure")),
            "reference of {{version}}",
        ),
        line(agreed("", of("")), "other versions"),
    )
    return [
        dashed(_with_band(measured), "C", "gray").id(PanelId.PERFORMANCE),
        chart(
            "$measure of the challenger",
            "The champion is the live model on just the rows that the challenger scored. These, and the "
            "holdout, have only the measure that alerts watch.",
            line(agreed("population", rivals), "{{population}}"),
        ),
        chart(
            "$measure by segment",
            "Segments have only the measure that alerts watch.",
            line(agreed("segment", slices), "{{segment}}"),
        ).id(PanelId.SEGMENTS),
        dashed(versions, "B", "gray").id(PanelId.VERSIONS),
        chart(
            "Predictions that have a label",
            "Performance is only as telling as this is high.",
            line(agreed("window", select("label_coverage_ratio")), "{{window}}"),
            unit="percentunit",
        )
        .id(PanelId.COVERAGE)
        .min(0),
        parts.grid(
            "Every measure over $period",
            "Beside the reference. A measure that the model does not have is left out.",
            now(
                " or ".join(
                    f'label_replace({agreed("measure", series)}, "of", "{name}", "", "")'
                    for name, series in sides.items()
                )
            ),
        )
        .with_transformation(parts.matrix("measure", "of"))
        .no_value("–")
        .span(12),
    ]


def _cost() -> list[Panel]:
    def of(metric: str, figure: str, by: str = "", **fixed: str) -> str:
        return agreed(by, select(metric, "model period", figure=figure, **fixed))

    excess = chart(
        "Excess loss over $period, with its 95% interval",
        "What errors cost beyond the reference's rate, in the unit of the settings. The estimate is of all "
        "predictions and needs no labels; the rest is of those that have a label.",
        line(of("cost", "excess", segment="all"), "measured"),
        line(of("cost_bound", "excess", "bound", segment="all"), "{{bound}}"),
        line(of("cost", "estimated_excess", segment="all"), "estimated"),
        unit="short",
    )
    by_segment = chart(
        "Loss over $period, by segment",
        "What the errors among the labelled predictions cost.",
        line(of("cost", "loss", "segment"), "{{segment}}"),
        unit="short",
    )
    of_incidents = parts.grid(
        "Cost of the open incidents",
        "So far, of the predictions made since each one's onset. That loss need not be the incident's doing.",
        now(agreed("incident, figure", select("incident_cost"))),
        unit="short",
    )
    of_incidents.with_transformation(parts.matrix("incident", "figure")).height(5)
    panels: list[Panel] = [_with_band(excess), by_segment.min(0), of_incidents]
    return [panel.no_value("No costs are known") for panel in panels]


def _any_of(*metrics: str, but: str = "") -> str:
    matchers = [f'__name__=~"driftgauge_({"|".join(metrics)})"', parts.chosen("model"), but]
    return f"{{{', '.join(filter(None, matchers))}}}"


def build() -> dashboard.Dashboard:
    result = parts.model_board(
        DIAGNOSIS, "Drift, data quality and performance of one model.", {FORENSICS: "model"}
    )
    result.with_variable(parts.variable("window", select("window_events")))
    result.with_variable(
        parts.variable("feature", _any_of("feature_status", "psi", "contract_events"), several=True)
    )
    result.with_variable(parts.variable("segment", _any_of("cusum", "psi", "contract_events"), first="all"))
    result.with_variable(parts.variable("period", _any_of("performance", "version_performance")))
    measures = _any_of("performance", "version_performance", but='measure!~"estimated_.*"')
    result.with_variable(parts.variable("measure", measures, first="auc"))
    return parts.add_rows(
        result,
        {
            "Incidents": [listings.incidents().height(5)],
            "Drift": _drift(),
            "Other tests": _tests(),
            "Data quality": _quality(),
            "Contracts": _contracts(),
            "Volume and decisions": _volume(),
            "Performance": _performance(),
            "Cost": _cost(),
        },
    )
