"""Who is told of an alert, and what they agreed to do."""

from consumer.settings.base import Section
from consumer.times import Duration


class Tier(Section):
    within: Duration
    """The response time."""
    action: str
    """The response that was agreed in advance."""


class Responses(Section):
    red: Tier = Tier(within=Duration("1h"), action="Check the upstream data; fall back if it is broken.")
    yellow: Tier = Tier(within=Duration("3d"), action="Find the cause and record a disposition.")


class OnCallSettings(Section):
    owner: str = "unassigned"
    """The team that the model's alerts are routed to."""
    response: Responses = Responses()


class AlertingSettings(Section):
    """What `provision` writes into Alertmanager's routes and the pages' links."""
