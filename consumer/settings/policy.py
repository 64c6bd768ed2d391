"""When drift becomes an alert."""

from consumer.settings.base import Section


class Thresholds(Section):
    yellow: float = 0.10
    """The PSI that opens a ticket."""
    red: float = 0.25
    """The PSI that pages."""


class PolicySettings(Section):
    thresholds: Thresholds = Thresholds()
    key_features: list[str] = []
    """Only these features, and the score, may page. The others open tickets."""
    timezone: str = "UTC"
    """Where the daily and weekly pattern is kept, as an IANA name."""
