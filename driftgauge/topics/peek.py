"""Reads a topic's latest messages as the service would, and reports what would read more of them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from rich.console import Console
from rich.table import Table

from consumer.config.columns import ColumnSpec
from consumer.config.events import EventSettings, RegistrySettings
from consumer.config.paths import spell_path
from consumer.decode.decoders import Decoder
from consumer.decode.kserve import ANSWERS
from consumer.decode.layout import MessageLayout
from consumer.decode.reasons import Reason
from consumer.decode.rows import Rows, Side
from consumer.kafka.messages import Messages
from consumer.text import printable
from consumer.times import iso, parse_instant, written
from driftgauge.files.rows import without_filtered
from driftgauge.topics.columns import guess_columns
from driftgauge.topics.peek_advice import FURTHER_ROLES, SettingsAdvice, advise, explain_invalid, unset_roles
from driftgauge.topics.peek_classes import probability_hints
from driftgauge.topics.peek_labels import LABEL_COLUMNS, label_advice, present_labels
from driftgauge.topics.reading import TopicReader
from driftgauge.topics.sample import sample
from sketches.columns import INVALID, MISSING, Categories

_PATIENCE_SECONDS = 10
_EXAMPLES = 3
_WIDEST_VALUE = 24


@dataclass
class ColumnReading:
    name: str
    kind: str
    path: str
    read: int
    missing: int
    invalid: int
    latest: list[float] | list[str]


@dataclass
class Rejected:
    reason: str
    count: int
    meaning: str
    example: str
    """Partition and offset."""


@dataclass
class TopicReading:
    """What some settings make of the messages."""

    events: int = 0
    filtered: int = 0
    first_time: str | None = None
    last_time: str | None = None
    rejected: list[Rejected] = field(default_factory=list)
    columns: list[ColumnReading] = field(default_factory=list)


@dataclass
class Peek:
    topic: str
    messages: int
    looks_like: str | None = None
    holds_labels: bool = False
    reading: TopicReading = field(default_factory=TopicReading)
    """By the present settings, or where there are none by the suggested ones."""
    advice: list[str] = field(default_factory=list)
    settings: dict[str, Any] | None = None
    """The model's settings that would read the topic, if they differ from the present ones."""


def latest_messages(reader: TopicReader, count: int) -> list[Messages]:
    """About `count` messages from the ends of the partitions."""
    filled = {number: offsets for number, offsets in reader.retained().items() if offsets}
    # At least a few from each, since the last offsets may be a transaction's markers.
    share = max(-(-count // max(len(filled), 1)), min(count, 5))
    batches = reader.read({n: offsets[-share:] for n, offsets in filled.items()}, _PATIENCE_SECONDS)
    return [batch for batch in batches if batch.records]


def examine(
    batches: Sequence[Messages],
    events: EventSettings,
    wanted: Sequence[ColumnSpec] | None,
    registry: RegistrySettings | None,
    model: str | None = None,
) -> Peek:
    """Without `wanted`, there are no settings yet, and the columns are guessed from the messages."""
    peek = Peek(events.topic, sum(len(batch.records) for batch in batches))
    if not batches:
        peek.advice.append("The topic holds no messages yet.")
        return peek
    found = sample(batches, registry)
    peek.looks_like = found.description
    peek.advice += found.notes
    if found.problem:
        peek.advice.append(found.problem)
        return peek
    if of_labels := label_advice(found, events, wanted, model):
        return _of_labels(peek, batches, of_labels, present_labels(events), registry)
    columns = guess_columns(found) if wanted is None else [c for c in wanted if c.role not in FURTHER_ROLES]
    present = EventSettings(**{name: getattr(events, name) for name in EventSettings.model_fields})
    formatted = present.model_copy(update={"format": found.format})
    if formatted != present and wanted is not None:
        mismatch = f"The settings say {present.format}, and the messages are {found.format}"
        peek.advice.append(f"{mismatch}: set format.")

    def read(own: EventSettings) -> TopicReading:
        roles = (role for role in FURTHER_ROLES if getattr(own.fields, role))
        return _read(
            batches, own, [*columns, *(ColumnSpec(f"@{r}", "categorical", r) for r in roles)], registry
        )

    # Without the clock and the filter, which would hide whether the columns can be found.
    bare = read(formatted.with_fields(timestamp=None).model_copy(update={"where": {}}))
    lacking = {column.name for column in bare.columns if not column.read}
    timed = read(formatted)
    timeless = any(one.reason in (Reason.NO_TIMESTAMP, Reason.BAD_TIMESTAMP) for one in timed.rejected)
    if wanted is None or (timeless and not timed.events):
        lacking.add("timestamp")

    peek.advice += probability_hints(found.outputs) if wanted is None else ()
    advice = advise(found, formatted, columns, lacking, model)
    for role, path in unset_roles(found, advice.events, columns).items():
        reason = f"The {'time' if role == 'timestamp' else role} is at `{path}`"
        if wanted is None or advice.events.fields != present.fields or formatted != present:
            advice.set_field(role, path, reason)
        elif "." in path:  # Settings that work stay. But `init` cannot have known of what is nested.
            advice.reasons.append(f"{reason}, which fields.{role} could name.")
    peek.advice += advice.reasons
    advised = read(advice.events)
    readings = zip(columns, advised.columns, strict=False)
    peek.advice += [explain_invalid(found, column, own.invalid) for column, own in readings if own.invalid]
    if wanted is None:
        peek.reading = replace(advised, columns=[column for column in advised.columns if column.read])
    elif registry or present.format in ("json", "kserve"):
        peek.reading = read(present)
    if wanted is None or advice.events != present:
        peek.settings = {"topic": events.topic, "format": found.format}
        peek.settings |= advice.events.model_dump(exclude_defaults=True)
    return peek


def _of_labels(
    peek: Peek,
    batches: Sequence[Messages],
    advice: SettingsAdvice,
    present: EventSettings | None,
    registry: RegistrySettings | None,
) -> Peek:
    is_readable = present and present.format == advice.events.format
    reading = _read(batches, present if present and is_readable else advice.events, LABEL_COLUMNS, registry)
    keys = {"topic": peek.topic} | advice.events.model_dump(exclude_defaults=True)
    keys["fields"] = advice.events.fields.model_dump(exclude_defaults=True)
    settings = None if advice.events == present else {"labels": keys}
    return replace(peek, holds_labels=True, reading=reading, advice=advice.reasons, settings=settings)


def _read(
    batches: Sequence[Messages],
    events: EventSettings,
    wanted: Sequence[ColumnSpec],
    registry: RegistrySettings | None,
) -> TopicReading:
    decoder = Decoder(events, wanted, registry)
    parts = [decoder.decode(batch) for batch in batches]
    rows = Rows.concatenate(parts)
    examples = {
        reason: f"{batch.partition.number}:{offset}"
        for batch, part in zip(batches, parts, strict=True)
        for offset, reason in part.rejections
    }
    reasons = Counter(rejection.reason for rejection in rows.rejections)
    ours = without_filtered(rows)
    ours = ours.take(np.argsort(ours.times, kind="stable"))
    paths = MessageLayout.of(events, wanted).columns
    return TopicReading(
        events=int((ours.sides != Side.RESPONSE).sum()),
        filtered=len(rows) - len(ours),
        first_time=iso(ours.times[0]) if len(ours) else None,
        last_time=iso(ours.times[-1]) if len(ours) else None,
        rejected=[
            Rejected(reason, count, Reason(reason).meaning, examples[reason])
            for reason, count in reasons.most_common()
        ],
        columns=[_column(ours, column, spell_path(path)) for column, path in paths.items()],
    )


def _column(rows: Rows, column: ColumnSpec, path: str) -> ColumnReading:
    other_side = Side.REQUEST if column.role in ANSWERS else Side.RESPONSE
    values = rows.columns[column.name][rows.sides != other_side]
    good: list[Any]
    if isinstance(values, Categories):
        texts = values.tolist()
        missing, good = texts.count(MISSING), [text for text in texts if text not in (MISSING, INVALID)]
    elif values.ndim > 1:
        is_good = np.isfinite(values).all(axis=1) & values.any(axis=1)
        missing, firsts = int(np.isnan(values).all(axis=1).sum()), values[is_good, 0].tolist()
        good = [f"{x:.0f} characters" if column.kind == "text" else f"[{x:.3g}, …]" for x in firsts]
    else:
        missing, good = int(np.isnan(values).sum()), values[np.isfinite(values)].tolist()
    invalid = len(values) - len(good) - missing
    return ColumnReading(column.name, column.kind, path, len(good), missing, invalid, good[-_EXAMPLES:])


def print_peek(out: Console, result: Peek, model: str, timezone: str, own_file: Path | None = None) -> None:
    reading = result.reading
    if result.looks_like:
        what = "labels, as " * result.holds_labels + result.looks_like
        out.print(f"{result.topic} holds {what}. Latest messages read: {result.messages:,}.")
    if reading.columns or reading.rejected:
        ends = [written(parse_instant(t), timezone) for t in (reading.first_time, reading.last_time) if t]
        span = f" from {' to '.join(ends)}" if ends else ""
        rejected = sum(one.count for one in reading.rejected)
        left_out = f"Filtered out: {reading.filtered:,}. Rejected: {rejected:,}."
        out.print(f"{'Labels' if result.holds_labels else 'Events'}: {reading.events:,}{span}. {left_out}")
    for one in reading.rejected:
        out.print(f"  {one.count:,} {one.reason}, as at {one.example}. {one.meaning}", style="yellow")
    if reading.first_time:
        table = Table("column", "kind", "path", "read", "missing", "invalid", "latest values", box=None)
        for heading in table.columns[3:6]:
            heading.justify = "right"
        for column in reading.columns:
            style = "red" if not column.read else "yellow" if column.invalid else None
            table.add_row(*_cells(column), style=style)
        out.print("", table)
    if result.advice:
        out.print("", *map(printable, result.advice), sep="\n")
    if result.settings:
        keys = result.settings if own_file else {"models": {model: result.settings}}
        document = yaml.safe_dump(keys, sort_keys=False, allow_unicode=True)
        place = f", in {own_file}" if own_file else ""
        out.print(f"\nSettings for these messages{place}:\n\n{document}", end="", soft_wrap=True)


def _cells(column: ColumnReading) -> list[str]:
    values = (value[:_WIDEST_VALUE] if isinstance(value, str) else f"{value:.6g}" for value in column.latest)
    counts = (f"{count:,}" for count in (column.read, column.missing, column.invalid))
    return list(map(printable, (column.name, column.kind, column.path, *counts, ", ".join(values))))
