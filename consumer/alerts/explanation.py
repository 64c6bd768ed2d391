"""What the counters say of a subject since some moment: in figures, and in a sentence."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import rel_entr

from consumer.alerts.tally import Tally, TallyScales
from consumer.alerts.thresholds import Thresholds
from consumer.state.alerts import WHOLE_MODEL, Subject
from consumer.times import written
from sketches.bins import NumericBins
from sketches.columns import Floats, Integers
from sketches.cusum.indicators import IndicatorKind
from sketches.derived.contract import KEPT
from sketches.diagnosis import Finding, concentration, diagnose, in_region, in_tail, refine, refine_slice
from sketches.layout import ALL
from sketches.regions import RegionBins
from sketches.sketch import Sketch
from sketches.versions import without_strays
from sketches.windows import Buckets, Tallied

QUALITY = "quality"
"""The detector whose subjects are about defects alone."""
CONTRACT = "contract"
OF_DEFECTS = (QUALITY, CONTRACT)
"""Their alerts last as long as defective values do."""

_SPECIAL = IndicatorKind.MISSING, IndicatorKind.INVALID, IndicatorKind.UNSEEN
_SLIGHT = 0.1
"""Standard deviations. A smaller move explains no alert."""


class DriftEvidence:
    """The buckets from `start` up to `stop`."""

    def __init__(
        self,
        thresholds: Thresholds,
        buckets: Buckets,
        start: int,
        stop: int,
        last_burst: int,
        tallied: Tallied | None = None,
    ) -> None:
        """With `tallied`, the buckets are read only for what that cannot tell."""
        self._thresholds, self._spec, self._indicators = thresholds, thresholds.spec, thresholds.indicators
        self._buckets, self.start, self._stop, self._is_untimed = buckets, start, stop, last_burst >= start
        self.events, self._sums = tallied or (self.sketch.events, self._indicators.tally(self.sketch))
        self._known: dict[Subject, Tally] = {}
        self._findings: dict[Subject, Finding] = {}

    @cached_property
    def sketch(self) -> Sketch:
        return self._buckets.total(self.start, self._stop)

    @property
    def since(self) -> str:
        return f"since {written(self.start * self._spec.bucket, self._spec.settings.timezone)}"

    @cached_property
    def expected_events(self) -> float:
        expected = self._thresholds.expected_events(self.start, self._stop)
        return 0.0 if expected is None else float(expected.sum())

    @property
    def versions(self) -> list[str]:
        return list(without_strays(self.sketch.versions, self._spec.layout.coarse))

    def tally(self, subject: Subject) -> Tally:
        if subject not in self._known:
            self._known[subject] = self._volume() if subject.feature == WHOLE_MODEL else self._tally(subject)
        return self._known[subject]

    def strength(self, subject: Subject) -> float:
        """The log-likelihood ratio of what was seen. It is largest where the shift really is."""
        if subject.feature == WHOLE_MODEL:
            return 0.0
        usual, counts = self.counts(subject)
        if self._is_untimed:  # What some time of the week would explain is no shift.
            own = self._indicators.bins[self._cell(subject)]
            low, high = (bound[own] for bound in self._thresholds.envelope(counts.sum(dtype=float)))
            usual = (counts / max(counts.sum(), 1)).clip(low, high) * usual.sum()
        usual = np.maximum(usual, 0.5)
        return round(float(rel_entr(counts, counts.sum() * usual / usual.sum()).sum()), 3)

    def finding(self, subject: Subject) -> Finding:
        """How a feature moved."""
        if subject not in self._findings:
            self._findings[subject] = self._finding(subject)
        return self._findings[subject]

    def _finding(self, subject: Subject) -> Finding:
        layout, tally = self._spec.layout, self.tally(subject)
        if contract := layout.contracts.get(subject.feature):
            counts = self.counts(subject)[1]
            likely = f"a data defect ({contract.allowance})"
            return Finding(contract.describe(counts), "defect", likely, np.arange(len(counts)) != KEPT)
        position, indicator = layout.names.index(subject.feature), tally.indicators[tally.strongest]
        bins, kind = layout.features[position].bins, self._indicators.kind[indicator]
        usual, counts = self.counts(subject)
        if np.abs(tally.shifts).max() < _SLIGHT:  # PSI is against the reference, whatever has become usual.
            usual = self._indicators.baseline[self._indicators.bins[self._cell(subject)]].astype(np.float64)
        found = diagnose(bins, usual, counts, of_defect=subject.detector == QUALITY and kind in _SPECIAL)
        if not self._indicators.is_input[position]:
            return found
        if isinstance(bins, RegionBins):
            if found.cause != "population" or indicator < self._indicators.first_region:
                return found
            return in_region(bins, self._indicators.region(indicator), *tally.shares)
        if not self.is_whole(subject):
            return refine_slice(found, usual, counts)
        found = refine(found, self._spec.watched, position, self.sketch)
        in_coarse = np.abs(self.tally(subject._replace(detector="")).shifts[: len(counts)]).max()
        is_hidden = subject.detector == QUALITY or tally.shifts[tally.strongest] > 2 * in_coarse
        if found.cause == "population" and is_hidden and indicator >= self._indicators.moments.stop:
            assert isinstance(bins, NumericBins)
            return in_tail(bins, self._indicators.tail_bins(indicator), *tally.shares, found)
        return found

    def shift(self, subject: Subject) -> tuple[str, str]:
        """The sentence, and the kind of cause."""
        joint, finding = self._spec.layout.joint, self.finding(subject)
        where, mostly = (
            ("", self._mostly(subject, finding)) if self.is_whole(subject) else (f" in {subject.segment}", "")
        )
        likely, cause = finding.likely, str(finding.cause)
        if sources := joint and joint.sources.get(subject.feature):
            likely, cause = f"a change in how {_related(sources)}", "relation"
        return f"{subject.feature}{where}: {finding.text} {self.since}{mostly}; likely {likely}", cause

    def is_whole(self, subject: Subject) -> bool:
        """A model's only version is no slice of it."""
        return subject.segment == ALL or [subject.segment] == list(
            map(self._spec.version_segment, self.versions)
        )

    def counts(self, subject: Subject) -> tuple[Floats, Integers]:
        """A cell's usual coarse counts at this time of the week, and its present ones."""
        cell = self._cell(subject)
        bins = self._indicators.bins[cell]
        usual = np.maximum(self._usual[bins], 0) * self._thresholds.normal.rows[cell]
        return usual, self._coarse(subject.segment, bins)

    @cached_property
    def _usual(self) -> Floats:
        """By indicator, for one event."""
        if self._thresholds.has_pattern and self.expected_events and not self._is_untimed:
            return self._thresholds.usual_means(self.start, self._stop)
        return self._thresholds.normal.means

    def _coarse(self, segment: str, bins: slice) -> Integers:
        if segment in self._indicators.segments:
            return self._sums[bins].astype(np.int64)
        counts = self.sketch.versions.get(segment.removeprefix(self._spec.version_segment("")))
        return np.zeros(bins.stop - bins.start, np.int64) if counts is None else counts[bins]

    def _tally(self, subject: Subject) -> Tally:
        indicators, cell = self._indicators, self._cell(subject)
        counts = self._coarse(subject.segment, indicators.bins[cell])
        events = sum(counts.tolist())
        if contract := self._spec.layout.contracts.get(subject.feature):
            return _of_count(events - counts[KEPT], contract.tolerance * events, events, deviation=0)
        is_slice = subject.segment in indicators.segments
        scales = self._thresholds.scales(cell, subject.detector == QUALITY, is_slice)
        seen = self._sums[scales.indicators] if is_slice else counts.astype(np.float64)
        return Tally(scales, seen, events * self._usual[scales.indicators], events)

    def _volume(self) -> Tally:
        """A count of events varies as much as it is expected to be."""
        return _of_count(self.events, self.expected_events, self.expected_events, deviation=1)

    def version_behind(self, subject: Subject) -> str | None:
        """The model version in which a shift mostly lies."""
        spec, versions = self._spec, self.versions
        if subject.segment != ALL or len(versions) == 1:
            named = (v for v in versions if subject.segment == spec.version_segment(v) or not versions[1:])
            return next(named, None)
        moved, (usual, counts) = self.finding(subject).moved, self.counts(subject)
        for version in versions:
            own = self.counts(subject._replace(segment=spec.version_segment(version)))
            if concentration(moved, *own, counts, usual):
                return version
        return None

    def _mostly(self, subject: Subject, finding: Finding) -> str:
        usual, counts = self.counts(subject)
        shares = {
            segment: concentration(
                finding.moved, *self.counts(subject._replace(segment=segment)), counts, usual
            )
            for segment in [*self._spec.layout.slices, *map(self._spec.version_segment, self.versions)]
            if not segment.startswith(f"{subject.feature}=")
        }
        return f", mostly in {max(shares, key=shares.__getitem__)}" if any(shares.values()) else ""

    def _cell(self, subject: Subject) -> int:
        return self._indicators.cell_of(subject.feature, subject.segment)


def _of_count(seen: float, usual: float, events: float, deviation: float) -> Tally:
    """For a subject that has one figure, and no indicators."""
    sums, expected, deviations = np.array([[seen], [usual], [deviation]], np.float64)
    return Tally(
        TallyScales(np.zeros(1, np.intp), deviations, *np.array([[False], [True]])), sums, expected, events
    )


def _related(columns: Sequence[str]) -> str:
    if len(columns) == 1:
        return f"{columns[0]} relates to the other features, as after a bad join"
    return f"{columns[0]} and {columns[1]} relate" if len(columns) == 2 else "the features relate"
