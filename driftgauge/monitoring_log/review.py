"""The review of thresholds: which never fire, and which are mostly judged noise."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from pydantic import BaseModel

from consumer.state import in_force, monitoring_log
from consumer.state.alerts import Alert
from consumer.state.monitoring_log import Verdict
from consumer.store.interface import Store
from consumer.store.transaction import Transaction
from consumer.times import Instant
from driftgauge.monitoring_log.entries import LogFilter

_LEAST_NOISE_VERDICTS = 2


class FiringRecord(BaseModel):
    """Of one feature's alerts from one detector. The latest verdict on each alert counts."""

    feature: str
    detector: str
    red: int
    yellow: int
    verdicts: dict[Verdict, int]
    unanswered: int
    mostly_noise: bool


class Review(BaseModel):
    since: Instant | None
    """The start of the period, or of the log."""
    fired: list[FiringRecord]
    """The noisiest first."""
    never_fired: list[str]


def review(store: Store, model: str, wanted: LogFilter) -> Review:
    """Of the alerts whose raising passes the filter. A verdict counts whenever it was given."""
    transaction = Transaction(store, model)
    spec = in_force.spec_in_force(transaction)
    watched = spec.layout.names if spec else []
    raised: dict[tuple[str, str], list[Alert]] = defaultdict(list)
    verdicts: dict[str, Verdict] = {}
    first = None
    for entry in monitoring_log.entries(transaction):
        first = first or max(entry.time, wanted.since or 0)
        if entry.alert and entry.verdict:
            verdicts[entry.alert.id] = entry.verdict
        elif entry.alert and entry.kind == "raised" and wanted.admits(entry):
            raised[entry.alert.feature, entry.alert.detector].append(entry.alert)
    fired = [_record(*key, alerts, verdicts) for key, alerts in raised.items()]
    fired.sort(key=lambda record: (record.mostly_noise, record.red + record.yellow), reverse=True)
    heard = {record.feature for record in fired}
    quiet = [name for name in watched if name not in heard and wanted.feature in (None, name)]
    return Review(since=first, fired=fired, never_fired=quiet)


def _record(
    feature: str, detector: str, alerts: Sequence[Alert], verdicts: dict[str, Verdict]
) -> FiringRecord:
    severities = Counter(alert.severity for alert in alerts)
    judged = Counter(verdicts[alert.id] for alert in alerts if alert.id in verdicts)
    return FiringRecord(
        feature=feature,
        detector=detector,
        red=severities["red"],
        yellow=severities["yellow"],
        verdicts=dict(judged.most_common()),
        unanswered=severities.total() - judged.total(),
        mostly_noise=judged["noise"] >= _LEAST_NOISE_VERDICTS and judged["noise"] > judged.total() / 2,
    )
