"""Charts over time, as SVG. Users' text stays out of them: legends are HTML. The page's CSS colours both."""

import math
from collections.abc import Mapping, Sequence
from datetime import UTC
from heapq import nlargest
from typing import NamedTuple, TypeAlias
from xml.etree import ElementTree
from zoneinfo import ZoneInfo

import numpy as np
import pygal  # type: ignore[import-untyped]
from markupsafe import Markup
from pygal.style import Style  # type: ignore[import-untyped]

from consumer.outputs.page.formats import FILTERS
from consumer.outputs.view import ModelView
from consumer.times import DAY, HOUR, MINUTE, SECOND, to_datetime, written

Values: TypeAlias = Sequence[float | None]

_MOST_LINES = 5
_MOST_POINTS = 300
_TICKS = (0, 0.02, 0.1, 0.25, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
_TIME_STEPS = (
    *(n * SECOND for n in (1, 10, 30)),
    *(n * MINUTE for n in (1, 5, 15, 30)),
    *(n * HOUR for n in (1, 3, 6, 12)),
    *(n * DAY for n in (1, 2, 7, 14, 28, 56, 91, 182, 364)),
)
_YELLOW, _RED, _FAINT = 5, 6, 7
"""Colours in the page's CSS. Those below are the lines'."""


class Chart(NamedTuple):
    title: str
    note: str
    legend: list[tuple[int, str]]
    svg: Markup


class _TimeAxis(NamedTuple):
    instants: Sequence[int]
    zone: ZoneInfo

    def ticks(self) -> dict[int, str]:
        """On round times of the zone's own clock."""
        first, last = self.instants[0], self.instants[-1]
        step = next((step for step in _TIME_STEPS if (last - first) / step <= 6), (last - first) // 5)
        start, stop = (self._on_the_clock(instant) for instant in (first, last))
        clocks = range(-(-start // step) * step, stop + 1, step)
        return {
            round(to_datetime(c).replace(tzinfo=self.zone).timestamp() * SECOND): _tick(c, step)
            for c in clocks
        }

    def _on_the_clock(self, instant: int) -> int:
        return round(to_datetime(instant).astimezone(self.zone).replace(tzinfo=UTC).timestamp() * SECOND)


def drift(view: ModelView) -> list[Chart]:
    """PSI for each window, then CUSUM. One feature has one colour throughout."""
    history, report = view.history, view.report
    if history is None or len(history.times) < 2:
        return []
    alerted = {alert.feature for alert in report.alerts} | {incident.feature for incident in report.incidents}
    paged = {concern.feature for concern in report.concerns() if concern.severity == "red"}
    peaks = {
        name: max(max(filter(None, lines[name]), default=0) for lines in history.psi.values())
        for name in history.cusum
    }
    names = nlargest(_MOST_LINES, peaks, key=lambda name: (name in paged, name in alerted, peaks[name]))
    legend = list(enumerate(names))
    # Once a feature has had an alert, the others recede.
    looks = [f"c{i}" + " quiet" * (names[0] in alerted and name not in alerted) for i, name in legend]
    charts, times = [], _TimeAxis(history.times, ZoneInfo(report.timezone))
    for length, lines in history.psi.items():
        first = report.windows[length].features[names[0]]
        limits = {_YELLOW: first.yellow_at, _RED: first.red_at}
        svg = _root_scaled(times, looks, [lines[name] for name in names], limits)
        charts.append(Chart(f"PSI over {length}", f"dashed: thresholds of {names[0]}", legend, svg))
    svg = _root_scaled(times, looks, [history.cusum[name] for name in names], {_RED: 1})
    return [*charts, Chart("CUSUM", "1 fires", legend, svg)]


def performance(view: ModelView) -> Chart | None:
    labels = view.report.labels
    if labels is None or len(labels.history) < 2:
        return None
    name, points = labels.headline, [point.performance for point in labels.history]
    bounds = [point.intervals.get(name, (None, None)) for point in points]
    lines: list[tuple[int, str, Values]] = [
        (_FAINT, "95% interval", [lower for lower, _ in bounds]),
        (_FAINT, "95% interval", [upper for _, upper in bounds]),
        (1, "estimated without labels", [getattr(point, f"estimated_{name}", None) for point in points]),
        (0, "measured", [getattr(point, name) for point in points]),
    ]
    lines = [line for line in lines if any(value is not None for value in line[2])]
    if not lines:
        return None
    usual = getattr(labels.reference, name, None)
    times = _TimeAxis([point.time for point in labels.history], ZoneInfo(view.report.timezone))
    limits = {} if usual is None else {_FAINT: usual}
    svg = _draw(times, [(f"c{colour}", values) for colour, _, values in lines], limits, max_scale=6)
    legend = list(dict.fromkeys((colour, text) for colour, text, _ in reversed(lines)))
    title = f"{FILTERS['measure'](name)} by time of prediction"
    return Chart(title, "dashed: reference" if limits else "", legend, svg)


def _root_scaled(
    times: _TimeAxis, looks: Sequence[str], lines: Sequence[Values], limits: Mapping[int, float]
) -> Markup:
    """On a square-root axis a threshold of 0.1 stays readable under a peak of 5."""
    peak = max(*limits.values(), *(max(filter(None, line), default=0) for line in lines))
    top = math.sqrt(peak) * 1.08
    ticks = [0.0]
    for tick in _TICKS:
        if math.sqrt(ticks[-1]) + top / 9 <= math.sqrt(tick) <= top:
            ticks.append(tick)
    rooted = [[value and math.sqrt(max(value, 0)) for value in line] for line in lines]
    return _draw(
        times,
        list(zip(looks, rooted, strict=True))[::-1],  # The first is drawn last, and so on top.
        {colour: math.sqrt(limit) for colour, limit in limits.items()},
        range=(0, top),
        y_labels=[{"value": math.sqrt(tick), "label": f"{tick:g}"} for tick in ticks],
    )


def _draw(
    times: _TimeAxis, lines: Sequence[tuple[str, Values]], limits: Mapping[int, float], **options: object
) -> Markup:
    first, last = times.instants[0], times.instants[-1]
    chart = pygal.XY(
        width=400,
        height=210,
        margin=8,
        margin_right=26,
        spacing=4,
        style=Style(label_font_size=11, major_label_font_size=11),
        show_legend=False,
        show_dots=False,
        truncate_label=-1,
        css=[],
        js=[],
        xrange=(first, last),
        x_labels=[{"value": tick, "label": label} for tick, label in times.ticks().items()],
        **options,
    )
    kinds = [f"limit c{colour}" for colour in limits] + [look for look, _ in lines]
    for limit in limits.values():
        chart.add("", [(first, limit), (last, limit)])
    for _, values in lines:
        chart.add("", _thinned(times.instants, values), allow_interruptions=True)
    svg = chart.render_tree()
    for unused in [child for child in svg if child.tag != "g"]:  # Its script, style and title.
        svg.remove(unused)
    svg.attrib = {"viewBox": svg.attrib["viewBox"], "role": "img", "aria-label": "Line chart"}
    for position, kind in enumerate(kinds):
        for group in svg.iterfind(f".//g[@class='series serie-{position} color-{position}']"):
            group.set("class", f"series {kind}")
    return Markup(ElementTree.tostring(svg, encoding="unicode"))


def _tick(clock: int, step: int) -> str:
    """The part of a written time that tells it from its neighbours."""
    day, month, year, time_of_day, _ = written(clock).split()
    return f"{month} {year}" if step >= 91 * DAY else time_of_day if clock % DAY else f"{day} {month}"


def _thinned(times: Sequence[int], values: Values) -> list[tuple[int, float | None]]:
    """The highest of each few points, so that no spike is lost."""
    starts = list(range(0, len(times), -(-len(times) // _MOST_POINTS)))
    peaks = np.fmax.reduceat(np.array(values, dtype=np.float64), starts).tolist()
    return [
        (times[start], None if math.isnan(peak) else peak) for start, peak in zip(starts, peaks, strict=True)
    ]
