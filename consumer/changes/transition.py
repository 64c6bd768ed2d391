"""What putting a spec in force does to the stored counters. It writes nothing."""

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

from pydantic import ValidationError

from consumer.config.events import EventSettings
from consumer.config.model import ModelSettings
from consumer.config.spec import ModelSpec
from consumer.errors import InputError
from consumer.kafka.messages import Extent, Partition
from consumer.labels.layout import LabelLayout
from consumer.state import in_force
from consumer.state.checkpoints import all_checkpoints
from consumer.state.in_force import Generation, InForce
from consumer.state.totals import read_totals
from consumer.store.transaction import Transaction
from sketches.projection import Projection

_SOURCE = set(EventSettings.model_fields)
_COUNTING = {*_SOURCE, "labels", "performance", "bucket", "windows", "history", "segments", "ignore", "joint"}


class Carry(Enum):
    KEPT = "the counters are kept"
    RESUMED = "the counters that were made this way before come back, and catch up from Kafka"
    COPIED = "history and pending labels are carried over to new counters"
    REFILLED = (
        "history and pending labels are carried over, and the latest counters are filled again from Kafka"
    )
    RESTARTED = (
        "the bins differ, so the windows start afresh; past results and pending labels are carried over"
    )
    EMPTY = "counting starts from the earliest offsets in Kafka"


class Transition(NamedTuple):
    carry: Carry
    source: Generation | None
    """The generation that goes on, or that a new one is made from."""


def plan_transition(
    transaction: Transaction, stored: InForce, new: ModelSpec, extents: Mapping[Partition, Extent]
) -> Transition:
    """`extents` tells what Kafka still holds. Where it tells nothing, nothing is taken to be lost."""
    kept = [(own, spec) for own in reversed(stored.generations) if (spec := counted_by(transaction, own))]
    # Settings with a typo count nothing, and what follows them should not start from there.
    fruitful = (
        pair for pair in kept if read_totals(transaction, pair[1], guard=False).events > pair[0].events_before
    )
    latest = next(fruitful, None)
    for generation, old in kept:
        if _way_of_counting(old) != _way_of_counting(new):
            continue
        if generation is stored.generations[-1]:
            return Transition(Carry.KEPT, generation)
        has_stand_in = (
            latest and latest[0] is not generation and _source(latest[1].settings) == _source(new.settings)
        )
        if not (has_stand_in and _has_gap(transaction, old, extents)):
            return Transition(Carry.RESUMED, generation)
    return Transition(carry_between(latest[1], new), latest[0]) if latest else Transition(Carry.EMPTY, None)


def carry_between(old: ModelSpec, new: ModelSpec) -> Carry:
    if old.bucket == new.bucket and Projection(old.layout, new.layout).is_whole:
        return Carry.COPIED
    bins = {feature.name: feature.bins for feature in old.reference.layout.inputs}
    shared = [feature.bins == bins[feature.name] for feature in new.layout.inputs if feature.name in bins]
    # Other bins mean another model or another normal, and the events before that are not for them to judge.
    return (
        Carry.REFILLED
        if shared and all(shared) and old.settings.topic == new.settings.topic
        else Carry.RESTARTED
    )


def counted_by(transaction: Transaction, generation: Generation) -> ModelSpec | None:
    """Its spec, from only the settings that shape its records. None if even those cannot be understood."""
    try:
        known = {key: value for key, value in generation.settings.items() if key in _COUNTING}
        settings = ModelSettings.model_validate(known | {"reference": ""})
        reference = in_force.read_reference(transaction, generation.reference_id)
        return ModelSpec(transaction.model, settings, reference, generation=generation.prefix)
    except (ValidationError, InputError):
        return None


def _way_of_counting(spec: ModelSpec) -> object:
    """Specs that agree in this can share a generation."""
    labels = LabelLayout(spec) if spec.baseline else None
    topics = [_source(own) for own in (spec.settings, spec.settings.labels) if own]
    return topics, spec.counters_id, labels and (labels.id, labels.model_id)


def _source(settings: EventSettings) -> object:
    return settings.model_dump(include=_SOURCE)


def _has_gap(transaction: Transaction, spec: ModelSpec, extents: Mapping[Partition, Extent]) -> bool:
    checkpoints = all_checkpoints(transaction, spec).items()
    return any(
        own.offset < extents[feed.partition].first for feed, own in checkpoints if feed.partition in extents
    )
