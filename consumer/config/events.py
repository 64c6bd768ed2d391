"""Where a model's events are, and how to read them."""

from pathlib import Path
from typing import Literal, Self
from uuid import UUID

from pydantic import FiniteFloat, SecretStr

from consumer.config.paths import EventPath
from consumer.config.section import Section


class Fields(Section):
    """Paths into an event, such as `user.age`, `proba[1]`, `rows[*].score`, `$key` or `$headers.model`."""

    timestamp: EventPath | None = None
    """The time of the prediction. Without it, the Kafka message's own timestamp is used."""
    features: EventPath | None = None
    """The object that holds the features. Leave it out when they are at the top level."""
    columns: list[str] = []
    """The features' names in order, when they come as a vector or a matrix without names."""
    paths: dict[str, EventPath] = {}
    """The path of each feature or class probability that does not lie with the others, by its own name."""
    score: EventPath | None = None
    """The model's score. Default: the name of the reference's score column."""
    probabilities: EventPath | None = None
    """The list or map with a probability for each class. Default: the names of the reference's columns."""
    prediction: EventPath | None = None
    """The model's decision or class. Default: the name of the reference's prediction column."""
    version: EventPath | None = None
    """The model's version. Each is compared with the whole reference, unless it has one of its own."""
    id: EventPath | None = None
    """The prediction's id, which its label will name."""
    label: EventPath | None = None
    """The true outcome, where the event itself holds it."""
    challenger: EventPath | None = None
    """A shadow model's score, or its class."""
    holdout: EventPath | None = None
    """True for cases that the model's decision does not touch."""
    weight: EventPath | None = None
    """The case's sample weight, which weighs every measure of performance."""


class EventSettings(Section):
    topic: str = "predictions"
    """The topic to read."""
    format: Literal["json", "avro", "protobuf", "kserve"] = "json"
    """How its messages are written."""
    fields: Fields = Fields()
    where: dict[EventPath, str | int | FiniteFloat | bool] = {}
    """Read only the messages with these values at these paths, for a topic that models share."""

    def with_fields(self, **paths: object) -> Self:
        return self.model_copy(update={"fields": self.fields.model_copy(update=paths)})


class RegistrySettings(Section):
    url: str
    """The Schema Registry, for Avro and Protobuf."""
    username: str | None = None
    """The user or API key, for basic authentication."""
    password: SecretStr | None = None
    """Its password or API secret. Set it in the environment, not in the file."""
    ca_file: Path | None = None
    """The certificates that sign the registry's own, in PEM. Default: the public authorities."""
    cert_file: Path | None = None
    """This client's certificate, in PEM, for mutual TLS."""
    key_file: Path | None = None
    """Its private key, unless `cert_file` holds it."""
    skip_schemas: list[int | UUID] = []
    """The ids or GUIDs of schemas whose messages are rejected, where they would otherwise wait."""
