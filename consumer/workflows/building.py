"""A reference from a data file."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from consumer.errors import InputError
from consumer.reading.files.data_file import DataFile
from consumer.reading.files.source import quoted
from consumer.reading.rows import Wanted
from consumer.settings.events import EventSettings, Fields
from consumer.workflows.columns import Cast
from consumer.workflows.file_rows import FileRows
from consumer.workflows.timeline import Timeline, TimelineRecorder
from sketches.building import Recipe, build_from_chunks
from sketches.columns import Table
from sketches.reference import Reference

_SPARE_SEGMENTS = 4
_CHEAP_CELLS = 25_000_000
_CHEAP_FEATURES = 200


class Built(NamedTuple):
    reference: Reference
    timeline: Timeline | None


def build_from_file(data: DataFile, cast: Cast, *, lasting: bool) -> Built:
    """A `lasting` reference records its file's hash and, where that is cheap, holds more than was asked for."""
    choices = cast.choices
    cheap = len(cast.kinds) <= _CHEAP_FEATURES and len(cast.kinds) * data.sample.rows <= _CHEAP_CELLS
    recipe = Recipe(
        choices.score,
        choices.prediction,
        choices.threshold,
        choices.bins,
        choices.segments,
        spare_segments=_SPARE_SEGMENTS if lasting and cheap else 0,
        joint=choices.joint or (lasting and cheap),
        pairs=choices.pairs,
    )
    wanted = [Wanted(name, kind) for name, kind in cast.kinds.items()]
    timed = FileRows(data, EventSettings(fields=Fields(timestamp=cast.fields.timestamp)), wanted)
    passes = [timed, FileRows(data, EventSettings(), wanted)]
    recorder = TimelineRecorder()

    def chunks() -> Iterator[Table]:
        source = passes.pop(0) if len(passes) > 1 else passes[0]  # Times are needed once.
        for rows in source.in_file_order():
            if source is timed and choices.timestamp:
                recorder.add(rows.times)
            yield rows.columns

    try:
        reference = build_from_chunks(chunks, recipe)
    except ValueError as error:
        raise InputError(f"{data.path}: {error}") from None
    timeline = recorder.timeline()
    if choices.timestamp and timeline is None:
        raise timed.no_times()
    timed.note_unreadable_times("still count in the reference")
    if choices.score and choices.score not in reference.layout.names:
        raise InputError(f"{data.path}: the score, {quoted(choices.score)}, holds no numbers")
    origin = replace(reference.origin, source=data.path.name, sha256=data.sha256() if lasting else None)
    if timeline:
        origin = replace(
            origin, first_time=timeline.first, last_time=timeline.last, longest_gap=timeline.longest_gap
        )
    return Built(
        replace(reference, origin=origin, left_out={**cast.left_out, **reference.left_out}), timeline
    )
