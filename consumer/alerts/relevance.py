"""What matters: whether a drift signal is worth waking someone, and which input an incident leads with."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from consumer.alerts.detectors.cusum import CusumDetector
from consumer.alerts.detectors.psi import PsiDetector
from consumer.alerts.explanation import QUALITY, DriftEvidence
from consumer.alerts.hysteresis import RED, YELLOW
from consumer.alerts.thresholds import Thresholds
from consumer.state.alerts import WHOLE_MODEL, Subject
from consumer.state.known_events import KnownEvent
from consumer.times import HOUR
from sketches.columns import Floats, Integers
from sketches.derived.joint import DISTANCE
from sketches.layout import ALL

_MILD_IN_SLICE = 0.25
"""The share of a slice's events that must have changed bins, as with two thirds of a standard deviation."""
_PLAINLY = 4.5
"""Standard errors."""
_FEW_OF_ALL = 0.02
_SURGE = 0.5
"""Cohen's h. From no defective values to 6%, as `quality` asks."""
_COLLAPSED = 0.9
_LEAST_TO_COLLAPSE = 50
_FROZEN_FOR = 3 * HOUR
"""A value that is looked up by the hour, such as the temperature, is not stuck before that."""
_SPREAD_OUT = 0.2
"""The most of the reference in a bin of a continuous feature."""


class Judgement(NamedTuple):
    level: int
    event: KnownEvent | None = None
    """The known event that explains it."""
    is_local: bool = False
    """A defect of one slice, for which no ticket on the whole can stand."""


class Relevance:
    def __init__(self, thresholds: Thresholds, events: Sequence[KnownEvent]) -> None:
        self._thresholds, self.spec, self._events = thresholds, thresholds.spec, events
        self.event_ends = {self._last_bucket(event) for event in events}

    def known_event(self, subject: Subject, bucket: int) -> KnownEvent | None:
        """One that is under way, or whose events are still in the detector's window."""
        windows, thresholds = self.spec.windows, self._thresholds
        reach = {PsiDetector.name: thresholds.echo, QUALITY: windows[thresholds.shortest]}.get(
            subject.detector, 0
        )
        begun = (event for event in reversed(self._events) if event.since // self.spec.bucket <= bucket)
        return next((event for event in begun if bucket <= self._last_bucket(event) + reach), None)

    def has_ended(self, event: KnownEvent, bucket: int) -> bool:
        return bucket > self._last_bucket(event)

    def judge(
        self, subject: Subject, level: int, evidence: DriftEvidence, bucket: int, told: Collection[str]
    ) -> Judgement:
        """`level` is the detector's own. `told` are the features that other incidents account for."""
        if self.is_plain_defect(subject, evidence):
            judgement = self._allowed(subject, RED if self._has_collapsed(subject, evidence) else level)
            return judgement._replace(is_local=self._has_collapsed(subject, evidence, least=1))
        judgement = self._as_shift(subject, level, evidence, bucket)
        is_negligible = self.spec.importance.is_negligible
        if level == RED and is_negligible(subject.feature) and not judgement.event:
            matters = not all(map(is_negligible, self.moved_with(subject, evidence, told)))
            return self._allowed(subject, RED) if matters else judgement
        return judgement

    def review(self, subject: Subject, level: int, evidence: DriftEvidence, bucket: int) -> Judgement:
        """For an open alert. Other features and later defects have had the time to raise their own."""
        is_in_one_bin = self._has_collapsed(subject, evidence) or self._is_frozen(subject, evidence, bucket)
        if is_in_one_bin and self.is_plain_defect(subject, evidence):
            return self._allowed(subject, RED)
        return self._as_shift(subject, level, evidence, bucket)

    def may_rise(self, subject: Subject, level: int, *, has_paged: bool) -> bool:
        """Whether further events could make `review` call a ticket of this detector's level red."""
        may_collapse = subject.detector == CusumDetector.name and (subject.segment != ALL or not has_paged)
        return self._thresholds.may_page(subject.feature) and (level == RED or may_collapse)

    def is_plain_defect(self, subject: Subject, evidence: DriftEvidence) -> bool:
        return subject.feature != WHOLE_MODEL and evidence.finding(subject).is_plain_defect

    def is_surging(self, subject: Subject, evidence: DriftEvidence) -> bool:
        """Whether `quality` will page if it goes on like this."""
        if subject.feature == WHOLE_MODEL or not self._thresholds.may_page(subject.feature):
            return False
        segment = subject.segment if subject.segment in self.spec.layout.slices else ALL
        return bool((evidence.tally(Subject(subject.feature, segment, QUALITY)).shifts >= _SURGE).any())

    def extent(self, subject: Subject, evidence: DriftEvidence) -> Subject:
        """The whole population in place of a part of it, where the rest has plainly moved too."""
        whole = subject._replace(segment=ALL)
        is_everywhere = evidence.strength(whole) - evidence.strength(subject) >= _PLAINLY**2 / 2
        return whole if is_everywhere or evidence.is_whole(subject) else subject

    def moved_with(self, leader: Subject, evidence: DriftEvidence, told: Collection[str]) -> list[str]:
        """Features that have plainly moved too, though no detector may have said so yet. Strongest first."""
        if leader.feature == WHOLE_MODEL:
            return []
        strengths = {
            name: evidence.strength(leader._replace(feature=name))
            for name in self.spec.layout.compared
            if name not in (leader.feature, DISTANCE, *told) and not leader.segment.startswith(f"{name}=")
        }
        plain = (name for name in strengths if strengths[name] >= _PLAINLY**2 / 2)
        found = (
            name
            for name in plain
            if self._is_beyond_normal(leader._replace(feature=name, detector=""), evidence)
        )
        return sorted(found, key=lambda name: -strengths[name])

    def precedence(self, subject: Subject, evidence: DriftEvidence) -> tuple[int, float]:
        """Lowest first: causes before their effects, and then what moved the outputs most."""
        if subject.feature == WHOLE_MODEL:
            return -1, 0
        rank = 2 if subject.feature in self.spec.outputs else 0
        if subject.feature not in self.spec.layout.sources(subject.feature):
            rank = 3 if subject.feature == DISTANCE else 1
        usual, counts = evidence.counts(subject)
        move = self.spec.importance.move(subject.feature, usual, counts)
        # Under a twentieth of a deviation of the output, the fit cannot tell features apart.
        return rank, -round(abs(move), 1)

    def _as_shift(self, subject: Subject, level: int, evidence: DriftEvidence, bucket: int) -> Judgement:
        if event := self.known_event(subject, bucket):
            return Judgement(YELLOW, event)
        is_slight = self.spec.importance.is_negligible(subject.feature) or self._is_minor(subject, evidence)
        return self._allowed(subject, YELLOW if is_slight else level)

    def _allowed(self, subject: Subject, level: int) -> Judgement:
        return Judgement(level if self._thresholds.may_page(subject.feature) else YELLOW)

    def _is_minor(self, subject: Subject, evidence: DriftEvidence) -> bool:
        """An input's shift that is mild within its slice, and touches few of all events."""
        if subject.segment not in self.spec.layout.slices or subject.feature in self.spec.outputs:
            return False
        (usual, counts), moved = evidence.counts(subject), evidence.finding(subject).moved
        displaced = abs(counts[moved].sum() - counts.sum() * usual[moved].sum() / usual.sum())
        return bool(displaced < min(_MILD_IN_SLICE * counts.sum(), _FEW_OF_ALL * evidence.events))

    def _is_beyond_normal(self, subject: Subject, evidence: DriftEvidence) -> bool:
        tally = evidence.tally(subject)
        least = np.maximum(self._thresholds.borne[tally.indicators], _PLAINLY / np.sqrt(tally.events))
        return bool((np.abs(tally.shifts) > least).any())

    def _has_collapsed(
        self, subject: Subject, evidence: DriftEvidence, least: int = _LEAST_TO_COLLAPSE
    ) -> bool:
        """A slice has no tails for `quality` to watch, so a new unit shows as all its values in one bin."""
        if subject.segment == ALL:
            return False
        (usual, own), whole = evidence.counts(subject), evidence.counts(subject._replace(segment=ALL))[1]
        top, rest = _filled_bin(usual, own, least, usual_share=0.5), whole - own
        return top is not None and bool(rest[top] < rest.sum() / 2)

    def _is_frozen(self, subject: Subject, evidence: DriftEvidence, bucket: int) -> bool:
        """`quality` does not see a number that is stuck within its range."""
        has_lasted = (bucket + 1 - evidence.start) * self.spec.bucket >= _FROZEN_FOR
        if not (has_lasted and subject.segment == ALL and subject.feature in self.spec.layout.numeric):
            return False
        return _filled_bin(*evidence.counts(subject), _LEAST_TO_COLLAPSE, _SPREAD_OUT) is not None

    def _last_bucket(self, event: KnownEvent) -> int:
        return (event.until - 1) // self.spec.bucket


def _filled_bin(usual: Floats, counts: Integers, least: int, usual_share: float) -> int | None:
    """The bin that holds nearly all of at least so many events, if it usually has no more than this share."""
    top = int(np.argmax(counts))
    is_full = counts[top] >= _COLLAPSED * max(counts.sum(), least)
    return top if is_full and usual[top] <= usual_share * usual.sum() else None
