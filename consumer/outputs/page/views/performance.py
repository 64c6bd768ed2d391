"""Is the model still right?"""

from functools import partial

from consumer.alerts.detectors import ON_LABELS
from consumer.labels.layout import CHALLENGER_LINE, CHAMPION_LINE
from consumer.labels.timeline import TimeRange
from consumer.outputs.page import charts, selection
from consumer.outputs.page.visit import Context, Visit, one_of
from consumer.outputs.reports import performance
from sketches.layout import ALL


def performance_view(visit: Visit) -> Context:
    here, labels = visit.here, visit.part.labels
    if labels is None or (join := visit.archive.join) is None:
        return {"labels": None}
    archive, layout, zone = visit.archive, join.layout, visit.view.report.timezone
    window = one_of(labels.windows, here.window or selection.labelled_window(labels) or "", "window")
    segment = one_of(layout.names, here.segment or ALL, "segment")
    found = labels.windows[window]
    references = {
        name: performance.reference_performance(
            layout.baseline, layout.limits, name, layout.spec.settings.cost
        )
        for name in (segment, *found.segments)
    }
    recent = partial(performance.recent_history, archive.transaction, join, archive.kept.stop)
    points = labels.history if segment == ALL else recent(layout.names.index(segment))
    marks = visit.marks(TimeRange(points[0].time, points[-1].time)) if points else []
    duel = [recent(line) for line in (CHAMPION_LINE, CHALLENGER_LINE) if found.challenger and segment == ALL]
    own = found.overall if segment == ALL else found.segments.get(segment)
    drawn = [
        *charts.performance(labels.watched, points, references[segment], marks, zone, segment),
        charts.challenger(found.shared_measure(labels.headline), duel[0], duel[1], zone) if duel else None,
        charts.coverage(points, zone),
        own and charts.calibration(own, f"last {window}"),
    ]
    alerts = [a for a in visit.view.report.alerts if a.detector in ON_LABELS]
    return {
        "labels": labels,
        "window": window,
        "segment": segment,
        "references": references,
        "drawn": drawn,
        "alerts": [alert for alert in alerts if alert.own_reference == (here.version or None)],
    }
