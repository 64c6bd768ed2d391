"""Settings that would be ignored, given a model's reference."""

import math
from collections.abc import Iterator

from consumer.config.model import ModelSettings
from consumer.config.paths import parse_path
from consumer.config.policy import Override
from sketches.columns import number
from sketches.performance.baseline import Baseline
from sketches.performance.stakes import Stakes
from sketches.reference import Reference


def contradicted(settings: ModelSettings, reference: Reference) -> Iterator[str]:
    """Why `performance.positive` cannot take effect."""
    asked = settings.performance
    if asked.positive is None:
        return
    if asked.task not in (None, "binary"):
        yield f"performance.positive: a {asked.task} task has no positive label"
    for own in (reference, *reference.versions.values()):
        if own.probabilities:
            yield f"performance.positive: {len(own.probabilities)} classes have no positive one"
        try:
            if known := Baseline.of(own):
                known.require_positive(asked.positive)
        except ValueError as error:
            advice = "run `driftgauge reference build` on labelled rows, or leave the setting out"
            yield f"performance.positive, on reference {own.id}: {error}; {advice}"


def unfit_stakes(settings: ModelSettings, reference: Reference, in_use: Baseline | None) -> Iterator[str]:
    """Why the costs or the weights cannot take effect. `in_use` is None for a model that gets no labels."""
    cost, weight, advice = settings.cost, settings.fields.weight, "run `driftgauge reference build DATA`"
    if cost and (known := in_use or Baseline.of(reference)) and known.scorer.task != cost.task:
        yield f"cost.{cost.sides[0]} is for a {cost.task} task, and this is a {known.scorer.task} one"
    for version, own in {"": reference, **reference.versions}.items():
        if (known := Baseline.of(own)) is None:
            continue
        built = advice.replace("DATA", f"DATA --for-version {version}") if version else advice
        stakes, name = known.scorer.stakes or Stakes(), f"reference {own.id}"
        for amount in [amount for amount in (cost.amounts if cost else ()) if amount not in stakes.amounts]:
            yield f"cost: {name} was built without {amount!r}; {built} on labelled rows that have it"
        if weight and not stakes.weight_unit:
            yield f"fields.weight: {name} was built without weights; {built} on labelled rows that have them"
        if in_use and stakes.weight_unit and not weight:
            yield f"{name} was built with weights: set fields.weight, or {built} on rows without them"


def idle_contracts(settings: ModelSettings, reference: Reference) -> Iterator[str]:
    """Why each could never be broken, or never be kept."""
    known = _known_columns(reference)
    label = settings.labels and not settings.fields.label and settings.labels.fields.label
    for column, terms in settings.contracts.items():
        key = f"contracts.{column}"
        texts = [value for value in terms.values or () if math.isinf(number(value))]
        if label and column in (label, parse_path(label)[-1]) and column not in reference.layout.names:
            yield f"{key}: contracts hold for predictions, and the label comes on a topic of its own"
        if column not in known and not terms.required:  # A misspelled name would keep it for ever.
            yield f"{key}: the reference knows no column {column!r}; if it is a new one, add `required: true`"
        if made := reference.layout.derived.get(column):
            if column not in made.columns:
                yield f"{key}: it is derived, and no plain column of the events"
            elif terms.values or terms.on(column).has_range:
                yield f"{key}: it is watched as one {made.kind}, so its contract can only be `required: true`"
        if texts and column in reference.layout.numeric:
            yield f"{key}: it is read as numbers, so it can never be {texts[0]!r}"


def stranded_contracts(settings: ModelSettings, old: Reference, new: Reference) -> list[str]:
    """The columns under contract that go with the old reference. A required one would pass for a new one."""
    gone = _known_columns(old) - _known_columns(new)
    return [column for column in settings.contracts if column in gone]


def _known_columns(reference: Reference) -> set[str]:
    references = reference, *reference.versions.values()
    return {name for own in references for name in (*own.layout.names, *own.left_out)}


def dormant(settings: ModelSettings, reference: Reference) -> Iterator[str]:
    """Those that wait for something which this model lacks. Shared defaults may well hold them."""
    fields, has_labels = settings.fields, bool(settings.labels or settings.fields.label)
    references = reference, *reference.versions.values()
    needs: dict[str, dict[str, object]] = {}
    if not any(own.probabilities for own in references):
        needs["class probabilities in the reference"] = {"fields.probabilities": fields.probabilities}
    if not any(own.score for own in references):
        has_limits = settings.thresholds.score != Override() and not any(own.scores for own in references)
        needs["a score in the reference"] = {"fields.score": fields.score, "thresholds.score": has_limits}
    if not any(own.prediction for own in references):
        needs["a prediction in the reference"] = {"fields.prediction": fields.prediction}
    if not has_labels:
        tuned = settings.performance.model_dump(exclude_defaults=True, exclude={"positive"})
        needs["labels"] = {
            "fields.challenger": fields.challenger,
            "fields.holdout": fields.holdout,
            "fields.weight": fields.weight,
            "performance": tuned,
            "cost": settings.cost,
        }
    for what, keys in needs.items():
        yield from (f"{key} has no effect without {what}" for key, is_set in keys.items() if is_set)
    read = {name for own in references for name in own.layout.names} | settings.contracts.keys()
    read |= set(settings.cost.amounts if settings.cost else ())
    for name in sorted(fields.paths.keys() - read):
        yield f"fields.paths.{name} has no effect: the reference has no such feature"
