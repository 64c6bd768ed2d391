"""Where a model's events are, and how to read them."""

from typing import Literal

from consumer.settings.base import Section


class Fields(Section):
    """Dotted paths into an event."""

    timestamp: str | None = None
    """The time of the prediction. Without it, the Kafka message's own timestamp is used."""
    features: str | None = None
    """The object that holds the features. Leave it out when they are at the top level."""
    score: str | None = None
    """The model's score. Default: the name of the reference's score column."""
    prediction: str | None = None
    """The model's decision or class. Default: the name of the reference's prediction column."""
    version: str | None = None
    """The model's version. Each version is compared with the whole reference."""
    id: str | None = None
    """The prediction's id, which its label will name."""
    label: str | None = None
    """The true outcome, where the event itself holds it."""
    challenger: str | None = None
    """A shadow model's score."""
    holdout: str | None = None
    """True for cases that the model's decision does not touch."""


class EventSettings(Section):
    topic: str = "predictions"
    """The topic to read."""
    format: Literal["json", "avro", "protobuf", "kserve"] = "json"
    """How its messages are written."""
    fields: Fields = Fields()
    where: dict[str, str | int | float | bool] = {}
    """Read only the messages with these values at these paths, for a topic that models share."""


class RegistrySettings(Section):
    url: str
    """The Schema Registry, for Avro and Protobuf."""
