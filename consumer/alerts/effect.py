"""What some events did to the model as a whole, in one sentence."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from consumer.config.spec import ModelSpec
from consumer.text import measure_name
from sketches.bins import VALID
from sketches.columns import Floats
from sketches.performance import Binary
from sketches.performance.baseline import Baseline
from sketches.reference import Reference
from sketches.sketch import LEAST_FOR_A_MEAN, Sketch

_BEYOND_NOISE = 3
"""Standard errors."""
_DIGITS = range(2, 16)


class _Figure(NamedTuple):
    value: float
    variance: float
    """Of one event's part in it."""
    events: float


class _Outcome(NamedTuple):
    name: str
    usual: _Figure
    now: _Figure
    is_rate: bool
    among: int = 1
    """It was picked from so many, some of which stray far by chance."""

    @property
    def has_moved(self) -> bool:
        usual, now = self.usual, self.now
        error = math.sqrt(max(usual.variance, now.variance) * (1 / usual.events + 1 / now.events))
        errors = math.sqrt(_BEYOND_NOISE**2 + 2 * math.log(self.among))
        return abs(now.value - usual.value) > max(errors * error, 1e-9 * abs(usual.value))

    def as_move(self) -> str:
        """With as many digits as it takes to show it."""
        before, after = next(pair for pair in map(self._written, _DIGITS) if pair[0] != pair[1])
        return (
            f"{self.name} {'rose' if self.now.value > self.usual.value else 'fell'} from {before} to {after}"
        )

    def as_steady(self) -> str:
        before, after = self._written(_DIGITS[0])
        return f"{self.name} ({after} against {before})"

    def _written(self, digits: int) -> list[str]:
        if self.is_rate:
            return [f"{_number(100 * own.value, digits)}%" for own in (self.usual, self.now)]
        return [_number(own.value, digits) for own in (self.usual, self.now)]


def describe_effect(spec: ModelSpec, sketch: Sketch) -> str | None:
    """Against the reference. None for a model without outputs, or with too few of them in the sketch."""
    reference = spec.watched
    outcomes = [
        _Outcome(name, usual, now, measure is _flag_rate)
        for name, measure in _measures(reference).items()
        if (now := measure(reference, sketch)) and (usual := measure(reference, reference.baseline))
    ]
    outcomes += _most_moved_classes(reference, sketch)
    clauses = []
    if moved := [outcome.as_move() for outcome in outcomes if outcome.has_moved]:
        clauses.append(_joined(moved))
    if steady := [outcome.as_steady() for outcome in outcomes if not outcome.has_moved]:
        clauses.append(f"{_joined(steady)} did not move beyond noise")
    return f"Over these {sketch.judged(spec.layout):,} events {'; '.join(clauses)}." if clauses else None


def _most_moved_classes(reference: Reference, sketch: Sketch) -> list[_Outcome]:
    """The one that gained most and the one that lost most, or else the nearest to having moved."""
    classes = {name: own for name, own in reference.probabilities.items() if name in reference.layout.numeric}
    outcomes = [
        _Outcome(f"the mean probability of {own}", usual, now, False, len(classes))
        for name, own in classes.items()
        if (now := _mean(name, reference, sketch)) and (usual := _mean(name, reference, reference.baseline))
    ]
    outcomes.sort(key=lambda own: -abs(own.now.value - own.usual.value))
    by_direction = {own.now.value > own.usual.value: own for own in reversed(outcomes) if own.has_moved}
    return [by_direction[rose] for rose in (True, False) if rose in by_direction] or outcomes[:1]


_Measure = Callable[[Reference, Sketch], _Figure | None]


def _measures(reference: Reference) -> dict[str, _Measure]:
    """Those that apply to this model, by what the sentence calls them."""
    has_score, baseline = reference.score in reference.layout.numeric, Baseline.of(reference)
    measures: dict[str, _Measure] = {
        f"the mean {'score' if has_score else 'prediction'}": _mean_output,
        "the flag rate": _flag_rate,
    }
    if has_score and baseline and isinstance(baseline.scorer, Binary) and baseline.chances is not None:
        # A sketch does not tell which scores a prediction column flagged, and AUC does not ask.
        name = "accuracy" if reference.prediction is None and reference.threshold is not None else "auc"
        measures[f"estimated {measure_name(name)}"] = partial(
            _estimate, name, baseline.scorer, baseline.chances
        )
    return measures


def _mean_output(reference: Reference, sketch: Sketch) -> _Figure | None:
    layout = reference.layout
    name = next((name for name in (reference.score, reference.prediction) if name in layout.numeric), None)
    return None if name is None else _mean(name, reference, sketch)


def _mean(name: str, reference: Reference, sketch: Sketch) -> _Figure | None:
    valid, mean, squares = sketch.moments[:, reference.layout.names.index(name)].tolist()
    return _Figure(mean, squares / valid, valid) if valid >= LEAST_FOR_A_MEAN else None


def _flag_rate(reference: Reference, sketch: Sketch) -> _Figure | None:
    flagged, decided = reference.flags(sketch)
    if decided < LEAST_FOR_A_MEAN:
        return None
    return _Figure(flagged / decided, flagged * (decided - flagged) / decided**2, decided)


def _estimate(
    name: str, scorer: Binary, chances: Floats, reference: Reference, sketch: Sketch
) -> _Figure | None:
    """The reports' estimate, with each score taken as the mean of its fine bin."""
    fine = reference.layout.fine[reference.layout.names.index(str(reference.score))]
    filled = np.flatnonzero(sketch.counts[fine][VALID])
    counts = sketch.counts[fine][filled]
    outputs, events = scorer.outputs(sketch.sums[fine][filled] / counts), int(counts.sum())
    if events < LEAST_FOR_A_MEAN:
        return None
    each = scorer.count_groups(np.full(len(filled), np.nan), outputs, np.arange(len(filled)), len(filled))
    total = counts @ each
    if (value := scorer.estimate(total, chances).get(name)) is None:
        return None
    # What one more event in each bin would change gives the variance, as in a jackknife.
    influence = np.array([scorer.estimate(total + one, chances)[name] - value for one in each]) * (events + 1)
    return _Figure(value, float(counts @ influence**2) / events, events)


def _number(value: float, digits: int) -> str:
    """To so many significant digits, and at least to the unit."""
    if value and not 1e-6 <= abs(value) < 1e12:
        return f"{value:.{digits}g}"
    magnitude = int(f"{value:.{digits - 1}e}".partition("e")[2])
    return f"{value:,.{max(digits - 1 - magnitude, 0)}f}" if value else "0"


def _joined(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
