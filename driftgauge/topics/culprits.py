"""Among an incident's events, those that are most to blame."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from pydantic import BaseModel

from consumer.config.columns import VERSION
from consumer.config.spec import ModelSpec
from consumer.decode.rows import Rows, Side
from consumer.kafka.messages import Messages
from consumer.outputs.reports.model import BinReport
from consumer.state.alerts import WHOLE_MODEL, Alert
from consumer.state.incidents import Incident
from consumer.times import Instant
from sketches.columns import INVALID, MISSING, Categories, Column, Flags, Indices, Integers, Vectors
from sketches.layout import ALL, BinRanges
from sketches.psi import contributions
from sketches.regions import RegionBins, most_surprising

_LONGEST_MESSAGE = 10_000
_MANY_NUMBERS = re.compile(rb"\[[-+.,0-9eE\s]{400,}+\]")
"""An embedding, which would push all else out of sight."""


class Event(BaseModel):
    partition: int
    offset: int
    time: Instant
    bin: str | None
    """Of the feature that is inspected."""
    values: dict[str, float | str | None]
    """As they were counted. A missing one is null, and an invalid one is `(invalid)`."""
    message: str | None
    """The beginning of the message, where that is text. A long list of numbers is left out."""


class EventsByBin:
    """Counts one slice by bin, and keeps the first few events of each bin."""

    def __init__(self, spec: ModelSpec, focus: Incident | Alert, limit: int) -> None:
        self._spec, self._focus, self._limit = spec, focus, limit
        layout = spec.layout
        self._feature = next((feature for feature in layout.features if feature.name == focus.feature), None)
        self._names = self._feature.bins.coarse_names if self._feature else [""]
        bins = self._feature and self._feature.bins
        self._regions = bins if isinstance(bins, RegionBins) and focus.segment not in layout.slices else None
        """Its events are kept by fine bin, since a new topic is a small part of a coarse one."""
        self._coarse_of = np.arange(len(self._names))
        if self._regions:
            self._coarse_of = self._regions.coarse_of
        self.counts: Integers = np.zeros(len(self._coarse_of), np.int64)
        self._kept: list[list[Event]] = [[] for _ in self._coarse_of]

    def add(self, messages: Messages, rows: Rows) -> None:
        rows = rows.take(self._in_slice(rows))
        index = self._bins(rows)
        self.counts += np.bincount(index, minlength=len(self.counts))
        for number in np.unique(index).tolist():
            if room := self._limit - len(self._kept[number]):
                chosen, name = np.flatnonzero(index == number)[:room], self._names[self._coarse_of[number]]
                self._kept[number] += self._events(messages, rows.take(chosen), name or None)

    def result(self) -> tuple[list[BinReport], list[Event]]:
        if self._feature is None or not self.counts.any():
            return [], self._kept[0]
        layout, baseline = self._spec.layout, self._spec.watched.baseline
        position, expected = layout.names.index(self._feature.name), layout.coarsen(baseline.counts)
        if self._focus.segment in layout.slices:
            expected = baseline.slices[layout.slices.index(self._focus.segment)]
        expected, counts = expected[layout.coarse[position]], np.bincount(self._coarse_of, self.counts)
        parts = contributions(expected, counts, BinRanges([len(expected)]))
        before, now = expected / max(expected.sum(), 1), counts / counts.sum()
        order = np.argsort(-np.where(now > before, parts, -parts), kind="stable").tolist()
        bins = [
            BinReport(name=self._names[i], reference=before[i], current=now[i], contribution=parts[i])
            for i in order
            if before[i] or now[i]
        ]
        if self._regions:
            order, region = self._in_regions(self._regions, baseline.counts[layout.fine[position]])
            bins = [region, *bins] if region.name not in self._names else bins
        return bins, [event for i in order for event in self._kept[i]][: self._limit]

    def _in_regions(self, bins: RegionBins, usual: Integers) -> tuple[list[int], BinReport]:
        """The region that grew most, and its fine bins by how far each has outgrown the reference."""
        found = most_surprising(bins, usual, self.counts)
        growth = self.counts / (usual + 1)
        shares = np.array([[found.usual, 1 - found.usual], [found.seen, 1 - found.seen]])
        part = contributions(shares[0] * usual.sum(), shares[1] * self.counts.sum(), BinRanges([2]))[0]
        report = BinReport(
            name=found.region.name, reference=found.usual, current=found.seen, contribution=part
        )
        return sorted(found.region.bins, key=lambda own: -growth[own]), report

    def _in_slice(self, rows: Rows) -> Flags:
        spec, name = self._spec, self._focus.segment
        chosen: Flags = rows.sides != (Side.REQUEST if self._focus.feature in spec.outputs else Side.RESPONSE)
        if (is_own := spec.is_own(rows.columns)) is not None and self._focus.feature != WHOLE_MODEL:
            chosen &= is_own
        for segment in spec.layout.segments:
            if name in segment.names:
                chosen &= segment.index(rows.columns[segment.column]) == segment.names.index(name)
                return chosen
        versions = rows.columns.get(VERSION)
        if name != ALL and isinstance(versions, Categories):
            is_named = np.array([spec.version_segment(level) == name for level in versions.levels], bool)
            chosen &= is_named[versions.codes]
        return chosen

    def _bins(self, rows: Rows) -> Indices:
        if self._feature is None or not len(rows):
            return np.zeros(len(rows), np.intp)
        column = self._spec.layout.derive(rows.columns)[self._feature.name]
        return self._regions.index(column) if self._regions else self._feature.bins.coarse_index(column)

    def _events(self, messages: Messages, rows: Rows, bin_name: str | None) -> Iterator[Event]:
        kinds = {column.name: column.kind for column in self._spec.drift_columns}
        values = {name: _shown(column, kinds[name]) for name, column in rows.columns.items()}
        is_text = self._spec.settings.format in ("json", "kserve")
        for i, position in enumerate(np.searchsorted(messages.offsets(), rows.offsets).tolist()):
            (value,) = replace(messages, records=messages.records[position : position + 1]).values()
            body = _MANY_NUMBERS.sub("[…]".encode(), value or b"")
            yield Event(
                partition=messages.partition.number,
                offset=int(rows.offsets[i]),
                time=int(rows.times[i]),
                bin=bin_name,
                values={name: column[i] for name, column in values.items()},
                message=body[:_LONGEST_MESSAGE].decode(errors="replace") if is_text else None,
            )


def _shown(column: Column, kind: str) -> list[float | str | None]:
    if isinstance(column, Categories):
        return [{MISSING: None, INVALID: "(invalid)"}.get(level, level) for level in column.tolist()]
    if column.ndim > 1:
        return [_described(row, kind) for row in column]
    return [None if math.isnan(x) else "(invalid)" if math.isinf(x) else x for x in column.tolist()]


def _described(row: Vectors, kind: str) -> str | None:
    if not np.isfinite(row).all():
        return None if np.isnan(row).all() else "(invalid)"
    return f"({row[0]:.0f} characters)" if kind == "text" else f"({len(row)} numbers)"
