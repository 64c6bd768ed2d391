"""Every metric that the service exports. Names and labels are public; docs/metrics.md is made from this."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from consumer.config.oncall import Lineage


class Metric(NamedTuple):
    name: str
    labels: tuple[str, ...]
    meaning: str
    kind: Literal["gauge", "counter"]


SECTIONS: dict[str, list[Metric]] = {}


def _section(title: str) -> Callable[[str, str, str], Metric]:
    def add(name: str, labels: str, meaning: str) -> Metric:
        kind: Literal["gauge", "counter"] = "counter" if name.endswith("_total") else "gauge"
        SECTIONS.setdefault(title, []).append(
            Metric(f"driftgauge_{name}", tuple(labels.split()), meaning, kind)
        )
        return SECTIONS[title][-1]

    return add


_alerts, _drift, _quality, _bins = map(_section, ["Incidents and alerts", "Drift", "Data quality", "Bins"])
_performance, _service = map(_section, ["Performance", "Service"])
_INCIDENT = "model incident severity owner expected"
_ALERT = "model feature segment detector severity owner"
_FEATURE = "model feature window"
_CONTEXT = "window versions reference_id own_reference chart_window chart_measure"

INCIDENT = _alerts(
    "incident",
    _INCIDENT,
    "1 for each open incident. The rules notify on it, unless a known event makes `expected` `true`.",
)
INCIDENT_INFO = _alerts(
    "incident_info",
    f"{_INCIDENT} summary effect cause feature segment detector known_event "
    f"onset onset_text fired_at_text resolved_at_text {_CONTEXT}",
    "1 for each incident, with its headline and effect, which may change. "
    "`onset` is in ISO 8601, and the times as text are in the model's time zone. "
    "`chart_window` and `chart_measure` are what a link to a dashboard chooses.",
)
ALERT = _alerts("alert", _ALERT, "1 for each open alert. Alerts are the evidence of incidents.")
ALERT_INFO = _alerts(
    "alert_info",
    f"{_ALERT} id summary cause onset fired_at {_CONTEXT} incident",
    "1 for each alert, with its id, its text and its incident, which are fixed when it fires.",
)
MODEL_INFO = _alerts(
    "model_info",
    "model owner reference_id calibrated red_within red_action yellow_within yellow_action "
    + " ".join(Lineage.model_fields),
    "1 for each model, with its agreed responses and its lineage.",
)
LIGHT = _alerts(
    "light",
    "model aspect",
    "The light for inputs, score, performance or freshness: 0 ok, 1 too little data, 2 yellow, 3 red.",
)
ANNOTATION = _alerts(
    "annotation_timestamp_seconds",
    "model kind author text",
    "When each of the latest notes, model versions and changes of reference or settings was logged.",
)

PSI = _drift(
    "psi",
    "model feature segment window",
    "The population stability index against the reference. Absent while there is too little data.",
)
PSI_THRESHOLD = _drift("psi_threshold", f"{_FEATURE} severity", "The PSI threshold in force.")
CUSUM = _drift("cusum", "model feature segment", "CUSUM as a share of its threshold: 1 fires.")
STATUS = _drift(
    "feature_status", f"{_FEATURE} status", "1, with the window's status: ok, yellow, red or insufficient."
)
WINDOW_EVENTS = _drift("window_events", "model window", "Events in the window.")
EXPECTED_EVENTS = _drift(
    "window_expected_events", "model window", "Events that a calibrated model expects in the window."
)
VERSION = _drift("version_info", "model version", "1 for each model version seen.")
VERSION_REFERENCE = _drift(
    "version_reference_info",
    "model version reference_id",
    "1 for each version that has a reference of its own. Its PSI and CUSUM are those of its segment.",
)
FLAG_RATIO = _drift("flag_ratio", "model window", "The share of predictions that are positive.")
REFERENCE_FLAG_RATIO = _drift("reference_flag_ratio", "model", "That share in the reference.")
REFERENCE_MEAN = _drift("reference_mean", "model feature", "The feature's mean in the reference.")

OF_FEATURE_REPORT = {
    "ks": _drift("ks", _FEATURE, "The Kolmogorov-Smirnov distance."),
    "js": _drift("js", _FEATURE, "The Jensen-Shannon distance."),
    "wasserstein": _drift("wasserstein", _FEATURE, "The Wasserstein distance, in the feature's unit."),
    "chi2_p": _drift("chi2_p_value", _FEATURE, "The p-value of the chi-square test."),
    "mean": _drift("mean", _FEATURE, "The feature's mean."),
    "std": _drift("stddev", _FEATURE, "Its standard deviation."),
    "missing_rate": _quality("missing_ratio", _FEATURE, "The share of values that are missing."),
    "invalid_rate": _quality("invalid_ratio", _FEATURE, "The share that cannot be read."),
    "unseen_rate": _quality("unseen_ratio", _FEATURE, "The share in categories that are new."),
    "out_of_range_rate": _quality("out_of_range_ratio", _FEATURE, "The share outside the reference's range."),
}
CONTRACT_VIOLATIONS = _quality(
    "contract_violations",
    "model feature segment window kind",
    "Events in the window that broke the column's contract: missing, invalid, below, above or not_allowed.",
)
CONTRACT_EVENTS = _quality("contract_events", "model feature segment window", "Events that were held to it.")
CONTRACT_TOLERANCE = _quality("contract_tolerance_ratio", "model feature", "The share that may break it.")
OF_BIN_REPORT = {
    "reference": _bins("bin_reference_ratio", f"{_FEATURE} bin", "The bin's share of the reference."),
    "current": _bins("bin_current_ratio", f"{_FEATURE} bin", "The bin's share of the window."),
    "contribution": _bins("bin_psi", f"{_FEATURE} bin", "The bin's part of the feature's PSI."),
}

PERFORMANCE = _performance(
    "performance",
    "model window population segment measure",
    "A measure such as auc or estimated_auc, for the population live. The populations challenger, champion, "
    "holdout and treated, and segments, have only the measure that alerts watch.",
)
PERFORMANCE_BOUND = _performance(
    "performance_bound", "model window measure bound", "Its 95% interval: lower and upper."
)
REFERENCE_PERFORMANCE = _performance(
    "reference_performance", "model measure", "The measure on the reference."
)
VERSION_PERFORMANCE = _performance(
    "version_performance",
    "model version window measure",
    "A measure for a version that has a reference of its own. The other metrics leave its predictions out.",
)
VERSION_REFERENCE_PERFORMANCE = _performance(
    "version_reference_performance", "model version measure", "The measure on that version's reference."
)
COST = _performance(
    "cost",
    "model window segment figure",
    "In the unit of the settings: loss, loss_per_case, reference_loss and excess on the labelled cases; "
    "estimated_loss and estimated_excess on all, from their scores.",
)
COST_BOUND = _performance(
    "cost_bound", "model window segment figure bound", "The 95% interval of loss and excess: lower and upper."
)
INCIDENT_COST = _performance(
    "incident_cost",
    "model incident unit figure",
    "The same figures, so far, for an open incident's predictions.",
)
UNUSABLE = _performance(
    "labels_left_out", "model window lacking", "Labels in the window that lack a usable amount or weight."
)
LABEL_COVERAGE = _performance(
    "label_coverage_ratio", "model window", "The share of predictions that have a label."
)
LABEL_DELAY = _performance(
    "label_delay_seconds", "model window", "The mean time from a prediction to its label."
)
LABELS = _performance("labels", "model outcome", "Labels by what became of them.")
LABEL_SAMPLING = _performance(
    "label_sampling_ratio", "model", "The share of ids that are joined: under 1 past the cap."
)

FRESH = _service(
    "fresh",
    "model",
    "1 while the store answers and evaluation ran within a minute. At 0 the model's gauges are absent.",
)
DEPENDENCY_UP = _service(
    "dependency_up",
    "model dependency",
    "0 while this replica cannot use kafka, the store, the registry or the reference for this model.",
)
EVENTS = _service("events_total", "model", "Events counted.")
VERSION_EVENTS = _service(
    "version_events_total", "model version", "Those of them in a version that has a reference of its own."
)
REJECTED = _service("rejected_total", "model reason", "Messages rejected.")
LATE = _service("late_total", "model", "Events that arrived after their bucket had closed.")
FILTERED = _service("filtered_total", "model", "Messages that the where setting left out.")
LOST = _service("lost_offsets_total", "model", "Offsets that Kafka removed before they were read.")
LAG = _service(
    "lag_messages", "model", "Offsets not yet read, with those that an open transaction holds back."
)
HEARTBEAT = _service("heartbeat_timestamp_seconds", "model", "When evaluation last ran.")
LAST_EVENT = _service("last_event_timestamp_seconds", "model", "When an event was last counted.")
EVALUATED = _service(
    "evaluated_timestamp_seconds", "model", "The end of the last closed bucket, in event time."
)
STALLED = _service("stalled", "model", "1 while events are counted but their timestamps close no bucket.")
CLOCK_SKEW = _service(
    "clock_skew_seconds",
    "model",
    "How far a minority's timestamps are ahead of the rest. Negative if behind.",
)
DISAGREEING = _service(
    "replicas_disagreeing",
    "model",
    "Replicas whose settings are not in force, or that share the group with a stranger.",
)
SILENCE = _service("silence_allowed_seconds", "model", "How long no traffic is still normal.")
