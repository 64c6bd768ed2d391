"""From an incident or an alert back to its events. The store has their offsets, and Kafka the events."""

from dataclasses import replace

from pydantic import BaseModel
from rich.console import Group, RenderableType

from consumer.alerts.active import ActiveAlerts
from consumer.changes.transition import counted_by
from consumer.config.parts import part_name
from consumer.config.settings import Settings
from consumer.config.spec import ModelSpec
from consumer.errors import InputError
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
from driftgauge.topics.culprits import Event, EventsByBin
from driftgauge.topics.reading import TrainingTopic, as_ranges, open_topic
from sketches.layout import ALL

_BINS_SHOWN = 3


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
    by_bin = EventsByBin(spec, focus, limit)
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
