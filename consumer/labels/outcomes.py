"""Everything that the pipeline asks of delayed labels."""

from typing import NamedTuple

from consumer.labels.report import LabelsReport, Performance
from consumer.reading.rows import Rows, Wanted
from consumer.state.alerts import AlertBook
from consumer.state.plan import Plan
from consumer.store.transaction import Transaction


class Progress(NamedTuple):
    """Event times before which everything has been counted, but for late messages."""

    predictions: int
    """Drift has been evaluated up to here."""
    labels: int | None
    """None without a label topic, or while nothing is known of it."""
    finishing: bool
    """The input has ended, as in a backtest: settle what is left."""


class Outcomes:
    """Holds no state that the store does not. Each method may be run again after a conflict."""

    wanted: list[Wanted]
    """The further columns to read from predictions. Their names start with `@`."""
    wanted_in_labels: list[Wanted]
    """The columns to read from the label topic."""

    @classmethod
    def of(cls, plan: Plan) -> "Outcomes | None":
        """None for a model without labels, which pays nothing."""
        return None

    def count_predictions(self, transaction: Transaction, rows: Rows) -> None:
        """Called in the transaction that counts these rows and moves their offsets."""

    def count_labels(self, transaction: Transaction, rows: Rows) -> None:
        """The same, for rows of the label topic. `rows.times` is when each label arrived."""

    def advance(self, transaction: Transaction, book: AlertBook, progress: Progress) -> None:
        """Called after each span of the drift policy, and about once a second when there is none."""

    def performance(self, transaction: Transaction, start: int, stop: int) -> Performance | None:
        """For the predictions of one drift window, between two event times."""
        return None

    def report(self, transaction: Transaction, now: int) -> LabelsReport | None:
        """`now` is the event time that drift has been evaluated up to."""
        return None
