"""What an alert says, from the counters since its onset."""

from collections.abc import Sequence
from zoneinfo import ZoneInfo

import numpy as np
from scipy.special import rel_entr

from consumer.policy.yardstick import Yardstick
from consumer.state.alerts import WHOLE_MODEL, Subject
from consumer.times import to_datetime
from sketches.columns import Floats, Integers
from sketches.diagnosis import concentration, diagnose, percent, refine, refine_slice
from sketches.layout import ALL
from sketches.windows import Buckets

_MOST_NAMED = 5


class Evidence:
    """The buckets from an onset to now, as far back as the longest window."""

    def __init__(self, yardstick: Yardstick, buckets: Buckets, onset: int, stop: int) -> None:
        self._yardstick, self._plan, self._scores = yardstick, yardstick.plan, yardstick.scores
        start = max(min(onset, stop - 1), stop - self._plan.windows[yardstick.longest])
        self._sketch = buckets.total(start, stop)
        self._coarse = self._scores.coarse(self._sketch)
        self._expected = yardstick.expected_events(start, stop)
        self._usual = yardstick.normal.means
        if self._expected is not None and self._expected.any():
            by_slot = np.bincount(yardstick.slots(start, stop), self._expected / self._expected.sum())
            self._usual = (by_slot[:, np.newaxis] * yardstick.normal.expected(np.arange(len(by_slot)))).sum(0)

    @property
    def versions(self) -> list[str]:
        return [name for name, counts in self._sketch.versions.items() if counts.any()]

    def strength(self, subject: Subject) -> float:
        """The log-likelihood ratio of what was seen. It is largest where the shift really is."""
        if subject.feature == WHOLE_MODEL:
            return 0.0
        usual, counts = self._counts(subject.feature, subject.segment)
        usual = np.maximum(usual, 0.5)
        return round(float(rel_entr(counts, counts.sum() * usual / usual.sum()).sum()), 3)

    def about_as_strong(self, leader: Subject) -> list[str]:
        """Features that have plainly moved too, though no detector may have said so yet."""
        strengths = {
            name: self.strength(leader._replace(feature=name))
            for name in self._scores.layout.names
            if leader.feature != WHOLE_MODEL and not leader.segment.startswith(f"{name}=")
        }
        least = max(self.strength(leader) / 4, 2 * self._yardstick.cusum.evidence)
        return sorted((name for name in strengths if strengths[name] >= least), key=lambda n: -strengths[n])

    def explain(self, subject: Subject, onset: int, others: Sequence[str]) -> tuple[str, str]:
        """The sentence, and the kind of cause."""
        moment = to_datetime(onset * self._plan.bucket).astimezone(ZoneInfo(self._plan.settings.timezone))
        since = f"since {moment.day} {moment:%b %H:%M %Z}"
        if subject.feature == WHOLE_MODEL:
            sentence, cause = self._traffic(since), "volume"
        else:
            sentence, cause = self._shift(subject, since)
        if others:
            more = f" and {len(others) - _MOST_NAMED} more" if len(others) > _MOST_NAMED else ""
            sentence += f"; also moved: {', '.join(others[:_MOST_NAMED])}{more}"
        return f"{sentence}.", cause

    def _traffic(self, since: str) -> str:
        assert self._expected is not None
        events, expected = self._sketch.events, float(self._expected.sum())
        counts = f"{events:,} events where {expected:,.0f} are usual"
        if events < expected:
            share = percent(events / expected)
            return f"traffic fell to {share} of its pattern {since} ({counts}); likely lost or held up"
        return f"traffic rose above its pattern {since} ({counts}); likely a new source or a replay"

    def _shift(self, subject: Subject, since: str) -> tuple[str, str]:
        layout = self._scores.layout
        position = layout.names.index(subject.feature)
        usual, counts = self._counts(subject.feature, subject.segment)
        finding = diagnose(layout.features[position].bins, usual, counts)
        sources = layout.joint.sources.get(subject.feature) if layout.joint else None
        where = "" if subject.segment == ALL else f" in {subject.segment}"
        mostly = ""
        if subject.segment == ALL:
            finding = finding if sources else refine(finding, self._plan.watched, position, self._sketch)
            own = f"{subject.feature}="
            segments = [*layout.slices, *map(self._plan.version_segment, self.versions)]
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
        return f"{subject.feature}{where}: {finding.text} {since}{mostly}; likely {likely}", cause

    def _counts(self, feature: str, segment: str) -> tuple[Floats, Integers]:
        """A cell's usual coarse counts at this time of the week, and its present ones."""
        scores = self._scores
        is_slice = segment in scores.segments
        row = scores.segments.index(segment) if is_slice else 0
        cell = row * scores.shape[1] + scores.layout.names.index(feature)
        bins = scores.bins[cell]
        usual = self._usual[bins].clip(0) * self._yardstick.normal.rows[cell]
        if is_slice:
            return usual, self._coarse[bins]
        version = segment.removeprefix(self._plan.version_segment(""))
        return usual, self._sketch.versions.get(version, np.zeros_like(self._coarse))[bins]


def _related(columns: Sequence[str]) -> str:
    if len(columns) == 1:
        return f"{columns[0]} relates to the other features, as after a bad join"
    return f"{columns[0]} and {columns[1]} relate" if len(columns) == 2 else "the features relate"
