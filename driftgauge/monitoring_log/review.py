"""The review of thresholds: which never fire, and which are mostly judged noise."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from pydantic import BaseModel

from consumer.alerts.active import ActiveAlerts, needs_verdict
from consumer.alerts.ledger import opened_by
from consumer.state import in_force, monitoring_log
from consumer.state.alerts import Alert
from consumer.state.monitoring_log import IncidentRecord, Verdict
from consumer.store.interface import Store
from consumer.store.transaction import Transaction
from consumer.times import Instant
from driftgauge.monitoring_log.entries import LogFilter

_LEAST_NOISE_VERDICTS = 2


class FiringRecord(BaseModel):
    """Of one feature's alerts from one detector. Each has the latest verdict on its incident."""

    feature: str
    detector: str
    incidents: int
    """That these alerts belong to."""
    red: int
    yellow: int
    verdicts: dict[Verdict, int]
    unanswered: int
    mostly_noise: bool
    """By incidents, so that one verdict counts once."""


class IncidentTally(BaseModel):
    pages: int
    tickets: int
    expected: int
    verdicts: dict[Verdict, int]
    unanswered: int


class Review(BaseModel):
    since: Instant | None
    """The start of the period, or of the log."""
    incidents: IncidentTally
    fired: list[FiringRecord]
    """The noisiest first."""
    never_fired: list[str]


def review(store: Store, model: str, wanted: LogFilter) -> Review:
    """Of the alerts whose raising passes the filter. A verdict counts whenever it was given."""
    transaction = Transaction(store, model)
    spec = in_force.spec_in_force(transaction)
    watched = spec.layout.names if spec else []
    raised: dict[tuple[str, str], list[Alert]] = defaultdict(list)
    ActiveAlerts.read(transaction)  # Gives incidents to the alerts of format 1.
    cases: dict[str, IncidentRecord] = {}
    first = None
    for entry in monitoring_log.entries(transaction):
        first = first or max(entry.time, wanted.since or 0)
        if entry.alert and entry.kind == "raised" and wanted.admits(entry):
            cases[entry.alert.id] = case_of(transaction, entry.alert)
            raised[entry.alert.feature, entry.alert.detector].append(entry.alert)
    fired = [_record(*key, alerts, [cases[a.id] for a in alerts]) for key, alerts in raised.items()]
    fired.sort(key=lambda record: (record.mostly_noise, record.red + record.yellow), reverse=True)
    heard = {record.feature for record in fired}
    quiet = [name for name in watched if name not in heard and wanted.feature in (None, name)]
    return Review(since=first, incidents=_tally(cases.values()), fired=fired, never_fired=quiet)


def case_of(transaction: Transaction, alert: Alert) -> IncidentRecord:
    """An alert that format 1 had done with stands for an incident of its own."""
    record = monitoring_log.find_alert(transaction, alert.id)
    case = record and monitoring_log.find_incident(transaction, record.alert.incident)
    return case or IncidentRecord(incident=opened_by(alert), verdict=record.verdict if record else None)


def _tally(cases: Collection[IncidentRecord]) -> IncidentTally:
    distinct = {case.incident.id: case for case in cases}.values()
    kinds = Counter("expected" if case.incident.expected else case.incident.severity for case in distinct)
    return IncidentTally(
        pages=kinds["red"],
        tickets=kinds["yellow"],
        expected=kinds["expected"],
        verdicts=_verdicts(distinct),
        unanswered=_unanswered(distinct),
    )


def _record(
    feature: str, detector: str, alerts: Sequence[Alert], cases: Sequence[IncidentRecord]
) -> FiringRecord:
    severities, tally = Counter(alert.severity for alert in alerts), _tally(cases)
    noise = tally.verdicts.get("noise", 0)
    return FiringRecord(
        feature=feature,
        detector=detector,
        incidents=tally.pages + tally.tickets + tally.expected,
        red=severities["red"],
        yellow=severities["yellow"],
        verdicts=_verdicts(cases),
        unanswered=_unanswered(cases),
        mostly_noise=noise >= _LEAST_NOISE_VERDICTS and noise > sum(tally.verdicts.values()) / 2,
    )


def _verdicts(cases: Collection[IncidentRecord]) -> dict[Verdict, int]:
    return dict(Counter(case.verdict for case in cases if case.verdict).most_common())


def _unanswered(cases: Collection[IncidentRecord]) -> int:
    return sum(case.verdict is None and needs_verdict(case.incident) for case in cases)
