"""Recognises a topic of labels, and finds the settings that would read it."""

from collections.abc import Sequence

from consumer.config.columns import ColumnSpec
from consumer.config.events import EventSettings
from consumer.config.labels import LabelTopic
from consumer.config.model import ModelSettings
from consumer.config.paths import PathSteps, spell_path
from driftgauge.topics.peek_advice import SettingsAdvice, find_model, find_timestamp
from driftgauge.topics.places import by_usual_name, is_usual, list_width, place_of, role_place
from driftgauge.topics.sample import MessageSample

LABEL_COLUMNS = ColumnSpec("@id", "categorical", "id"), ColumnSpec("@label", "categorical", "label")
_MOST_OTHER_PLACES = 2
"""Without a reference, a message with more beside its id, label and time is taken for a prediction."""


def label_advice(
    found: MessageSample, events: EventSettings, wanted: Sequence[ColumnSpec] | None, model: str | None
) -> SettingsAdvice | None:
    """None unless the messages are labels. `events` are the model's, with the topic that was read."""
    present = present_labels(events)
    start = present or LabelTopic(topic=events.topic)
    named = (path for path in (start.fields.id, events.fields.id) if path)
    id_ = role_place(found, "id", *named) or next((p for p in found.context if is_usual(p, "any id")), None)
    others = [path for path in found.inputs if path != id_ and not _is_context(path)]
    label = role_place(found, "label", *filter(None, [start.fields.label, events.fields.label]))
    label = label or (others[0] if len(others) == 1 and isinstance(others[0][-1], str) else None)
    if not present and not (id_ and label and _holds_no_prediction(found, others, wanted)):
        return None
    advice = SettingsAdvice(start.model_copy(update={"format": found.format}), prefix="labels.")
    if present and present.format != found.format:
        advice.reasons.append(f"The messages are {found.format}: set labels.format.")
    find_model(advice, found, model)
    for role, path in ("id", id_), ("label", label):
        own = getattr(start.fields, role)
        if found.holds(own):
            continue
        if path:
            advice.set_field(role, spell_path(path), f"The {role} is at `{spell_path(path)}`")
        else:
            advice.reasons.append(f"No message holds the {role}, {own}.")
    if not present or (start.fields.timestamp and not found.holds(start.fields.timestamp)):
        find_timestamp(advice, found.context)
    if not events.fields.id:
        advice.reasons.append("A label names its prediction by an id: set the model's fields.id too.")
    return advice


def present_labels(events: EventSettings) -> LabelTopic | None:
    """The model's settings for labels, if they name this topic."""
    labels = events.labels if isinstance(events, ModelSettings) else None
    return labels if labels and labels.topic == events.topic else None


def _is_context(path: PathSteps) -> bool:
    roles = "timestamp", "model", "version"
    return not path or any(is_usual(path, role) for role in roles)


def _holds_no_prediction(
    found: MessageSample, others: list[PathSteps], wanted: Sequence[ColumnSpec] | None
) -> bool:
    if any(by_usual_name(found.outputs, role) for role in ("score", "prediction")):
        return False
    if any(map(list_width, found.inputs.values())):
        return False
    if wanted is None:
        return len(others) <= 1 + _MOST_OTHER_PLACES
    watched = [
        column for column in wanted if column.role in ("feature", "score", "probabilities", "prediction")
    ]
    return sum(bool(place_of(found.inputs, column.name)) for column in watched) < len(watched) / 2
