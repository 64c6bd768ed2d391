"""Which column plays which part: what the user said, and for the rest what the file shows."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from consumer.config.columns import ColumnSpec, Role
from consumer.config.events import Fields
from consumer.config.paths import parse_path
from consumer.errors import InputError
from driftgauge.columns.calendar import words
from driftgauge.columns.inference import ColumnProfile, FeatureKind, columns_of, infer_columns
from driftgauge.files.data_file import DataFile
from driftgauge.files.rows import spellings
from driftgauge.files.source import quoted
from driftgauge.reference.building import ReferencePlan
from sketches.building import MOST_FEATURES, Recipe

IGNORED = "ignored"
NOT_FEATURES = {
    "timestamp": "the time",
    "label": "the label",
    "id": "the id",
    "challenger": "the challenger's score",
    "holdout": "marks the holdout",
    "version": "the model version",
}
ROLES = ("score", "prediction", *NOT_FEATURES)
_LISTS = ("segments", "ignore", "categorical", "numeric")
_OPTIONS = {"version": "model-version", "segments": "segment"}


@dataclass(frozen=True)
class ColumnOptions:
    """The options of `init` and `compare` that name columns or shape the reference."""

    timestamp: str | None = None
    score: str | None = None
    prediction: str | None = None
    label: str | None = None
    id: str | None = None
    challenger: str | None = None
    holdout: str | None = None
    version: str | None = None
    segments: Sequence[str] = ()
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    pairs: Sequence[tuple[str, str]] = ()
    joint: bool = False
    bins: int = 10
    threshold: float | None = None

    def __post_init__(self) -> None:
        if not math.isfinite(self.threshold or 0):
            raise InputError("--threshold must be a finite number")


class ColumnRoles(NamedTuple):
    choices: ColumnOptions
    """With each name as the file spells it."""
    blueprint: ReferencePlan
    fields: Fields


def assign_roles(data: DataFile, asked: ColumnOptions, places: Fields | None = None) -> ColumnRoles:
    """`places` is what the settings say of where the features are, if there are settings."""
    places = places or Fields()
    choices = with_version(_as_spelled(data, asked, places))
    _refuse_conflicts(choices)
    left_out = dict.fromkeys(choices.ignore, IGNORED)
    left_out |= {name: reason for role, reason in NOT_FEATURES.items() if (name := getattr(choices, role))}
    told = {name: kind for name, kind in _told_kinds(data, choices).items() if name not in left_out}
    names = feature_names(data, places)
    rest = [name for name in columns_of(data) if name not in told and name not in left_out]
    left_out |= {name: "outside of fields.features" for name in rest if name not in names}
    rest = [name for name in rest if name in names]
    if len(rest) > MOST_FEATURES:
        raise InputError(f"{data.path}: {len(rest):,} features are more than the limit of {MOST_FEATURES:,}")
    found = infer_columns(data, rest, choices.timestamp, others=len(told))
    kinds, left_out = found.kinds | told, found.left_out | left_out
    if not kinds:
        reasons = "; ".join(f"{quoted(name)}: {reason}" for name, reason in list(left_out.items())[:10])
        raise InputError(f"{data.path} has no column to watch ({reasons or 'its rows are empty'})")
    roles: dict[str | None, Role] = {choices.prediction: "prediction", choices.score: "score"}
    watched = [name for name in data.names if name in kinds]
    own = {name: name if name in roles else names.get(name, name) for name in watched}
    recipe = Recipe(
        choices.score,
        choices.prediction,
        choices.threshold,
        choices.bins,
        [own[name] for name in choices.segments],
        joint=choices.joint,
        pairs=[(own.get(x, x), own.get(y, y)) for x, y in choices.pairs],
    )
    wanted = [ColumnSpec(own[name], kinds[name], roles.get(name, "feature")) for name in watched]
    blueprint = ReferencePlan(
        wanted, recipe, {name: left_out[name] for name in data.names if name in left_out}
    )
    features = {name: own[name] for name in watched if name not in roles}
    return ColumnRoles(choices, blueprint, _fields(data, choices, features, places))


def feature_names(data: DataFile, places: Fields) -> dict[str, str]:
    """Each column that may be a feature, and its name in the reference. A flat file has no holder."""
    names = {name: name for name in data.names}
    for holder in spellings(places.features) if places.features else ():
        if inside := [name for name in data.names if name.startswith(f"{holder}.")]:
            names = {name: name.removeprefix(f"{holder}.") for name in inside}
            break
    if places.columns:
        listed = {str(i): name for i, name in enumerate(places.columns)} | {
            name: name for name in places.columns
        }
        names = {name: listed[own] for name, own in names.items() if own in listed}
    return names | {
        name: own for own, path in places.paths.items() if (name := data.find(spellings(path)[0], own))
    }


def _told_kinds(data: DataFile, choices: ColumnOptions) -> dict[str, FeatureKind]:
    told: dict[str, FeatureKind] = {}
    if name := choices.prediction:
        told[name] = "categorical" if ColumnProfile(data, name).is_classes else "numeric"
    told |= dict.fromkeys([*choices.categorical, *choices.segments], "categorical")
    paired = [name for pair in choices.pairs for name in pair]
    return told | dict.fromkeys(filter(None, [*choices.numeric, choices.score, *paired]), "numeric")


def is_model_version(name: str) -> bool:
    return words(name) in (["version"], ["modelversion"]) or words(name)[-2:] == ["model", "version"]


def _option(field: str) -> str:
    return f"--{_OPTIONS.get(field, field)}"


def _as_spelled(data: DataFile, choices: ColumnOptions, places: Fields) -> ColumnOptions:
    def spelled(name: str, field: str) -> str:
        inside = [f"{holder}.{name}" for holder in spellings(places.features)] if places.features else []
        return data.find(name, *inside) or data.require(name, purpose=f"for {_option(field)}")

    single = {role: spelled(name, role) for role in ROLES if (name := getattr(choices, role))}
    lists = {f: list(dict.fromkeys(spelled(name, f) for name in getattr(choices, f))) for f in _LISTS}
    pairs = [(spelled(x, "pair"), spelled(y, "pair")) for x, y in choices.pairs]
    return replace(choices, **single, **lists, pairs=pairs, joint=choices.joint or bool(pairs))  # type: ignore[arg-type]


def with_version(choices: ColumnOptions) -> ColumnOptions:
    """A new version has no slice in the reference, so versions are compared with all of it."""
    version = choices.version or next(filter(is_model_version, choices.segments), None)
    return replace(choices, version=version, segments=[name for name in choices.segments if name != version])


def _refuse_conflicts(choices: ColumnOptions) -> None:
    uses = [(name, role) for role in ROLES if (name := getattr(choices, role))]
    uses += [(name, field) for field in _LISTS for name in getattr(choices, field)]
    compatible = [
        {"score", "numeric"},
        {"prediction", "categorical", "segments"},
        {"prediction", "numeric"},
        *({role, "ignore", "numeric"} for role in NOT_FEATURES),
        *({role, "ignore", "categorical"} for role in NOT_FEATURES),
    ]
    for name, _ in uses:
        fields = [field for other, field in uses if other == name]
        if not any(set(fields) <= allowed for allowed in compatible):
            raise InputError(
                f"{quoted(name)} cannot be given to {' and '.join(map(_option, fields))} at once"
            )


def _fields(data: DataFile, choices: ColumnOptions, features: dict[str, str], places: Fields) -> Fields:
    """`features` maps the file's names to the reference's."""

    def path(name: str) -> str:
        return re.sub(r"\.(\d+)(?=\.|$)", r"[\1]", name) if data.is_nested else name

    roles = {}
    for role in ROLES:
        name = getattr(choices, role)
        if name and _is_path(path(name)):
            roles[role] = path(name)
        elif name and role in NOT_FEATURES:  # A score or a prediction is found by its name without a path.
            raise InputError(f"{_option(role)}: no path into an event is spelled {quoted(name)}; rename it")
    if not (choices.score or choices.prediction):  # There is nothing that a label could judge.
        roles = {role: path for role, path in roles.items() if role not in ("label", "challenger", "holdout")}
    has_holder = places.features and any(name != own for name, own in features.items())
    paths = {
        own: path(name)
        for name, own in features.items()
        if (path(name) != name or (has_holder and name == own))
        and own not in places.columns
        and _is_path(path(name))
    }
    known = places.model_dump(exclude_defaults=True)
    return Fields.model_validate(roles | known | {"paths": paths | places.paths})


def _is_path(text: str) -> bool:
    try:
        return not text.startswith("$") and bool(parse_path(text))
    except ValueError:
        return False
