"""Which charts there are, and what each one draws."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from heapq import nlargest

import numpy as np

from consumer.config.expected import KnownEvent
from consumer.outputs.page import formats
from consumer.outputs.page.drawing import Chart, ChartLimit, ChartLine, ChartMark, Plot, Values
from consumer.outputs.reports.labels import Performance, PerformancePoint
from consumer.outputs.reports.model import WindowReport
from consumer.outputs.reports.study import Course
from consumer.state.alerts import Alert
from consumer.state.incidents import Incident
from consumer.state.monitoring_log import LogEntry
from consumer.state.results import PastResults
from consumer.times import HOUR
from sketches.derived.contract import KEPT
from sketches.layout import ALL
from sketches.sketch import LEAST_FOR_A_MEAN

MOST_LINES = 5
CHANGES = ("version", "annotation", "reference", "settings", "calibration")
"""The kinds of entry in the log that may explain what a chart shows."""

_MOST_POINTS = 160
_LONGEST_MARK = 160
_COLOURS, _SHADES = 8, 10
_FAULTS = ("warning", "alarm")
"""The looks of `missing` and `invalid`, which are every feature's last two bins."""


def marks(
    incidents: Iterable[Incident], entries: Iterable[LogEntry] = (), known: Iterable[KnownEvent] = ()
) -> list[ChartMark]:
    """Each incident from when it fired until it ended, known events, and deploys and notes."""
    found = [ChartMark(event.since, event.until, "ink", f"Known event: {event.note}") for event in known]
    found += [
        ChartMark(entry.event_time, entry.event_time, "ink", f"{entry.kind}: {entry.text}")
        for entry in entries
        if entry.kind in CHANGES and not entry.incident
    ]
    for own in incidents:
        look, kind = ("alarm", "Page") if own.severity == "red" else ("warning", "Ticket")
        look, kind = ("ink", "Expected") if own.expected else (look, kind)
        found.append(ChartMark(own.fired_at, own.resolved_at or math.inf, look, f"{kind}: {own.summary}"))
    return [
        mark._replace(text=mark.text[:_LONGEST_MARK] + "…") if mark.text[_LONGEST_MARK:] else mark
        for mark in found
    ]


def drift(
    history: PastResults,
    windows: Mapping[str, WindowReport],
    concerns: Sequence[Incident | Alert],
    marked: Sequence[ChartMark],
    timezone: str,
    *,
    brief: bool = False,
) -> list[Chart | None]:
    """PSI for each window, then CUSUM, or only the first of these. One feature has one colour throughout."""
    alerted = {concern.feature for concern in concerns}
    paged = {concern.feature for concern in concerns if concern.severity == "red"}
    peaks = {
        name: max(max(filter(None, lines[name]), default=0) for lines in history.psi.values())
        for name in history.cusum
        if all(name in window.features for window in windows.values())
    }
    names = nlargest(MOST_LINES, peaks, key=lambda name: (name in paged, name in alerted, peaks[name]))
    if len(history.times) < 2 or not names:
        return []
    # Once a feature has had an alert, the others recede.
    looks = [f"c{i}" + " quiet" * (names[0] in alerted and n not in alerted) for i, n in enumerate(names)]
    starts = range(0, len(history.times), stride := -(-len(history.times) // _MOST_POINTS))
    spans = [(history.times[i], history.times[min(i + stride, len(history.times)) - 1]) for i in starts]
    heads = [f"Highest of {formats.period(*span, timezone)}" for span in spans] if stride > 1 else []

    def drawn(title: str, note: str, lines: Mapping[str, Values], *limits: ChartLimit) -> Chart | None:
        own = [ChartLine(n, _peaks(lines[n], starts), look) for n, look in zip(names, looks, strict=True)]
        plot = Plot(title, own, note, limits, marked, formats.fixed, rooted=True)
        return plot.over_time([last for _, last in spans], timezone, heads)

    charts = []
    for length, window in windows.items():
        first = window.features[names[0]]
        limits = ChartLimit("yellow", first.yellow_at, "warning"), ChartLimit("red", first.red_at, "alarm")
        note = "all traffic" + f"; thresholds of {names[0]}" * (len(names) > 1)
        charts.append(drawn(f"PSI over {length}", note, history.psi[length], *limits))
        if brief:
            return charts
    return [*charts, drawn("CUSUM", "all traffic", history.cusum, ChartLimit("fires at", 1, "alarm"))]


def course(
    found: Course, marked: Sequence[ChartMark], timezone: str, *, brief: bool = False
) -> list[Chart | None]:
    """How a feature's distribution and its traffic moved and, unless `brief`, its mean and its faults."""
    steps, last = found.steps, len(found.names) - len(_FAULTS)
    lines = _shares(found)
    filled = [line for line, usual in zip(lines, found.reference, strict=True) if usual or any(line.values)]
    usual_faults = [
        ChartLimit(f"{line.name} in the reference", share, line.look)
        for line, share in zip(lines[last:], found.reference[last:], strict=True)
        if share
    ]
    # The first and the last step may be shorter than the others.
    rates = [step.events * HOUR / (step.period.stop - step.period.start) for step in steps]
    shared = partial(Plot, note=_place(found.segment), marks=marked)
    plots = [
        shared(f"Distribution of {found.feature}", filled, figure=formats.percent, stacked=True),
        shared("Mean", [ChartLine("mean", [step.mean for step in steps])]),
        shared(
            "Missing and invalid", lines[last:], limits=usual_faults, figure=formats.percent, from_zero=True
        ),
        shared("Events an hour", [ChartLine("events an hour", rates)], from_zero=True),
    ]
    return [_by_step(plot, found, timezone) for plot in ((plots[0], plots[-1]) if brief else plots)]


def violations(found: Course, tolerance: float, marked: Sequence[ChartMark], timezone: str) -> Chart | None:
    """Of a contract, whose feature has a bin for each way to break it."""
    broken = [line for i, line in enumerate(_shares(found)) if i != KEPT and any(line.values)]
    total = [None if step.shares is None else 1 - step.shares[KEPT] for step in found.steps]
    lines = [
        ChartLine("broke it", total, "c0"),
        *(line._replace(name=line.name.replace("_", " ")) for line in broken),
    ]
    limits = [ChartLimit("allowed", tolerance, "alarm")]
    plot = Plot("Violations", lines, _place(found.segment), limits, marked, formats.percent, from_zero=True)
    return _by_step(plot, found, timezone)


def performance(
    measures: Iterable[str],
    points: Sequence[PerformancePoint],
    reference: Performance | None,
    marked: Sequence[ChartMark],
    timezone: str,
    segment: str = ALL,
) -> Iterator[Chart | None]:
    """Each measure with its interval, beside its estimate."""
    own = [point.performance for point in points]
    for name in measures:
        estimates = [None if _has_few_predictions(p) else getattr(p, f"estimated_{name}", None) for p in own]
        lines = [
            _measured("measured, 95% interval", own, name, "c0"),
            ChartLine("estimated without labels", estimates, "c1"),
        ]
        usual = getattr(reference, name, None)
        limits = [] if usual is None else [ChartLimit("reference", usual, "ink")]
        plot = Plot(
            formats.measure(name),
            lines,
            f"{_place(segment)}, by time of prediction",
            limits,
            marked,
            formats.figure,
        )
        yield _by_prediction(plot, points, timezone)


def challenger(
    measure: str, live: Sequence[PerformancePoint], rival: Sequence[PerformancePoint], timezone: str
) -> Chart | None:
    """Both are of the same rows, and so of the same periods."""
    lines = [
        _measured(name, [point.performance for point in points], measure, look)
        for name, points, look in (("live", live, "c0"), ("challenger", rival, "c2"))
    ]
    title, note = f"{formats.measure(measure)} beside the challenger", "on the rows that both scored"
    return _by_prediction(Plot(title, lines, note, figure=formats.figure), live, timezone)


def coverage(points: Sequence[PerformancePoint], timezone: str) -> Chart | None:
    line = ChartLine("labelled", [point.performance.coverage for point in points])
    plot = Plot("Coverage", [line], "predictions that have a label", figure=formats.percent, from_zero=True)
    return _by_prediction(plot, points, timezone)


def calibration(found: Performance, note: str) -> Chart | None:
    groups = [group for group in found.calibration_curve if group[2] >= LEAST_FOR_A_MEAN]
    if len(groups) < 2:
        return None
    scores, shares, labels = zip(*groups, strict=True)
    lines = [ChartLine("share of positives", shares), ChartLine("if calibrated", scores, "faint")]
    heads = [f"Mean score {formats.figure(s)}: {n:,} labels" for s, n in zip(scores, labels, strict=True)]
    plot = Plot("Calibration", lines, note, figure=formats.percent, from_zero=True)
    return plot.along(scores, heads, "mean score", None)


def _shares(found: Course) -> list[ChartLine]:
    return [
        ChartLine(name, [own.shares[i] if own.shares else None for own in found.steps], _bin_look(found, i))
        for i, name in enumerate(found.names)
    ]


def _place(segment: str) -> str:
    return "all traffic" if segment == ALL else segment


def _by_step(plot: Plot, found: Course, timezone: str) -> Chart | None:
    heads = [
        f"{formats.period(*s.period, timezone)}: {formats.counted(s.events, 'event')}" for s in found.steps
    ]
    return plot.over_time([step.period.stop for step in found.steps], timezone, heads)


def _by_prediction(plot: Plot, points: Sequence[PerformancePoint], timezone: str) -> Chart | None:
    heads = [
        f"{formats.period(point.start or point.time, point.time, timezone)}: "
        + formats.counted(point.performance.labelled, "label")
        for point in points
    ]
    return plot.over_time([point.time for point in points], timezone, heads) if points[1:] else None


def _measured(name: str, parts: Sequence[Performance], measure: str, look: str) -> ChartLine:
    """A few labels make no point: one right answer would look like a recovery."""
    known = [part if part.labelled >= LEAST_FOR_A_MEAN else None for part in parts]
    bands = [part.intervals.get(measure) if part else None for part in known]
    return ChartLine(name, [getattr(part, measure, None) for part in known], look, bands)


def _has_few_predictions(part: Performance) -> bool:
    return part.labelled < LEAST_FOR_A_MEAN * (part.coverage or 0)


def _bin_look(found: Course, position: int) -> str:
    valid = len(found.names) - len(_FAULTS)
    if position >= valid:
        return _FAULTS[position - valid]
    if found.is_ordered:
        spread = max((_SHADES - 1) / max(valid - 1, 1), 1)
        return f"s{round(position * spread) % _SHADES}"
    return f"c{position % _COLOURS}"


def _peaks(values: Values, starts: Sequence[int]) -> Values:
    """The highest of each few points, so that no spike is lost."""
    peaks = np.fmax.reduceat(np.array(values, dtype=np.float64), starts).tolist()
    return [None if math.isnan(peak) else peak for peak in peaks]
