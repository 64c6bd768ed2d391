"""Labels that have stopped coming, or stopped joining, for longer than is usual for this model."""

from collections.abc import Iterator
from typing import NamedTuple

from consumer.alerts.detectors.interface import Detector, Signal
from consumer.labels.layout import LabelLayout
from consumer.state.labels import NEVER, LabelPace
from consumer.times import DAY, HOUR, SECOND, Duration, iso
from sketches.columns import Integers
from sketches.performance.scorer import DELAYS, LABELLED, PREDICTIONS

_MARGIN = 1.25
_LEAST_ALLOWED = 3 * HOUR
_WITHOUT_A_TOPIC = 30 * DAY
_LABELS_FOR_A_PACE = 100
_LABELS_IN_MEAN = 20_000


class LabelSilence(NamedTuple):
    pace: LabelPace
    steps: int
    """With predictions and without labels, up to now."""
    at: int


class MissingLabelsDetector(Detector[LabelSilence]):
    name = "missing_labels"
    aspect = "performance"

    def __init__(self, layout: LabelLayout) -> None:
        self._step, topic = layout.step, layout.spec.settings.labels
        self._horizon = topic.horizon if topic else _WITHOUT_A_TOPIC

    def learn(self, pace: LabelPace, counts: Integers) -> None:
        """From one step's counters."""
        if (labels := int(counts[LABELLED])) <= 0:
            pace.silence += bool(counts[PREDICTIONS])
            return
        # A new schedule is learned within a few turns, and one outage does not excuse the next.
        pace.longest_silence = max(
            pace.longest_silence, min(pace.silence * self._step, 2 * self._allowed(pace))
        )
        pace.labels, pace.silence = pace.labels + labels, 0
        delay = int(counts[DELAYS].sum()) * SECOND / labels
        pace.delay += (delay - pace.delay) * min(labels / min(pace.labels, _LABELS_IN_MEAN), 1)

    def detect(self, evidence: LabelSilence) -> Iterator[Signal]:
        pace, silence = evidence.pace, evidence.steps * self._step
        if silence <= self._allowed(pace):
            return
        if pace.last_arrival == NEVER:
            onset, summary = (
                evidence.at - silence,
                f"No label has joined in {Duration.about(silence)} of predictions",
            )
        else:
            onset, summary = pace.last_arrival, f"No label has joined since {iso(pace.last_arrival)}"
        if pace.delay >= SECOND:
            summary += f", where labels usually take {Duration.about(round(pace.delay))}"
        yield Signal.worded(
            self.subject(), "yellow", onset, f"{summary}: performance is not being measured.", "labels"
        )

    def _allowed(self, pace: LabelPace) -> int:
        if pace.labels < _LABELS_FOR_A_PACE:
            return self._horizon
        return round(max(_MARGIN * max(pace.delay, pace.longest_silence) + self._step, _LEAST_ALLOWED))
