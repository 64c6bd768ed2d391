"""What to show of a confusion matrix, which may have a hundred rows."""

from consumer.outputs.reports.labels import Performance

_MOST_SHOWN = 8


def matrix_classes(performance: Performance) -> list[str]:
    """The rows and columns of the whole matrix. Empty if it is too large to read."""
    classes = {name for label, row in performance.confusion.items() for name in (label, *row)}
    return sorted(classes) if len(classes) <= _MOST_SHOWN else []


def commonest_mistakes(performance: Performance) -> list[tuple[str, str, float]]:
    """The label, what was predicted instead, and how often."""
    rows = performance.confusion.items()
    mistakes = [(label, other, n) for label, row in rows for other, n in row.items() if other != label]
    return sorted(mistakes, key=lambda mistake: -mistake[2])[:_MOST_SHOWN]
