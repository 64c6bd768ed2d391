"""One model in a period, as `report` shows it."""

from pydantic import BaseModel

from consumer.state.monitoring_log import LogEntry
from consumer.times import Instant
from driftgauge.audit.days import DayReport
from driftgauge.audit.gaps import MonitoringGap
from driftgauge.audit.incidents import AnsweredIncident
from driftgauge.audit.performance import PeriodPerformance
from driftgauge.audit.terms import TermsReport


class ExpectedEvent(BaseModel):
    since: Instant
    until: Instant
    note: str


class ModelPeriod(BaseModel):
    since: Instant
    until: Instant
    timezone: str
    events: int
    late: int
    rejected: dict[str, int]
    in_force: list[TermsReport]
    log: list[LogEntry]
    """Changes and notes. What the log says of incidents is with them."""
    incidents: list[AnsweredIncident]
    days: list[DayReport]
    """Those on which anything was counted. `gaps` accounts for the others."""
    performance: list[PeriodPerformance]
    known_events: list[ExpectedEvent]
    gaps: list[MonitoringGap]
    lacks: list[str]
    """Sentences: what the store cannot tell."""
