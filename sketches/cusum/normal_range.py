"""What is normal for each indicator: the reference itself, or what calibration has learned.

The document is keyed by segment and feature, so it still applies when the layout is narrowed. A cell that it
does not hold, or holds for other baseline counts, is not calibrated.
"""

import math
from collections.abc import Mapping
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sketches import seasonality
from sketches.columns import Flags, Floats, Indices
from sketches.cusum.charts import GAPS, Charts, design
from sketches.cusum.indicators import IndicatorKind, Indicators
from sketches.layout import content_id

FULL_HISTORY = 28
"""Days."""

LEAST_SHARE = 0.01
"""A change in fewer of the events is worth no page, however sure it is."""


@dataclass(frozen=True)
class WindowRange:
    """How far a rolling window of one length may go."""

    yellow: Floats
    """PSI, by cell, like `red`."""
    red: Floats
    events: Floats
    """The most that each cell held."""
    shares: Floats
    """By indicator; only for those that count a defect."""

    @classmethod
    def zeros(cls, indicators: Indicators) -> "WindowRange":
        yellow, red, events = np.zeros((3, indicators.cells))
        return cls(yellow, red, events, np.zeros(indicators.size))


class NormalRange:
    def __init__(self, indicators: Indicators) -> None:
        self.indicators = indicators
        self.calibrated = np.zeros(indicators.cells, bool)
        self.days = np.zeros(indicators.cells)
        """By cell: how long a history it was learned on."""
        self.anchor()
        self.pattern = np.zeros((seasonality.TERMS, indicators.size))
        self.tolerance = np.zeros(indicators.size)
        """The lasting shift that each indicator bears, as √PSI."""
        self.slack = np.zeros(indicators.size)
        """The same as a change of its mean. The larger of the two counts."""
        self.peaks = np.zeros((indicators.size, 2, len(GAPS)))
        """The least threshold of each chart."""
        self.ranges: dict[int, WindowRange] = {}
        """By the window's length in milliseconds."""

    def anchor(self) -> None:
        """Takes the level from the reference."""
        self.rows: Floats = np.maximum(self.indicators.rows, 1).astype(np.float64)
        """By cell: how many events the means were measured on."""
        self.means = self.indicators.means.copy()

    def bearing(self, tolerance: Floats) -> "NormalRange":
        """A copy that bears at least this much, by indicator."""
        wider = copy(self)
        wider.tolerance = np.maximum(self.tolerance, tolerance)
        return wider

    def copied(self) -> "NormalRange":
        return deepcopy(self, {id(self.indicators): self.indicators})

    def overlaid(self, other: "NormalRange", cells: Flags) -> "NormalRange":
        """A copy in which these cells are as `other` has learned them."""
        cells = cells & other.calibrated
        kept = self.calibrated & ~cells
        mixed, own = self.copied(), cells[self.indicators.cell]
        if not cells.any():
            return mixed
        if not kept.any():
            mixed.ranges = {length: WindowRange.zeros(self.indicators) for length in other.ranges}
        for name in ("calibrated", "days", "rows"):
            getattr(mixed, name)[cells] = getattr(other, name)[cells]
        for name in ("means", "tolerance", "slack", "peaks"):
            getattr(mixed, name)[own] = getattr(other, name)[own]
        # A slot stands for the block that begins in it, so those of another length have another middle.
        later = (other.resolution - mixed.resolution) // (2 * seasonality.HOUR)
        mixed.pattern[:, own] = seasonality.delayed(other.pattern[:, own], later)
        for length, limits in mixed.ranges.items():
            known = other.range(length)
            for name in ("yellow", "red", "events"):
                getattr(limits, name)[cells] = getattr(known, name)[cells]
            limits.shares[own] = known.shares[own]
        return mixed

    @property
    def spotless(self) -> Flags:
        """By indicator: counts missing or invalid values, of a feature that never had any.

        However much such a feature's values move, that is no reason to expect these.
        """
        indicators = self.indicators
        in_whole = np.arange(indicators.size) % indicators.layout.coarse.size
        is_defect = np.isin(indicators.kind, [IndicatorKind.MISSING, IndicatorKind.INVALID])
        return is_defect & (self.means[in_whole] == 0)  # type: ignore[no-any-return]

    def design(self, tolerance: Floats) -> Charts:
        """Charts that bear at least this `tolerance`, by cell."""
        least = np.maximum(self.tolerance, tolerance[self.indicators.cell])
        charts = design(self.indicators, self.means, self.rows, least, self.slack)
        may_page = self.calibrated[charts.cell] & ~self.indicators.is_moment[charts.indicator]
        return replace(charts, allowance=np.maximum(charts.allowance, LEAST_SHARE * may_page))

    @property
    def resolution(self) -> int:
        """The milliseconds that one slot of the pattern stands for: an hour, or the history's longer blocks.

        Each learned window is a whole number of blocks, and the shortest is one block where those are long.
        """
        return max(math.gcd(*self.ranges), seasonality.HOUR)

    def expected(self, slots: Indices) -> Floats:
        """Each indicator's mean over the `resolution` that begins in each of these hours of the week."""
        return self.means + seasonality.offsets(self.pattern, slots)

    def range(self, window: int) -> WindowRange:
        """A window that was not learned takes the next shorter one, which moves more."""
        if not self.ranges:
            return WindowRange.zeros(self.indicators)
        length = max((length for length in self.ranges if length <= window), default=min(self.ranges))
        known = self.ranges[length]
        return WindowRange(known.yellow, known.red, known.events * max(window / length, 1), known.shares)

    def to_document(self) -> dict[str, Any]:
        cells: dict[str, dict[str, Any]] = {}
        ranges = self.ranges.values()
        for cell in np.flatnonzero(self.calibrated).tolist():
            feature, segment = self.indicators.name(cell)
            own = self.indicators.of_cell[cell]
            cells.setdefault(segment, {})[feature] = {
                "baseline": self._baseline_id(cell),
                "events": int(self.rows[cell]),
                "days": round(float(self.days[cell]), 2),
                "means": _short(self.means[own], 6),
                "patterns": [_short(terms) if terms.any() else None for terms in self.pattern[:, own].T],
                "tolerance": _short(self.tolerance[own]),
                "slack": _short(self.slack[own]),
                "peaks": _short(self.peaks[own]),
                "windows": [_short(np.array([r.yellow[cell], r.red[cell], r.events[cell]])) for r in ranges],
                "shares": [_short(known.shares[own]) for known in ranges],
            }
        return {"windows": list(self.ranges), "cells": cells}

    @classmethod
    def from_document(cls, indicators: Indicators, document: Mapping[str, Any]) -> "NormalRange":
        normal = cls(indicators)
        normal.ranges = {length: WindowRange.zeros(indicators) for length in document["windows"]}
        for cell in range(indicators.cells):
            feature, segment = indicators.name(cell)
            stored = document["cells"].get(segment, {}).get(feature)
            if stored is None or stored["baseline"] != normal._baseline_id(cell):
                continue
            own = indicators.of_cell[cell]
            normal.calibrated[cell], normal.rows[cell] = True, stored["events"]
            normal.days[cell], normal.means[own] = stored.get("days", FULL_HISTORY), stored["means"]
            normal.slack[own] = stored["slack"]
            normal.tolerance[own] = stored["tolerance"]
            normal.peaks[own] = np.reshape(stored["peaks"], (len(own), 2, len(GAPS)))
            for indicator, terms in zip(own, stored["patterns"], strict=True):
                normal.pattern[:, indicator] = terms or 0
            for known, limits, shares in zip(
                normal.ranges.values(), stored["windows"], stored["shares"], strict=True
            ):
                known.yellow[cell], known.red[cell], known.events[cell] = limits
                known.shares[own] = shares
        return normal

    def _baseline_id(self, cell: int) -> str:
        indicators = self.indicators
        if cell < indicators.shape[1]:
            return content_id(indicators.reference.baseline.counts[indicators.layout.fine[cell]].tolist())
        return content_id(indicators.baseline[indicators.bins[cell]].tolist())


def _short(values: Floats, digits: int = 3) -> list[float]:
    """Flat, and with few digits: the document is kept in the reference file and in the store."""
    return [float(f"{value:.{digits}g}") or 0 for value in values.ravel().tolist()]
