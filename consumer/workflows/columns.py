"""Which column plays which part: what the user said, and for the rest what the file shows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from consumer.errors import InputError
from consumer.reading.files.calendar_columns import words
from consumer.reading.files.data_file import DataFile
from consumer.reading.files.source import quoted
from consumer.reading.files.survey import Kind, Profile, columns_of, survey
from consumer.settings.events import Fields
from consumer.settings.paths import parse_path

IGNORED = "ignored"
_NOT_FEATURES = {
    "timestamp": "the time",
    "label": "the label",
    "id": "the id",
    "challenger": "the challenger's score",
    "holdout": "marks the holdout",
    "version": "the model version",
}
_ROLES = ("score", "prediction", *_NOT_FEATURES)
_LISTS = ("segments", "ignore", "categorical", "numeric")
_OPTIONS = {"version": "model-version", "segments": "segment"}


@dataclass(frozen=True)
class Choices:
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


class Cast(NamedTuple):
    choices: Choices
    """With each name as the file spells it."""
    kinds: dict[str, Kind]
    """The columns to watch, in the file's order."""
    left_out: dict[str, str]
    fields: Fields


def cast_columns(data: DataFile, asked: Choices) -> Cast:
    choices = _with_version(_as_spelled(data, asked))
    _refuse_conflicts(choices)
    left_out = dict.fromkeys(choices.ignore, IGNORED)
    left_out |= {name: reason for role, reason in _NOT_FEATURES.items() if (name := getattr(choices, role))}
    told: dict[str, Kind] = {}
    if choices.prediction:
        told[choices.prediction] = (
            "categorical" if Profile(data, choices.prediction).is_classes else "numeric"
        )
    told |= dict.fromkeys([*choices.categorical, *choices.segments], "categorical")
    told |= dict.fromkeys(filter(None, [*choices.numeric, choices.score, *sum(choices.pairs, ())]), "numeric")
    told = {name: kind for name, kind in told.items() if name not in left_out}
    rest = [name for name in columns_of(data) if name not in told and name not in left_out]
    found = survey(data, rest, choices.timestamp, others=len(told))
    kinds, left_out = found.kinds | told, found.left_out | left_out
    if not kinds:
        reasons = ", ".join(f"{quoted(name)} is {reason}" for name, reason in list(left_out.items())[:10])
        raise InputError(f"{data.path} has no column to watch: {reasons or 'its rows are empty'}")
    kinds = {name: kinds[name] for name in data.names if name in kinds}
    left_out = {name: left_out[name] for name in data.names if name in left_out}
    return Cast(choices, kinds, left_out, _fields(data, choices, list(kinds)))


def is_model_version(name: str) -> bool:
    return words(name) in (["version"], ["modelversion"]) or words(name)[-2:] == ["model", "version"]


def _option(field: str) -> str:
    return f"--{_OPTIONS.get(field, field)}"


def _as_spelled(data: DataFile, choices: Choices) -> Choices:
    def spelled(name: str, field: str) -> str:
        return data.require(name, purpose=f"for {_option(field)}")

    single = {role: spelled(name, role) for role in _ROLES if (name := getattr(choices, role))}
    lists = {f: list(dict.fromkeys(spelled(name, f) for name in getattr(choices, f))) for f in _LISTS}
    pairs = [(spelled(x, "pair"), spelled(y, "pair")) for x, y in choices.pairs]
    return replace(choices, **single, **lists, pairs=pairs, joint=choices.joint or bool(pairs))  # type: ignore[arg-type]


def _with_version(choices: Choices) -> Choices:
    """A new version has no slice in the reference, so versions are compared with all of it."""
    version = choices.version or next(filter(is_model_version, choices.segments), None)
    return replace(choices, version=version, segments=[name for name in choices.segments if name != version])


def _refuse_conflicts(choices: Choices) -> None:
    uses = [(name, role) for role in _ROLES if (name := getattr(choices, role))]
    uses += [(name, field) for field in _LISTS for name in getattr(choices, field)]
    compatible = [
        {"score", "numeric"},
        {"prediction", "categorical", "segments"},
        {"prediction", "numeric"},
        *({role, "ignore", "numeric"} for role in _NOT_FEATURES),
        *({role, "ignore", "categorical"} for role in _NOT_FEATURES),
    ]
    for name, _ in uses:
        fields = [field for other, field in uses if other == name]
        if not any(set(fields) <= allowed for allowed in compatible):
            raise InputError(
                f"{quoted(name)} cannot be given to {' and '.join(map(_option, fields))} at once"
            )


def _fields(data: DataFile, choices: Choices, watched: list[str]) -> Fields:
    def path(name: str) -> str:
        return re.sub(r"\.(\d+)(?=\.|$)", r"[\1]", name) if data.is_nested else name

    roles = {}
    for role in _ROLES:
        name = getattr(choices, role)
        if name and _is_path(path(name)):
            roles[role] = path(name)
        elif name and role in _NOT_FEATURES:  # A score or a prediction is found by its name without a path.
            raise InputError(f"{_option(role)}: no path into an event is spelled {quoted(name)}; rename it")
    features = (name for name in watched if name not in (choices.score, choices.prediction))
    paths = {name: path(name) for name in features if path(name) != name and _is_path(path(name))}
    return Fields.model_validate(roles | ({"paths": paths} if paths else {}))


def _is_path(text: str) -> bool:
    try:
        return not text.startswith("$") and bool(parse_path(text))
    except ValueError:
        return False
