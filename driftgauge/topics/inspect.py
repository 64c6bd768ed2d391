"""From an alert back to its events. The store holds only their offsets; the events come from Kafka."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from pydantic import BaseModel
from rich.console import Group, RenderableType

from consumer.changes.transition import counted_by
from consumer.config.columns import VERSION
from consumer.config.settings import Settings
from consumer.config.spec import ModelSpec
from consumer.decode.rows import Rows, Side
from consumer.errors import InputError
from consumer.kafka.messages import Messages
from consumer.kafka.ranges import OffsetRanges, newest, size
from consumer.outputs.reports.model import BinReport
from consumer.state import in_force
from consumer.state.alerts import WHOLE_MODEL, Alert
from consumer.state.counters import Counters
from consumer.state.monitoring_log import find_alert
from consumer.store.interface import Store
from consumer.store.transaction import Transaction
from consumer.times import Instant, iso
from driftgauge.terminal.reports import alerts_table, plain, spaced, table
from driftgauge.topics.reading import TrainingTopic, as_ranges, open_topic
from sketches.columns import INVALID, MISSING, Categories, Column, Flags, Indices, Integers
from sketches.layout import ALL, BinRanges
from sketches.psi import contributions

_LONGEST_MESSAGE = 10_000
_BINS_SHOWN = 3


class Event(BaseModel):
    partition: int
    offset: int
    time: Instant
    bin: str | None
    """Of the alert's feature."""
    values: dict[str, float | str | None]
    """As they were counted. A missing one is null, and an invalid one is `(invalid)`."""
    message: str | None
    """The beginning of the message, where that is text."""


class Inspection(BaseModel):
    model: str
    alert: Alert
    topic: str
    start: Instant
    end: Instant
    events_read: int
    offsets_removed: int
    """By Kafka's retention."""
    offsets_skipped: int
    """For the limit on reading."""
    bins: list[BinReport]
    """Among the events that were read. Those that grew most come first."""
    events: list[Event]


def inspect_alert(
    settings: Settings, store: Store, model: str, alert_id: str, limit: int, scan: int
) -> Inspection:
    transaction = Transaction(store, model)
    if (record := find_alert(transaction, alert_id)) is None:
        raise InputError(f"there is no alert {alert_id!r}: `driftgauge log` lists them")
    alert = record.alert
    spec, period, ranges = _counted(transaction, alert)
    by_bin = _EventsByBin(spec, alert, limit)
    with open_topic(settings.kafka, spec.settings.topic) as reader:
        retained = reader.retained(ranges)
        whole = TrainingTopic(reader, retained, settings.schema_registry, period)
        if whole.size > scan:  # Offsets of older events are kept by the hour: most may be of other minutes.
            whole = whole.narrowed(spec.settings, slack=scan // (8 * len(retained)))
        topic = replace(whole, ranges=newest(whole.ranges, scan))
        for messages, rows in topic.decoded(spec.settings, spec.drift_columns):
            by_bin.add(messages, rows)
    bins, events = by_bin.result()
    return Inspection(
        model=spec.model,
        alert=alert,
        topic=spec.settings.topic,
        start=period[0],
        end=period[1],
        events_read=int(by_bin.counts.sum()),
        offsets_removed=size(ranges) - size(retained),
        offsets_skipped=whole.size - topic.size,
        bins=bins,
        events=events,
    )


def _counted(transaction: Transaction, alert: Alert) -> tuple[ModelSpec, tuple[int, int], OffsetRanges]:
    """The alert's period and its offsets, from the latest generation that knows them."""
    specs = (counted_by(transaction, own) for own in reversed(in_force.require(transaction).generations))
    for spec in (spec for spec in specs if spec and alert.feature in (WHOLE_MODEL, *spec.layout.names)):
        stop = -(-alert.fired_at // spec.bucket)
        start = min(alert.onset // spec.bucket, stop - 1)
        if ranges := as_ranges(Counters(transaction, spec).offsets(start, stop)):
            return spec, (start * spec.bucket, stop * spec.bucket), ranges
    raise InputError(
        f"the store has no offsets from {iso(alert.onset)} to {iso(alert.fired_at)}: there were no events, "
        "or their counters have expired"
    )


def inspection_tables(result: Inspection) -> RenderableType:
    period = f"{iso(result.start)} to {iso(result.end)}"
    lines = [f"Read {result.events_read:,} events of {result.topic}, {period}."]
    if removed := result.offsets_removed:
        lines.append(f"Kafka's retention has removed {removed:,} messages from around that time.")
    if skipped := result.offsets_skipped:
        lines.append(f"The oldest {skipped:,} messages were not read: see --scan.")
    for part in result.bins[:_BINS_SHOWN]:
        if part.current > part.reference:
            lines.append(f"{part.name}: {part.reference:.1%} in the reference, {part.current:.1%} here")
    events = table("time", ">partition", ">offset", "bin", "message")
    for event in result.events:
        text = event.message or ", ".join(f"{name}={value}" for name, value in event.values.items())
        cells = iso(event.time), event.partition, event.offset, event.bin or "", text[:400]
        events.add_row(*map(plain, cells))
    parts = [alerts_table([result.alert]), Group(*map(plain, lines))]
    return spaced([*parts, events] if result.events else parts)


class _EventsByBin:
    """Counts the alert's slice by bin, and keeps the first few events of each bin."""

    def __init__(self, spec: ModelSpec, alert: Alert, limit: int) -> None:
        self._spec, self._alert, self._limit = spec, alert, limit
        layout = spec.layout
        self._feature = next((feature for feature in layout.features if feature.name == alert.feature), None)
        self._names = self._feature.bins.coarse_names if self._feature else [""]
        self.counts: Integers = np.zeros(len(self._names), np.int64)
        self._kept: list[list[Event]] = [[] for _ in self._names]

    def add(self, messages: Messages, rows: Rows) -> None:
        rows = rows.take(self._in_slice(rows))
        index = self._bins(rows)
        self.counts += np.bincount(index, minlength=len(self._names))
        for number, kept in enumerate(self._kept):
            if len(chosen := np.flatnonzero(index == number)[: self._limit - len(kept)]):
                kept += self._events(messages, rows.take(chosen), self._names[number] or None)

    def result(self) -> tuple[list[BinReport], list[Event]]:
        if self._feature is None or not self.counts.any():
            return [], self._kept[0]
        layout, baseline = self._spec.layout, self._spec.watched.baseline
        expected = layout.coarsen(baseline.counts)
        if self._alert.segment in layout.slices:
            expected = baseline.slices[layout.slices.index(self._alert.segment)]
        expected = expected[layout.coarse[layout.names.index(self._feature.name)]]
        parts = contributions(expected, self.counts, BinRanges([len(expected)]))
        before, now = expected / max(expected.sum(), 1), self.counts / self.counts.sum()
        order = np.argsort(-np.where(now > before, parts, -parts), kind="stable").tolist()
        bins = [
            BinReport(name=self._names[i], reference=before[i], current=now[i], contribution=parts[i])
            for i in order
            if before[i] or now[i]
        ]
        return bins, [event for i in order for event in self._kept[i]][: self._limit]

    def _in_slice(self, rows: Rows) -> Flags:
        spec, name = self._spec, self._alert.segment
        chosen: Flags = rows.sides != (Side.REQUEST if self._alert.feature in spec.outputs else Side.RESPONSE)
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
        layout, columns = self._spec.layout, rows.columns
        if self._feature is None or not len(rows):
            return np.zeros(len(rows), np.intp)
        if layout.joint and self._feature.name in layout.joint.sources:
            columns = layout.joint.derive(columns, layout.numeric)
        return self._feature.bins.coarse_index(columns[self._feature.name])

    def _events(self, messages: Messages, rows: Rows, bin_name: str | None) -> Iterator[Event]:
        values = {name: _shown(column) for name, column in rows.columns.items()}
        is_text = self._spec.settings.format in ("json", "kserve")
        for i, position in enumerate(np.searchsorted(messages.offsets(), rows.offsets).tolist()):
            body = messages.read.value(messages.records[position]) or b""
            yield Event(
                partition=messages.partition.number,
                offset=int(rows.offsets[i]),
                time=int(rows.times[i]),
                bin=bin_name,
                values={name: column[i] for name, column in values.items()},
                message=body[:_LONGEST_MESSAGE].decode(errors="replace") if is_text else None,
            )


def _shown(column: Column) -> list[float | str | None]:
    if isinstance(column, Categories):
        return [{MISSING: None, INVALID: "(invalid)"}.get(level, level) for level in column.tolist()]
    return [None if math.isnan(x) else "(invalid)" if math.isinf(x) else x for x in column.tolist()]
