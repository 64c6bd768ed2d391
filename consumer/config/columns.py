"""The columns to read from events, and where each lies."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from consumer.config.events import Fields
from consumer.config.paths import PathSteps, parse_path
from consumer.errors import InputError
from sketches.columns import FeatureKind
from sketches.derived.contract import Contract
from sketches.meaning import NULL_WORDS, PLAIN, Meaning
from sketches.performance import Scorer
from sketches.performance.stakes import WEIGHT, Stakes
from sketches.reference import Reference

VERSION, ID, LABEL, HOLDOUT = "@version", "@id", "@label", "@holdout"
Role = Literal[
    "feature",
    "score",
    "probabilities",
    "prediction",
    "version",
    "id",
    "label",
    "challenger",
    "holdout",
    "weight",
]


class ColumnSpec(NamedTuple):
    """A column to read. Its role, or for a feature its name, finds its place in the settings' `fields`."""

    name: str
    kind: FeatureKind | Literal["id"]
    role: Role = "feature"
    meaning: Meaning = PLAIN
    of_class: tuple[int, str] | tuple[()] = ()
    """Of a class's probability: its place in a list of them, and its key in a map."""

    @property
    def is_one_of_many(self) -> bool:
        """Its name finds it, and not its role."""
        return self.role in ("feature", "probabilities")


def input_columns(reference: Reference) -> list[ColumnSpec]:
    """Every column of the reference that events hold, the model's outputs among them."""
    roles: dict[str | None, Role] = {reference.prediction: "prediction", reference.score: "score"}
    roles |= dict.fromkeys(reference.probabilities, "probabilities")
    classes = places_of_classes(reference.probabilities)
    return [
        ColumnSpec(
            f.name, f.bins.kind, roles.get(f.name, "feature"), reference.meaning(f), classes.get(f.name, ())
        )
        for f in reference.layout.inputs
    ]


def places_of_classes(probabilities: Mapping[str, str]) -> dict[str, tuple[int, str]]:
    return dict(zip(probabilities, enumerate(probabilities.values()), strict=True))


def output_columns(reference: Reference) -> list[ColumnSpec]:
    """The score or the classes' probabilities, and the prediction."""
    return [column for column in input_columns(reference) if column.role != "feature"]


def label_column(reference: Reference, scorer: Scorer | None) -> ColumnSpec:
    """A model that predicts durations is judged by durations."""
    is_seconds = (reference.forms or {}).get(reference.prediction or reference.score or "") == "seconds"
    is_numeric = scorer is not None and scorer.task == "regression"
    meaning = Meaning("seconds") if is_seconds else PLAIN
    return ColumnSpec(LABEL, "numeric" if is_numeric else "categorical", "label", meaning)


def stake_columns(stakes: Stakes | None, known: Sequence[ColumnSpec]) -> list[ColumnSpec]:
    """The weight and the amounts, but for those among the `known`. An amount lies where a feature would."""
    names = [name for name in (stakes.columns if stakes else ()) if all(own.name != name for own in known)]
    return [ColumnSpec(name, "numeric", "weight" if name == WEIGHT else "feature") for name in names]


def contract_column(fields: Fields, contract: Contract) -> ColumnSpec:
    """For a column that the reference does not watch. An `NA` that the contract allows is a category."""
    kind: Literal["numeric", "categorical"] = "numeric" if contract.has_range else "categorical"
    meaning = Meaning(words=NULL_WORDS.intersection(contract.values))
    return ColumnSpec(contract.column, kind, _role_of(fields, contract.column), meaning)


def _role_of(fields: Fields, name: str) -> Role:
    """An id or a label lies at its own path, and not among the features."""
    roles: tuple[Role, ...] = ("id", "label", "challenger", "holdout", "weight", "version")
    paths = ((role, getattr(fields, role)) for role in roles)
    return next((role for role, path in paths if path and name in (path, parse_path(path)[-1])), "feature")


def probability_paths(fields: Fields, column: ColumnSpec) -> list[PathSteps]:
    """Events may hold a list or a map. The shape that the reference's data had comes first."""
    if column.name in fields.paths:
        return [parse_path(fields.paths[column.name])]
    if not (fields.probabilities and column.of_class):
        return [(column.name,)]
    place, key = column.of_class
    is_map = column.name.endswith(f".{key}") and key != str(place)
    return [(*parse_path(fields.probabilities), step) for step in ((key, place) if is_map else (place, key))]


def column_path(fields: Fields, column: ColumnSpec) -> PathSteps:
    if column.role == "probabilities":
        return probability_paths(fields, column)[0]
    if column.role != "feature":
        path = getattr(fields, column.role)
        return parse_path(path) if path else (column.name,)
    if column.name in fields.paths:
        return parse_path(fields.paths[column.name])
    holder = parse_path(fields.features) if fields.features else ()
    if not fields.columns:
        return (*holder, column.name)
    if column.name not in fields.columns:
        raise InputError(f"The feature {column.name!r} is in neither fields.columns nor fields.paths.")
    return (*holder, fields.columns.index(column.name))
