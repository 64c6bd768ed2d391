"""A file's rows as messages on a model's topic."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from consumer.config.columns import ColumnSpec, Role, input_columns, label_column, stake_columns
from consumer.config.events import EventSettings
from consumer.config.kafka import KafkaSettings
from consumer.config.spec import ModelSpec
from consumer.decode.rows import Rows
from consumer.errors import InputError
from consumer.kafka.connect import open_producer
from consumer.times import Instant, wall_clock
from driftgauge.columns.inference import columns_of
from driftgauge.columns.profile import ColumnProfile
from driftgauge.columns.roles import label_fields
from driftgauge.files.dataset import Dataset
from driftgauge.files.finding import FileColumns, spellings
from driftgauge.files.rows import DatasetRows, without_filtered
from driftgauge.files.time_order import in_time_order
from driftgauge.options import ROLES
from driftgauge.terminal.progress import tracked
from driftgauge.topics.encoding import MessageTemplate
from sketches.meaning import PLAIN

_FURTHER_ROLES: tuple[Role, ...] = ("version", "id", "label", "challenger", "holdout", "weight")
_STEP_ROWS = 5000


@dataclass(frozen=True)
class SendOptions:
    """Which rows to send, and how."""

    labels: bool = False
    timestamp: str | None = None
    """The file's column of times, where the settings name none or another."""
    since: int | None = None
    until: int | None = None
    delay: int = 0
    rate: float | None = None
    partitions: int = 1


class Sent(BaseModel):
    topic: str
    created: bool
    messages: int = 0
    first_time: Instant | None = None
    last_time: Instant | None = None


class _Shape(NamedTuple):
    on_topic: EventSettings
    in_file: FileColumns
    wanted: list[ColumnSpec]


def send_file(data: Dataset, spec: ModelSpec, kafka: KafkaSettings, options: SendOptions) -> Sent:
    clock = options.timestamp and data.require(*spellings(options.timestamp), purpose="for the time")
    shape = (_labels if options.labels else _predictions)(data, spec, clock)
    is_timed = shape.in_file.roles["timestamp"] is not None
    if not is_timed and (options.since is not None or options.until is not None or options.delay):
        raise InputError("--since, --until and --delay need a column of times: name it with --timestamp")
    template = MessageTemplate(shape.on_topic, shape.wanted)
    source = DatasetRows(data, shape.on_topic, shape.wanted, shape.in_file, raw=True, lenient=True)
    source.note_absent_features()
    # Kafka's retention would soon delete a message with an old timestamp, so it gets one only if it must.
    stamp = is_timed and not shape.on_topic.fields.timestamp
    with closing(open_producer(kafka)) as producer:
        topic = shape.on_topic.topic
        sent = Sent(topic=topic, created=producer.ensure_topic(topic, options.partitions))
        chosen = _chosen(source, options, is_timed)
        for rows in _paced(chosen, options.rate) if options.rate else chosen:
            times = rows.times + options.delay if is_timed else np.full(len(rows), wall_clock())
            for message, instant in zip(template.messages(rows.columns, times), times.tolist(), strict=True):
                producer.send(topic, message.value, message.key, message.headers, instant if stamp else None)
            if is_timed:
                sent.first_time = sent.first_time if sent.messages else int(times[0])
                sent.last_time = int(times[-1])
            sent.messages += len(rows)
        producer.flush()
    return sent


def _chosen(source: DatasetRows, options: SendOptions, is_timed: bool) -> Iterator[Rows]:
    total = 0

    def wanted_rows() -> Iterator[Rows]:
        nonlocal total
        for rows in map(without_filtered, source.with_times() if is_timed else source.in_file_order()):
            kept = np.ones(len(rows), np.bool_)
            if options.since is not None:
                kept &= rows.times >= options.since
            if options.until is not None:
                kept &= rows.times < options.until
            if options.labels:
                for column in rows.columns.values():
                    kept &= np.not_equal(column, None)  # type: ignore[call-overload]
            total += int(kept.sum())
            yield rows.take(kept)
        source.note_unreadable_times("are not sent")

    def with_progress() -> Iterator[tuple[Rows, float]]:
        done = 0
        for rows in in_time_order(wanted_rows()):
            for step in rows.in_steps(_STEP_ROWS):
                done += len(step)
                yield step, done / total

    return tracked(with_progress(), "Sending") if is_timed else wanted_rows()


def _paced(chunks: Iterator[Rows], rate: float) -> Iterator[Rows]:
    """About twenty steps a second."""
    step, due = max(int(rate / 20), 1), None
    for rows in chunks:
        for part in rows.in_steps(step):
            due = due or time.monotonic()
            time.sleep(max(due - time.monotonic(), 0))
            due += len(part) / rate
            yield part


def _predictions(data: Dataset, spec: ModelSpec, timestamp: str | None) -> _Shape:
    settings, fields = spec.settings, spec.settings.fields
    wanted, in_file = input_columns(spec.reference), FileColumns.of(data, settings, spec.reference)
    for own in spec.reference.versions.values():
        wanted += [column for column in input_columns(own) if column.name not in {c.name for c in wanted}]
    stakes = stake_columns(spec.baseline.scorer.stakes if spec.baseline else None, wanted)
    wanted += [column for column in stakes if column.role == "feature"]
    for role in _FURTHER_ROLES:
        if getattr(fields, role) and not (role == "label" and settings.labels):
            if name := in_file.role(role):
                kind = "categorical" if role in ("id", "version") else ColumnProfile(data, name).kind
                meaning = (
                    label_column(spec.reference, None).meaning if role in ("label", "challenger") else PLAIN
                )
                wanted.append(ColumnSpec(f"@{role}", kind, role, meaning))
            elif role == "id" and settings.labels:
                data.note("there is no column of ids, so no label can be joined to these events")
    if timestamp or not fields.timestamp:
        in_file.roles["timestamp"] = timestamp
    elif not in_file.roles["timestamp"]:
        if not (spec.reference.origin.sha256 and data.sha256() == spec.reference.origin.sha256):
            in_file.require_role("timestamp")
        data.note("the reference was built from it without times, so each event gets the time of sending")
    if not (fields.features or fields.columns or data.is_nested):  # A flat event has room for the whole row.
        used = DatasetRows(data, settings, wanted, in_file, lenient=True).names | {in_file.roles["label"]}
        paths = [
            *fields.paths.values(),
            *settings.where,
            *(getattr(fields, r) for r in ROLES),
            fields.probabilities,
        ]
        keys = {spellings(path)[0].partition(".")[0] for path in paths if path}
        others = (name for name in columns_of(data) if name not in used and name not in keys)
        profiles = (ColumnProfile(data, name) for name in others)
        wanted += [ColumnSpec(own.name, own.kind, meaning=own.meaning(own.kind)) for own in profiles]
    return _Shape(settings, in_file, wanted)


def _labels(data: Dataset, spec: ModelSpec, timestamp: str | None) -> _Shape:
    labels = spec.settings.labels
    if labels is None:
        raise InputError(f"--labels needs a label topic: add `labels:` to the settings of {spec.model}")
    fields = label_fields(data, spec, timestamp)
    label = ColumnProfile(data, fields.label or "")
    meaning = label_column(spec.reference, None).meaning
    wanted = [ColumnSpec("@id", "categorical", "id"), ColumnSpec("@label", label.kind, "label", meaning)]
    return _Shape(labels, FileColumns(data, EventSettings(fields=fields)), wanted)
