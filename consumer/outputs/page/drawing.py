"""Any chart, as SVG from pygal, with the exact values that the page's script shows under the pointer.

Users' text stays out of the SVG: legends and readouts are HTML. A *look* is a class of the page's CSS.
"""

import json
import math
import re
import sys
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, TypeAlias
from xml.etree import ElementTree

import pygal  # type: ignore[import-untyped]
from markupsafe import Markup
from pygal.style import Style  # type: ignore[import-untyped]

from consumer.outputs.page import formats
from consumer.outputs.page.axes import root_ticks, time_ticks

# pygal's hook for its maps lacks `find_spec`, which breaks pytest's imports in the program that imports us.
sys.meta_path[:] = [finder for finder in sys.meta_path if type(finder).__module__ != pygal.__name__]

Values: TypeAlias = Sequence[float | None]
_Outline: TypeAlias = list[tuple[float, float | None]]
_MOST_MARKS = 200
_LONG_DECIMALS = re.compile(r"(\.\d)\d+")


class ChartLine(NamedTuple):
    name: str
    values: Values
    look: str = "c0"
    band: Sequence[tuple[float, float] | None] = ()
    """An interval around each value."""


class ChartLimit(NamedTuple):
    """A dashed level, such as a threshold."""

    name: str
    value: float
    look: str = "faint"


class ChartMark(NamedTuple):
    """A shaded stretch of the horizontal axis or, where the two ends are one, a moment."""

    start: float
    stop: float
    look: str
    text: str


class Chart(NamedTuple):
    title: str
    note: str
    svg: Markup
    axis: str
    """What runs along the bottom."""
    legend: list[tuple[str, str]]
    """Looks and names."""
    readout: str


@dataclass(frozen=True)
class Plot:
    title: str
    lines: Sequence[ChartLine]
    note: str = ""
    limits: Sequence[ChartLimit] = ()
    marks: Sequence[ChartMark] = ()
    figure: Callable[[float | None], str] = formats.number
    from_zero: bool = False
    rooted: bool = False
    """On a square-root axis a threshold of 0.1 stays readable under a peak of 5."""
    stacked: bool = False
    """The lines are shares that add up to one."""

    def over_time(self, times: Sequence[int], timezone: str, heads: Sequence[str] = ()) -> Chart | None:
        """`heads` say what each value is of, where that is more than a moment."""
        if not times:
            return None
        heads = heads or [formats.moment(time, timezone) for time in times]
        axis = formats.period(times[0], times[-1], timezone) if times[1:] else heads[0]
        return self.along(times, heads, axis, time_ticks(times[0], times[-1], timezone))

    def along(
        self, places: Sequence[float], heads: Sequence[str], axis: str, ticks: Mapping[float, str] | None
    ) -> Chart | None:
        """`places` rise. None if there is nothing to draw."""
        lines = [line for line in self.lines if any(value is not None for value in line.values)]
        if not lines:
            return None
        first, last = places[0], places[-1] if places[-1] > places[0] else places[0] + 1
        marks = [mark for mark in self.marks if mark.start <= last and first <= mark.stop][-_MOST_MARKS:]
        legend = [(line.look, line.name) for line in lines]
        legend += [(f"{own.look} limit", f"{own.name} {self.figure(own.value)}") for own in self.limits]
        readout = {
            "places": [round((place - first) / (last - first), 4) for place in places],
            "heads": heads,
            "lines": [(line.look, line.name, self._texts(line)) for line in lines],
            "marks": _marks_by_place(marks, places),
        }
        svg = self._svg(places, (first, last), lines, marks, ticks)
        text = json.dumps(readout, separators=(",", ":"), ensure_ascii=False)
        return Chart(self.title, self.note, svg, axis, legend if legend[1:] else [], text)

    def _texts(self, line: ChartLine) -> list[str]:
        texts = list(map(self.figure, line.values))
        for i, band in enumerate(line.band):
            texts[i] += f" ({self.figure(band[0])} to {self.figure(band[1])})" if band else ""
        return texts

    def _range(self, lines: Sequence[ChartLine]) -> tuple[float, float]:
        if self.stacked:
            return 0, 1
        values = [value for line in lines for value in line.values if value is not None]
        values += [end for line in lines for band in line.band if band for end in band]
        values += [limit.value for limit in self.limits]
        low, high = min(values), max(values)
        room = (high - low or abs(high) or 1) * 0.06
        return (0, high * 1.06 or 0.01) if self.from_zero or self.rooted else (low - room, high + room)

    def _outlines(
        self, places: Sequence[float], lines: Sequence[ChartLine]
    ) -> Iterator[tuple[str, _Outline]]:
        if self.stacked:
            floor = [0.0] * len(places)
            for line in lines:
                layer = [None if v is None else (f, f + v) for f, v in zip(floor, line.values, strict=True)]
                floor = [own[1] if own else 0 for own in layer]
                yield f"layer {line.look}", _area(places, layer)
            return
        for line in reversed(lines):  # The first is drawn last, and so on top.
            if line.band:
                yield f"band {line.look}", _area(places, line.band)
            yield line.look, _stroke(places, line.values)

    def _svg(
        self,
        places: Sequence[float],
        ends: tuple[float, float],
        lines: Sequence[ChartLine],
        marks: Sequence[ChartMark],
        ticks: Mapping[float, str] | None,
    ) -> Markup:
        (first, last), (low, high) = ends, self._range(lines)
        shapes: list[tuple[str, _Outline]] = [("frame", [(first, low), (last, high)])]
        shapes += self._outlines(places, lines)
        shapes += [(f"limit {own.look}", [(first, own.value), (last, own.value)]) for own in self.limits]
        for look in dict.fromkeys(mark.look for mark in marks):
            spans = [(max(m.start, first), min(m.stop, last)) for m in marks if m.look == look]
            boxes = [point for span in spans for point in _area(span, [(low, high)] * 2)]
            shapes.append((f"mark {look}", boxes))
        options: dict[str, object] = {"range": (low, high), "value_formatter": self._tick}
        if self.rooted:
            shapes = [(look, [(x, y and math.sqrt(max(y, 0))) for x, y in own]) for look, own in shapes]
            levels = [{"value": math.sqrt(tick), "label": f"{tick:g}"} for tick in root_ticks(high)]
            options = {"range": (0, math.sqrt(high)), "y_labels": levels}
        if ticks is not None:
            options["x_labels"] = [{"value": place, "label": label} for place, label in ticks.items()]
        return _render(shapes, xrange=ends, **options)

    def _tick(self, value: float) -> str:
        return f"{100 * value:.4g}%" if self.figure is formats.percent else formats.number(round(value, 12))


def _render(shapes: Sequence[tuple[str, _Outline]], **options: object) -> Markup:
    style = Style(label_font_size=13, major_label_font_size=13)
    chart = pygal.XY(
        width=480, height=220, margin=6, margin_right=30, spacing=4, style=style, max_scale=6, min_scale=3,
        show_legend=False, show_dots=False, truncate_label=-1, css=[], js=[], **options,
    )  # fmt: skip
    for _, outline in shapes:
        chart.add("", outline, allow_interruptions=True)
    whole = chart.render_tree()
    plot = whole.find("g/g[@class='plot']")
    for group in plot.iter("g"):
        for unused in [child for child in group if child.tag in ("title", "rect")]:
            group.remove(unused)
    for (look, _), group in zip(shapes, [g for g in plot if "series" in g.get("class")], strict=True):
        group.set("class", f"series {look}")
        for path in group:
            path.attrib = {"d": _LONG_DECIMALS.sub(r"\1", path.get("d"))}
    svg = ElementTree.Element("svg", {"viewBox": whole.get("viewBox"), "aria-hidden": "true"})
    svg.append(plot)
    return Markup(ElementTree.tostring(svg, encoding="unicode"))


def _runs(places: Sequence[float], values: Sequence[object]) -> Iterator[list[int]]:
    """Of positions that have a value. A lone one comes twice, so that it is drawn as a dot."""
    for is_known, run in groupby(range(len(places)), lambda i: values[i] is not None):
        if is_known:
            yield own if len(own := list(run)) > 1 else own * 2


def _stroke(places: Sequence[float], values: Values) -> _Outline:
    outline: _Outline = []
    for run in _runs(places, values):
        outline += [*((places[i], values[i]) for i in run), (places[run[-1]], None)]
    return outline


def _area(places: Sequence[float], bands: Sequence[tuple[float, float] | None]) -> _Outline:
    outline: _Outline = []
    for run in _runs(places, bands):
        sides = [[(places[i], band[side]) for i in run if (band := bands[i])] for side in (0, 1)]
        outline += [*sides[0], *reversed(sides[1]), sides[0][0], (places[run[0]], None)]
    return outline


def _marks_by_place(marks: Sequence[ChartMark], places: Sequence[float]) -> list[tuple[int, int, str, str]]:
    """Each with the first and the last place at which it is told."""

    def position(place: float) -> int:
        return min(bisect_left(places, place), len(places) - 1)

    return [(position(mark.start), position(mark.stop), mark.look, mark.text) for mark in marks]
