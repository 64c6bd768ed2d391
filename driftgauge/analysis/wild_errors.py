"""A few wild errors stretch a regression's interval below zero, and so hide a rise in all the others."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from consumer.config.columns import LABEL
from consumer.config.labels import PerformanceSettings
from consumer.decode.rows import Rows
from consumer.outputs.reports.comparison import Breach
from driftgauge.analysis import gate
from driftgauge.reference.performance import labelled_counts
from sketches import Reference
from sketches.columns import Integers
from sketches.performance.baseline import Baseline, model_outputs
from sketches.performance.regression import Regression

_LEFT_OUT = 3
"""Four equal errors already lift the interval's lower end."""


def hidden_falls(
    baseline: Baseline,
    watched: Reference,
    undecided: Mapping[str, Integers],
    chunks: Iterable[Rows],
    limits: PerformanceSettings,
) -> Iterator[Breach]:
    """Judges these slices without the file's largest errors, which can only lower their MAE."""
    if not undecided or not isinstance(scorer := baseline.scorer, Regression):
        return

    def wildest(rows: Rows) -> Rows:
        outputs = scorer.outputs(*model_outputs(watched, rows.columns))
        _, errors = scorer.errors(outputs, scorer.truths(rows.columns[LABEL]))
        return rows.take(np.argsort(-errors)[:_LEFT_OUT])

    wild = labelled_counts(baseline, watched, [wildest(Rows.concatenate(list(map(wildest, chunks))))])
    for breach in gate.falls(baseline, {name: own - wild[name] for name, own in undecided.items()}, limits):
        summary = f"{breach.summary}, even without the {_LEFT_OUT} largest errors"
        yield breach.model_copy(update={"summary": summary})
