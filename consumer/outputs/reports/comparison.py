"""One data set against a reference, as `compare` reports it."""

from pydantic import BaseModel

from consumer.outputs.reports.labels import Performance
from consumer.outputs.reports.model import Status, WindowReport
from consumer.text import listed
from sketches.psi import Severity


class Breach(BaseModel):
    """What the service would raise an alert for, beside PSI and overall performance."""

    detector: str
    feature: str
    segment: str
    severity: Severity
    summary: str


class ClassifierTest(BaseModel):
    """How well a classifier tells the current rows from the reference's."""

    status: Status
    rows: tuple[int, int]
    """That were sampled of the reference, and of the current data."""
    auc: float | None = None
    """Cross-validated. It is 0.5 where nothing differs."""
    low: float | None = None
    high: float | None = None
    features: dict[str, float] = {}
    """Those that tell the two apart: how far the AUC falls when each is shuffled."""
    pairs: list[tuple[str, str]] = []
    """Among them, those whose relation has changed."""

    @property
    def summary(self) -> str:
        if self.auc is None:
            return "too few rows for a classifier"
        figures = f"AUC {self.auc:.3f} ({self.low:.3f} to {self.high:.3f})"
        if not self.features:
            return f"a classifier cannot tell the files apart: {figures}"
        pairs = "".join(f"; {x} and {y} relate otherwise" for x, y in self.pairs)
        return f"a classifier tells the files apart, by {listed(list(self.features))}: {figures}{pairs}"


class Comparison(WindowReport):
    status: Status
    """The worst verdict of all."""
    breaches: list[Breach]
    classifier: ClassifierTest | None = None
    performance_by_segment: dict[str, Performance] = {}
