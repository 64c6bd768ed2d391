"""Every metric that the service exports. Names and labels are public; docs/metrics.md is made from this."""

from typing import Literal, NamedTuple

from consumer.config.oncall import Lineage


class Metric(NamedTuple):
    name: str
    labels: tuple[str, ...]
    meaning: str
    kind: Literal["gauge", "counter"]


SECTIONS: dict[str, list[Metric]] = {}


def _add(section: str, name: str, labels: str, meaning: str) -> Metric:
    kind: Literal["gauge", "counter"] = "counter" if name.endswith("_total") else "gauge"
    metric = Metric(f"driftgauge_{name}", tuple(labels.split()), meaning, kind)
    SECTIONS.setdefault(section, []).append(metric)
    return metric


_ALERT = "model feature segment detector severity owner"
_FEATURE = "model feature window"

ALERT = _add("Alerts", "alert", _ALERT, "1 for each alert that the policy holds open.")
ALERT_INFO = _add(
    "Alerts",
    "alert_info",
    f"{_ALERT} id summary cause onset fired_at window versions reference_id",
    "1 for each alert, with its id and its text, which are fixed when it fires.",
)
MODEL_INFO = _add(
    "Alerts",
    "model_info",
    "model owner reference_id calibrated red_within red_action yellow_within yellow_action "
    + " ".join(Lineage.model_fields),
    "1 for each model, with its agreed responses and its lineage.",
)
LIGHT = _add(
    "Alerts",
    "light",
    "model aspect",
    "The light for inputs, score, performance or freshness: 0 ok, 1 too little data, 2 yellow, 3 red.",
)
ANNOTATION = _add(
    "Alerts",
    "annotation_timestamp_seconds",
    "model kind author text",
    "When each of the latest notes, model versions and changes of reference or settings was logged.",
)

PSI = _add(
    "Drift",
    "psi",
    "model feature segment window",
    "The population stability index against the reference. Absent while there is too little data.",
)
PSI_THRESHOLD = _add("Drift", "psi_threshold", f"{_FEATURE} severity", "The PSI threshold in force.")
CUSUM = _add("Drift", "cusum", "model feature segment", "CUSUM as a share of its threshold: 1 fires.")
STATUS = _add(
    "Drift",
    "feature_status",
    f"{_FEATURE} status",
    "1, with the window's status: ok, yellow, red or insufficient.",
)
WINDOW_EVENTS = _add("Drift", "window_events", "model window", "Events in the window.")
EXPECTED_EVENTS = _add(
    "Drift", "window_expected_events", "model window", "Events that a calibrated model expects in the window."
)
VERSION = _add("Drift", "version_info", "model version", "1 for each model version seen.")
FLAG_RATIO = _add("Drift", "flag_ratio", "model window", "The share of predictions that are positive.")
REFERENCE_FLAG_RATIO = _add("Drift", "reference_flag_ratio", "model", "That share in the reference.")
REFERENCE_MEAN = _add("Drift", "reference_mean", "model feature", "The feature's mean in the reference.")

OF_FEATURE_REPORT = {
    "ks": _add("Drift", "ks", _FEATURE, "The Kolmogorov-Smirnov distance."),
    "js": _add("Drift", "js", _FEATURE, "The Jensen-Shannon distance."),
    "wasserstein": _add("Drift", "wasserstein", _FEATURE, "The Wasserstein distance, in the feature's unit."),
    "chi2_p": _add("Drift", "chi2_p_value", _FEATURE, "The p-value of the chi-square test."),
    "mean": _add("Drift", "mean", _FEATURE, "The feature's mean."),
    "std": _add("Drift", "stddev", _FEATURE, "Its standard deviation."),
    "missing_rate": _add("Data quality", "missing_ratio", _FEATURE, "The share of values that are missing."),
    "invalid_rate": _add("Data quality", "invalid_ratio", _FEATURE, "The share that cannot be read."),
    "unseen_rate": _add("Data quality", "unseen_ratio", _FEATURE, "The share in categories that are new."),
    "out_of_range_rate": _add(
        "Data quality", "out_of_range_ratio", _FEATURE, "The share outside the reference's range."
    ),
}
OF_BIN_REPORT = {
    "reference": _add("Bins", "bin_reference_ratio", f"{_FEATURE} bin", "The bin's share of the reference."),
    "current": _add("Bins", "bin_current_ratio", f"{_FEATURE} bin", "The bin's share of the window."),
    "contribution": _add("Bins", "bin_psi", f"{_FEATURE} bin", "The bin's part of the feature's PSI."),
}

PERFORMANCE = _add(
    "Performance",
    "performance",
    "model window population segment measure",
    "A measure such as auc or estimated_auc, for the population live. The populations challenger, champion, "
    "holdout and treated, and segments, have only the measure that alerts watch.",
)
PERFORMANCE_BOUND = _add(
    "Performance", "performance_bound", "model window measure bound", "Its 95% interval: lower and upper."
)
REFERENCE_PERFORMANCE = _add(
    "Performance", "reference_performance", "model measure", "The measure on the reference."
)
LABEL_COVERAGE = _add(
    "Performance", "label_coverage_ratio", "model window", "The share of predictions that have a label."
)
LABEL_DELAY = _add(
    "Performance", "label_delay_seconds", "model window", "The mean time from a prediction to its label."
)
LABELS = _add("Performance", "labels", "model outcome", "Labels by what became of them.")
LABEL_SAMPLING = _add(
    "Performance", "label_sampling_ratio", "model", "The share of ids that are joined: under 1 past the cap."
)

FRESH = _add(
    "Service",
    "fresh",
    "model",
    "1 while the store answers and evaluation ran within a minute. At 0 the model's gauges are absent.",
)
DEPENDENCY_UP = _add(
    "Service",
    "dependency_up",
    "model dependency",
    "0 while this replica cannot use kafka, the store or the registry.",
)
EVENTS = _add("Service", "events_total", "model", "Events counted.")
REJECTED = _add("Service", "rejected_total", "model reason", "Messages rejected.")
LATE = _add("Service", "late_total", "model", "Events that arrived after their bucket had closed.")
FILTERED = _add("Service", "filtered_total", "model", "Messages that the where setting left out.")
LOST = _add("Service", "lost_offsets_total", "model", "Offsets that Kafka removed before they were read.")
LAG = _add("Service", "lag_messages", "model", "Offsets not yet read.")
HEARTBEAT = _add("Service", "heartbeat_timestamp_seconds", "model", "When evaluation last ran.")
LAST_EVENT = _add("Service", "last_event_timestamp_seconds", "model", "When an event was last counted.")
EVALUATED = _add(
    "Service", "evaluated_timestamp_seconds", "model", "The end of the last closed bucket, in event time."
)
STALLED = _add(
    "Service", "stalled", "model", "1 while events are counted but their timestamps close no bucket."
)
SILENCE = _add("Service", "silence_allowed_seconds", "model", "How long no traffic is still normal.")
