"""From a data file to a settings file and a reference that are ready to run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, TypeAdapter, ValidationError

from consumer.config.events import EventSettings
from consumer.config.kafka import KafkaSettings
from consumer.config.model import ModelSettings
from consumer.config.reference_file import save_reference
from consumer.config.settings import ModelName, describe
from consumer.config.spec import ModelSpec
from consumer.errors import InputError
from consumer.text import listed
from consumer.times import DAY, Duration
from driftgauge.columns.inference import A_TIME
from driftgauge.columns.roles import ColumnRoles, is_model_version
from driftgauge.reference.building import TrainingData, build
from driftgauge.reference.learning import with_baselines
from driftgauge.reference.settings_text import settings_text
from driftgauge.reference.traffic import Traffic, choose_windows
from sketches.bins import CategoricalBins
from sketches.building import LEAST_SLICE_ROWS
from sketches.psi import events_needed
from sketches.reference import Reference

_USUAL_LEAST_EVENTS = 300
_HOPELESS_EVENTS = 3000
"""A feature that needs more suffers from a small reference, which longer windows do not cure."""
_EARLY = 3 * 365 * DAY


@dataclass(frozen=True)
class InitTarget:
    """Where the files go, and the settings that the user gave as options."""

    config: Path
    model: str
    topic: str = "predictions"
    bucket: str | None = None
    windows: Sequence[str] = ()
    timezone: str = "UTC"
    force: bool = False

    @property
    def reference_file(self) -> Path:
        return self.config.with_name(f"{self.model}.reference.json")

    def check(self) -> None:
        """What can be refused before the data is read."""
        try:
            TypeAdapter(ModelName).validate_python(self.model)
        except ValidationError:
            raise InputError("--model takes up to 100 letters, digits, `_`, `.` and `-`") from None
        if not re.fullmatch(r"[\w.-]{1,249}", self.topic, re.ASCII):
            raise InputError("--topic takes up to 249 letters, digits, `_`, `.` and `-`")
        self.settings(None, 0)
        for path in (self.config, self.reference_file):
            if path.exists() and not self.force:
                raise InputError(f"{path} exists already: add --force to replace it, or name another with -c")

    def settings(self, timeline: Traffic | None, least_events: float, **more: Any) -> ModelSettings:
        try:
            bucket, windows = (
                Duration(self.bucket) if self.bucket else None,
                list(map(Duration, self.windows)),
            )
            if 0 in (bucket, *windows):
                raise ValueError("a bucket or a window must be at least 1s")
            bucket, windows = choose_windows(timeline, least_events, bucket, windows)
            own = {"topic": self.topic, "reference": self.reference_file.name, "timezone": self.timezone}
            return ModelSettings.model_validate(own | {"bucket": bucket, "windows": windows} | more)
        except ValueError as error:
            raise InputError(describe(error) if isinstance(error, ValidationError) else str(error)) from None


class Initialised(BaseModel):
    model: str
    settings_file: Path
    reference_file: Path
    reference_id: str
    rows: int
    features: dict[str, str]
    """Each one's kind."""
    left_out: dict[str, str]
    segments: dict[str, list[str]]
    events_a_day: float | None
    bucket: Duration
    windows: list[Duration]
    calibrated: bool
    notes: list[str]


def default_model_name(path: Path) -> str:
    return re.sub(r"[^\w-]+", "_", path.name.partition(".")[0]).strip("_-")[:100] or "model"


def initialise(
    training: TrainingData, cast: ColumnRoles, target: InitTarget, kafka: KafkaSettings
) -> tuple[ModelSpec, Initialised]:
    reference, timeline = build(training, EventSettings(fields=cast.fields), cast.blueprint)
    least = _least_events(reference)
    usual = max([_USUAL_LEAST_EVENTS, *(events for events in least.values() if events < _HOPELESS_EVENTS)])
    settings = target.settings(
        timeline, usual, fields=cast.fields, segments=cast.blueprint.recipe.segments, joint=cast.choices.joint
    )
    spec = ModelSpec(target.model, settings, reference)
    notes = [
        *_small_reference(least),
        *_small_windows(spec, timeline, usual),
        *_small_slices(spec, timeline, usual),
    ]
    spec, learned = with_baselines(spec, training)
    notes += [*learned, *_hints(spec)]
    target.config.parent.mkdir(parents=True, exist_ok=True)
    save_reference(spec.reference, target.reference_file)
    target.config.write_text(settings_text(spec.model, settings, spec.reference, kafka), "utf-8")
    return spec, Initialised(
        model=spec.model,
        settings_file=target.config,
        reference_file=target.reference_file,
        reference_id=spec.reference.id,
        rows=reference.origin.rows,
        features={feature.name: feature.bins.kind for feature in spec.layout.features},
        left_out=dict(reference.left_out),
        segments={segment.column: list(segment.values) for segment in spec.layout.segments},
        events_a_day=timeline.events_a_day if timeline else None,
        bucket=settings.bucket,
        windows=settings.windows,
        calibrated=spec.reference.calibration is not None,
        notes=notes,
    )


def _least_events(reference: Reference) -> dict[str, float]:
    """The events that a window needs for a verdict, by feature. Infinite if no number would do."""
    layout = reference.layout
    least = events_needed(layout.coarsen(reference.baseline.counts), layout.coarse).tolist()
    return {feature.name: events for feature, events in zip(layout.inputs, least, strict=False)}


def _small_reference(least: dict[str, float]) -> list[str]:
    hopeless = [name for name, events in least.items() if events == np.inf]
    text = f"The file has too few rows to ever judge {listed(hopeless)}: use a few thousand or more."
    return [text] if hopeless else []


def _expected(timeline: Traffic, window: int) -> float:
    return timeline.events_a_day * window / DAY


def _small_windows(spec: ModelSpec, timeline: Traffic | None, least: float) -> list[str]:
    return [
        f"At the file's rate, {window} holds about {_expected(timeline, window):,.0f} events, and a verdict "
        f"needs {least:,.0f}: that window will often be `insufficient`."
        for window in spec.settings.windows
        if timeline and _expected(timeline, window) < least
    ]


def _small_slices(spec: ModelSpec, timeline: Traffic | None, least: float) -> list[str]:
    layout, baseline, longest = spec.layout, spec.watched.baseline, max(spec.settings.windows)
    notes = []
    for segment in layout.segments:
        bins = layout.features[layout.names.index(segment.column)].bins
        assert isinstance(bins, CategoricalBins)
        if pooled := [level for level in (*bins.levels, *bins.rare) if level not in segment.values]:
            notes.append(
                f"These are too small for slices of their own (which take {LEAST_SLICE_ROWS} rows), or too "
                f"many, and share {segment.names[-1]}: {listed(pooled)}."
            )
    shares = baseline.slices[:, layout.coarse[0]].sum(axis=1) / baseline.events
    if timeline:
        events = dict(zip(layout.slices, shares * _expected(timeline, longest), strict=True))
        if thin := [name for name, expected in events.items() if 0 < expected < least]:
            notes.append(f"These slices are too small for PSI even in {longest}: {listed(thin)}.")
    return notes


def _hints(spec: ModelSpec) -> list[str]:
    hints = [
        f"{name} is watched as a feature, so a new version would look like drift: see --model-version."
        for name in spec.layout.names
        if is_model_version(name)
    ]
    clocks = [name for name, reason in spec.reference.left_out.items() if reason == A_TIME]
    if clocks and not spec.settings.fields.timestamp:
        hints.append(f"Events are timed by Kafka. If {clocks[0]} is their time, add --timestamp {clocks[0]}.")
    if (spec.reference.origin.last_time or _EARLY) < _EARLY:
        hints.append("The times lie around 1970: if they are no timestamps, leave --timestamp out.")
    return hints
