"""From a data file to a settings file and a reference that are ready to run."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, TypeAdapter, ValidationError

from consumer.config.events import EventSettings
from consumer.config.kafka import KafkaSettings
from consumer.config.model import ModelSettings
from consumer.config.settings import ModelName
from consumer.config.spec import ModelSpec
from consumer.errors import InputError
from consumer.text import listed
from consumer.times import DAY, Duration
from driftgauge.columns.inference import A_TIME
from driftgauge.columns.roles import NEED_AN_OUTPUT, ColumnRoles, assign_roles, is_model_version
from driftgauge.files.dataset import Dataset
from driftgauge.files.finding import FileColumns
from driftgauge.options import ROLES, ColumnOptions, WindowOptions
from driftgauge.project import refusing
from driftgauge.reference.building import TrainingData, TrainingDataset, build, knowing_ignored
from driftgauge.reference.enrichment import with_baselines
from driftgauge.reference.placement import Placement
from driftgauge.reference.traffic import Traffic, choose_windows
from sketches.bins import CategoricalBins
from sketches.building import LEAST_SLICE_ROWS
from sketches.psi import events_needed
from sketches.reference import Reference

_USUAL_LEAST_EVENTS = 300
_HOPELESS_EVENTS = 3000
"""A feature that needs more suffers from a small reference, which longer windows do not cure."""
_WINDOW_KEYS = ("bucket", "windows", "timezone")
_EARLY = 3 * 365 * DAY


@dataclass(frozen=True)
class InitTarget:
    """Where the files go, and the settings that the user gave as options."""

    config: Path
    model: str
    topic: str | None = None
    windows: WindowOptions = field(default_factory=WindowOptions)
    force: bool = False

    @cached_property
    def place(self) -> Placement:
        return Placement(self.config, self.model, self.force)

    @cached_property
    def chosen_windows(self) -> WindowOptions:
        """The options, or else the shared defaults. What both leave open is chosen to suit the traffic."""
        asked, shared, keys = self.windows, self.place.shared, self.place.defaults
        return replace(
            asked,
            bucket=asked.bucket or (str(shared.bucket) if "bucket" in keys else None),
            window=asked.window or (list(map(str, shared.windows)) if "windows" in keys else ()),
            timezone=shared.timezone if asked.timezone == WindowOptions().timezone else asked.timezone,
        )

    def __post_init__(self) -> None:
        """What can be refused before the data is read."""
        try:
            TypeAdapter(ModelName).validate_python(self.model)
        except ValidationError:
            raise InputError("--model takes up to 100 letters, digits, `_`, `.` and `-`") from None
        if self.topic is not None and not re.fullmatch(r"[\w.-]{1,249}", self.topic, re.ASCII):
            raise InputError("--topic takes up to 249 letters, digits, `_`, `.` and `-`")
        choose_settings(self.chosen_windows, None, 0)


def choose_settings(
    given: WindowOptions, traffic: Traffic | None, least: float, **more: Any
) -> ModelSettings:
    """With the bucket and windows that were given, or else those that suit the traffic."""
    with refusing():
        bucket, windows = Duration(given.bucket) if given.bucket else None, list(map(Duration, given.window))
        if 0 in (bucket, *windows):
            raise ValueError("a bucket or a window must be at least 1s")
        bucket, windows = choose_windows(traffic, least, bucket, windows)
        chosen = {"reference": "", "timezone": given.timezone, "bucket": bucket, "windows": windows}
        return ModelSettings.model_validate(chosen | more)


class Initialised(BaseModel):
    model: str
    other_models: list[str]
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


def first_spec(
    training: TrainingData, roles: ColumnRoles, model: str, windows: WindowOptions, **more: Any
) -> tuple[ModelSpec, Traffic | None, list[str]]:
    """The reference and the settings that suit the data, and what to tell the user. Writes nothing."""
    reference, traffic = build(training, EventSettings(fields=roles.fields), roles.columns)
    least = events_for_a_verdict(reference)
    fields = roles.fields
    if more.get("labels") and not (more.get("fields") or {}).get("label"):
        fields = fields.model_copy(update={"label": None})  # They come on their own topic, and not in events.
    more |= {"fields": fields, "segments": roles.columns.recipe.segments, "joint": roles.options.joint}
    settings = choose_settings(windows, traffic, least, **more)
    reference = knowing_ignored(reference, settings)
    spec, learned = with_baselines(model, settings, reference, training, positive=roles.options.positive)
    small = [*_small_windows(spec, traffic, least), *_small_slices(spec, traffic, least)]
    return spec, traffic, [*_small_reference(reference), *small, *learned, *_hints(spec)]


def initialise_from_file(
    data: Dataset, asked: ColumnOptions, target: InitTarget
) -> tuple[ModelSpec, Initialised]:
    roles, training = roles_under(target.place.shared, data, asked)
    return initialise(training, roles, target, KafkaSettings())


def roles_under(
    shared: ModelSettings, data: Dataset, asked: ColumnOptions
) -> tuple[ColumnRoles, TrainingDataset]:
    """The settings say where things are in events, and the options what the file calls them."""
    found = FileColumns.of(data, shared, None)
    named = {
        *asked.roles.values(),
        *asked.score,
        *asked.ignore,
        *asked.categorical,
        *asked.numeric,
        *asked.segment,
    }
    unnamed = {role: name for role in ROLES if (name := found.role(role)) not in named}
    if not (asked.score or asked.prediction or unnamed.get("score") or unnamed.get("prediction")):
        idle = [name for role in NEED_AN_OUTPUT if (name := unnamed.pop(role, None))]
        asked = replace(asked, ignore=[*asked.ignore, *idle])  # Shared settings may well name them.
    filters = [name for name in found.where() if name not in named]
    options = replace(
        asked.with_roles(unnamed | asked.roles),
        segment=asked.segment or shared.segments,
        ignore=[*asked.ignore, *filters],
        joint=asked.joint or shared.joint,
    )
    roles = assign_roles(data, options, shared.fields)
    found = FileColumns(data, shared.model_copy(update={"fields": roles.fields}), roles.columns.wanted)
    found.roles |= dict.fromkeys(ROLES) | roles.options.roles
    return roles, TrainingDataset(data, found)


def initialise(
    training: TrainingData, roles: ColumnRoles, target: InitTarget, kafka: KafkaSettings
) -> tuple[ModelSpec, Initialised]:
    place = target.place
    own = {"topic": target.topic or place.shared.topic, "reference": place.reference_file.name}
    keys = {key: value for key, value in place.defaults.items() if key not in _WINDOW_KEYS} | own
    spec, traffic, notes = first_spec(training, roles, target.model, target.chosen_windows, **keys)
    settings, reference = spec.settings, spec.reference
    notes += place.write(spec, kafka)
    return spec, Initialised(
        model=spec.model,
        other_models=list(place.others),
        settings_file=place.file,
        reference_file=place.reference_file,
        reference_id=spec.reference.id,
        rows=reference.origin.rows,
        features={
            feature.name: feature.bins.kind
            for feature in spec.layout.features
            if feature.name in spec.layout.compared
        },
        left_out=dict(reference.left_out),
        segments={segment.column: list(segment.values) for segment in spec.layout.segments},
        events_a_day=traffic.events_a_day if traffic else None,
        bucket=settings.bucket,
        windows=settings.windows,
        calibrated=spec.reference.calibration is not None,
        notes=notes,
    )


def events_for_a_verdict(reference: Reference) -> float:
    """What a window needs to judge all the features for which there is hope."""
    needs = _least_events(reference).values()
    return max([_USUAL_LEAST_EVENTS, *(events for events in needs if events < _HOPELESS_EVENTS)])


def _least_events(reference: Reference) -> dict[str, float]:
    """The events that a window needs for a verdict, by feature. Infinite if no number would do."""
    layout = reference.layout
    least = events_needed(layout.coarsen(reference.baseline.counts), layout.coarse).tolist()
    return {feature.name: events for feature, events in zip(layout.inputs, least, strict=False)}


def _small_reference(reference: Reference) -> list[str]:
    hopeless = [name for name, events in _least_events(reference).items() if events == np.inf]
    text = f"The file has too few rows to ever judge {listed(hopeless)}: use a few thousand or more."
    return [text] if hopeless else []


def _expected(traffic: Traffic, window: int) -> float:
    return traffic.events_a_day * window / DAY


def _small_windows(spec: ModelSpec, traffic: Traffic | None, least: float) -> list[str]:
    return [
        f"At the file's rate, {window} holds about {_expected(traffic, window):,.0f} events, and a verdict "
        f"needs {least:,.0f}: that window will often be `insufficient`."
        for window in spec.settings.windows
        if traffic and _expected(traffic, window) < least
    ]


def _small_slices(spec: ModelSpec, traffic: Traffic | None, least: float) -> list[str]:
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
    if traffic:
        events = dict(zip(layout.slices, shares * _expected(traffic, longest), strict=True))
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
