"""Who gets an alert, and what they agreed to do."""

from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from consumer.config.section import Section
from consumer.times import Duration

# No quotes, braces or spaces, so that an address is never read as a template.
Url = Annotated[str, StringConstraints(pattern=r"^https?://[^\s\"'<>{}|\\`]+$")]


class RedResponse(Section):
    within: Duration = Duration("1h")
    """How soon a page is to be answered."""
    action: str = "Check the upstream data; fall back if it is broken."
    """The response to a page, agreed in advance. Each page quotes it."""


class YellowResponse(Section):
    within: Duration = Duration("3d")
    """An incident that has no verdict after this long raises an alert of its own."""
    action: str = "Find the cause and record a disposition."
    """The response to a ticket, agreed in advance. Each ticket quotes it."""


class Responses(Section):
    red: RedResponse = RedResponse()
    yellow: YellowResponse = YellowResponse()


class Lineage(Section):
    """Where the model came from. Each alert quotes what is given."""

    training_data: str = ""
    """The data that the model was trained on."""
    code_revision: str = ""
    """The revision of its code."""
    feature_pipeline: str = ""
    """The version of its feature pipeline."""
    rollback_target: str = ""
    """The model to fall back to."""


class OnCallSettings(Section):
    owner: str = Field(default="unassigned", min_length=1)
    """The team that the model's alerts are routed to."""
    response: Responses = Responses()
    lineage: Lineage = Lineage()


class Receiver(Section):
    """Where alerts are sent: to each one that is given. Files are read by Alertmanager, on its machine."""

    webhook: Url | None = None
    """An address that takes Alertmanager's JSON."""
    webhook_token_file: str | None = None
    """A file that holds the webhook's bearer token."""
    slack_url_file: str | None = None
    """A file that holds the address of a Slack incoming webhook."""
    slack_channel: str | None = Field(default=None, pattern=r"^[#@]?[\w.-]+$")
    """The Slack channel. Default: the incoming webhook's own."""
    pagerduty_key_file: str | None = None
    """A file that holds a PagerDuty Events API v2 routing key."""

    @model_validator(mode="after")
    def _leads_somewhere(self) -> Self:
        if not (self.webhook or self.slack_url_file or self.pagerduty_key_file):
            raise ValueError("give webhook, slack_url_file or pagerduty_key_file")
        if self.webhook_token_file and not self.webhook:
            raise ValueError("webhook_token_file needs webhook")
        if self.slack_channel and not self.slack_url_file:
            raise ValueError("slack_channel needs slack_url_file")
        return self


class Route(Section):
    red: Receiver | None = None
    """Where pages go."""
    yellow: Receiver | None = None
    """Where tickets go."""


class AlertingSettings(Section):
    """What `provision` writes into Prometheus's rules, Alertmanager's routes and the pages' links."""

    default: Route = Route()
    """For owners that have no route of their own."""
    routes: dict[str, Route] = {}
    """By owner."""
    page_url: Url | None = None
    """Where people reach driftgauge's own page. Default: the address in `listen`."""
    grafana_url: Url | None = None
    """Where people reach Grafana. With it, each alert links to its panel."""
    grafana_datasource: str | None = Field(default=None, pattern=r"^[\w-]+$")
    """The uid of the Prometheus data source that those links choose. Default: Grafana's default one."""
    runbook_url: Url | None = None
    """Your own runbook, with a heading for each alert's name. Default: the one that the service serves."""
    most_lag: int = Field(default=100_000, gt=0)
    """More unread messages than this, for 15 minutes, open a ticket."""
    most_rejected: float = Field(default=0.01, ge=0, lt=1)
    """A larger share of rejected messages than this opens a ticket."""
