"""Turns what a replica knows into Prometheus samples, afresh for each scrape, so that old series vanish."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import TypeAlias

from consumer.alerts.detectors import ON_LABELS
from consumer.decode.reasons import Reason
from consumer.outputs import catalogue as metric
from consumer.outputs.exposition import Exposition, Samples
from consumer.outputs.reports.labels import LabelsReport
from consumer.outputs.reports.model import BinReport, ModelReport, SliceReport, VersionReport, WindowReport
from consumer.outputs.view import LEVELS, ModelView, Snapshot, measures, populations, telling_windows
from consumer.state.alerts import Alert
from consumer.state.monitoring_log import LogEntry
from consumer.times import SECOND, iso, written
from sketches.layout import ALL
from sketches.sketch import LEAST_FOR_A_MEAN

DEPENDENCIES = ("kafka", "store", "registry", "reference")
MOST_BINS = 260
"""For each model. Features that have an alert, then those with the highest PSI, come first."""
MOST_ANNOTATIONS = 10
MOST_ENDED = 20
"""Incidents of one model. A long backlog may hold any number that are over."""

_ANNOTATED = ("annotation", "version", "reference", "calibration", "settings")
_LONGEST_ANNOTATION = 300

MetricSample: TypeAlias = tuple[metric.Metric, Sequence[str], float | None]
"""Its labels follow the model's name. Without a value it is left out."""


def scrape(snapshot: Snapshot) -> Iterator[bytes]:
    """The text, in parts."""
    exposition = Exposition()
    for model, view in snapshot.models.items():
        exposition.add(model, _by_metric(_model(view, snapshot.problems[model])))
        if view and view.fresh:
            exposition.add(model, _drift(view.report))
    return exposition.parts()


def _by_metric(samples: Iterable[MetricSample]) -> Iterator[Samples]:
    rows = defaultdict[metric.Metric, list[MetricSample]](list)
    for sample in samples:
        rows[sample[0]].append(sample)
    for known, own in rows.items():
        _, labels, values = zip(*own, strict=True)
        yield Samples(known, values, list(zip(*labels, strict=True)))


def _model(view: ModelView | None, problems: Mapping[str, str]) -> Iterator[MetricSample]:
    yield from ((metric.DEPENDENCY_UP, (name,), name not in problems) for name in DEPENDENCIES)
    yield metric.FRESH, (), bool(view and view.fresh)
    if view is None:
        return
    report = view.report
    yield from _incidents(report)
    yield from _alerts(report)
    yield from _standing(view)
    yield metric.HEARTBEAT, (), _seconds(report.heartbeat)
    if not view.store_away:
        yield from _totals(report)
    if view.fresh:
        yield from _of_windows(report)
        yield from _contracts(report)
        if report.labels:
            yield from _labels(report.labels)
            yield from _costs(report, None, report.labels)
        for incident in report.incidents:
            if cost := incident.cost:
                for figure, value in cost.figures.items():
                    yield metric.INCIDENT_COST, (incident.id, cost.unit, figure), value
        for version, own in report.by_version.items():
            yield from _version(report, version, own)


def _segment(report: ModelReport, version: str | None, segment: str) -> str:
    """A version with its own reference is a segment, as it was without one."""
    if version is None:
        return segment
    own = f"{report.settings.values.get('fields', {}).get('version')}={version}"
    return own if segment == ALL else f"{own},{segment}"


def _version(report: ModelReport, version: str, own: VersionReport) -> Iterator[MetricSample]:
    segment = _segment(report, version, ALL)
    if not own.retired:
        yield metric.VERSION_REFERENCE, (version, own.reference_id), 1
    yield metric.VERSION_EVENTS, (version,), own.events
    yield from ((metric.CUSUM, (name, segment), value) for name, value in own.cusum.get(ALL, {}).items())
    for length, window in own.windows.items():
        for name, part in window.features.items():
            # The model's windows may still hold the version, from before it had a reference.
            is_taken = length in report.windows and segment in report.windows[length].segments
            if part.status != "insufficient" and not is_taken:
                yield metric.PSI, (name, segment, length), part.psi
    if own.labels:
        yield from _costs(report, version, own.labels)
        for measure, value in measures(own.labels.reference).items():
            yield metric.VERSION_REFERENCE_PERFORMANCE, (version, measure), value
        for length, period in own.labels.windows.items():
            for measure, value in measures(period.overall).items():
                yield metric.VERSION_PERFORMANCE, (version, length, measure), value


def _incidents(report: ModelReport) -> Iterator[MetricSample]:
    alerts = {alert.id: alert for alert in report.exported_alerts}
    lasting = [incident for incident in report.exported_incidents if incident.resolved_at is None]
    ended = [incident for incident in report.exported_incidents if incident.resolved_at is not None]
    ended.sort(key=lambda incident: (incident.severity == "red", incident.resolved_at))
    for incident in [*lasting, *ended[-MOST_ENDED:]]:
        labels = incident.id, incident.severity, report.owner, str(incident.expected is not None).lower()
        headline = incident.summary, incident.effect or "", incident.cause
        segment = _segment(report, incident.own_reference, incident.segment)
        subject = incident.feature, segment, incident.detector, incident.expected or ""
        instants = incident.onset, incident.fired_at, incident.resolved_at
        times = iso(incident.onset), *("" if at is None else written(at, report.timezone) for at in instants)
        leading = alerts.get(incident.leading_alert)
        context = _context(report, leading) if leading else ("", "", report.reference_id, "", "", "")
        yield metric.INCIDENT, labels, 1
        yield metric.INCIDENT_INFO, (*labels, *headline, *subject, *times, *context), 1


def _alerts(report: ModelReport) -> Iterator[MetricSample]:
    by_labels = {
        (a.feature, _segment(report, a.own_reference, a.segment), a.detector, a.severity, report.owner): a
        for a in report.exported_alerts
    }
    for labels, alert in by_labels.items():
        text = alert.id, alert.summary, alert.cause, iso(alert.onset), iso(alert.fired_at)
        yield metric.ALERT, labels, 1
        yield metric.ALERT_INFO, (*labels, *text, *_context(report, alert), alert.incident), 1


def _context(report: ModelReport, alert: Alert) -> tuple[str, ...]:
    stored = alert.window or "", ", ".join(alert.versions), alert.reference_id, alert.own_reference or ""
    return *stored, *_charted(report, alert)


def _charted(report: ModelReport, alert: Alert) -> tuple[str, str]:
    """A window and, for an alert on labels, a measure. The longest window is the likeliest to have data."""
    if alert.detector not in ON_LABELS:
        return alert.window or [*report.windows][-1], ""
    if not (labels := report.by_version.get(alert.own_reference or "", report).labels):
        return "", ""
    *_, (longest, window) = labels.windows.items()
    is_exported = alert.measure in measures(window.overall)
    return longest, alert.measure if alert.measure and is_exported else labels.headline


def _standing(view: ModelView) -> Iterator[MetricSample]:
    """What was agreed for the model, its lights, and what was last logged."""
    report, response = view.report, view.settings.response
    about = report.owner, report.reference_id, str(report.calibrated).lower()
    agreed = (
        str(response.red.within),
        response.red.action,
        str(response.yellow.within),
        response.yellow.action,
    )
    yield metric.MODEL_INFO, (*about, *agreed, *view.settings.lineage.model_dump().values()), 1
    for aspect, light in view.lights().items():
        yield metric.LIGHT, (aspect,), LEVELS.index(light.status)
    notes = {
        (entry.kind, entry.author, entry.text[:_LONGEST_ANNOTATION]): _marked_at(entry)
        for entry in [entry for entry in view.entries if entry.kind in _ANNOTATED][-MOST_ANNOTATIONS:]
    }
    yield from ((metric.ANNOTATION, note, _seconds(time)) for note, time in notes.items())


def _totals(report: ModelReport) -> Iterator[MetricSample]:
    yield metric.EVENTS, (), report.events
    yield metric.LATE, (), report.late
    yield metric.FILTERED, (), report.filtered
    yield metric.LOST, (), report.lost_offsets
    yield metric.LAG, (), report.lag
    yield metric.LAST_EVENT, (), _seconds(report.last_event_at)
    yield metric.EVALUATED, (), _seconds(report.evaluated_until)
    yield metric.STALLED, (), report.stalled
    yield metric.CLOCK_SKEW, (), report.clock_skew_seconds
    yield metric.DISAGREEING, (), sum(map(bool, report.settings.replicas.values()))
    yield metric.SILENCE, (), report.silence_allowed_seconds
    # rate() misses the first rise of a counter that did not start at zero.
    for reason, count in ({reason.value: 0 for reason in Reason} | report.rejected_by_reason).items():
        yield metric.REJECTED, (reason,), count


def _of_windows(report: ModelReport) -> Iterator[MetricSample]:
    yield from ((metric.VERSION, (version,), 1) for version in report.versions)
    yield metric.REFERENCE_FLAG_RATIO, (), next(iter(report.windows.values())).reference_flag_rate
    for length, window in report.windows.items():
        yield metric.WINDOW_EVENTS, (length,), window.events
        yield metric.EXPECTED_EVENTS, (length,), window.expected_events
        yield metric.FLAG_RATIO, (length,), window.flag_rate


def _drift(report: ModelReport) -> Iterator[Samples]:
    """Nearly all of a model's samples, so these come as columns."""
    cusum, shortest = report.cusum, next(iter(report.windows.values())).features
    values = [value for own in cusum.values() for value in own.values()]
    yield Samples(metric.CUSUM, values, _features_and_segments(cusum))
    yield Samples(metric.REFERENCE_MEAN, [own.reference_mean for own in shortest.values()], [list(shortest)])
    for length, window in report.windows.items():
        yield from _window(length, window)
    yield from _bins(report)


def _window(length: str, window: WindowReport) -> Iterator[Samples]:
    segments: Mapping[str, Mapping[str, SliceReport]] = {ALL: window.features, **window.segments}
    parts = (part for slices in segments.values() for part in slices.values())
    psi = [None if part.status == "insufficient" else part.psi for part in parts]
    yield Samples(metric.PSI, psi, [*_features_and_segments(segments), length])
    names, features = list(window.features), window.features.values()
    yield Samples(metric.STATUS, [1] * len(names), [names, length, [own.status for own in features]])
    yield Samples(metric.PSI_THRESHOLD, [own.yellow_at for own in features], [names, length, "yellow"])
    yield Samples(metric.PSI_THRESHOLD, [own.red_at for own in features], [names, length, "red"])
    judged = {name: own for name, own in window.features.items() if own.status != "insufficient"}
    for field, known in metric.OF_FEATURE_REPORT.items():
        yield Samples(known, list(map(attrgetter(field), judged.values())), [list(judged), length])


def _features_and_segments(segments: Mapping[str, Mapping[str, object]]) -> list[list[str]]:
    features = [name for own in segments.values() for name in own]
    return [features, [segment for segment, own in segments.items() for _ in own]]


def _contracts(report: ModelReport) -> Iterator[MetricSample]:
    """`all` takes in the versions with a reference of their own, each of which is also a segment."""
    counts, tolerances = Counter[tuple[metric.Metric, tuple[str, ...]]](), {}
    owners = [(None, report.windows), *((version, own.windows) for version, own in report.by_version.items())]
    for version, windows in owners:
        for length, window in windows.items():
            for column, found in window.contracts.items():
                tolerances[column] = found.tolerance
                parts = [(ALL, found), *([] if version else found.segments.items())]
                parts += [(_segment(report, version, ALL), found)] if version else []
                for segment, part in parts:
                    labels = column, segment, length
                    counts[metric.CONTRACT_EVENTS, labels] += part.events
                    for kind, count in part.by_kind.items():
                        counts[metric.CONTRACT_VIOLATIONS, (*labels, kind)] += count
    yield from ((known, labels, count) for (known, labels), count in counts.items())
    yield from ((metric.CONTRACT_TOLERANCE, (column,), share) for column, share in tolerances.items())


def _bins(report: ModelReport) -> Iterator[Samples]:
    shortest = {
        n: pair for n, pair in telling_windows(report.windows).items() if pair[1].status != "insufficient"
    }
    alerted = {alert.feature for alert in report.exported_alerts}
    bins: list[BinReport] = []
    features, lengths, names = labels = list[str](), list[str](), list[str]()
    for name in sorted(shortest, key=lambda name: (name not in alerted, -(shortest[name][1].psi or 0))):
        length, feature = shortest[name]
        if len(bins) + len(feature.bins) > MOST_BINS:
            break
        bins += feature.bins
        features += [name] * len(feature.bins)
        lengths += [length] * len(feature.bins)
        # The number keeps the bins in order in a panel, and two of one name apart.
        names += [f"{position:02} {part.name}" for position, part in enumerate(feature.bins, 1)]
    for field, known in metric.OF_BIN_REPORT.items():
        yield Samples(known, list(map(attrgetter(field), bins)), labels)


def _labels(labels: LabelsReport) -> Iterator[MetricSample]:
    yield metric.LABEL_SAMPLING, (), labels.sampling_rate
    yield from ((metric.LABELS, (outcome,), count) for outcome, count in labels.totals.items())
    yield from (
        (metric.REFERENCE_PERFORMANCE, (m,), value) for m, value in measures(labels.reference).items()
    )
    for length, window in labels.windows.items():
        yield metric.LABEL_COVERAGE, (length,), window.overall.coverage
        yield metric.UNUSABLE, (length, "weight"), window.overall.unweighted
        yield (
            metric.UNUSABLE,
            (length, "amount"),
            window.overall.cost.unpriced if window.overall.cost else None,
        )
        if window.overall.labelled >= LEAST_FOR_A_MEAN:
            yield metric.LABEL_DELAY, (length,), window.overall.mean_delay_seconds
        for measure, value in measures(window.overall).items():
            yield metric.PERFORMANCE, (length, "live", ALL, measure), value
        shared = window.shared_measure(labels.headline)
        for population, part in populations(window).items():
            yield metric.PERFORMANCE, (length, population, ALL, shared), getattr(part, shared)
        for segment, part in window.segments.items():
            yield (
                metric.PERFORMANCE,
                (length, "live", segment, labels.headline),
                getattr(part, labels.headline),
            )
        for measure, (lower, upper) in window.overall.intervals.items():
            yield metric.PERFORMANCE_BOUND, (length, measure, "lower"), lower
            yield metric.PERFORMANCE_BOUND, (length, measure, "upper"), upper


def _costs(report: ModelReport, version: str | None, labels: LabelsReport) -> Iterator[MetricSample]:
    for length, window in labels.windows.items():
        for segment, part in {ALL: window.overall, **window.segments}.items():
            if cost := part.cost:
                place = length, _segment(report, version, segment)
                yield from ((metric.COST, (*place, name), value) for name, value in cost.figures.items())
                for name, (lower, upper) in cost.intervals.items():
                    yield metric.COST_BOUND, (*place, name, "lower"), lower
                    yield metric.COST_BOUND, (*place, name, "upper"), upper


def _marked_at(entry: LogEntry) -> int:
    """Charts run by the wall clock. Only a note can be dated back by it."""
    return entry.event_time if entry.kind == "annotation" else entry.time


def _seconds(instant: int | None) -> float | None:
    return None if instant is None else instant / SECOND
