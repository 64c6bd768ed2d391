"""One feature's bins in any segment, judged as a window's are."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np

from consumer.alerts.thresholds import PsiThresholds
from consumer.outputs.reports.model import BinReport, SliceReport, WindowReport
from consumer.outputs.reports.windows import LEAST_IN_A_ROW, judged, window_report
from sketches.columns import Integers
from sketches.layout import ALL, BinRanges
from sketches.projection import Projection
from sketches.psi import contributions
from sketches.reference import Reference
from sketches.sketch import Sketch


@dataclass
class Distribution(SliceReport):
    feature: str
    segment: str
    yellow_at: float
    red_at: float
    bins: list[BinReport]
    """Those that hold anything, on either side."""


@dataclass(frozen=True)
class Yardstick:
    """What counters are held against. A model version that shares the reference is a segment too."""

    reference: Reference
    limits: PsiThresholds
    version_column: str | None
    least_events: int = LEAST_IN_A_ROW

    def narrowed(self, features: Collection[str]) -> tuple[Self, Projection]:
        """To these features, with what narrows a sketch alike."""
        whole = self.reference.layout
        layout = whole.keeping(features, whole.segments)
        narrow, columns = Projection(whole, layout), [whole.names.index(name) for name in layout.names]
        reference = self.reference.but(layout=layout, baseline=narrow(self.reference.baseline))
        limits = PsiThresholds(*(limit[:, columns] for limit in self.limits))
        return replace(self, reference=reference, limits=limits), narrow

    def report(self, sketch: Sketch) -> WindowReport:
        return window_report(self.reference, sketch, self.limits, self.version_column, self.least_events)

    def is_segment(self, segment: str) -> bool:
        is_version = self.version_column is not None and segment.startswith(f"{self.version_column}=")
        return is_version or segment in (ALL, *self.reference.layout.slices)

    def counts(self, sketch: Sketch, segment: str) -> Integers:
        """By coarse bin."""
        layout = self.reference.layout
        if segment == ALL:
            return layout.coarsen(sketch.counts)
        if segment in layout.slices:
            return sketch.slices[layout.slices.index(segment)]  # type: ignore[no-any-return]
        version = segment.removeprefix(f"{self.version_column}=")
        return sketch.versions.get(version, np.zeros(layout.coarse.size, np.int64))

    def expected(self, segment: str) -> Integers:
        return self.counts(self.reference.baseline, segment if self._row(segment) else ALL)

    def verdicts(self, sketch: Sketch, segment: str) -> dict[str, SliceReport]:
        """By feature."""
        counts, row = (self.expected(segment), self.counts(sketch, segment)), self._row(segment)
        return judged(self.reference, self.least_events, *counts, *(limit[row] for limit in self.limits))

    def distribution(self, sketch: Sketch, feature: str, segment: str) -> Distribution:
        layout, row = self.reference.layout, self._row(segment)
        position = layout.names.index(feature)
        own = layout.coarse[position]
        expected, current = self.expected(segment)[own], self.counts(sketch, segment)[own]
        columns = (
            layout.features[position].bins.coarse_names,
            *((counts / max(counts.sum(), 1)).tolist() for counts in (expected, current)),
            contributions(expected, current, BinRanges([len(current)])).tolist(),
        )
        return Distribution(
            **asdict(self.verdicts(sketch, segment)[feature]),
            feature=feature,
            segment=segment,
            yellow_at=float(self.limits.yellow[row, position]),
            red_at=float(self.limits.red[row, position]),
            bins=[
                BinReport(name=name, reference=p, current=q, contribution=part)
                for name, p, q, part in zip(*columns, strict=True)
                if p or q
            ],
        )

    def _row(self, segment: str) -> int:
        """Of the thresholds."""
        slices = self.reference.layout.slices
        return slices.index(segment) + 1 if segment in slices else 0
