"""A reference from rows, whether a file or a topic holds them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from consumer.counting.tallies import tallies
from consumer.errors import InputError
from consumer.reading.files.data_file import DataFile
from consumer.reading.files.source import quoted
from consumer.reading.rows import Role, Rows, Side, Wanted
from consumer.reading.timestamps import UNREADABLE
from consumer.settings.events import EventSettings
from consumer.settings.model import ModelSettings
from consumer.state.plan import Plan
from consumer.workflows.file_rows import FileRows
from consumer.workflows.timeline import Timeline, TimelineRecorder
from sketches.building import Recipe, build_from_chunks
from sketches.columns import Table
from sketches.reference import Reference
from sketches.sketch import Sketch

_SPARE_SEGMENTS = 4
_CHEAP_CELLS = 25_000_000
_CHEAP_FEATURES = 200


class Training(Protocol):
    """The events that a reference is to describe."""

    @property
    def name(self) -> str: ...

    @property
    def size(self) -> int:
        """About how many there are."""

    def rows(self, events: EventSettings, wanted: Sequence[Wanted]) -> Iterator[Rows]:
        """One pass, in any order. A time that is not known is `UNREADABLE`."""

    def sha256(self) -> str | None: ...


@dataclass(frozen=True)
class TrainingFile:
    data: DataFile

    @property
    def name(self) -> str:
        return self.data.path.name

    @property
    def size(self) -> int:
        return self.data.sample.rows

    def rows(self, events: EventSettings, wanted: Sequence[Wanted]) -> Iterator[Rows]:
        source, is_timed = FileRows(self.data, events, wanted), False
        for rows in source.in_file_order():
            is_timed = is_timed or bool((rows.times != UNREADABLE).any())
            yield without_filtered(rows)
        if events.fields.timestamp and not is_timed:
            raise source.no_times()
        source.note_unreadable_times("still count in the reference")

    def sha256(self) -> str:
        return self.data.sha256()


class Blueprint(NamedTuple):
    wanted: list[Wanted]
    recipe: Recipe
    left_out: Mapping[str, str]


class Built(NamedTuple):
    reference: Reference
    timeline: Timeline | None


def blueprint_of(old: Reference, settings: ModelSettings) -> Blueprint:
    """For a new reference with the same columns."""
    joint = old.layout.joint
    roles: dict[str | None, Role] = {old.prediction: "prediction", old.score: "score"}
    wanted = [Wanted(f.name, f.bins.kind, roles.get(f.name, "feature")) for f in old.layout.inputs]
    recipe = Recipe(old.score, old.prediction, old.threshold, old.origin.bins, settings.segments)
    return Blueprint(
        wanted, replace(recipe, joint=settings.joint, pairs=joint.pairs if joint else ()), old.left_out
    )


def without_filtered(rows: Rows) -> Rows:
    return rows.take(rows.sides != Side.FILTERED) if rows.sides.any() else rows


def build(training: Training, events: EventSettings, blueprint: Blueprint, *, lasting: bool = True) -> Built:
    """A `lasting` reference records its file's hash and, where that is cheap, holds more than was asked."""
    wanted, recipe, left_out = blueprint
    if lasting and len(wanted) <= _CHEAP_FEATURES and len(wanted) * training.size <= _CHEAP_CELLS:
        recipe = replace(recipe, joint=True, spare_segments=_SPARE_SEGMENTS)
    recorder, passes, has_halves = TimelineRecorder(), 0, False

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
    if recipe.score and recipe.score not in reference.layout.names:
        raise InputError(f"{training.name}: the score, {quoted(recipe.score)}, holds no numbers")
    baseline = _recount(reference, training.rows(events, wanted)) if has_halves else reference.baseline
    sha256, timeline = training.sha256() if lasting else None, recorder.timeline()
    origin = replace(reference.origin, source=training.name, sha256=sha256, rows=baseline.events)
    if timeline:
        first, last, gap, *_ = timeline
        origin = replace(origin, first_time=first, last_time=last, longest_gap=gap)
    left_out = {**left_out, **reference.left_out}
    return Built(replace(reference, baseline=baseline, origin=origin, left_out=left_out), timeline)


def _recount(reference: Reference, chunks: Iterator[Rows]) -> Sketch:
    """Where requests and responses are separate rows, neither half may count as missing in the other."""
    layout = reference.layout
    segments = [segment.column for segment in layout.segments]
    plan = Plan("", ModelSettings(reference="", segments=segments, joint=bool(layout.joint)), reference)
    total = Sketch.empty(layout)
    for rows in chunks:
        zeros = np.zeros(len(rows), np.int64)
        total = sum((part[0].sketch for part in tallies(plan, replace(rows, times=zeros), zeros)), total)
    return total
