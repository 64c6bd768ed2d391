"""The detectors. Each turns a stretch of buckets into a level, bucket by bucket, for each of its subjects."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from consumer.alerts.detectors.quality import Defects
from consumer.alerts.hysteresis import CLEARS_AT, RED, STANDS_OUT, YELLOW, Hysteresis
from consumer.alerts.stretch import Stretch
from consumer.alerts.thresholds import Thresholds
from consumer.state.alerts import WHOLE_MODEL, AlertTracker, Subject
from sketches.calibration.volume import RATIOS, STOPS
from sketches.columns import Flags, Floats, Indices, Integers
from sketches.cusum.detector import FULL, CusumPath, CusumState
from sketches.layout import ALL, BinRanges
from sketches.psi import contributions

PSI, CUSUM, QUALITY, VOLUME = DETECTORS = "psi", "cusum", "quality", "volume"

_CUSUM_CLEARS_AT = 0.5
_DEFECT_PERSISTS = 2
_BUSIEST = 1.25
_COVERAGE = 0.7


@dataclass
class DetectorState:
    """By detector, and for a model version by detector and segment."""

    gates: dict[str, Hysteresis] = field(default_factory=dict)
    sums: dict[str, CusumState] = field(default_factory=dict)


@dataclass(frozen=True)
class Track:
    """One detector's levels, by bucket and cell."""

    detector: str
    segments: Sequence[str]
    features: Sequence[str]
    levels: Integers
    pressing: Flags
    """Whether red is breached right now, as against not yet cleared."""
    changed: Flags
    """By bucket: whether any level differs from the bucket before."""
    origin: Callable[[int, int], tuple[int, str | None]]
    """From a position in the stretch and a cell: the bucket of the onset, and the window that shows it."""

    def subject(self, cell: int) -> Subject:
        row, feature = divmod(cell, len(self.features))
        return Subject(self.features[feature], self.segments[row], self.detector)


class Detectors:
    """One pass over one stretch. It updates `memory`."""

    def __init__(
        self,
        thresholds: Thresholds,
        defects: Defects,
        stretch: Stretch,
        memory: DetectorState,
        book: AlertTracker,
    ) -> None:
        self._thresholds, self._defects, self._stretch = thresholds, defects, stretch
        self._memory, self._book = memory, book
        self._indicators, self._cusum, self._spec = thresholds.indicators, thresholds.cusum, thresholds.spec
        self._sufficient = thresholds.is_sufficient(stretch.events_in[thresholds.longest])
        self._heard = stretch.events > 0
        steps = self._cusum.steps(self._indicators.tally(stretch.series), stretch.events, self._means)
        self._walk = self._walk_on(CUSUM, self._tempered(steps, slice(None)))
        self.peaks = self._cusum.peaks(self._walk.levels)
        """CUSUM as a share of its threshold, by bucket and cell."""

    def tracks(self) -> Iterator[Track]:
        thresholds, stretch, segments = self._thresholds, self._stretch, self._indicators.segments
        yield self._quality()
        yield self._cusum_track(segments, self._walk, slice(None), self._sufficient, self._heard)
        yield self._psi(segments, stretch.coarse_in[thresholds.longest], self._covered, self._heard)
        if (expected := thresholds.expected_events(stretch.start, stretch.stop)) is not None:
            yield self._volume(expected)
        if self._spec.settings.fields.version:
            yield from self._versions()

    @cached_property
    def _means(self) -> Floats:
        normal, stretch = self._thresholds.normal, self._stretch
        if not normal.pattern.any():
            return normal.means
        return normal.expected(self._thresholds.slots(stretch.start, stretch.stop))

    def _tempered(self, steps: Floats, charts: Indices | slice) -> Floats:
        """More traffic does not make normal swings smaller, so it counts for no more than was learned on."""
        thresholds = self._thresholds
        weight = np.ones(self._heard.shape)
        for window, events in self._stretch.events_in.items():
            busiest = _BUSIEST * thresholds.normal.range(thresholds.length(window)).events
            weight = np.minimum(weight, np.where(busiest > 0, busiest / np.maximum(events, 1), 1))
        return steps * weight.take(self._cusum.charts.cell[charts], axis=1) if weight.min() < 1 else steps

    @property
    def _covered(self) -> Flags:
        """After a start or an outage a window holds only part of the day, which the pattern would skew."""
        thresholds, stretch = self._thresholds, self._stretch
        length = self._spec.windows[thresholds.longest]
        seasonal = thresholds.seasonal
        expected = (
            thresholds.expected_events(stretch.start - length, stretch.stop) if seasonal.any() else None
        )
        if expected is None:
            return np.ones_like(self._heard)
        total = np.cumsum(np.rint(expected * 1024))  # Whole numbers add up alike from any start.
        needed = _COVERAGE * (total[length:] - total[:-length]) / 1024
        return ~seasonal | (stretch.windows[thresholds.longest].events >= needed)[:, np.newaxis]  # type: ignore[no-any-return]

    def _walk_on(self, key: str, steps: Floats) -> CusumPath:
        before = self._memory.sums.pop(key, None) or CusumState.zeros(steps.shape[1])
        walk = CusumPath(before, steps, self._stretch.start, self._thresholds.patience)
        if walk.levels[-1].any():
            self._memory.sums[key] = walk.after(len(steps) - 1)
        return walk

    def _track(
        self,
        detector: str,
        segments: Sequence[str],
        breach: Sequence[Flags],
        calm: Sequence[Flags],
        heard: Flags,
        origin: Callable[[int, int], tuple[int, str | None]],
        fire_after: int = 1,
        clear_after: int = 1,
    ) -> Track:
        """`breach` and `calm` are for yellow, then red."""
        key = detector if segments[0] == ALL else f"{detector}/{segments[0]}"
        features = [WHOLE_MODEL] if detector == VOLUME else self._indicators.layout.names
        gates = self._memory.gates.pop(key, None) or Hysteresis.at(
            self._open_levels(detector, segments, features)
        )
        after, levels = gates.advance(np.stack(breach, 1), np.stack(calm, 1), heard, fire_after, clear_after)
        if not after.idle:
            self._memory.gates[key] = after
        changed = np.diff(levels, axis=0, prepend=[gates.levels]).astype(bool).max(axis=1)
        return Track(detector, segments, features, levels, breach[1], changed, origin)

    def _open_levels(self, detector: str, segments: Sequence[str], features: Sequence[str]) -> Integers:
        """After a restart, an open alert stays open until the data says that it is over."""
        levels = np.zeros((len(segments), len(features)), np.int64)
        for subject, alert in self._book.open.items():
            if subject.detector == detector and subject.segment in segments and subject.feature in features:
                at = segments.index(subject.segment), features.index(subject.feature)
                levels[at] = RED if alert.severity == "red" else YELLOW
        return levels.ravel()

    def _onset(self, step: int, charts: Indices, walk: CusumPath | None = None) -> int:
        onset = (walk or self._walk).onset(step, charts)
        return self._stretch.start + step if onset is None else onset

    def _cusum_track(
        self,
        segments: Sequence[str],
        walk: CusumPath,
        charts: Indices | slice,
        sufficient: Flags,
        heard: Flags,
    ) -> Track:
        cells = heard.shape[1]
        peaks = self.peaks if walk is self._walk else self._cusum.peaks(walk.levels, charts)[:, :cells]
        fired, calm = (peaks >= 1) & sufficient, peaks < _CUSUM_CLEARS_AT
        owners = self._cusum.charts.cell[charts]
        return self._track(
            CUSUM,
            segments,
            [fired, fired & self._thresholds.normal.calibrated[:cells]],
            [calm, calm],
            heard & sufficient,
            lambda step, cell: (self._onset(step, np.flatnonzero(owners == cell), walk), None),
            clear_after=self._thresholds.cool_down,
        )

    @cached_property
    def _whole_psi(self) -> Floats:
        ranges, coarse = self._indicators.layout.coarse, self._stretch.coarse_in[self._thresholds.longest]
        return _psi(self._indicators.baseline[: ranges.size], coarse[:, : ranges.size], ranges)[0]

    def _psi(
        self, segments: Sequence[str], coarse: Integers, believed: Flags, heard: Flags, persist: float = 0.5
    ) -> Track:
        thresholds, indicators, cells = self._thresholds, self._indicators, heard.shape[1]
        ranges = indicators.bins if cells == indicators.cells else indicators.layout.coarse
        limits = [limit[:cells] for limit in thresholds.limits(thresholds.longest)]
        psi, events = _psi(indicators.baseline[: ranges.size], coarse, ranges)
        sufficient = events >= thresholds.enough_for_psi[:cells]
        whole = np.tile(self._whole_psi, cells // indicators.shape[1])
        in_slice = (np.arange(cells) >= indicators.shape[1]) | (segments[0] != ALL)
        believed = believed & (psi >= STANDS_OUT * whole * in_slice)
        length = self._spec.windows[thresholds.longest]
        fire_after = int(np.ceil(persist * length))

        def origin(step: int, cell: int) -> tuple[int, str]:
            stop = self._stretch.start + step + 1
            if self.peaks[step, cell] < _CUSUM_CLEARS_AT:
                return stop - length, thresholds.longest
            return min(stop - fire_after, self._onset(step, self._cusum.charts_of(cell))), thresholds.longest

        return self._track(
            PSI,
            segments,
            [sufficient & believed & (psi >= limit) for limit in limits],
            [sufficient & (psi < CLEARS_AT * limit) for limit in limits],
            heard,
            origin,
            fire_after,
        )

    def _quality(self) -> Track:
        defects, stretch = self._defects, self._stretch
        surging, decided_by, breach, calm = defects.judge(stretch)

        def origin(step: int, cell: int) -> tuple[int, str | None]:
            which = np.flatnonzero((defects.cell == cell) & surging[step])
            charts = np.isin(self._cusum.charts.indicator, defects.indicator[which]) & (
                self._cusum.charts.side == 0
            )
            window = list(stretch.windows)[decided_by[step, which[0]]] if len(which) else None
            return self._onset(step, np.flatnonzero(charts)), window

        segments, fire_after = self._indicators.segments, min(_DEFECT_PERSISTS, self._thresholds.patience)
        clear_after = self._thresholds.cool_down // 2 + 1
        return self._track(
            QUALITY, segments, [breach] * 2, [calm] * 2, self._heard, origin, fire_after, clear_after
        )

    def _volume(self, expected: Floats) -> Track:
        """Traffic that all but stops pages. Other changes open a ticket."""
        volume, events = self._thresholds.volume, self._stretch.series.events
        assert volume is not None
        walk = self._walk_on(VOLUME, volume.steps(events, expected, self._cusum.evidence))
        peaks = [walk.levels.max(axis=1, keepdims=True) / FULL, walk.levels[:, [STOPS]] / FULL]
        return self._track(
            VOLUME,
            [ALL],
            [peak >= 1 for peak in peaks],
            [peak < _CUSUM_CLEARS_AT for peak in peaks],
            (events > 0)[:, np.newaxis],
            lambda step, _: (self._onset(step, np.arange(len(RATIOS)), walk), None),
            clear_after=self._thresholds.cool_down,
        )

    def _versions(self) -> Iterator[Track]:
        """Each version is judged like the whole population, on its coarse bins."""
        thresholds, stretch, ranges = self._thresholds, self._stretch, self._indicators.layout.coarse
        features, prefix = self._indicators.shape[1], self._spec.version_segment("")
        remembered = [key.partition("/")[2] for key in (*self._memory.gates, *self._memory.sums)]
        remembered += [subject.segment for subject in self._book.open if subject.detector in DETECTORS]
        names = {name.removeprefix(prefix) for name in remembered if name.startswith(prefix)}
        names -= {name.removeprefix(prefix) for name in self._indicators.segments}
        charts = np.flatnonzero(self._cusum.charts.indicator < ranges.size)
        for name in sorted(names.union(stretch.windows[thresholds.longest].versions)):
            segments = [prefix + name]
            if segments[0] in self._indicators.segments:
                continue  # The version's column is a segment as well, with slices of its own.
            counts, recent, coarse = stretch.version(name, thresholds.shortest, thresholds.longest)
            events, held = ranges.sum(counts), ranges.sum(coarse)
            retired = (held == 0) & self._sufficient[:, :features]
            steps = self._cusum.steps(counts, events, self._means[..., : ranges.size], charts)
            steps = np.where(retired[:, self._cusum.charts.cell[charts]], -1, self._tempered(steps, charts))
            walk = self._walk_on(f"{CUSUM}/{segments[0]}", steps)
            sufficient, heard = (held >= thresholds.enough[:features]) | retired, (events > 0) | retired
            yield self._cusum_track(segments, walk, charts, sufficient, heard)
            # A retired version is shown plenty of the reference's own shares, which ends its alerts.
            coarse = np.where(ranges.spread(retired), 1000 * self._indicators.baseline[: ranges.size], coarse)
            # A version that has just come, or gone, has seen only part of the day.
            persist = 1.0 if thresholds.normal.pattern.any() else 0.5
            yield self._psi(segments, coarse, ranges.sum(recent) > 0, heard, persist)


def _psi(baseline: Integers, coarse: Integers, ranges: BinRanges) -> tuple[Floats, Integers]:
    """Rounded, so that the last digit of a machine's logarithm decides nothing."""
    return ranges.sum(contributions(baseline, coarse, ranges)).round(9), ranges.sum(coarse)
