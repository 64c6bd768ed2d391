"""What putting a spec in force does to the stored counters. It writes nothing."""

from collections.abc import Mapping
from enum import Enum
from math import inf
from typing import NamedTuple, TypeAlias

from pydantic import ValidationError

from consumer.alerts.evaluator import VERSIONS
from consumer.config.events import EventSettings
from consumer.config.model import ModelSettings
from consumer.config.spec import ModelSpec
from consumer.errors import InputError
from consumer.kafka.messages import Extent, Partition
from consumer.labels.layout import LabelLayout
from consumer.state import in_force
from consumer.state.checkpoints import all_checkpoints
from consumer.state.evaluation import read_evaluation
from consumer.state.in_force import Generation, InForce
from consumer.state.labels import read_join_state
from consumer.state.totals import TOTALS, Totals
from consumer.store.transaction import Transaction
from sketches.projection import Projection

Retained: TypeAlias = Mapping[Partition, Extent] | None
"""What Kafka still holds. None if that is not known."""

_SOURCE = set(EventSettings.model_fields)
_WATCHED = {"segments", "ignore", "joint", "contracts"}
_COUNTING = {*_SOURCE, *_WATCHED, "labels", "performance", "cost", "bucket", "windows", "history"}


class Carry(Enum):
    KEPT = "the counters are kept"
    RESUMED = "the counters that were made this way before come back, and catch up from Kafka"
    COPIED = "the history is carried over to new counters"
    REFILLED = "the history is carried over, and counted again as far as Kafka allows"
    RESTARTED = "the bins differ, so the windows start afresh; past results are carried over"
    EMPTY = "counting starts from the earliest offsets in Kafka"


class Kept(NamedTuple):
    """A generation that the store holds."""

    generation: Generation
    spec: ModelSpec
    events: int
    """Those that it counted itself. Settings with a typo count none, and nothing should start from them."""
    until: int
    """The event time that it has evaluated up to."""
    joined: int
    """Labels, with those that it took over."""


class Transition(NamedTuple):
    carry: Carry
    source: Kept | None = None
    """The generation that goes on, or that a new one is made from."""
    labels: Kept | None = None
    """The one whose join a new generation takes over."""
    history: Kept | None = None
    """One with the new bins, where the source has others."""
    earlier: Kept | None = None
    """One that would go on instead, were the source's topics known to be a mistake."""


def plan_transition(
    transaction: Transaction, stored: InForce, new: ModelSpec, retained: Retained, mistaken_since: float = inf
) -> Transition:
    """A move to another topic that was made after `mistaken_since`, by the wall clock, is undone."""
    kept = kept_generations(transaction, stored)
    if any(own.events and not own.generation.is_foreign for own in kept):
        read = source_of(new.settings)
        kept = [own for own in kept if not own.generation.is_foreign or source_of(own.spec.settings) == read]
    way, served = _way_of_counting(new), set(transaction.load(VERSIONS, list[str], guard=False) or ())

    def counts_alike(own: Kept) -> bool:
        return _way_of_counting(own.spec) == way and not served & _new_parts(own.spec, new)

    if kept and kept[0].generation is stored.generations[-1] and counts_alike(kept[0]):
        return Transition(Carry.KEPT, kept[0])

    def has_counted(own: Kept) -> bool:
        """Labels go on arriving while no predictions are made."""
        leads = all(own.joined > other.joined for other in kept if other is not own)
        return bool(
            own.events or (own.joined and leads and source_of(own.spec.settings) == source_of(new.settings))
        )

    def can_go_on(place: int, mistaken_since: float) -> bool:
        own, stand_in = kept[place], next((later for later in kept[:place] if has_counted(later)), None)
        is_mistake = (own.generation.left_at or 0) >= mistaken_since
        return _sources(own.spec) == _sources(new) and (
            stand_in is None or _can_replace(transaction, own, stand_in, retained, is_mistake)
        )

    # Going on from one that read the topics in this way undoes whatever was misread since.
    alike = [own for i, own in enumerate(kept) if can_go_on(i, mistaken_since)]
    if same := next((own for own in alike if counts_alike(own)), None):
        return Transition(Carry.RESUMED, same)
    inherited = (own for own in kept if own.generation.events_before)
    source = next((own for own in (*alike, *kept) if has_counted(own)), None) or next(inherited, None)
    if source is None:
        return Transition(Carry.EMPTY)
    carry, others = carry_between(source.spec, new), (source, *(own for own in kept if own.events))
    labels = next((own for own in others if own.spec.baseline), None)
    history = next((own for own in others if carry_between(own.spec, new) is not Carry.RESTARTED), None)
    return Transition(
        carry,
        source,
        labels if labels and _are_labels_alike(labels.spec, new) else None,
        history if carry is Carry.RESTARTED else None,
        None if alike else next((own for i, own in enumerate(kept) if can_go_on(i, 0)), None),
    )


def carry_between(old: ModelSpec, new: ModelSpec) -> Carry:
    is_whole = Projection(old.layout, new.layout).is_whole
    if old.bucket == new.bucket and is_whole and not _new_parts(old, new):
        return Carry.COPIED
    bins = {feature.name: feature.bins for feature in old.reference.layout.inputs}
    shared = [feature.bins == bins[feature.name] for feature in new.layout.inputs if feature.name in bins]
    # Other bins mean another model or another normal, and the events before that are not for them to judge.
    return Carry.REFILLED if shared and all(shared) else Carry.RESTARTED


def kept_generations(transaction: Transaction, stored: InForce) -> list[Kept]:
    """The latest first."""
    kept = []
    for generation in reversed(stored.generations):
        if spec := counted_by(transaction, generation):
            # Unguarded, or a deploy would conflict with every commit.
            unguarded = Transaction(transaction.store, transaction.model)
            until = (read_evaluation(unguarded, spec).closed or 0) * spec.bucket
            join = read_join_state(unguarded, spec)
            joined = join.totals.get("joined", 0) if join else 0
            kept.append(Kept(generation, spec, own_events(transaction, generation), until, joined))
    return kept


def own_events(transaction: Transaction, generation: Generation) -> int:
    """How many it counted itself. Unguarded, like all that commits write."""
    totals = transaction.load(generation.prefix + TOTALS, Totals, guard=False) or Totals()
    return totals.events - generation.events_before


def counted_by(transaction: Transaction, generation: Generation) -> ModelSpec | None:
    """Its spec, from only the settings that shape its records. None if even those cannot be understood."""
    try:
        known = {key: value for key, value in generation.settings.items() if key in _COUNTING}
        settings = ModelSettings.model_validate(known | {"reference": ""})
        reference = in_force.read_reference(transaction, generation.reference_id)
        return ModelSpec(transaction.model, settings, reference, generation=generation.prefix)
    except (ValidationError, InputError):
        return None


def source_of(settings: EventSettings | None) -> object:
    """The topic, and how its messages are read."""
    return settings and settings.model_dump(include=_SOURCE)


def _new_parts(old: ModelSpec, new: ModelSpec) -> set[str]:
    """Versions whose events the old counters may hold, and the new ones must not."""
    return new.parts.keys() - old.parts.keys()


def _sources(spec: ModelSpec) -> object:
    return source_of(spec.settings), source_of(spec.settings.labels)


def _way_of_counting(spec: ModelSpec) -> object:
    """Specs that agree in this can share a generation."""
    labels = LabelLayout(spec) if spec.baseline else None
    return _sources(spec), spec.counters_id, labels and (labels.id, labels.model_id)


def _are_labels_alike(old: ModelSpec, new: ModelSpec) -> bool:
    """A number and a class cannot be compared, so labels of the one kind say nothing of the other."""
    before, after = old.baseline, new.baseline
    return bool(before and after and before.scorer.precision == after.scorer.precision)


def _can_replace(
    transaction: Transaction, idle: Kept, stand_in: Kept, retained: Retained, is_mistake: bool
) -> bool:
    """Whether the time of the stand-in can, and should, be counted again in the idle generation's way."""
    has_served = stand_in.until - idle.until >= min(idle.spec.settings.windows)
    if has_served and _is_another_model(idle.spec, stand_in.spec):
        return False  # Its predictions are not for the other's reference to judge.
    unguarded, topics = Transaction(transaction.store, transaction.model), idle.spec.settings.topics
    before, since = (all_checkpoints(unguarded, own.spec) for own in (idle, stand_in))
    offsets = {feed: own.offset for feed, own in before.items()}
    elsewhere = {
        feed.stream
        for feed, own in since.items()
        if feed.partition.topic not in topics and own.offset > offsets.get(feed, 0)
    }
    if is_mistake and before.keys() <= since.keys():  # Otherwise it was the idle one that had moved away.
        elsewhere.clear()
    elsewhere |= {
        feed.stream for feed, own in since.items() if before.get(feed, own).topic_id not in ("", own.topic_id)
    }
    has_joined = stand_in.joined > idle.joined
    if "events" in elsewhere or ("labels" in elsewhere and idle.spec.settings.labels and has_joined):
        return False  # Only the stand-in has what it took from other topics.
    if retained is None:
        return not has_served
    return all(
        offset >= retained[feed.partition].first
        for feed, offset in offsets.items()
        if feed.partition in retained and feed.partition.topic in topics
    )


def _is_another_model(old: ModelSpec, new: ModelSpec) -> bool:
    """Without labels to tell: other bins from a training file, and not from a promotion."""
    if old.baseline and new.baseline:
        return not LabelLayout(old).is_same_model(LabelLayout(new))
    return carry_between(old, new) is Carry.RESTARTED and new.reference.origin.sha256 is not None
