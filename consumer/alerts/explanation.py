"""What an alert says, from the counters since its onset."""

from collections.abc import Sequence
from zoneinfo import ZoneInfo

import numpy as np
from scipy.special import rel_entr

from consumer.alerts.thresholds import Thresholds
from consumer.state.alerts import WHOLE_MODEL, Subject
from consumer.times import to_datetime
from sketches.columns import Floats, Integers
from sketches.diagnosis import concentration, diagnose, refine, refine_slice
from sketches.layout import ALL
from sketches.versions import without_strays
from sketches.windows import Buckets


class DriftEvidence:
    """The buckets from an onset to now, as far back as the longest window."""

    def __init__(
        self, thresholds: Thresholds, buckets: Buckets, onset: int, stop: int, last_burst: int
    ) -> None:
        self._thresholds, self._spec, self._indicators = thresholds, thresholds.spec, thresholds.indicators
        start = max(min(onset, stop - 1), stop - self._spec.windows[thresholds.longest])
        self._sketch = buckets.total(start, stop)
        self._coarse = self._indicators.coarse(self._sketch)
        moment = to_datetime(onset * self._spec.bucket).astimezone(ZoneInfo(self._spec.settings.timezone))
        self.since = f"since {moment.day} {moment:%b %H:%M %Z}"
        expected = thresholds.expected_events(start, stop)
        self.events, self.expected_events = (
            self._sketch.events,
            0.0 if expected is None else float(expected.sum()),
        )
        self._usual = thresholds.normal.means
        self._is_untimed = last_burst >= start
        if expected is not None and expected.any() and not self._is_untimed:
            self._usual = thresholds.usual_means(start, stop)

    @property
    def versions(self) -> list[str]:
        return list(without_strays(self._sketch.versions, self._spec.layout.coarse))

    def strength(self, subject: Subject) -> float:
        """The log-likelihood ratio of what was seen. It is largest where the shift really is."""
        if subject.feature == WHOLE_MODEL:
            return 0.0
        usual, counts = self._counts(subject.feature, subject.segment)
        if self._is_untimed:  # What some time of the week would explain is no shift.
            cell = self._cell(subject.feature, subject.segment)
            low, high = (
                bound[self._indicators.bins[cell]]
                for bound in self._thresholds.envelope(counts.sum(dtype=float))
            )
            usual = (counts / max(counts.sum(), 1)).clip(low, high) * usual.sum()
        usual = np.maximum(usual, 0.5)
        return round(float(rel_entr(counts, counts.sum() * usual / usual.sum()).sum()), 3)

    def about_as_strong(self, leader: Subject) -> list[str]:
        """Features that have plainly moved too, though no detector may have said so yet."""
        strengths = {
            name: self.strength(leader._replace(feature=name))
            for name in self._indicators.layout.names
            if leader.feature != WHOLE_MODEL and not leader.segment.startswith(f"{name}=")
        }
        least = max(self.strength(leader) / 4, 2 * self._thresholds.cusum.evidence)
        return sorted((name for name in strengths if strengths[name] >= least), key=lambda n: -strengths[n])

    def shift(self, subject: Subject) -> tuple[str, str]:
        """The sentence, and the kind of cause."""
        layout = self._indicators.layout
        position = layout.names.index(subject.feature)
        usual, counts = self._counts(subject.feature, subject.segment)
        finding = diagnose(layout.features[position].bins, usual, counts)
        sources = layout.joint.sources.get(subject.feature) if layout.joint else None
        where = "" if subject.segment == ALL else f" in {subject.segment}"
        mostly = ""
        if subject.segment == ALL:
            finding = finding if sources else refine(finding, self._spec.watched, position, self._sketch)
            own = f"{subject.feature}="
            segments = [*layout.slices, *map(self._spec.version_segment, self.versions)]
            shares = {
                segment: concentration(finding.moved, *self._counts(subject.feature, segment), counts, usual)
                for segment in segments
                if not segment.startswith(own)
            }
            if any(shares.values()):
                mostly = f", mostly in {max(shares, key=shares.__getitem__)}"
        elif not sources:
            finding = refine_slice(finding, usual, counts)
        likely, cause = finding.likely, str(finding.cause)
        if sources:
            likely, cause = f"a change in how {_related(sources)}", "relation"
        return f"{subject.feature}{where}: {finding.text} {self.since}{mostly}; likely {likely}", cause

    def _counts(self, feature: str, segment: str) -> tuple[Floats, Integers]:
        """A cell's usual coarse counts at this time of the week, and its present ones."""
        cell = self._cell(feature, segment)
        bins = self._indicators.bins[cell]
        usual = self._usual[bins].clip(0) * self._thresholds.normal.rows[cell]
        if segment in self._indicators.segments:
            return usual, self._coarse[bins]
        version = segment.removeprefix(self._spec.version_segment(""))
        return usual, self._sketch.versions.get(version, np.zeros_like(self._coarse))[bins]

    def _cell(self, feature: str, segment: str) -> int:
        """A version has the whole population's."""
        indicators = self._indicators
        row = indicators.segments.index(segment) if segment in indicators.segments else 0
        return row * indicators.shape[1] + indicators.layout.names.index(feature)


def _related(columns: Sequence[str]) -> str:
    if len(columns) == 1:
        return f"{columns[0]} relates to the other features, as after a bad join"
    return f"{columns[0]} and {columns[1]} relate" if len(columns) == 2 else "the features relate"
