"""One report of a model and its parts."""

from collections.abc import Mapping, Sequence

from consumer.alerts.evaluator import VERSIONS
from consumer.config.spec import ModelSpec
from consumer.outputs.reports.incidents import incident_reports
from consumer.outputs.reports.model import ModelReport, VersionReport
from consumer.outputs.reports.twins import Twins
from consumer.state import in_force
from consumer.state.monitoring_log import LogEntry
from consumer.store.transaction import Transaction
from sketches.versions import by_name

_OWN_LABELS = ("joined", "corrected", "duplicate")
"""To a part, every other version's label is one without a prediction."""


def with_parts(
    transaction: Transaction,
    spec: ModelSpec,
    whole: ModelReport,
    parts: Mapping[str, ModelReport],
    entries: Sequence[LogEntry],
) -> ModelReport:
    """The totals are the model's as they stand. `entries` tell of the incidents that ended lately."""
    reports = [whole, *parts.values()]
    open_now = [incident for report in reports for incident in report.incidents]
    twins = Twins([*(entry.incident for entry in entries if entry.incident), *open_now], spec.settings)
    known = {incident.id for incident in open_now}
    ended = [id_ for incident in open_now for id_ in twins.group(incident.id) if id_ not in known]
    serving = [report for version, report in parts.items() if version in spec.parts]
    changes = {
        "by_version": {v: _version_report(parts[v], v not in spec.parts) for v in by_name(parts)},
        "versions": by_name({version for report in reports for version in report.versions}),
        "incidents": twins.stories([*open_now, *incident_reports(transaction, ended, spec)]),
        "alerts": twins.evidence(alert for report in reports for alert in report.alerts),
        "expected_incidents": set[str]().union(*(report.expected_incidents for report in reports)),
        "exported_incidents": twins.told(i for report in reports for i in report.exported_incidents),
        "exported_alerts": twins.evidence(alert for report in reports for alert in report.exported_alerts),
        # A part that is stuck must not hide behind its model.
        "heartbeat": whole.heartbeat and min(own.heartbeat for own in (whole, *serving) if own.heartbeat),
        "lag": max((own.lag for own in (whole, *serving) if own.lag is not None), default=None),
        "catching_up": any(own.catching_up for own in (whole, *serving)),
    }
    return whole.model_copy(update=changes)


def strangers(transaction: Transaction, spec: ModelSpec, serving: Sequence[str]) -> list[str]:
    """Of the versions that share a reference, those that it is not for.

    It is taken to be for the one that it was adopted from, or else for the one that was seen first.
    """
    if len(serving) < 2:
        return []
    adopted = (
        version
        for version, own in in_force.require(transaction).retired.items()
        if in_force.read_reference(transaction, own.reference_id).baseline_id == spec.reference.baseline_id
    )
    seen = transaction.load(VERSIONS, list[str]) or []
    usual = next(version for version in (*adopted, *seen, *serving) if version in serving)
    return [version for version in serving if version != usual]


def _version_report(part: ModelReport, is_retired: bool) -> VersionReport:
    labels = part.labels
    windows = {name: own.model_copy(update={"expected_events": None}) for name, own in part.windows.items()}
    if labels:
        totals = {name: count for name, count in labels.totals.items() if name in _OWN_LABELS}
        labels = labels.model_copy(update={"totals": totals})
    return VersionReport(
        reference_id=part.reference_id,
        calibrated=part.calibrated,
        retired=is_retired,
        events=part.events,
        outputs=part.outputs,
        windows={} if is_retired else windows,
        cusum={} if is_retired else part.cusum,
        labels=labels,
    )
