"""One pass of the drift detectors over part of a span: the arrays that they share."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from consumer.alerts.bursts import Bursts, find_bursts
from consumer.alerts.hysteresis import RED, Hysteresis
from consumer.alerts.span import Span
from consumer.alerts.thresholds import Thresholds
from consumer.alerts.tracks import Cells, DetectorState, KnownAlerts, Track
from consumer.state.alerts import WHOLE_MODEL
from sketches.columns import Flags, Floats, Indices, Integers
from sketches.cusum.detector import FULL, CusumPath, CusumState
from sketches.versions import LEAST_EVENTS, events_of

_BUSIEST = 1.25
_LEAST_WEIGHT_OF_BURST = 0.1
"""Days of backlog are more evidence than a busy hour. Any higher, and tenfold traffic would be too."""


class VersionCounts(NamedTuple):
    """A model version's coarse counts, which are judged like the whole population's."""

    segment: str
    counts: Integers
    in_shortest: Integers
    in_longest: Integers
    retired: Flags
    """By feature, like `heard`: the longest window holds enough, and next to none is this version's."""
    heard: Flags


class Scan:
    """The first axis of every array is the bucket. Updates `state`."""

    def __init__(
        self,
        thresholds: Thresholds,
        span: Span,
        start: int,
        stop: int,
        state: DetectorState,
        known: KnownAlerts,
    ) -> None:
        self.thresholds, self.buckets, self.start, self.stop = thresholds, span.buckets, start, stop
        self.tallied, self._state, self._known = span.tallied, state, known
        self.watched_from = state.watched_from = start if state.watched_from is None else state.watched_from
        indicators, part = thresholds.indicators, slice(start - span.start, stop - span.start)
        self.traffic, self._versions = span.series.events[part], span.series.versions[part]
        self.coarse, self._tallies = span.counts[part, : indicators.bins.size], span.tallies[part]
        self.windows = {name: window.between(part.start, part.stop) for name, window in span.windows.items()}
        self.events: Integers = indicators.bins.sum(self.coarse)
        """By cell: a feature may be counted in fewer events than the model."""
        self.heard = self.events > 0
        self.coarse_in = {
            name: window.counts[:, : indicators.bins.size] for name, window in self.windows.items()
        }
        self.events_in = {name: indicators.bins.sum(coarse) for name, coarse in self.coarse_in.items()}
        self.sufficient = thresholds.is_sufficient(self.events_in[thresholds.longest])
        self.bursts = Bursts.none(stop - start)
        if not thresholds.spec.settings.fields.timestamp:
            in_longest = self.windows[thresholds.longest].events
            self.bursts = find_bursts(thresholds, state.bursts, start, self.traffic, in_longest)
        self._means = (
            thresholds.expected_means(start, stop) if thresholds.has_pattern else thresholds.normal.means
        )

    def start_charts(self, cells: Cells) -> None:
        """Runs CUSUM on the whole and its slices. The other detectors date their onsets by it."""
        cusum = self.thresholds.cusum
        steps = self.steps(self._tallies, self.events, slice(None))
        self.path = self.advance_charts(cells, steps, cusum.charts.cell)
        self.peaks = cusum.peaks(self.path.levels)
        """As a share of the threshold, by cell."""

    def advance_charts(self, cells: Cells, steps: Floats, owners: Indices) -> CusumPath:
        """`owners` holds each chart's cell."""
        before = self._state.cusum.pop(cells.key, None)
        if before is None:  # Of an open alert's charts, those that saw no shift soon fall back.
            onsets = cells.spread(self._known.onsets)[owners]
            before = CusumState(np.where(onsets > 0, FULL, 0), np.zeros_like(onsets), onsets)
        patience = np.where(self.bursts.lasting, 1, self.thresholds.patience)[:, np.newaxis]
        path = CusumPath(before, steps, self.start, patience)
        if path.levels[-1].any():
            self._state.cusum[cells.key] = path.after(len(steps) - 1)
        return path

    def steps(self, tallies: Floats | Integers, events: Integers, charts: Indices | slice) -> Floats:
        """What each bucket adds to these charts, from the first indicators and the events of their cells."""
        steps = self.thresholds.cusum.steps(tallies, events, self._expected(tallies, events), charts)
        return self._tempered(steps, charts)

    def _expected(self, tallies: Floats | Integers, events: Integers) -> Floats:
        """The pattern's means. For a burst, the nearest to its own that some time of the week explains."""
        thresholds, untimed, count = self.thresholds, self.bursts.untimed, tallies.shape[1]
        means = self._means[..., :count]
        if not (untimed.any() and thresholds.has_pattern):
            return means
        events, means = events[untimed], means.copy()
        bounds = thresholds.envelope(events.max(axis=1) / self.bursts.growth[untimed])
        low, high = (bound[:, :count] for bound in bounds)
        now = np.where(self.bursts.may_be_live[untimed, np.newaxis], means[untimed], low)
        seen = tallies[untimed] / np.maximum(events, 1).take(thresholds.indicators.cell[:count], axis=1)
        means[untimed] = seen.clip(np.minimum(low, now), np.maximum(high, now))
        return means

    def _tempered(self, steps: Floats, charts: Indices | slice) -> Floats:
        """More traffic does not make normal swings smaller, so it counts for no more than was learned on."""
        thresholds, weight = self.thresholds, np.ones(self.heard.shape)
        for window, events in self.events_in.items():
            busiest = _BUSIEST * thresholds.normal.range(thresholds.length(window)).events
            weight = np.minimum(weight, np.where(busiest > 0, busiest / np.maximum(events, 1), 1))
        least = self.bursts.untimed * _LEAST_WEIGHT_OF_BURST / self.bursts.growth
        weight = np.maximum(weight, least[:, np.newaxis])
        return (
            steps * weight.take(thresholds.cusum.charts.cell[charts], axis=1) if weight.min() < 1 else steps
        )

    def onset(self, step: int, charts: Indices, path: CusumPath | None = None) -> int:
        onset = (path or self.path).onset(step, charts)
        return self.start + step if onset is None else onset

    def track(
        self,
        cells: Cells,
        breach: Sequence[Flags],
        calm: Sequence[Flags],
        heard: Flags,
        onset: Callable[[int, int], tuple[int, str | None]],
        fire_after: int = 1,
        clear_after: int = 1,
        at_once: Flags | None = None,
    ) -> Track:
        """`breach` and `calm` are for yellow, then red."""
        before = self._state.hysteresis.pop(cells.key, None)
        is_known = any(subject.detector == cells.detector for subject in self._known.levels)
        if before is None and not (is_known or breach[0].any() or breach[1].any()):
            return Track(cells, np.zeros(heard.shape, np.int64), breach[0], np.zeros(len(heard), bool), onset)
        before = before or Hysteresis.at(cells.spread(self._known.levels))
        at_once = np.zeros(len(heard), bool) if at_once is None else at_once
        after, levels = before.advance(
            np.stack(breach, 1), np.stack(calm, 1), heard, fire_after, clear_after, at_once
        )
        if not after.idle:
            self._state.hysteresis[cells.key] = after
        changed = (levels != np.concatenate([before.levels[np.newaxis], levels[:-1]])).any(axis=1)
        return Track(cells, levels, np.where(levels == RED, breach[1], breach[0]), changed, onset)

    @cached_property
    def versions(self) -> list[VersionCounts]:
        """Those that are serving or remembered. One that is a slice as well is judged as that."""
        thresholds, spec = self.thresholds, self.thresholds.spec
        if not spec.settings.fields.version:
            return []
        segments = {key.partition("/")[2] for key in (*self._state.hysteresis, *self._state.cusum)}
        segments |= {subject.segment for subject in self._known.levels if subject.feature != WHOLE_MODEL}
        segments |= set(map(spec.version_segment, self.windows[thresholds.longest].versions))
        own = sorted(segments - set(thresholds.indicators.segments))
        return [self._version(segment) for segment in own if segment.startswith(spec.version_segment(""))]

    def _version(self, segment: str) -> VersionCounts:
        thresholds, ranges = self.thresholds, self.thresholds.spec.layout.coarse
        name = segment.removeprefix(thresholds.spec.version_segment(""))
        none = np.zeros((len(self.traffic), ranges.size), np.int64)
        counts = np.array([versions.get(name, none[0]) for versions in self._versions])
        recent, held = (
            self.windows[w].versions.get(name, none) for w in (thresholds.shortest, thresholds.longest)
        )
        # Spans differ in which strays they follow, so none may leave a trace.
        is_serving = (events_of(held, ranges) >= LEAST_EVENTS)[:, np.newaxis]
        counts, recent, held = counts * is_serving, recent * is_serving, held * is_serving
        retired = (ranges.sum(held) == 0) & self.sufficient[:, : thresholds.indicators.shape[1]]
        return VersionCounts(segment, counts, recent, held, retired, (ranges.sum(counts) > 0) | retired)
