"""Which incidents mattered: each beside the performance of the predictions made during it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from pydantic import BaseModel

from consumer.alerts.advice import SURE, Gap
from consumer.alerts.detectors.performance import PerformanceDetector
from consumer.config.spec import ModelSpec
from consumer.labels.counters import PerformanceCounters
from consumer.labels.join import LabelJoin
from consumer.labels.timeline import ALWAYS, TimeRange
from consumer.state.alerts import WHOLE_MODEL, Alert
from consumer.state.incidents import Incident
from consumer.store.transaction import Transaction
from consumer.times import SECOND, Instant
from sketches.columns import Integers
from sketches.layout import ALL
from sketches.performance.estimates import Estimate, Z
from sketches.performance.scorer import LABELLED

HarmVerdict: TypeAlias = Literal["harm", "no harm", "not known yet", "cannot be told apart", "unused feature"]


class IncidentHindsight(BaseModel):
    """One incident of drift."""

    incident: str
    feature: str
    segment: str
    """The figures are of this slice."""
    alerts: int
    first_fired_at: Instant
    periods: list[tuple[Instant, Instant]]
    """Of prediction time: the incident's, or just the part in which nothing else could have done harm."""
    labelled: int
    measure: str
    """The headline measure, unless only another shows the harm that an alert told of."""
    reference: float | None
    during: float | None
    otherwise: float | None
    """At the times of no incident."""
    intervals: dict[str, tuple[float, float]]
    """At 95%, for those three."""
    verdict: HarmVerdict
    """`harm` is a sure fall from both. It went with the incident, which need not have caused it."""
    lead_seconds: float | None
    """From its opening to its first alert on performance."""


class Hindsight(BaseModel):
    measure: str
    reference: float | None
    signals: list[IncidentHindsight]
    """Those that went with harm come first."""
    unforeseen: list[str]
    """The ids of the alerts on performance that no drift accounts for."""


class _Suspect(NamedTuple):
    incident: Incident
    period: TimeRange
    is_unused: bool
    """Only inputs that the model does not use have moved."""


def hindsight(
    transaction: Transaction, spec: ModelSpec, incidents: Sequence[Incident], alerts: Sequence[Alert]
) -> Hindsight:
    """Of a replay, which keeps the labels of its whole history."""
    past = _Past(transaction, spec, incidents, alerts)
    signals = [past.judged(suspect) for suspect in past.suspects if suspect.incident.evidence == "events"]
    measure, drifts = past.scorer.watched[0], {i.id for i in incidents if i.evidence == "events"}
    usual = past.scorer.glance(past.baseline.counts_for(ALL)).get(measure)
    return Hindsight(
        measure=measure,
        reference=usual.value if usual else None,
        signals=sorted(signals, key=lambda signal: signal.verdict != "harm"),
        unforeseen=[fall.id for fall in past.falls if fall.incident not in drifts],
    )


class _Past:
    def __init__(
        self,
        transaction: Transaction,
        spec: ModelSpec,
        incidents: Sequence[Incident],
        alerts: Sequence[Alert],
    ) -> None:
        join = LabelJoin(spec)
        state, layout = join.state(transaction), join.layout
        self._layout, self.scorer, self.baseline = layout, layout.scorer, layout.baseline
        self._timeline = PerformanceCounters(transaction, layout, state.pages).timeline
        self.falls = [alert for alert in alerts if alert.detector == PerformanceDetector.name]
        self.suspects = []
        for incident in incidents:
            moved = {a.feature for a in alerts if a.incident == incident.id} - {WHOLE_MODEL}
            if moved or any(fall.incident == incident.id for fall in self.falls):
                end = max(incident.resolved_at or state.latest + 1, incident.onset + 1)
                is_unused = bool(moved) and all(map(spec.importance.is_negligible, moved))
                period = TimeRange(incident.onset, end).widened(layout.step)
                self.suspects.append(_Suspect(incident, period, is_unused))
        self._calm = self._timeline.stored_total(ALWAYS.without(own.period for own in self.suspects))

    def judged(self, suspect: _Suspect) -> IncidentHindsight:
        incident, names = suspect.incident, self._layout.names
        line = names.index(incident.segment) if incident.segment in names else 0
        falls = [fall for fall in self.falls if fall.incident == incident.id]
        measures = self.scorer.watched[: None if falls else 1]
        found = [(measure, *self._verdict(suspect, line, measure)) for measure in measures]
        measure, verdict, periods = next((own for own in found if own[1] == "harm"), found[0])
        during = self._timeline.stored_total(periods)[line]
        counts = {"reference": self._usual(line), "during": during, "otherwise": self._calm[line]}
        figures = {name: self._figure(measure, own) for name, own in counts.items()}
        return IncidentHindsight(
            incident=incident.id,
            feature=incident.feature,
            segment=names[line],
            alerts=len(incident.alerts),
            first_fired_at=incident.opened_at,
            periods=list(periods),
            labelled=int(during[LABELLED]),
            measure=measure,
            **{name: own.value if own else None for name, own in figures.items()},
            intervals={
                name: (own.low, own.high) for name, own in figures.items() if own and own.low <= own.high
            },
            verdict=verdict,
            lead_seconds=(falls[0].fired_at - incident.opened_at) / SECOND if falls else None,
        )

    def _verdict(self, suspect: _Suspect, line: int, measure: str) -> tuple[HarmVerdict, list[TimeRange]]:
        """With the periods that it rests on."""
        whole = [suspect.period]
        rivals = [
            other.period
            for other in self.suspects
            if other is not suspect and other.period.overlaps(suspect.period)
            if suspect.is_unused or not other.is_unused
        ]
        alone = suspect.period.without(rivals)
        if (verdict := self._against(alone, line, measure)) != "not known yet" or not rivals:
            return verdict, alone
        if (verdict := self._against(whole, line, measure)) != "harm":
            return verdict, whole
        if suspect.is_unused:
            return "unused feature", whole
        # It stands apart if performance fell again at its onset. Incidents end too late to tell by that.
        parts = [[TimeRange(rival.start, suspect.period.start)] for rival in rivals]
        if all(self._against(whole, line, measure, part) == "harm" for part in parts):
            return "harm", whole
        return "cannot be told apart", whole

    def _against(
        self, periods: list[TimeRange], line: int, measure: str, others: list[TimeRange] | None = None
    ) -> HarmVerdict:
        """Against other periods, or else against both the reference and the times of no incident."""
        total, limit = self._timeline.stored_total, self._layout.limits.yellow
        standards = [self._usual(line), self._calm[line]] if others is None else [total(others)[line]]
        during = total(periods)[line]
        gaps = [gap for own in standards if (gap := Gap.between(self.scorer, measure, during, own))]
        if gaps and all(gap.is_beyond(limit, Z if others is None else SURE) for gap in gaps):
            return "harm"
        is_sound = any(min(gap.size, 0) + Z * gap.error < limit and gap.size < limit for gap in gaps)
        return "no harm" if is_sound else "not known yet"

    def _usual(self, line: int) -> Integers:
        return self.baseline.counts_for(self._layout.names[line])

    def _figure(self, measure: str, counts: Integers) -> Estimate | None:
        return self.scorer.glance(self.scorer.without_debts(counts)).get(measure)
