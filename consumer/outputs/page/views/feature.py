"""How exactly? One feature or contract, in any segment and period that is stored."""

from consumer.labels.timeline import TimeRange
from consumer.outputs.page import charts, formats, selection
from consumer.outputs.page.drawing import ChartMark
from consumer.outputs.page.visit import Context, NoSuchViewError, Visit, one_of
from consumer.outputs.reports.study import around, study
from consumer.outputs.view import open_incidents
from sketches.layout import ALL


def feature_view(visit: Visit) -> tuple[str, Context]:
    """With the name of its template."""
    here, archive, zone = visit.here, visit.archive, visit.view.report.timezone
    layout = archive.spec.layout
    feature, segment = one_of(layout.names, here.feature, "feature"), here.segment or ALL
    window = None if here.since or here.until else _window(visit, feature, segment)
    asked = archive.window(window) if window else _typed_period(visit)
    if not (period := asked if window and archive.kept.stop else archive.fitted(asked)):
        kept = f"Counters are kept for {formats.period(*archive.kept, zone)}." if archive.kept.stop else ""
        raise NoSuchViewError(f"Nothing is stored for that period. {kept}")
    if not archive.yardstick(period).is_segment(segment):
        segment = one_of([ALL, *layout.slices], segment, "segment")
    found, wider = study(archive, feature, segment, period), around(archive, period)
    marks = [*visit.marks(wider, feature), ChartMark(*period, "c0", "The period that is shown above")]
    report, version = visit.view.report, here.version or None
    alerts = [own for own in report.alerts if (own.feature, own.own_reference) == (feature, version)]
    # An incident's headline may be of another feature.
    said = {own.incident: own.summary for own in sorted(alerts, key=lambda own: own.segment == segment)}
    context = {
        "title": f"{feature} · {here.model}",
        "tab": "features",
        "study": found,
        "window": window,
        "asked": asked,
        "kept": archive.kept,
        "windows": list(archive.spec.windows),
        "about": [
            (own, own.summary if own.feature == feature else said.get(own.id, own.summary))
            for own in open_incidents(report)
            if feature in own.subjects and own.own_reference == version
        ],
    }
    if contract := layout.contracts.get(feature):
        counts = found.window.contracts[contract.column]
        drawn = [charts.violations(found.course, contract.tolerance, marks, zone)]
        return "contract", context | {"contract": counts, "segments": counts.segments, "drawn": drawn}
    return "feature", context | {
        "distribution": found.yardstick.distribution(found.total, feature, segment),
        "segments": {name: own[feature] for name, own in found.window.segments.items() if feature in own},
        "drawn": charts.course(found.course, marks, zone),
        "detectors": charts.drift(archive.results(wider, [feature]), visit.part.windows, [], marks, zone),
    }


def _window(visit: Visit, feature: str, segment: str) -> str:
    names = list(visit.archive.spec.windows)
    usual = selection.telling_window(visit.part.windows, feature, segment) or names[-1]
    return one_of(names, visit.here.window or usual, "window")


def _typed_period(visit: Visit) -> TimeRange:
    since, until, kept = visit.time(visit.here.since), visit.time(visit.here.until), visit.archive.kept
    if since is not None and until is not None and since > until:
        raise NoSuchViewError("That period ends before it begins.")
    if since is None:
        return TimeRange(kept.start, until or kept.stop)
    return TimeRange(since, max(until or kept.stop, since + 1))
