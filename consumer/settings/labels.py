"""Where the true outcomes arrive, and when performance becomes an alert."""

from consumer.settings.base import Section
from consumer.settings.events import EventSettings


class LabelTopic(EventSettings):
    topic: str = "labels"
    """The topic that labels arrive on."""


class LabelSettings(Section):
    labels: LabelTopic | None = None
    """For labels that arrive later, on a topic of their own."""
