"""One data set against a reference, as `compare` reports it."""

from pydantic import BaseModel

from consumer.outputs.reports.model import Status, WindowReport
from sketches.psi import Severity


class Breach(BaseModel):
    """What the service would raise an alert for, beside PSI and overall performance."""

    detector: str
    feature: str
    segment: str
    severity: Severity
    summary: str


class Comparison(WindowReport):
    status: Status
    """The worst verdict of all."""
    breaches: list[Breach]
