"""One model as people see it: its report, whether that is still true, and its traffic lights."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from consumer.alerts.detectors import ASPECTS
from consumer.config.oncall import OnCallSettings
from consumer.outputs.reports.distributions import Distribution
from consumer.outputs.reports.incidents import IncidentReport, subject_name
from consumer.outputs.reports.labels import LabelsReport, Performance, PerformanceWindow
from consumer.outputs.reports.model import FeatureReport, ModelReport, SliceReport, Status, WindowReport
from consumer.state.alerts import Alert
from consumer.state.incidents import Incident
from consumer.state.monitoring_log import LogEntry
from consumer.text import listed, measure_figure, measure_name
from consumer.times import MINUTE, SECOND, written
from sketches.layout import ALL

STALE_AFTER = MINUTE
LEVELS: tuple[Status, ...] = ("ok", "insufficient", "yellow", "red")
"""From best to worst."""

_NOT_MEASURES = ("coverage", "mean_delay_seconds")
_WIDEST_INTERVAL = 0.2
"""As a share of the measure. A wider 95% interval says too little for a green light."""


Problems: TypeAlias = Mapping[str, Mapping[str, str]]
"""What keeps each model from being watched: one line for each dependency, or for `startup` or `settings`."""


class Light(NamedTuple):
    status: Status
    reason: str


_NOT_KNOWN = Light("insufficient", "Not known now")


@dataclass(frozen=True)
class ModelView:
    report: ModelReport
    entries: Sequence[LogEntry] = ()
    """Of the monitoring log, oldest first."""
    settings: OnCallSettings = field(default_factory=OnCallSettings)
    now: int | None = None
    """The wall clock. None for a backtest, which cannot grow stale."""
    store_away: bool = False
    cannot_read: bool = False
    """This replica cannot use Kafka or the schema registry for the model."""
    unanswered: Sequence[Incident] = ()
    """The incidents that have ended without a verdict, newest first. Only the page asks for them."""

    @property
    def fresh(self) -> bool:
        if self.now is None:
            return True
        heartbeat = self.report.heartbeat
        return not self.store_away and heartbeat is not None and self.now - heartbeat <= STALE_AFTER

    @property
    def status(self) -> Status:
        return max((light.status for light in self.lights().values()), key=LEVELS.index)

    def lights(self) -> dict[str, Light]:
        """Red comes from open incidents and alerts alone, so no light disagrees with the pager."""
        report = self.report
        features, outputs = (
            {name for own in report.all_windows() for name in own.features},
            report.all_outputs(),
        )
        lights = {"inputs": self._drift("inputs", features - outputs)}
        if outputs:
            lights["score"] = self._drift("score", features & outputs)
        if report.labels:
            lights["performance"] = self._alerted("performance") or self._measured(report.labels)
        if self.now is not None:
            lights["freshness"] = self._freshness(self.now)
        return lights

    def aspect(self, alert: Incident | Alert) -> str | None:
        if (aspect := ASPECTS.get(alert.detector)) != "drift":
            return aspect
        return "score" if alert.feature in self.report.all_outputs() else "inputs"

    def _alerted(self, aspect: str) -> Light | None:
        found = [c for c in self.report.concerns() if c.resolved_at is None and self.aspect(c) == aspect]
        if not found:
            return None
        worst = [concern for concern in found if concern.severity == "red"] or found
        what = "incident" if isinstance(worst[0], Incident) else "alert"
        names = [subject_name(concern.feature, concern.detector) for concern in worst]
        return Light(worst[0].severity, f"Open {what}: {listed(names, 2)}")

    def _drift(self, aspect: str, names: set[str]) -> Light:
        if light := self._alerted(aspect):
            return light
        if not self.fresh:
            return _NOT_KNOWN
        windows = self.report.all_windows()
        if all(
            own.features[n].status == "insufficient" for own in windows for n in names & own.features.keys()
        ):
            if names & self.report.judged_by_cusum:
                return Light("ok", "No alert from CUSUM, which judges it alone: too few events for PSI")
            return Light("insufficient", "Too little data")
        if over := [subject for own in windows for subject in _over_a_threshold(own, names)]:
            if any(incident.expected and incident.resolved_at is None for incident in self.report.incidents):
                return Light("ok", f"In a known event; over a threshold: {listed(over, 2)}")
            return Light("ok", f"No alert; over a threshold for now: {listed(over, 2)}")
        return Light("ok", "Within the thresholds")

    def _measured(self, labels: LabelsReport) -> Light:
        """The worst that is known, under the model's reference or a version's."""
        lights = [self._performance(labels)]
        for version, own in self.report.by_version.items():
            if own.labels:
                status, reason = self._performance(own.labels)
                lights.append(Light(status, f"{reason}, in version {version}"))
        return max(lights, key=lambda light: (light.status != "insufficient", LEVELS.index(light.status)))

    def _performance(self, labels: LabelsReport) -> Light:
        if not self.fresh:
            return _NOT_KNOWN
        usual = getattr(labels.reference, labels.headline, None)
        for length, window in labels.windows.items():
            if (verdict := window.overall.verdict) in ("yellow", "red"):
                figures = against(window.overall, labels.reference, labels.watched or [labels.headline])
                reason = f"No alert, but the last {length} of predictions are {verdict}: {figures}"
                return Light("yellow" if verdict == "red" else "ok", reason)
            value = getattr(window.overall, labels.headline)
            lower, upper = window.overall.intervals.get(labels.headline, (-math.inf, math.inf))
            if value is None or usual is None:
                continue
            if window.overall.verdict == "ok" or upper - lower <= _WIDEST_INTERVAL * abs(value):
                figure = f"{measure_name(labels.headline)} {measure_figure(value)}"
                return Light(
                    "ok", f"No alert; {figure} for {length} of predictions, against {measure_figure(usual)}"
                )
        return Light("insufficient", "Too few labels so far" if usual else "The reference has no labels yet")

    def _freshness(self, now: int) -> Light:
        report, zone = self.report, self.report.timezone
        if self.store_away:
            return Light("red", "Its records cannot be read")
        if self.cannot_read:
            return Light("red", "Its messages cannot be read")
        if report.heartbeat is None:
            return Light("insufficient", "Not evaluated yet")
        if not self.fresh:
            return Light("red", f"Not evaluated since {written(report.heartbeat, zone)}")
        if report.held_since and now - report.held_since > STALE_AFTER:
            held = f"An open transaction has held messages back since {written(report.held_since, zone)}"
            is_silent = now - (report.last_event_at or 0) > report.silence_allowed_seconds * SECOND
            return Light("red" if is_silent or report.stalled else "yellow", held)
        if report.last_event_at is None:
            return Light("insufficient", "No events yet")
        if now - report.last_event_at > report.silence_allowed_seconds * SECOND:
            return Light("red", f"No events since {written(report.last_event_at, zone)}")
        if report.stalled:
            return Light("red", "The events' timestamps do not advance")
        if report.catching_up:
            return Light("yellow", "Catching up after a change of settings")
        if light := self._alerted("freshness"):
            return light
        if report.clock_skew_seconds:
            return Light("yellow", report.describe_skew())
        return Light("ok", "Events are arriving")


def _over_a_threshold(window: WindowReport, names: set[str]) -> list[str]:
    parts: dict[str, Mapping[str, SliceReport]] = {ALL: window.features, **window.segments}
    return [
        name if segment == ALL else f"{name} in {segment}"
        for segment, features in parts.items()
        for name, found in features.items()
        if found.status in ("yellow", "red") and name in names
    ]


@dataclass(frozen=True)
class Snapshot:
    models: dict[str, ModelView | None]
    """None for a model of which nothing is known yet."""
    problems: Problems


def problem_lines(problems: Problems) -> list[tuple[str, str]]:
    """Each dependency and line once, however many models share it."""
    return list(dict.fromkeys(pair for own in problems.values() for pair in own.items()))


def gravest_first(incidents: Iterable[IncidentReport]) -> list[IncidentReport]:
    """Pages, tickets, then those in known events. Of each kind, those without a verdict lead."""
    return sorted(
        incidents, key=lambda i: (i.severity != "red", bool(i.expected), bool(i.verdict), i.fired_at)
    )


def open_incidents(report: ModelReport) -> list[IncidentReport]:
    return gravest_first(incident for incident in report.incidents if incident.resolved_at is None)


def telling_windows(windows: Mapping[str, WindowReport]) -> dict[str, tuple[str, FeatureReport]]:
    """For each feature, the shortest window that has enough data, or else the longest."""
    telling: dict[str, tuple[str, FeatureReport]] = {}
    for length, window in windows.items():
        for name, feature in window.features.items():
            if name not in telling or telling[name][1].status == "insufficient":
                telling[name] = length, feature
    return telling


def moved_most(feature: FeatureReport | Distribution) -> str:
    """The bin that has grown, of a feature that has drifted."""
    grown = [part for part in feature.bins if part.current > part.reference]
    if feature.status not in ("yellow", "red") or not grown:
        return ""
    most = max(grown, key=lambda part: part.contribution)
    return f"{most.name}: {most.reference:.0%} to {most.current:.0%}"


def measures(performance: Performance | None) -> dict[str, float]:
    """Those that apply, such as `auc`."""
    fields = performance or ()
    return {name: value for name, value in fields if isinstance(value, float) and name not in _NOT_MEASURES}


def against(performance: Performance, reference: Performance | None, names: Iterable[str]) -> str:
    """Such as `AUC 0.853 against 0.876, accuracy 0.846 against 0.881`."""
    now, usual = measures(performance), measures(reference)
    return ", ".join(
        f"{measure_name(name)} {measure_figure(now[name])}"
        + (f" against {measure_figure(usual[name])}" if name in usual else "")
        for name in names
        if name in now
    )


def by_reference(report: ModelReport) -> dict[str, Performance]:
    """Columns of performance: each reference, and beside it the predictions that it judges.

    All are of one window, the shortest in which most of them have labels.
    """
    others = report.sharing_versions()
    main = f"main ({listed(others, 2)})" if others else "main"
    parts = [(main, report.labels), *((version, own.labels) for version, own in report.by_version.items())]
    known = {name: labels for name, labels in parts if labels}
    if not report.labels or len(known) < 2:
        return {}
    shared = [n for n in report.labels.windows if all(n in labels.windows for labels in known.values())]
    columns: dict[str, Performance | None] = {}
    for length in sorted(
        shared, key=lambda n: sum(not o.windows[n].overall.labelled for o in known.values())
    )[:1]:
        for name, labels in known.items():
            columns |= {
                f"{name} reference": labels.reference,
                f"{name}, last {length}": labels.windows[length].overall,
            }
    return {title: performance for title, performance in columns.items() if performance}


def populations(window: PerformanceWindow) -> dict[str, Performance]:
    """The parts of the traffic that are compared with each other, where the settings name them."""
    return {name: part for name, part in window if isinstance(part, Performance) and name != "overall"}
