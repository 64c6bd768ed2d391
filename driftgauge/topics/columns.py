"""A topic's messages as a table in memory, so that their columns are judged as a file's are."""

from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from consumer.config.columns import ColumnSpec, Role
from consumer.config.events import EventSettings
from consumer.config.paths import PathSteps, parse_path, spell_path
from consumer.decode.connect import without_schema
from consumer.errors import InputError
from consumer.kafka.messages import Messages
from consumer.kafka.ranges import newest
from driftgauge.columns.inference import infer_columns
from driftgauge.columns.profile import ColumnProfile
from driftgauge.columns.roles import is_model_version
from driftgauge.files.cells import as_text_cells
from driftgauge.files.dataset import Dataset
from driftgauge.files.in_memory import InMemory
from driftgauge.files.json_lines import record_columns
from driftgauge.files.lists import as_list_cells
from driftgauge.files.source import CellBatch
from driftgauge.topics.places import by_usual_name, commonest, is_usual, list_width
from driftgauge.topics.reading import TrainingTopic
from driftgauge.topics.sample import MessageSample, parsed_messages, sample
from sketches.meaning import PLAIN, Meaning
from sketches.vectors import are_embeddings

_OUTPUTS: tuple[Role, ...] = ("score", "prediction")
_SAMPLE_MESSAGES = 20_000
_SAMPLE_BYTES = 64 << 20
_PARSED_BATCHES, _PARSED_MESSAGES = 10, 100
"""How much is parsed whole, to find the columns of a format other than JSON."""


def guess_columns(found: MessageSample) -> list[ColumnSpec]:
    """What a reference might hold."""
    outputs = [role for role in _OUTPUTS if by_usual_name(found.outputs, role)]
    if found.format == "kserve" and found.outputs and not outputs:
        outputs = ["score"]
    features, vector = _features_and_vector(found)
    if (width := list_width(vector)) > len(features):
        rows = [row for row in vector if isinstance(row, list) and len(row) == width]
        data = _dataset({str(i): [row[i] for row in rows] for i in range(width)})
        features = [ColumnSpec(f"column_{i}", ColumnProfile(data, str(i)).kind) for i in range(width)]
    return features + [ColumnSpec(r, "numeric" if r == "score" else "categorical", r) for r in outputs]


def _features_and_vector(
    found: MessageSample, embeddings: Collection[str] = (), *, keep_all: bool = False
) -> tuple[list[ColumnSpec], list[Any]]:
    """Those that have names, and the widest other list, which may hold them without names.

    These lists are `embeddings` whatever they look like. With `keep_all`, ids and times stay among the rest.
    """
    others = {path: values for path, values in found.inputs.items() if not _has_a_role(path)}
    plain = {
        path: values
        for path, values in others.items()
        if path and isinstance(path[-1], str)
        if not list_width(values) or path[-1] in embeddings or are_embeddings(values[:20])
    }
    features = _named_features(plain, keep_all)
    vector = max((others[path] for path in others if path not in plain), key=list_width, default=[])
    if (width := list_width(vector)) > len(features) and are_embeddings(vector[:20]):
        return [ColumnSpec("embedding", "embedding", meaning=Meaning(width=width))], []
    return features, vector


def _has_a_role(path: PathSteps) -> bool:
    """What `init` is told by its options, this must guess from the name."""
    is_version = bool(path) and is_model_version(str(path[-1]))
    return is_version or any(is_usual(path, role) for role in (*_OUTPUTS, "model", "id"))


def _named_features(places: Mapping[PathSteps, list[Any]], keep_all: bool) -> list[ColumnSpec]:
    """Those of the object that holds the most. Ids have no vote, since a few messages cannot prove one."""
    if not places:
        return []
    paths = {spell_path(path): path for path in places}
    data = _dataset({name: places[path] for name, path in paths.items()})
    profiles, (kinds, _) = {name: ColumnProfile(data, name) for name in paths}, infer_columns(data, paths)
    holder = commonest(paths[name][:-1] for name in kinds if not profiles[name].is_named_like_id)
    chosen = (name for name in (paths if keep_all else kinds) if paths[name][:-1] == holder)
    meanings = {name: own.meaning(own.kind) for name, own in profiles.items() if own.kind == "embedding"}
    return [ColumnSpec(str(paths[n][-1]), profiles[n].kind, meaning=meanings.get(n, PLAIN)) for n in chosen]


def _dataset(columns: Mapping[str, list[Any]]) -> Dataset:
    """A place that only some messages hold is missing in the rest."""
    rows = max(map(len, columns.values()))
    cells = {
        name: (as_list_cells if list_width(values) else as_text_cells)(values + [None] * (rows - len(values)))
        for name, values in columns.items()
    }
    return Dataset(InMemory("the messages", [CellBatch(rows, cells, 1)]))


def topic_dataset(
    topic: TrainingTopic,
    events: EventSettings,
    known: Sequence[ColumnSpec] = (),
    embeddings: Collection[str] = (),
) -> Dataset:
    """The model's latest messages. JSON is taken whole.

    Of other formats: the columns that `peek` finds, those that are `known`, and these embeddings.
    """
    latest = replace(topic, ranges=newest(topic.ranges, _SAMPLE_MESSAGES))
    batches, size = [], 0
    is_json = events.format == "json"
    for batch in (
        _json_batches(latest, events) if is_json else _decoded_batches(latest, events, known, embeddings)
    ):
        batches.append(batch)
        if (size := size + sum(cells.nbytes for cells in batch.columns.values())) > _SAMPLE_BYTES:
            break
    if not any(batch.rows for batch in batches):
        raise InputError(
            f"none of the latest messages of {topic.reader.topic} can be read: see `driftgauge peek`"
        )
    return Dataset(InMemory(topic.name, batches))


def _own_messages(
    topic: TrainingTopic, events: EventSettings, most: int = _SAMPLE_MESSAGES
) -> Iterator[Messages]:
    """The last of each batch, without those of other models and versions."""
    for messages, rows in topic.decoded(events, []):
        if own := np.flatnonzero(np.isin(messages.offsets(), rows.offsets))[-most:].tolist():
            yield replace(messages, records=[messages.records[i] for i in own])


def _json_batches(topic: TrainingTopic, events: EventSettings) -> Iterator[CellBatch]:
    """A feature that lies in a header or the key joins the body, under its own name."""
    places = {name: parse_path(path) for name, path in events.fields.paths.items()}
    for messages in _own_messages(topic, events):
        records = [
            without_schema(body) | {name: outside[own][0] for name, own in places.items() if own in outside}
            for body, outside in parsed_messages([messages], "json", None, with_keys=True)
            if isinstance(body, dict)
        ]
        yield CellBatch(len(records), record_columns(records, topic.name, None), 1)


def _decoded_batches(
    topic: TrainingTopic, events: EventSettings, known: Sequence[ColumnSpec], vectors: Collection[str]
) -> Iterator[CellBatch]:
    if not (own := deque(_own_messages(topic, events, _PARSED_MESSAGES), _PARSED_BATCHES)):
        return
    fields, found = events.fields, sample(own, topic.registry)
    guessed = {column.name: column for column in _features_and_vector(found, vectors, keep_all=True)[0]}
    features, embeddings = (
        fields.columns or guessed,
        {n: c for n, c in guessed.items() if c.kind == "embedding"},
    )
    wanted = [
        embeddings.get(name) or ColumnSpec(name, "categorical", meaning=Meaning("text"))
        for name in dict.fromkeys([*features, *fields.paths])
        if all(name != own.name for own in known)
    ]
    wanted += [own._replace(kind="categorical", meaning=Meaning("text")) for own in known]
    wanted += [ColumnSpec(role, "categorical", role) for role in _OUTPUTS if getattr(fields, role)]
    for rows in topic.rows(events, wanted):
        cells = {
            name: as_list_cells(c.tolist())
            if name in embeddings
            else as_text_cells(v or None for v in c.tolist())
            for name, c in rows.columns.items()
        }
        yield CellBatch(len(rows), cells, 1)
