"""A reference from rows, whether a file, a table or a topic holds them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from consumer.config.columns import ColumnSpec, input_columns
from consumer.config.events import EventSettings
from consumer.config.model import ModelSettings
from consumer.config.spec import ModelSpec
from consumer.counting.buckets import count_buckets
from consumer.decode.rows import Rows, Side
from consumer.decode.timestamps import UNREADABLE
from consumer.errors import InputError
from driftgauge.columns.roles import IGNORED, ReferenceColumns
from driftgauge.files.dataset import Dataset
from driftgauge.files.finding import FileColumns
from driftgauge.files.rows import DatasetRows, without_filtered
from driftgauge.files.source import quoted
from driftgauge.files.spill import Spill, SpilledRows, room_to_spill
from driftgauge.reference.traffic import Traffic, TrafficRecorder
from driftgauge.terminal.progress import tracked
from sketches.building import Recipe, build_from_chunks
from sketches.columns import Table
from sketches.reference import Reference
from sketches.sketch import Sketch

_SPARE_SEGMENTS = 4
_CHEAP_CELLS = 25_000_000
_CHEAP_FEATURES = 200


class TrainingData(Protocol):
    """The events that a reference is to describe."""

    @property
    def name(self) -> str: ...

    @property
    def size(self) -> int:
        """About how many there are."""

    def rows(self, events: EventSettings, wanted: Sequence[ColumnSpec]) -> Iterator[Rows]:
        """One pass, in any order. A time that is not known is `UNREADABLE`."""

    def sha256(self) -> str | None: ...


class _Pass(NamedTuple):
    source: DatasetRows
    spill: Spill
    chunks: list[SpilledRows]


class TrainingDataset:
    """It is read several times. Text is slow to parse, so its rows are kept on disk, where there is room."""

    def __init__(self, data: Dataset, found: FileColumns | None = None) -> None:
        self.data, self.name, self._found = data, data.short_name, found
        self._passes: list[_Pass] = []

    @property
    def size(self) -> int:
        return self.data.sample.rows

    def rows(self, events: EventSettings, wanted: Sequence[ColumnSpec]) -> Iterator[Rows]:
        source = DatasetRows(self.data, events, wanted, self._found)
        if done := next((own for own in self._passes if own.source.covers(source)), None):
            steps = ((done.spill.read(own), own.position / done.spill.size) for own in done.chunks)
            kept = tracked(steps, f"Reading {self.name}")
            return (replace(rows, columns={c.name: rows.columns[c.name] for c in wanted}) for rows in kept)
        return self._keeping(source) if self.data.is_text else _counted_rows(source)

    def sha256(self) -> str | None:
        return self.data.sha256()

    def _keeping(self, source: DatasetRows) -> Iterator[Rows]:
        this, room = _Pass(source, Spill(), []), room_to_spill()
        for rows in _counted_rows(source):
            if this.spill.size < room:
                this.chunks.append(this.spill.write(rows))
            yield rows
        if this.spill.size < room:
            self._passes.append(this)


def _counted_rows(source: DatasetRows) -> Iterator[Rows]:
    is_timed = False
    for rows in source.in_file_order():
        is_timed = is_timed or bool((rows.times != UNREADABLE).any())
        yield without_filtered(rows)
    if source.clock and not is_timed:
        raise source.no_times()
    source.note_unreadable_times("still count in the reference")


def columns_like(old: Reference, settings: ModelSettings) -> ReferenceColumns:
    """For a new reference with the same columns."""
    joint = old.layout.joint
    recipe = Recipe(old.score, old.prediction, old.threshold, old.origin.bins, settings.segments)
    recipe = replace(
        recipe,
        joint=settings.joint,
        pairs=joint.pairs if joint else (),
        own_bins=old.origin.own_bins,
        probabilities=old.probabilities,
    )
    return ReferenceColumns(input_columns(old), recipe, old.left_out)


def build(
    training: TrainingData, events: EventSettings, columns: ReferenceColumns, *, lasting: bool = True
) -> tuple[Reference, Traffic | None]:
    """A `lasting` reference records its file's hash and, where that is cheap, holds more than was asked."""
    wanted, recipe, left_out = columns
    if lasting and len(wanted) <= _CHEAP_FEATURES and len(wanted) * training.size <= _CHEAP_CELLS:
        recipe = replace(recipe, joint=True, spare_segments=_SPARE_SEGMENTS)
    embeddings, texts = ([own.name for own in wanted if own.kind == kind] for kind in ("embedding", "text"))
    recipe = replace(recipe, embeddings=embeddings, texts=texts)
    recorder, passes, has_halves = TrafficRecorder(), 0, False

    def chunks() -> Iterator[Table]:
        nonlocal passes, has_halves
        passes += 1
        for rows in training.rows(events, wanted):
            has_halves = has_halves or bool(rows.sides.any())
            if passes == 1:
                recorder.add(rows.times[rows.sides != Side.RESPONSE])
            yield rows.columns

    try:
        reference = build_from_chunks(chunks, recipe)
    except ValueError as error:
        raise InputError(f"{training.name}: {error}") from None
    if empty := [name for name in reference.scores if name not in reference.layout.names]:
        raise InputError(f"{training.name}: the score, {quoted(empty[0])}, holds no numbers")
    baseline = _recount(reference, training.rows(events, wanted)) if has_halves else reference.baseline
    sha256, traffic = training.sha256() if lasting else None, recorder.traffic()
    origin = replace(reference.origin, source=training.name, sha256=sha256, rows=baseline.events)
    if traffic:
        first, last, gap, *_ = traffic
        origin = replace(origin, first_time=first, last_time=last, longest_gap=gap)
    left_out = {**left_out, **reference.left_out}
    forms = {c.name: c.meaning.form for c in wanted if c.meaning.form != "plain"}
    return replace(reference, baseline=baseline, origin=origin, left_out=left_out, forms=forms), traffic


def knowing_ignored(reference: Reference, settings: ModelSettings) -> Reference:
    """The settings may ignore a column that this data lacks."""
    absent = {name: IGNORED for name in settings.ignore if name not in reference.layout.names}
    return replace(reference, left_out=absent | dict(reference.left_out))


def _recount(reference: Reference, chunks: Iterator[Rows]) -> Sketch:
    """Where requests and responses are separate rows, neither half may count as missing in the other."""
    layout = reference.layout
    segments = [segment.column for segment in layout.segments]
    spec = ModelSpec("", ModelSettings(reference="", segments=segments, joint=bool(layout.joint)), reference)
    total = Sketch.empty(layout)
    for rows in chunks:
        zeros = np.zeros(len(rows), np.int64)
        for by_bucket in count_buckets(spec, replace(rows, times=zeros), zeros):
            total += by_bucket[0].sketch
    return total
