"""From charts in alarm to alerts, each in the incident of its cause."""

from collections.abc import Iterator

import numpy as np

from consumer.alerts.attribution import drift_behind, event_behind, kindred_incident
from consumer.alerts.detectors.on_labels import ChartDetector, LabelStep
from consumer.alerts.detectors.performance import PerformanceDetector
from consumer.alerts.harm import Harm, HarmSearch
from consumer.alerts.past_drift import PastIncident
from consumer.labels.timeline import TimeRange
from consumer.state.alerts import Alert, AlertTracker, Subject
from consumer.state.label_tests import RaisedOnLabels
from consumer.times import DAY, HOUR
from sketches.layout import ALL
from sketches.performance.sequential import PerformanceCusum
from sketches.psi import Severity

_PATIENCE = DAY
"""The longest that a ticket waits for a page, or an alarm for the predictions behind it."""
_PATIENCE_WITH_DRIFT = 6 * HOUR
"""The longest that harm waits for the drift that would explain it. No longer than the shortest window."""
_PACE_DOUBT = 2
_UNDER_WAY = 0.05
"""The level from which a chart's pace is worth going by."""


class LabelDispatcher:
    """For one detector, in one step."""

    def __init__(
        self, detector: ChartDetector, cusum: PerformanceCusum, step: LabelStep, alerts: AlertTracker
    ) -> None:
        self._detector, self._cusum, self._step, self._alerts = detector, cusum, step, alerts
        self._memory = step.memory
        self._over: list[TimeRange] = []

    def decide(self) -> None:
        step = self._step
        for alert in self._open():  # Harm that outlasts its incident is found anew, as a cause of its own.
            if (drift := step.incidents.get(alert.incident)) and drift.resolved_at is not None:
                self._alerts.clear(alert.subject, step.at)
                self._over.append(TimeRange(self._memory.bounds(alert)[0], drift.resolved_at))
        self._set_aside()
        alarms = self._detector.alarms(step)
        for subject, index in alarms.items():
            self._consider(subject, HarmSearch(step, index, self._detector.name))
        for alert in (alert for alert in self._open() if alert.subject not in alarms):
            self._alerts.clear(alert.subject, step.at)
            is_last = all(other.incident != alert.incident for other in self._open())
            if is_last and (judged := step.timeline.labelled(TimeRange(alert.onset, step.at))):
                self._over.append(judged)
        self._set_aside()

    def forget(self, period: TimeRange) -> None:
        self._over.append(period)
        self._set_aside()

    def _open(self) -> list[Alert]:
        return [alert for alert in self._alerts.open.values() if alert.detector == self._detector.name]

    def _consider(self, subject: Subject, search: HarmSearch) -> None:
        step, chart, known = self._step, search.chart, self._alerts.open.get(subject)
        whole = next((alert.gravity for alert in self._open() if alert.segment == ALL), None)
        question = f"{subject.detector} {subject.segment} {chart.severity}"
        if known and (known.gravity, chart.severity) == ("red", "yellow"):
            if not self._has_ended(known):
                self._fire(subject, "yellow", search, search.find(), known.incident)
        elif not step.is_due(question):
            return
        elif known and known.gravity == chart.severity:
            step.put_off(question, known.fired_at)
            if not self._has_ended(known) and known.gravity == "red":
                self._raise_further_fall(known, question)
        elif chart.line and search.only_follows(search.find(roughly=bool(whole)), whole):
            step.put_off(question, int(self._memory.charts.onset[search.index]), is_urgent=whole != "red")
        else:  # A lasting fall of nearly the limit would lend its own onset to a new one.
            further = next(search.further_falls(known.onset), None) if known else None
            self._raise(subject, search, further or search.find())

    def _raise_further_fall(self, known: Alert, question: str) -> None:
        """A chart that is in alarm already cannot tell of a second cause."""
        step, subject = self._step, known.subject
        for search in (own for own in self._in_alarm(subject) if own.chart.severity == "red"):
            for harm in filter(search.is_beyond_chance, search.further_falls(known.onset)):
                if known.incident in step.incidents:
                    self._raise(subject, search, harm)
                elif (drift := drift_behind(step, search, harm)) and not (
                    drift.has_paged or drift.is_expected
                ):
                    # Left to a ticket, it would wake nobody.
                    self._fire(subject, "red", search, harm, kindred_incident(step, subject, search, harm))
                elif drift:
                    # Moved into the drift's incident, this alert would page anew when that ends.
                    if not (drift.resolved_at and (rest := search.outlasting(harm, drift.resolved_at))):
                        continue
                    self._fire(subject, "red", search, rest, kindred_incident(step, subject, search, rest))
                elif self._waits_for_drift(harm):
                    step.put_off(question, step.at)
                else:
                    self._raise(subject, search, harm)
                return

    def _in_alarm(self, subject: Subject) -> Iterator[HarmSearch]:
        for index, own in self._detector.own_charts(self._step).items():
            if own == subject and self._memory.charts.alarmed[index]:
                yield HarmSearch(self._step, index, self._detector.name)

    def _has_ended(self, known: Alert) -> bool:
        """Clears it if later predictions are sound, although late labels keep its charts up."""
        step, ends = self._step, []
        if known.segment != ALL and any(
            a is not known and a.incident == known.incident for a in self._open()
        ):
            return False
        for search in self._in_alarm(known.subject):
            # To rule out a ticket's small fall takes days, and a page need not wait for that.
            surely = known.gravity in ("yellow", search.chart.severity)
            if not search.is_over(harm := search.find(roughly=True), surely=surely):
                return False
            ends.append(harm.period.stop)
        self._alerts.clear(known.subject, step.at)
        self._over.append(TimeRange(self._memory.bounds(known)[0], max(ends)))
        return True

    def _raise(self, subject: Subject, search: HarmSearch, harm: Harm) -> None:
        step, severity, known = self._step, search.chart.severity, self._alerts.open.get(subject)
        # AUC falls when labels of unlike periods mix. Another chart may soon show what is behind that.
        if harm.fall is None and not step.has_uneven_delays:
            if self._memory.charts.level[search.index] < 1:
                self._cusum.lower(self._memory.charts, search.index, search.excess())
                return
            if self._holds_on("predictions"):
                return
        drift = drift_behind(step, search, harm)
        if drift and drift.resolved_at is not None:
            self._note(subject, search, harm, self._joinable(drift), drift.resolved_at)
            return
        # A sale's customers may be harder to judge. What outlasts it pages, as does the harm of a defect.
        if (drift is None or drift.is_expected) and (event := event_behind(step, harm)):
            if event.until <= step.at:
                self._note(subject, search, harm, self._joinable(drift), event.until)
                return
            if known:
                return
            severity = "yellow"
        incident = self._joinable(drift)
        if incident is None or (known and known.incident not in step.incidents):
            incident = kindred_incident(step, subject, search, harm) or incident
        if incident is None and search.is_over(harm):
            self._note(subject, search, harm, None, harm.period.stop)
        elif incident or not self._waits(search, harm, is_first=known is None):
            self._fire(subject, severity, search, search.to_date(harm), incident)

    def _waits(self, search: HarmSearch, harm: Harm, *, is_first: bool) -> bool:
        """Before it opens an incident: for what would otherwise tell of the same cause again."""
        is_ticket = search.chart.severity == "yellow"
        return (is_ticket and self._waits_for_page(search, harm)) or (
            is_first and self._waits_for_drift(harm)
        )

    def _waits_for_drift(self, harm: Harm) -> bool:
        """Whether a feature's chart, at its pace since the harm began, fires before patience ends."""
        step = self._step
        patience = max(min(_PATIENCE_WITH_DRIFT, *step.layout.spec.settings.windows), step.layout.step)
        since = max(harm.period.start, step.at - _PATIENCE)
        before, now = step.drift_levels(since), step.drift_levels(step.at)
        to_come = (now - before) * self._patience_left("drift", patience) / max(step.at - since, 1)
        return bool(((now < 1) & (now + to_come >= 1)).any()) and self._holds_on("drift", patience)

    def _joinable(self, drift: PastIncident | None) -> str | None:
        """A known event explains a shift in the labels, but excuses no harm."""
        return drift.id if drift and (self._detector.reads_shifts or not drift.is_expected) else None

    def _waits_for_page(self, search: HarmSearch, harm: Harm) -> bool:
        """Whether a red chart has the evidence, or at its present pace may have it before patience ends."""
        step, state = self._step, self._memory.charts
        is_red = np.array([chart.severity == "red" for chart in step.charts]) & ~state.alarmed
        for index in np.flatnonzero(is_red).tolist():
            # Late labels of sound predictions dilute a chart, but not the predictions since the onset.
            if step.charts[index].line in (0, search.chart.line) and step.layout.scorer.has_every_outcome(
                state.seen
            ):
                excess = HarmSearch(step, index, PerformanceDetector.name).excess(harm.earliest)
                self._cusum.lift(state, index, excess, int(state.onset[search.index]))
        rising = is_red & (state.level >= _UNDER_WAY)
        needed = (step.at - state.onset[search.index]) * (1 / state.level[rising] - 1)
        return bool((needed < _PACE_DOUBT * self._patience_left("page")).any()) and self._holds_on("page")

    def _patience_left(self, awaited: str, patience: int = _PATIENCE) -> int:
        return self._memory.awaited.get(awaited, self._step.at) + patience - self._step.at

    def _holds_on(self, awaited: str, patience: int = _PATIENCE) -> bool:
        """Leaves the decision to the next step, unless patience has run out."""
        if self._step.is_last or self._patience_left(awaited, patience) <= 0:
            return False
        self._memory.awaited.setdefault(awaited, self._step.at)
        self._memory.is_undecided = True
        return True

    def _note(self, subject: Subject, search: HarmSearch, harm: Harm, incident: str | None, end: int) -> None:
        """Of harm that is over. It never takes the place of an alert on harm that goes on."""
        start, stop = harm.period
        if subject not in self._alerts.open:
            self._fire(
                subject, "yellow", search, harm._replace(period=TimeRange(start, min(stop, end))), incident
            )
            self._alerts.clear(subject, self._step.at)
        self._over.append(TimeRange(harm.earliest, end))

    def _fire(
        self, subject: Subject, severity: Severity, search: HarmSearch, harm: Harm, incident: str | None
    ) -> None:
        alert = self._alerts.fire(
            subject,
            severity,
            onset=harm.period.start,
            at=self._step.at,
            summary=search.sentence(harm),
            cause=self._detector.cause,
            measure=search.chart.measure,
            incident=incident,
        )
        self._memory.raised.append(
            RaisedOnLabels(alert.id, alert.detector, alert.segment, harm.earliest, harm.latest)
        )

    def _set_aside(self) -> None:
        """Their labels raise nothing more, and each chart keeps only the evidence of other predictions."""
        if not self._over:
            return
        step, name, length = self._step, self._detector.name, self._step.layout.step
        periods = [period.widened(length) for period in self._over]
        kept = [period for period in self._memory.told.get(name, ()) if period[1] > self._memory.oldest]
        self._memory.told[name], self._over = sorted({*kept, *periods}), []
        for index, subject in self._detector.own_charts(step).items():
            known = self._alerts.open.get(subject)
            if not (known and known.gravity in ("red", step.charts[index].severity)):
                self._cusum.lower(self._memory.charts, index, HarmSearch(step, index, name).excess())
        self._memory.is_undecided = True
