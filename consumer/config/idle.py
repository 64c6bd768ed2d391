"""Settings that would be ignored, given a model's reference."""

import math
from collections.abc import Iterator

from consumer.config.model import ModelSettings
from consumer.config.policy import Override
from sketches.columns import number
from sketches.performance.baseline import Baseline
from sketches.reference import Reference


def contradicted(settings: ModelSettings, reference: Reference) -> Iterator[str]:
    """Why `performance.positive` cannot take effect."""
    asked = settings.performance
    if asked.positive is None:
        return
    if asked.task not in (None, "binary"):
        yield f"performance.positive: a {asked.task} task has no positive label"
    for own in (reference, *reference.versions.values()):
        try:
            if known := Baseline.of(own):
                known.require_positive(asked.positive)
        except ValueError as error:
            advice = "run `driftgauge reference build` on labelled rows, or leave the setting out"
            yield f"performance.positive, on reference {own.id}: {error}; {advice}"


def idle_contracts(settings: ModelSettings, reference: Reference) -> Iterator[str]:
    """Why each could never be broken, or never be kept."""
    references = reference, *reference.versions.values()
    known = {name for own in references for name in (*own.layout.names, *own.left_out)}
    for column, terms in settings.contracts.items():
        key, texts = (
            f"contracts.{column}",
            [value for value in terms.values or () if math.isinf(number(value))],
        )
        if column not in known and not terms.required:  # A misspelled name would keep it for ever.
            yield f"{key}: the reference knows no column {column!r}; if it is a new one, add `required: true`"
        if column in reference.layout.derived:
            yield f"{key}: it is derived, and no plain column of the events"
        if texts and column in reference.layout.numeric:
            yield f"{key}: it is read as numbers, so it can never be {texts[0]!r}"


def dormant(settings: ModelSettings, reference: Reference) -> Iterator[str]:
    """Those that wait for something which this model lacks. Shared defaults may well hold them."""
    fields, has_labels = settings.fields, bool(settings.labels or settings.fields.label)
    references = reference, *reference.versions.values()
    needs: dict[str, dict[str, object]] = {}
    if not any(own.score for own in references):
        has_limits = settings.thresholds.score != Override()
        needs["a score in the reference"] = {"fields.score": fields.score, "thresholds.score": has_limits}
    if not any(own.prediction for own in references):
        needs["a prediction in the reference"] = {"fields.prediction": fields.prediction}
    if not has_labels:
        tuned = settings.performance.model_dump(exclude_defaults=True, exclude={"positive"})
        needs["labels"] = {
            "fields.challenger": fields.challenger,
            "fields.holdout": fields.holdout,
            "performance": tuned,
        }
    for what, keys in needs.items():
        yield from (f"{key} has no effect without {what}" for key, is_set in keys.items() if is_set)
    read = {name for own in references for name in own.layout.names} | settings.contracts.keys()
    for name in sorted(fields.paths.keys() - read):
        yield f"fields.paths.{name} has no effect: the reference has no such feature"
