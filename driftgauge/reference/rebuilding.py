"""`reference build`: a reference for settings that exist already, or from a topic where there is no file."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from pydantic import ValidationError

from consumer.config.columns import ColumnSpec, Role
from consumer.config.events import EventSettings, Fields, RegistrySettings
from consumer.config.kafka import KafkaSettings
from consumer.config.model import ModelSettings
from consumer.config.reference_file import load_reference
from consumer.config.settings import Settings, describe
from consumer.config.spec import ModelSpec
from consumer.errors import InputError
from driftgauge.columns.roles import IGNORED, NOT_FEATURES, ROLES, ColumnOptions, assign_roles, feature_names
from driftgauge.files.data_file import DataFile
from driftgauge.files.rows import spellings
from driftgauge.files.source import quoted
from driftgauge.reference.building import ReferencePlan, TrainingData, TrainingFile, build, plan_like
from driftgauge.reference.init import Initialised, InitTarget, initialise
from driftgauge.reference.learning import label_column, with_baselines
from driftgauge.reference.promotion import LEAST_EVENTS
from driftgauge.topics.peek_advice import guess_columns
from driftgauge.topics.reading import TrainingTopic, newest, open_topic, size
from driftgauge.topics.sample import sample as peek_sample
from sketches.reference import Reference

_DELIBERATE = (IGNORED, *NOT_FEATURES.values())
_SAMPLE_MESSAGES = 20_000
_SAMPLE_BYTES = 64 << 20


def kafka_without_settings(bootstrap_servers: str | None) -> KafkaSettings:
    """The option, over the environment, over the defaults."""
    try:
        kafka = Settings(models={"any": ModelSettings(reference="")}).kafka
        return KafkaSettings(
            **dict(kafka) | {"bootstrap_servers": bootstrap_servers or kafka.bootstrap_servers}
        )
    except ValidationError as error:
        raise InputError(describe(error)) from None


def first_from_topic(
    kafka: KafkaSettings, target: InitTarget, choices: ColumnOptions, features: str | None, most: int
) -> tuple[ModelSpec, Initialised]:
    """As `init` does it from a file."""
    with _latest(kafka, target.topic, None, most) as topic:
        sample = _sample(topic, EventSettings())
        cast = assign_roles(sample, choices, Fields(features=features))
        return initialise(topic, cast, target, kafka)


def rebuilt(
    settings: Settings, model: str, data: DataFile | None, choices: ColumnOptions, most: int
) -> tuple[ModelSpec, list[str]]:
    """From the file, or else from the topic's latest messages. Columns keep the kinds that they had."""
    own = settings.models[model]
    old = load_reference(Path(own.reference)) if Path(own.reference).exists() else None
    if data:
        return _built(model, own, TrainingFile(data), _blueprint(data, own, old, choices))
    with _latest(settings.kafka, own.topic, settings.schema_registry, most) as topic:
        if own.format == "json":
            blueprint = _blueprint(_sample(topic, own), own, old, choices)
        elif old:
            blueprint = plan_like(old, own)
        else:
            sample, outputs = _decoded_sample(topic, own)
            blueprint = _blueprint(sample, own, None, choices, outputs)
        # It is still the model that was validated, so its performance is held to the same mark.
        return _built(model, own, topic, blueprint, old.performance if old else None)


def _built(
    model: str,
    settings: ModelSettings,
    training: TrainingData,
    blueprint: ReferencePlan,
    performance: Mapping[str, Any] | None = None,
) -> tuple[ModelSpec, list[str]]:
    reference = build(training, settings, blueprint).reference
    absent = {name: IGNORED for name in settings.ignore if name not in reference.layout.names}
    reference = replace(reference, left_out=absent | dict(reference.left_out), performance=performance)
    return with_baselines(ModelSpec(model, settings, reference), training)


def _blueprint(
    data: DataFile,
    settings: ModelSettings,
    old: Reference | None,
    asked: ColumnOptions,
    outputs: Collection[str] = (),
) -> ReferencePlan:
    """`outputs` are the roles that the data has under their own names."""
    fields = settings.fields
    column_of = {own: name for name, own in feature_names(data, fields).items()}
    roles = {}
    for role in ROLES:
        path, name = getattr(fields, role), getattr(old, role, None) or getattr(asked, role)
        if path and getattr(asked, role):
            raise InputError(
                f"the settings name the {role} already, as {quoted(path)}: leave that option out"
            )
        names = [*(spellings(path) if path else ()), *filter(None, [name])]
        names += [role] if role in outputs else []
        if role == "label":
            on_topic = settings.labels.fields.label if settings.labels else None
            names += filter(None, [on_topic, label_column(old) if old else None])
        must = names and role in ("score", "prediction")
        roles[role] = data.require(*names, purpose=f"for the {role}") if must else data.find(*names)
    said = {
        *roles.values(),
        *(column_of.get(n, n) for n in (*asked.ignore, *asked.categorical, *asked.numeric)),
    }
    segments = [column_of.get(name, name) for name in settings.segments]
    kinds = {column_of.get(f.name): f.bins.kind for f in old.layout.inputs} if old else {}
    kept = {name: kind for name, kind in kinds.items() if name and name not in (*said, *segments)}
    dropped = [name for name, reason in old.left_out.items() if reason in _DELIBERATE] if old else []
    dropped += [spellings(path)[0] for path in settings.where]
    before = plan_like(old, settings).recipe if old else asked
    choices = replace(
        asked,
        **roles,
        segments=segments,
        ignore=[*asked.ignore, *(name for name in dropped if name not in said and data.find(name))],
        categorical=[*asked.categorical, *(name for name in kept if kept[name] == "categorical")],
        numeric=[*asked.numeric, *(name for name in kept if kept[name] == "numeric")],
        joint=settings.joint,
        pairs=before.pairs,
        bins=before.bins,
        threshold=before.threshold if asked.threshold is None else asked.threshold,
    )
    blueprint = assign_roles(data, choices, fields).blueprint
    return _with_output_names(blueprint, old) if old else blueprint


def _with_output_names(blueprint: ReferencePlan, old: Reference) -> ReferencePlan:
    """Dashboards and thresholds know the score by its old name, whatever this source calls it."""
    wanted, recipe, left_out = blueprint
    known = {"score": old.score, "prediction": old.prediction}
    names = {column.name: known.get(column.role) or column.name for column in wanted}
    recipe = replace(
        recipe,
        score=names.get(recipe.score or ""),
        prediction=names.get(recipe.prediction or ""),
        segments=[names[name] for name in recipe.segments],
    )
    return ReferencePlan([column._replace(name=names[column.name]) for column in wanted], recipe, left_out)


@contextmanager
def _latest(
    kafka: KafkaSettings, topic: str, registry: RegistrySettings | None, most: int
) -> Iterator[TrainingTopic]:
    with open_topic(kafka, topic) as reader:
        retained = reader.retained()
        if size(retained) < LEAST_EVENTS:
            raise InputError(
                f"{topic} holds {size(retained):,} messages, and a reference needs {LEAST_EVENTS:,}"
            )
        yield TrainingTopic(reader, newest(retained, most), registry)


def _sample(topic: TrainingTopic, events: EventSettings) -> DataFile:
    """The latest of the model's messages as JSON Lines, in memory only, to judge the columns by."""
    lines = bytearray()
    for messages, rows in replace(topic, ranges=newest(topic.ranges, _SAMPLE_MESSAGES)).decoded(events, []):
        values = messages.values()
        for position in np.flatnonzero(np.isin(messages.offsets(), rows.offsets)).tolist():
            lines += b" ".join((values[position] or b"").splitlines()) + b"\n"
        if len(lines) > _SAMPLE_BYTES:
            break
    return _as_file(topic, lines)


def _decoded_sample(topic: TrainingTopic, events: EventSettings) -> tuple[DataFile, list[str]]:
    """The same for the other formats, of the columns that `peek` would suggest, and which are outputs."""
    fields = events.fields
    guessed = guess_columns(peek_sample(list(topic.reader.read(newest(topic.ranges, 200))), topic.registry))
    features = fields.columns or [column.name for column in guessed if column.role == "feature"]
    outputs: list[Role] = [role for role in ("score", "prediction") if getattr(fields, role)]
    wanted = [ColumnSpec(name, "categorical") for name in dict.fromkeys([*features, *fields.paths])]
    wanted += [ColumnSpec(role, "categorical", role) for role in outputs]
    lines = bytearray()
    for rows in replace(topic, ranges=newest(topic.ranges, _SAMPLE_MESSAGES)).rows(events, wanted):
        for row in zip(*(column.tolist() for column in rows.columns.values()), strict=True):
            lines += msgspec.json.encode(
                {name: value or None for name, value in zip(rows.columns, row, strict=True)}
            )
            lines += b"\n"
        if len(lines) > _SAMPLE_BYTES:
            break
    return _as_file(topic, lines), list(outputs)


def _as_file(topic: TrainingTopic, lines: bytearray) -> DataFile:
    if not lines:
        raise InputError(
            f"none of the latest messages of {topic.reader.topic} can be read: see `driftgauge peek`"
        )
    return DataFile(Path(topic.name), held=bytes(lines))
