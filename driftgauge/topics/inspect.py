"""From an incident or an alert back to its events. The store has their offsets, and Kafka the events."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from pydantic import BaseModel
from rich.console import Group, RenderableType

from consumer.alerts.active import ActiveAlerts
from consumer.changes.transition import counted_by
from consumer.config.columns import VERSION
from consumer.config.parts import part_name
from consumer.config.settings import Settings
from consumer.config.spec import ModelSpec
from consumer.decode.rows import Rows, Side
from consumer.errors import InputError
from consumer.kafka.messages import Messages
from consumer.kafka.ranges import OffsetRanges, newest, size
from consumer.outputs.reports.incidents import IncidentReport, incident_reports
from consumer.outputs.reports.model import BinReport
from consumer.state import in_force, monitoring_log
from consumer.state.alerts import WHOLE_MODEL, Alert
from consumer.state.counters import Counters
from consumer.state.incidents import Incident
from consumer.store.interface import Store
from consumer.store.transaction import Transaction
from consumer.times import Instant, written
from driftgauge.terminal.incidents import alerts_table, incident_story
from driftgauge.terminal.reports import plain, spaced, table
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
    """Of the feature that is inspected."""
    values: dict[str, float | str | None]
    """As they were counted. A missing one is null, and an invalid one is `(invalid)`."""
    message: str | None
    """The beginning of the message, where that is text."""


class Inspection(BaseModel):
    model: str
    incident: IncidentReport | None
    alert: Alert
    """The one that was asked for, or the incident's leading one."""
    feature: str
    segment: str
    timezone: str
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


def inspect_events(
    settings: Settings, store: Store, model: str, id_: str, limit: int, scan: int
) -> Inspection:
    transaction = Transaction(store, model)
    ActiveAlerts.read(transaction)  # Gives incidents to the alerts of format 1.
    incident, alert = monitoring_log.look_up(transaction, id_)
    focus = incident if incident and incident.id == id_ else alert
    stories = incident_reports(transaction, [alert.incident])
    timezone = in_force.require_spec(transaction).settings.timezone
    counting = Transaction(store, part_name(model, alert.own_reference))
    spec, period, ranges = _counted(counting, focus, timezone)
    by_bin = _EventsByBin(spec, focus, limit)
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
        model=model,
        incident=next(iter(stories), None),
        alert=alert,
        feature=focus.feature,
        segment=focus.segment,
        timezone=timezone,
        topic=spec.settings.topic,
        start=period[0],
        end=period[1],
        events_read=int(by_bin.counts.sum()),
        offsets_removed=size(ranges) - size(retained),
        offsets_skipped=whole.size - topic.size,
        bins=bins,
        events=events,
    )


def _counted(
    transaction: Transaction, focus: Incident | Alert, timezone: str
) -> tuple[ModelSpec, tuple[int, int], OffsetRanges]:
    """From its onset until it fired, with the offsets, from the latest generation that knows them."""
    stored = in_force.read(transaction)  # A part's records go some weeks after its reference.
    specs = (counted_by(transaction, own) for own in reversed(stored.generations if stored else []))
    for spec in (spec for spec in specs if spec and focus.feature in (WHOLE_MODEL, *spec.layout.names)):
        stop = -(-focus.fired_at // spec.bucket)
        start = min(focus.onset // spec.bucket, stop - 1)
        if ranges := as_ranges(Counters(transaction, spec).offsets(start, stop)):
            return spec, (start * spec.bucket, stop * spec.bucket), ranges
    period = f"{written(focus.onset, timezone)} to {written(focus.fired_at, timezone)}"
    raise InputError(
        f"the store has no offsets from {period}: there were no events, or their counters have expired"
    )


def inspection_tables(result: Inspection) -> RenderableType:
    zone, where = result.timezone, f" in {result.segment}" * (result.segment != ALL)
    period = f"{written(result.start, zone)} to {written(result.end, zone)}"
    lines = [f"Read {result.events_read:,} events of {result.topic}{where}, {period}."]
    if removed := result.offsets_removed:
        lines.append(f"Kafka's retention has removed {removed:,} messages from around that time.")
    if skipped := result.offsets_skipped:
        lines.append(f"The oldest {skipped:,} messages were not read: see --scan.")
    for part in result.bins[:_BINS_SHOWN]:
        if part.current > part.reference:
            shares = f"{part.reference:.1%} in the reference, {part.current:.1%} here"
            lines.append(f"{result.feature}, {part.name}: {shares}")
    events = table("time", ">partition", ">offset", "bin", "message")
    for event in result.events:
        text = event.message or ", ".join(f"{name}={value}" for name, value in event.values.items())
        cells = written(event.time, zone), event.partition, event.offset, event.bin or "", text[:400]
        events.add_row(*map(plain, cells))
    story = incident_story(result.incident, zone) if result.incident else alerts_table([result.alert], zone)
    parts = [story, Group(*map(plain, lines))]
    return spaced([*parts, events] if result.events else parts)


class _EventsByBin:
    """Counts one slice by bin, and keeps the first few events of each bin."""

    def __init__(self, spec: ModelSpec, focus: Incident | Alert, limit: int) -> None:
        self._spec, self._focus, self._limit = spec, focus, limit
        layout = spec.layout
        self._feature = next((feature for feature in layout.features if feature.name == focus.feature), None)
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
        if self._focus.segment in layout.slices:
            expected = baseline.slices[layout.slices.index(self._focus.segment)]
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
        return self._feature.bins.coarse_index(self._spec.layout.derive(rows.columns)[self._feature.name])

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
