"""Labels that come and cannot be joined, or that stay away for longer than is usual for this model."""

from collections.abc import Iterator
from typing import NamedTuple

from consumer.alerts.detectors.interface import Detector, Signal
from consumer.labels.layout import LabelLayout
from consumer.labels.spells import certain_faults
from consumer.state.labels import NEVER, DrySpell, LabelPace
from consumer.times import DAY, HOUR, SECOND, Duration, written
from sketches.columns import Integers
from sketches.performance.scorer import DELAYS, LABELLED, PREDICTIONS

_MARGIN = 1.25
_LEAST_ALLOWED = 3 * HOUR
_WITHOUT_A_TOPIC = 30 * DAY
_LABELS_FOR_A_PACE = 100
_LABELS_IN_MEAN = 20_000
_FAULTS_FOR_A_CAUSE = 100
_CAUSES = {
    "prediction_without_id": "predictions had no id at fields.id",
    "missing_id": "labels had no id at labels.fields.id",
    "missing_label": "labels had no value at labels.fields.label",
    "unknown_label": "labels had a value that is no outcome of this model",
    "overused_id": "labels had an id that many others have too",
    "weightless": "labels had no usable weight above zero at fields.weight",
    "rejected": "messages of the label topic were rejected",
    "expired": "labels found no prediction, because their ids differ from those at fields.id, "
    "or their predictions are older than the horizon or than the first that was read",
}


class LabelSilence(NamedTuple):
    pace: LabelPace
    steps: int
    """With predictions and without labels, up to now."""
    at: int


class MissingLabelsDetector(Detector[LabelSilence]):
    name = "missing_labels"
    aspect = "performance"

    def __init__(self, layout: LabelLayout) -> None:
        self._step, self._timezone = layout.step, layout.spec.settings.timezone
        self._horizon = layout.horizon or _WITHOUT_A_TOPIC

    def learn(self, pace: LabelPace, step: int, counts: Integers) -> None:
        """From one step's counters. Where models last less long than labels take, all are earlier models'."""
        earlier = [pace.of_earlier.pop(own) for own in [own for own in pace.of_earlier if own <= step]]
        labels, seconds = map(
            sum, zip((int(counts[LABELLED]), int(counts[DELAYS].sum())), *earlier, strict=True)
        )
        for spell in (pace.without_joins, pace.without_ids):
            spell.steps += bool(spell.faults and counts[PREDICTIONS])
        if labels <= 0:
            pace.silence += bool(counts[PREDICTIONS])
            return
        # A new schedule is learned within a few turns, and one outage does not excuse the next.
        pace.longest_silence = max(
            pace.longest_silence, min(pace.silence * self._step, 2 * self._allowed(pace))
        )
        pace.labels, pace.silence = pace.labels + labels, 0
        delay = seconds * SECOND / labels
        pace.delay += (delay - pace.delay) * min(labels / min(pace.labels, _LABELS_IN_MEAN), 1)

    def detect(self, evidence: LabelSilence) -> Iterator[Signal]:
        pace, ids, joins = evidence.pace, evidence.pace.without_ids, evidence.pace.without_joins
        # Labels for earlier predictions may go on joining long after the ids have gone.
        found = (
            self._spoiled(pace, ids, ids.steps, 0, "had one")
            or self._spoiled(pace, joins, max(joins.steps, evidence.steps), pace.longest_silence, "joined")
            or self._overdue(evidence)
        )
        if found:
            yield Signal.worded(self.subject(), "yellow", min(found[0], evidence.at), found[1], "labels")

    def _spoiled(
        self, pace: LabelPace, spell: DrySpell, steps: int, pause: int, sound: str
    ) -> tuple[int, str] | None:
        """The onset and the sentence. Where labels have been joining, a spell must outlast their pauses."""
        faults = certain_faults(spell)
        if spell.since is None or faults.total() < _FAULTS_FOR_A_CAUSE:
            return None
        if pace.labels >= _LABELS_FOR_A_PACE and steps * self._step <= self._beyond(pause):
            return None
        [(cause, count)] = faults.most_common(1)
        sound = "had one" if cause == "weightless" else sound
        return spell.since, (
            f"Performance cannot be measured: at least {count:,} {_CAUSES[cause]}. "
            f"Meanwhile {f'only {spell.sound:,}' if spell.sound else 'none'} {sound}."
        )

    def _overdue(self, evidence: LabelSilence) -> tuple[int, str] | None:
        pace, silence = evidence.pace, evidence.steps * self._step
        if silence <= self._allowed(pace):
            return None
        if pace.last_arrival == NEVER:
            onset, summary = (
                evidence.at - silence,
                f"No label has joined in {Duration.about(silence)} of predictions",
            )
        else:
            onset, summary = (
                pace.last_arrival,
                f"No label has joined since {written(pace.last_arrival, self._timezone)}",
            )
        if pace.delay >= SECOND:
            summary += f", where labels usually take {Duration.about(round(pace.delay))}"
        return onset, f"{summary}: performance is not being measured."

    def _allowed(self, pace: LabelPace) -> int:
        if pace.labels < _LABELS_FOR_A_PACE:
            return self._horizon
        return self._beyond(max(pace.delay, pace.longest_silence))

    def _beyond(self, usual: float) -> int:
        return round(max(_MARGIN * usual + self._step, _LEAST_ALLOWED))
