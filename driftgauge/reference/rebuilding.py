"""`reference build`: a reference for settings that exist already, or from a topic where there is no file."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from consumer.config.columns import input_columns
from consumer.config.events import EventSettings, Fields, RegistrySettings
from consumer.config.kafka import KafkaSettings
from consumer.config.model import ModelSettings
from consumer.config.parts import part_settings, split_name
from consumer.config.reference_file import load_reference
from consumer.config.settings import Settings
from consumer.config.spec import ModelSpec
from consumer.decode.rows import Rows
from consumer.errors import InputError
from consumer.kafka.ranges import newest, size
from consumer.runtime.mismatch import is_all_missing
from driftgauge.columns.probabilities import OTHER_CLASS, score_columns, with_new_classes
from driftgauge.columns.roles import (
    IGNORED,
    ReferenceColumns,
    assign_roles,
    feature_names,
)
from driftgauge.files.dataset import Dataset
from driftgauge.files.finding import NOT_FEATURES, FileColumns, spellings
from driftgauge.files.source import quoted
from driftgauge.options import ROLES, ColumnOptions
from driftgauge.reference.building import TrainingData, TrainingDataset, build, columns_like, knowing_ignored
from driftgauge.reference.enrichment import with_baselines
from driftgauge.reference.init import Initialised, InitTarget, initialise
from driftgauge.reference.promotion import LEAST_REFERENCE_EVENTS
from driftgauge.topics.columns import topic_dataset
from driftgauge.topics.reading import TrainingTopic, open_topic
from sketches.building import DEFAULT_THRESHOLD
from sketches.reference import Reference

_DELIBERATE = (IGNORED, OTHER_CLASS, *NOT_FEATURES.values())


def first_from_topic(
    kafka: KafkaSettings, target: InitTarget, options: ColumnOptions, features: str | None, most: int
) -> tuple[ModelSpec, Initialised]:
    """As `init` does it from a file."""
    with _latest(kafka, target.topic or target.place.shared.topic, None, most) as topic:
        roles = assign_roles(topic_dataset(topic, EventSettings()), options, Fields(features=features))
        return initialise(topic, roles, target, kafka)


def rebuilt(
    settings: Settings,
    model: str,
    data: Dataset | None,
    options: ColumnOptions,
    most: int,
    versions: Mapping[str, Reference] = {},
) -> tuple[ModelSpec, list[str]]:
    """From the file, or else from the topic's latest messages. Columns keep the kinds that they had."""
    own = settings.models[model]
    old = load_reference(Path(own.reference)) if Path(own.reference).exists() else None
    if data:
        found = _found(data, own, old, options)
        columns = _columns(data, found, own, old, options)
        return _built(model, own, old, TrainingDataset(data, found), columns, versions, options.positive)
    with _latest(settings.kafka, own.topic, settings.schema_registry, most) as topic:
        topic = replace(topic, without=versions)
        has_options = replace(options, positive=None) != ColumnOptions()
        if old and (versions or own.format != "json") and not has_options:
            # The label's name may be only remembered, and is no promise that the topic holds labels.
            unlabelled = {name: why for name, why in old.left_out.items() if why != NOT_FEATURES["label"]}
            columns = columns_like(old, own)._replace(left_out=unlabelled)
        else:
            sample = _sampled(topic, own, old, options)
            found = _found(sample, own, old, options, by_role=own.format != "json")
            columns = _with_durations(_columns(sample, found, own, old, options), old)
        # It is still the model that was validated, so its performance is held to the same mark.
        kept = old.performance if old else None
        return _built(model, own, old, topic, columns, versions, options.positive, kept)


def built_for_version(
    settings: Settings, name: str, whole: Reference, data: Dataset | None, options: ColumnOptions, most: int
) -> tuple[ModelSpec, list[str]]:
    """For the part of this name, from its version's rows. A file without a column of versions is all its."""
    model, version = split_name(name)
    own = settings.models[model]
    if not own.fields.version:
        raise InputError(
            f"the settings of {model} do not say where an event's version is: set fields.version"
        )
    # Its scores may have another scale, so only the names and kinds of the model's columns carry over.
    old = whole.versions.get(version or "") or replace(whole, threshold=None, performance=None)
    if place := FileColumns.of(data, own, old).role("version") if data else own.fields.version:
        own = own.model_copy(update={"where": own.where | {place: version}})

    def built(sample: Dataset, topic: TrainingTopic | None = None) -> tuple[ModelSpec, list[str]]:
        found = _found(sample, own, old, options, by_role=bool(topic) and own.format != "json")
        names, training = feature_names(sample, own.fields).values(), topic or TrainingDataset(sample, found)
        sliced = own.model_copy(update={"segments": [s for s in own.segments if s in names]})
        columns = _columns(sample, found, sliced, old, options)
        wanted, recipe, left_out = _with_durations(columns, old) if topic else columns
        events, filled = _filled(training.rows(own, wanted))
        if events < (LEAST_REFERENCE_EVENTS if topic else 1):
            raise InputError(
                f"{training.name} holds {events:,} events of version {version}, which is too few"
            )
        recipe = replace(recipe, segments=[s for s in recipe.segments if s in filled])
        wanted = [column for column in wanted if column.name in filled or column.role != "feature"]
        reference, _ = build(training, own, ReferenceColumns(wanted, recipe, left_out))
        reference = replace(reference, performance=old.performance if topic else None, positive=old.positive)
        spec, notes = with_baselines(
            name,
            part_settings(own, reference),
            reference,
            training,
            is_first=False,
            positive=options.positive,
        )
        return replace(spec, reference=_remembering(spec.reference, old)), notes

    if data:
        return built(data)
    with _latest(settings.kafka, own.topic, settings.schema_registry, most) as latest:
        return built(_sampled(latest, own, old, options), latest)


def _sampled(
    topic: TrainingTopic, settings: ModelSettings, old: Reference | None, asked: ColumnOptions
) -> Dataset:
    """With the old reference's columns, which a guess from the messages might miss."""
    known = input_columns(old) if old else []
    embeddings = [*(column.name for column in known if column.kind == "embedding"), *asked.embedding]
    by_name = [
        column
        for column in known
        if column.name not in embeddings
        and (column.is_one_of_many or not getattr(settings.fields, column.role))
    ]
    return topic_dataset(topic, settings, by_name, embeddings)


def _filled(chunks: Iterator[Rows]) -> tuple[int, set[str]]:
    """How many rows there are, and the columns that hold anything. The others are other versions'."""
    events, names = 0, set[str]()
    for rows in (rows for rows in chunks if len(rows)):
        events += len(rows)
        names.update(name for name in rows.columns.keys() - names if not is_all_missing(rows.columns[name]))
    return events, names


def _built(
    model: str,
    settings: ModelSettings,
    old: Reference | None,
    training: TrainingData,
    columns: ReferenceColumns,
    versions: Mapping[str, Reference],
    positive: str | None,
    performance: Mapping[str, Any] | None = None,
) -> tuple[ModelSpec, list[str]]:
    reference, _ = build(training, settings, columns)
    reference = replace(knowing_ignored(reference, settings), performance=performance, versions=versions)
    reference = replace(reference, positive=old.positive if old else None)
    spec, notes = with_baselines(
        model, settings, reference, training, is_first=old is None, positive=positive
    )
    return replace(spec, reference=_remembering(spec.reference, old)) if old else spec, notes


def _remembering(new: Reference, old: Reference) -> Reference:
    """What earlier files called their roles, and what was to be ignored, though this data lacks them."""
    earlier = {n: why for n, why in old.left_out.items() if why in _DELIBERATE and n not in new.layout.names}
    roles = {name: why for name, why in new.left_out.items() if why in NOT_FEATURES.values()}
    return replace(new, left_out=dict(new.left_out) | earlier | roles)


def _found(
    data: Dataset, settings: ModelSettings, old: Reference | None, asked: ColumnOptions, by_role: bool = False
) -> FileColumns:
    """With `by_role`, the data calls the model's outputs `score` and `prediction`."""
    found = FileColumns.of(data, settings, old)
    has_several = len(score_columns(data, asked.score)) > 1
    for role in ("prediction",) if has_several else ("score", "prediction"):
        path, name = getattr(settings.fields, role), asked.roles.get(role)
        if path and name:
            raise InputError(
                f"the settings name the {role} already, as {quoted(path)}: leave that option out"
            )
        if name:
            found.roles[role] = data.require(name, purpose=f"for the {role}")
        elif path or getattr(old, role, None):
            by_name = data.find(role) if by_role else None
            found.roles[role] = found.roles[role] or by_name or found.require_role(role)
    return found


def _columns(
    data: Dataset, found: FileColumns, settings: ModelSettings, old: Reference | None, asked: ColumnOptions
) -> ReferenceColumns:
    fields, roles = settings.fields, {role: found.role(role) for role in ROLES}
    for column in input_columns(old) if old else ():
        found.find(column)  # This gives a list the shape that the old reference saw.
    earlier = _class_columns(found, old) if old and old.probabilities else {}
    scores = score_columns(data, asked.score)
    if old and old.probabilities and not scores:
        if len(earlier) < 2:
            found.require(next(c for c in input_columns(old) if c.of_class and not found.find(c)))
        scores = with_new_classes(
            data, earlier, {*old.layout.names, *old.left_out, *filter(None, roles.values())}
        )
    asked = replace(asked, score=scores)
    column_of = {own: name for name, own in feature_names(data, fields).items()}
    named = (
        *asked.ignore,
        *asked.categorical,
        *asked.numeric,
        *asked.own_bins,
        *asked.embedding,
        *asked.text,
    )
    said = {*roles.values(), *scores, *(column_of.get(name, name) for name in named)}
    segments = [column_of.get(name, name) for name in settings.segments]
    kinds = {column_of.get(f.name): f.bins.kind for f in old.layout.inputs} if old else {}
    kept = {name: kind for name, kind in kinds.items() if name and name not in (*said, *segments)}
    dropped = [name for name, reason in old.left_out.items() if reason in _DELIBERATE] if old else []
    dropped = [column_of.get(name, name) for name in dropped]
    dropped += [spellings(path)[0] for path in settings.where]
    dropped += [name for name in found.where() if name not in kinds]
    before = columns_like(old, settings).recipe if old else asked
    options = replace(
        asked.with_roles(roles),
        segment=segments,
        ignore=[*asked.ignore, *(name for name in dropped if name not in said and data.find(name))],
        categorical=[*asked.categorical, *(name for name in kept if kept[name] == "categorical")],
        numeric=[*asked.numeric, *(name for name in kept if kept[name] == "numeric")],
        embedding=[*asked.embedding, *(name for name in kept if kept[name] == "embedding")],
        text=[*asked.text, *(name for name in kept if kept[name] == "text")],
        joint=settings.joint,
        pair=before.pairs,
        bins=before.bins,
        threshold=_chosen_threshold(old) if old and asked.threshold is None else asked.threshold,
    )
    columns = assign_roles(data, options, fields, earlier).columns
    return _with_own_bins(_with_output_names(columns, old), old) if old else columns


def _class_columns(found: FileColumns, old: Reference) -> dict[str, str]:
    """The class of each of the old probabilities that this data has, in their old order."""
    columns = sorted(
        (column.of_class, found.find(column)) for column in input_columns(old) if column.of_class
    )
    return {name: own for (_, own), name in columns if name}


def _with_own_bins(columns: ReferenceColumns, old: Reference) -> ReferenceColumns:
    """A feature keeps the edges or the number of bins that it was given, until it is given others."""
    numeric = {column.name for column in columns.wanted if column.kind == "numeric"}
    kept = {name: bins for name, bins in old.origin.own_bins.items() if name in numeric}
    return columns._replace(recipe=replace(columns.recipe, own_bins=kept | dict(columns.recipe.own_bins)))


def _with_durations(columns: ReferenceColumns, old: Reference | None) -> ReferenceColumns:
    """Events may hold bare seconds, where files and labels go on spelling durations."""
    known = {c.name: c.meaning for c in input_columns(old) if c.meaning.form == "seconds"} if old else {}
    wanted = [
        own._replace(meaning=known[own.name]) if own.name in known and own.kind == "numeric" else own
        for own in columns.wanted
    ]
    return columns._replace(wanted=wanted)


def _chosen_threshold(old: Reference) -> float | None:
    """The default of a probability is no choice, and would be wrong for a new score in points."""
    if (bins := old.layout.numeric.get(old.score or "")) is None:
        return None
    return None if bins.is_probability and old.threshold == DEFAULT_THRESHOLD else old.threshold


def _with_output_names(columns: ReferenceColumns, old: Reference) -> ReferenceColumns:
    """Dashboards and thresholds know the score by its old name, whatever this source calls it."""
    wanted, recipe, left_out = columns
    known = {"score": old.score, "prediction": old.prediction}
    names = {column.name: known.get(column.role) or column.name for column in wanted}
    by_class = {own: name for name, own in old.probabilities.items() if name not in names}
    names |= {name: by_class.get(own, name) for name, own in recipe.probabilities.items()}
    recipe = replace(recipe, probabilities={names[n]: own for n, own in recipe.probabilities.items()})
    score, prediction = names.get(recipe.score or ""), names.get(recipe.prediction or "")
    segments = [names[name] for name in recipe.segments]
    recipe = replace(recipe, score=score, prediction=prediction, segments=segments)
    recipe = replace(recipe, own_bins={names[name]: bins for name, bins in recipe.own_bins.items()})
    return ReferenceColumns([column._replace(name=names[column.name]) for column in wanted], recipe, left_out)


@contextmanager
def _latest(
    kafka: KafkaSettings, topic: str, registry: RegistrySettings | None, most: int
) -> Iterator[TrainingTopic]:
    with open_topic(kafka, topic) as reader:
        retained = reader.retained()
        if (held := size(retained)) < LEAST_REFERENCE_EVENTS:
            raise InputError(
                f"{topic} holds {held:,} messages, and a reference needs {LEAST_REFERENCE_EVENTS:,}"
            )
        yield TrainingTopic(reader, newest(retained, most), registry)
