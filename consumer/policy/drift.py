"""Decides the drift alerts of one model."""

from typing import NamedTuple

from consumer.policy.span import Span
from consumer.state.alerts import AlertBook
from consumer.state.plan import Plan
from sketches.columns import Floats


class Limits(NamedTuple):
    """PSI thresholds. Row 0 is the whole population, the other rows are the slices; columns are features."""

    yellow: Floats
    red: Floats


class DriftPolicy:
    """Holds no state of its own: what it must remember travels as `saved`, which the store keeps."""

    def __init__(self, plan: Plan) -> None:
        """Raises InputError when the settings name a feature that is not watched."""
        raise NotImplementedError

    def advance(self, saved: bytes | None, span: Span, book: AlertBook) -> tuple[bytes, Floats]:
        """Raise and clear alerts. Returns what to save, and CUSUM by bucket and feature (1 fires)."""
        raise NotImplementedError

    def cusum(self, saved: bytes | None) -> Floats:
        """CUSUM as a share of its threshold, shaped like `Limits`."""
        raise NotImplementedError

    def limits(self, window: str) -> Limits:
        """The thresholds in force."""
        raise NotImplementedError

    def expected_events(self, start: int, stop: int) -> float | None:
        """How many events the learned pattern expects in these buckets."""
        raise NotImplementedError
