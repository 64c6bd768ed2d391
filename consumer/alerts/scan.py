"""One pass of the drift detectors over part of a span: the arrays that they share, and their memory."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

import msgspec
import numpy as np

from consumer.alerts.bursts import Bursts, BurstState, find_bursts
from consumer.alerts.explanation import DriftEvidence
from consumer.alerts.hysteresis import RED, Hysteresis
from consumer.alerts.span import Span
from consumer.alerts.tally import Tally
from consumer.alerts.thresholds import Thresholds
from consumer.state.alerts import WHOLE_MODEL, Subject
from sketches.columns import Flags, Floats, Indices, Integers
from sketches.cusum.detector import FULL, CusumPath, CusumState
from sketches.layout import ALL
from sketches.versions import LEAST_EVENTS, events_of

_BUSIEST = 1.25
_LEAST_WEIGHT_OF_BURST = 0.1
"""Days of backlog are more evidence than a busy hour. Any higher, and tenfold traffic would be too."""


class DetectorState(msgspec.Struct):
    """By detector, and for a model version by detector and segment. What is at rest is left out."""

    hysteresis: dict[str, Hysteresis] = msgspec.field(default_factory=dict, name="gates")
    cusum: dict[str, CusumState] = msgspec.field(default_factory=dict, name="sums")
    bursts: BurstState = msgspec.field(default_factory=BurstState)
    watched_from: int | None = None
    """The first bucket."""

    def copy(self) -> "DetectorState":
        return DetectorState(
            dict(self.hysteresis), dict(self.cusum), msgspec.structs.replace(self.bursts), self.watched_from
        )

    def forget(self, cells: "Cells", subjects: Callable[[Subject], bool], owners: Indices) -> None:
        """These start from nothing. `owners` holds each chart's cell."""
        size = len(cells.segments) * len(cells.features)
        kept = np.array([not subjects(cells.subject(cell)) for cell in range(size)])
        if latches := self.hysteresis.get(cells.key):
            self.hysteresis[cells.key] = Hysteresis(
                latches.on & kept, latches.breached * kept, latches.calmed * kept
            )
        if charts := self.cusum.get(cells.key):
            self.cusum[cells.key] = CusumState(
                *(own * kept[owners] for own in (charts.level, charts.excess, charts.onset))
            )


class Cells(NamedTuple):
    """Subjects that are judged side by side: each of these features in each of these segments."""

    detector: str
    segments: Sequence[str]
    features: Sequence[str]

    @property
    def key(self) -> str:
        return self.detector if self.segments[0] == ALL else f"{self.detector}/{self.segments[0]}"

    def subject(self, cell: int) -> Subject:
        row, feature = divmod(cell, len(self.features))
        return Subject(self.features[feature], self.segments[row], self.detector)

    def spread(self, values: Mapping[Subject, int]) -> Integers:
        """By cell, with zero for the others."""
        spread = np.zeros((len(self.segments), len(self.features)), np.int64)
        for (feature, segment, detector), value in values.items():
            if detector == self.detector and segment in self.segments and feature in self.features:
                spread[self.segments.index(segment), self.features.index(feature)] = value
        return spread.ravel()


class Track(NamedTuple):
    """Levels, by bucket and cell."""

    cells: Cells
    levels: Integers
    breaches: Flags
    """Whether the threshold of its level is passed in this very bucket."""
    changed: Flags
    """By bucket: whether any level differs from the bucket before."""
    onset: Callable[[int, int], tuple[int, str | None]]
    """From a position in the scan and a cell: the bucket of the onset, and the window that shows it."""


Tracks: TypeAlias = Mapping[str, Sequence[Track]]
"""By detector."""


class VersionCounts(NamedTuple):
    """A model version's coarse counts, which are judged like the whole population's."""

    segment: str
    counts: Integers
    in_shortest: Integers
    in_longest: Integers
    retired: Flags
    """By feature, like `heard`: the longest window holds enough, and next to none is this version's."""
    heard: Flags


class KnownAlerts(NamedTuple):
    """What a detector with no memory starts from, so that a restart neither ends nor repeats an alert."""

    levels: Mapping[Subject, int]
    """Of each open alert, as its detector saw it."""
    onsets: Mapping[Subject, int]
    """Of those whose CUSUM charts have just been lost."""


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


@dataclass
class ClosedBucket:
    """What a drift detector is shown: one bucket of a scan, as it closes."""

    scan: Scan
    tracks: Tracks
    step: int
    _evidence: dict[int, DriftEvidence] = field(default_factory=dict)

    @cached_property
    def number(self) -> int:
        return self.scan.start + self.step

    @property
    def has_left(self) -> bool:
        """The versions of this reference have left the longest window, as after a rollback."""
        scan, spec, longest = self.scan, self.scan.thresholds.spec, self.scan.thresholds.longest
        is_served = spec.version is not None or (spec.parts and scan.windows[longest].events[self.step] > 0)
        return bool(is_served and not scan.events_in[longest][self.step].any())

    @cached_property
    def horizon(self) -> int:
        """The earliest bucket that any replica could look back to, however it cut the spans."""
        return self.number + 1 - self.scan.thresholds.lookback

    def snapped(self, bucket: int) -> int:
        """Beyond the longest window, counters are kept only in blocks of history."""
        exact_from, block = self._exact_from
        if bucket >= exact_from:
            return bucket
        bucket = max(bucket, self.horizon)
        return min(bucket + -bucket % block, exact_from)

    @cached_property
    def _exact_from(self) -> tuple[int, int]:
        """With the buckets in a block of history."""
        spec = self.scan.thresholds.spec
        return self.number + 1 - max(spec.windows.values()), spec.history_block // spec.bucket

    def since(self, onset: int) -> DriftEvidence:
        """The counters from one bucket up to this one."""
        if (start := min(self.snapped(onset), self.number)) not in self._evidence:
            scan, stop, burst = self.scan, self.number + 1, int(self.scan.bursts.latest[self.step])
            self._evidence[start] = DriftEvidence(
                scan.thresholds, scan.buckets, start, stop, burst, scan.tallied(start, stop)
            )
        return self._evidence[start]

    def tally(self, subject: Subject, start: int, stop: int) -> Tally:
        whole = self.since(start).tally(subject)
        return whole if stop > self.number else whole - self.since(stop).tally(subject)
