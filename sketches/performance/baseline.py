"""Performance on the reference's own labels: what later performance is compared with."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from sketches.columns import Column, Floats, Integers, Table, concatenate, numbers, row_count
from sketches.layout import ALL, Segment, content_id
from sketches.performance.binary import Binary
from sketches.performance.challenger import ChallengerScale
from sketches.performance.fitting import fit_scorer, scorer_from_document
from sketches.performance.scorer import LABELLED, Scorer, Task
from sketches.performance.stakes import WEIGHT, Stakes, weight_unit
from sketches.reference import Reference
from sketches.sampling import Sampler, table_rows

CHALLENGER = "@challenger"
"""The name of the column of a shadow model's scores."""
_SAMPLE_ROWS = 500_000
_SAMPLE_CELLS = 2_000_000
"""Fewer rows where each has a probability for many classes."""
_LEAST_SLICE_LABELS = 30


@dataclass(frozen=True, eq=False)
class Baseline:
    """Of a reference without labels, only the scorer is known."""

    scorer: Scorer
    counts: Mapping[str, Integers] = field(default_factory=dict)
    """For `all`, and for each slice by its name."""
    segments: tuple[Segment, ...] = ()
    chances: Floats | None = None
    """What each bin of the score meant, as the scorer calibrates it."""
    challenger: ChallengerScale | None = None

    @classmethod
    def fit(
        cls,
        reference: Reference,
        chunks: Callable[[], Iterable[Table]],
        label: str,
        task: Task | None,
        positive: object,
        amounts: tuple[str, ...] = (),
    ) -> Self:
        """Reads `chunks()` twice: for a sample that settles task and bins, then to count every row.

        The rows are weighted if they have a column of weights. `amounts` name the columns that price errors.
        """
        sampler, names = Sampler(table_rows), (*reference.outputs, label, WEIGHT, CHALLENGER)
        room = min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(len(reference.outputs), 1))
        for table in chunks():
            sampler.add({name: table[name] for name in table if name in names}, row_count(table), room)
        sample = concatenate(sampler.chunks or [{}])
        outputs = model_outputs(reference, sample)
        scorer = fit_scorer(
            sample.get(label, []),
            *outputs,
            threshold=reference.threshold,
            task=task,
            positive=positive,
            earlier_positive=reference.positive,
            classes=list(reference.probabilities.values()),
        )
        unit = weight_unit(sample[WEIGHT]) if WEIGHT in sample else None
        scorer = replace(scorer, stakes=Stakes(unit, amounts)) if unit or amounts else scorer
        segments = reference.layout.segments
        counts = count_labelled(scorer, reference, chunks(), label, segments)
        scale = None
        if CHALLENGER in sample and isinstance(scorer, Binary):
            scale = ChallengerScale.fit(scorer, sample[label], scorer.outputs(*outputs), sample[CHALLENGER])
        return cls(scorer, counts, segments, scorer.calibrate(counts[ALL]), scale)

    @classmethod
    def of(cls, reference: Reference) -> Self | None:
        """None for a reference that had no labels."""
        return None if reference.performance is None else cls.from_document(reference.performance)

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        try:
            scorer, chances = scorer_from_document(document["scorer"]), document["chances"]
            scale = document.get("challenger")
            return cls(
                scorer,
                {
                    name: np.array(row, np.int64).reshape(scorer.width)
                    for name, row in document["counts"].items()
                },
                tuple(Segment(column, tuple(values)) for column, values in document["segments"]),
                None if chances is None else np.array(chances, np.float64),
                ChallengerScale(**scale | {"marks": tuple(scale["marks"])}) if scale else None,
            )
        except (AttributeError, KeyError, TypeError, ValueError):
            raise ValueError("the reference's performance is damaged: build the reference again") from None

    def to_document(self) -> dict[str, Any]:
        return {
            "scorer": self.scorer.to_document(),
            "counts": {name: counts.tolist() for name, counts in self.counts.items()},
            "segments": [[segment.column, list(segment.values)] for segment in self.segments],
            "chances": None if self.chances is None else self.chances.tolist(),
            **({"challenger": asdict(self.challenger)} if self.challenger else {}),
        }

    @cached_property
    def id(self) -> str:
        """Changes with a retraining, and with the amounts that are counted."""
        return content_id([self.scorer.to_document(), self.counts_for(ALL).tolist()])

    def require_positive(self, label: object) -> None:
        """Raises ValueError unless it was measured with this as the positive label."""
        if not isinstance(self.scorer, Binary):
            raise ValueError(f"it was built for a {self.scorer.task} task, which has no positive label")
        if self.scorer.truths([label])[0] != 1:
            raise ValueError(f"it was built with {self.scorer.classes[1]!r} as the positive label")

    def counts_for(self, segment: str = ALL) -> Integers:
        """A slice that the reference hardly had is compared with the whole."""
        own = self.counts.get(segment)
        if own is not None and own[LABELLED] >= _LEAST_SLICE_LABELS:
            return own
        return self.counts.get(ALL, np.zeros(self.scorer.width, np.int64))


def model_outputs(reference: Reference, table: Table) -> tuple[Column | None, Column | None]:
    """The score, or a table of the classes' probabilities, and the prediction."""
    chances = [numbers(table[name]) for name in reference.probabilities if name in table]
    score = np.column_stack(chances) if chances else table.get(reference.score or "")
    return score, table.get(reference.prediction or "")


def count_labelled(
    scorer: Scorer,
    reference: Reference,
    chunks: Iterable[Table],
    label: str,
    segments: tuple[Segment, ...] = (),
) -> dict[str, Integers]:
    names = [ALL, *(name for segment in segments for name in segment.names)]
    counts = np.zeros((len(names), scorer.width), np.int64)
    for table in chunks:
        truths, outputs = scorer.truths(table[label]), scorer.outputs(*model_outputs(reference, table))
        groups = [(np.zeros(len(truths), np.intp), 1)]
        groups += [(segment.index(table[segment.column]), len(segment.names)) for segment in segments]
        counts += np.concatenate([scorer.count_groups(truths, outputs, *group, table) for group in groups])
    return dict(zip(names, counts, strict=True))
