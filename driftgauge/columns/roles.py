"""Which column plays which part: what the user said, and for the rest what the data shows."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from consumer.config.columns import ColumnSpec, Role, input_columns, places_of_classes
from consumer.config.events import Fields
from consumer.config.paths import parse_path, spell_path
from consumer.config.spec import ModelSpec
from consumer.errors import InputError
from driftgauge.columns.calendar import words
from driftgauge.columns.inference import columns_of, infer_columns
from driftgauge.columns.probabilities import class_columns, score_columns
from driftgauge.columns.profile import ColumnProfile
from driftgauge.files.dataset import Dataset
from driftgauge.files.finding import NOT_FEATURES, FileColumns, earlier_names, spellings
from driftgauge.files.source import quoted
from driftgauge.options import ColumnOptions, keyword
from sketches.building import MOST_FEATURES, Recipe
from sketches.columns import FeatureKind
from sketches.reference import Reference
from sketches.vectors import WIDEST

IGNORED = "ignored"
NEED_AN_OUTPUT = ("challenger", "holdout", "weight")
_LISTS = ("segment", "ignore", "categorical", "numeric", "embedding", "text")


class ReferenceColumns(NamedTuple):
    """What a reference is to be built of."""

    wanted: list[ColumnSpec]
    recipe: Recipe
    left_out: Mapping[str, str]


class ColumnRoles(NamedTuple):
    options: ColumnOptions
    """With each name as the data spells it."""
    columns: ReferenceColumns
    fields: Fields


def assign_roles(
    data: Dataset, asked: ColumnOptions, places: Fields | None = None, earlier: Mapping[str, str] = {}
) -> ColumnRoles:
    """`places` is what the settings say of where the features are, if there are settings.

    `earlier` has the class of each column of probabilities, from before a retraining.
    """
    places = places or Fields()
    options = with_version(_as_spelled(data, asked, places))
    _refuse_conflicts(options)
    options, classes, complement = class_columns(data, options, earlier)
    left_out = dict.fromkeys(options.ignore, IGNORED) | dict(complement)
    left_out |= {name: NOT_FEATURES[role] for role, name in options.roles.items() if role in NOT_FEATURES}
    declared = {name: kind for name, kind in _declared_kinds(data, options).items() if name not in left_out}
    names = feature_names(data, places)
    rest = [name for name in columns_of(data) if name not in declared and name not in left_out]
    left_out |= {name: "outside of fields.features" for name in rest if name not in names}
    rest = [name for name in rest if name in names]
    if len(rest) > MOST_FEATURES:
        raise InputError(f"{data.name}: {len(rest):,} features are more than the limit of {MOST_FEATURES:,}")
    inferred, unfit = infer_columns(data, rest, options.timestamp, others=len(declared))
    kinds, left_out = inferred | declared, unfit | left_out
    if not kinds:
        reasons = "; ".join(f"{quoted(name)}: {reason}" for name, reason in list(left_out.items())[:10])
        raise InputError(f"{data.name} has no column to watch ({reasons or 'its rows are empty'})")
    roles: dict[str | None, Role] = {options.prediction: "prediction", options.roles.get("score"): "score"}
    roles |= dict.fromkeys(classes, "probabilities")
    watched = [name for name in data.names if name in kinds]
    own = {name: name if name in roles else names.get(name, name) for name in watched}
    segments = [own[name] for name in options.segment]
    pairs = [(own.get(x, x), own.get(y, y)) for x, y in options.pairs]
    outputs = options.roles.get("score"), options.prediction, options.threshold
    recipe = Recipe(*outputs, options.bins, segments, joint=options.joint, pairs=pairs, probabilities=classes)
    recipe = replace(recipe, own_bins={own[name]: bins for name, bins in options.own_bins.items()})
    of_class = places_of_classes(classes)
    wanted = [
        _column(
            data,
            name,
            ColumnSpec(own[name], kinds[name], roles.get(name, "feature"), of_class=of_class.get(name, ())),
        )
        for name in watched
    ]
    left_out = {name: left_out[name] for name in data.names if name in left_out}
    features = {name: own[name] for name in watched if name not in roles}
    columns = ReferenceColumns(wanted, recipe, left_out)
    return ColumnRoles(options, columns, _fields(data, options, features, classes, places))


def _column(data: Dataset, name: str, column: ColumnSpec) -> ColumnSpec:
    """A predicted class must agree with its labels, among which `None` is a missing one."""
    profile = ColumnProfile(data, name)
    if column.kind == "categorical" and (twins := profile.near_twins()):
        data.note(f"{quoted(name)} holds both {' and '.join(map(quoted, twins))}, which are two categories")
    assert column.kind != "id"
    meaning = profile.meaning(column.kind)
    if column.kind == "embedding" and not 1 < meaning.width <= WIDEST:
        raise InputError(f"{data.name}: {quoted(name)} is no embedding: a list of 2 to {WIDEST:,} numbers")
    if meaning.form == "seconds":
        data.note(f"{quoted(name)} holds durations or times of day, which are read as seconds")
    return column if column.role != "feature" and meaning.form == "text" else column._replace(meaning=meaning)


def role_columns(reference: Reference) -> dict[str, str]:
    """What the reference's data called its time, its labels and so on, by role."""
    return {role: names[0] for role, names in earlier_names(reference).items() if role in NOT_FEATURES}


def label_fields(data: Dataset, spec: ModelSpec, timestamp: str | None = None) -> Fields:
    """The columns of late labels, which may be named as on the label topic, or as in the predictions."""
    assert spec.settings.labels
    found = FileColumns.of(data, spec.settings, spec.reference)
    own = FileColumns(data, spec.settings.labels, input_columns(spec.watched))
    return Fields.model_construct(
        id=found.roles["id"] or own.roles["id"] or found.require_role("id"),
        label=found.roles["label"] or own.require_role("label"),
        timestamp=timestamp or own.roles["timestamp"] or found.roles["timestamp"],
    )


def feature_names(data: Dataset, places: Fields) -> dict[str, str]:
    """Each column that may be a feature, and its name in the reference. A flat file has no holder."""
    names = {name: name for name in data.names}
    for holder in spellings(places.features):
        if inside := [name for name in data.names if name.startswith(f"{holder}.")]:
            names = {name: name.removeprefix(f"{holder}.") for name in inside}
            break
    if places.columns:
        listed = {str(i): name for i, name in enumerate(places.columns)}
        listed |= {name: name for name in places.columns}
        names = {name: listed[own] for name, own in names.items() if own in listed}
    apart = {name: own for own, path in places.paths.items() if (name := data.find(spellings(path)[0], own))}
    return names | apart


def _declared_kinds(data: Dataset, options: ColumnOptions) -> dict[str, FeatureKind]:
    declared: dict[str, FeatureKind] = {}
    if name := options.prediction:
        declared[name] = "categorical" if ColumnProfile(data, name).is_classes else "numeric"
    declared |= dict.fromkeys([*options.categorical, *options.segment], "categorical")
    declared |= dict.fromkeys(options.embedding, "embedding")
    declared |= dict.fromkeys(options.text, "text")
    paired = [name for pair in options.pairs for name in pair]
    return declared | dict.fromkeys([*options.numeric, *options.score, *paired, *options.own_bins], "numeric")


def is_model_version(name: str) -> bool:
    return words(name) in (["version"], ["modelversion"]) or words(name)[-2:] == ["model", "version"]


def _option(field: str) -> str:
    return f"--{keyword(field)}".replace("_", "-")


def _as_spelled(data: Dataset, options: ColumnOptions, places: Fields) -> ColumnOptions:
    def spelled(name: str, field: str) -> str:
        inside = [f"{holder}.{name}" for holder in spellings(places.features)]
        find = data.find_list if field == "embedding" else data.find
        return find(name, *inside) or data.require(name, purpose=f"for {_option(field)}")

    # Asking for a list's position splits it into columns, which are then judged like any others.
    options = replace(options, numeric=[name for name in options.numeric if not data.find(f"{name}.0")])
    options = replace(options, score=[spelled(name, "score") for name in score_columns(data, options.score)])
    single = {role: spelled(name, role) for role, name in options.roles.items()}
    lists: dict[str, Any] = {
        f: list(dict.fromkeys(spelled(name, f) for name in getattr(options, f))) for f in _LISTS
    }
    pairs = [(spelled(x, "pair"), spelled(y, "pair")) for x, y in options.pairs]
    binned = [(spelled(name, _binning_option(bins)), bins) for name, bins in options.own_bins.items()]
    lists["feature_bins"] = {name: bins for name, bins in binned if isinstance(bins, int)}
    lists["edges"] = {name: bins for name, bins in binned if not isinstance(bins, int)}
    return replace(options.with_roles(single), **lists, pair=pairs, joint=options.joint or bool(pairs))


def _binning_option(bins: object) -> str:
    return "feature_bins" if isinstance(bins, int) else "edges"


def with_version(options: ColumnOptions) -> ColumnOptions:
    """A new version has no slice in the reference, so versions are compared with all of it."""
    version = options.model_version or next(filter(is_model_version, options.segment), None)
    return replace(options, model_version=version, segment=[n for n in options.segment if n != version])


def _refuse_conflicts(options: ColumnOptions) -> None:
    if options.threshold is not None and not options.score:
        raise InputError("--threshold has no effect without --score")
    if options.positive is not None and not (options.score or options.prediction):
        raise InputError("--positive has no effect without --score or --prediction")
    for role in NEED_AN_OUTPUT:
        if role in options.roles and not (options.score or options.prediction):
            raise InputError(f"--{role} has no effect without --score or --prediction")
    if len(options.score) > 2 and (options.threshold is not None or options.positive is not None):
        flag = "--positive" if options.threshold is None else "--threshold"
        raise InputError(f"{flag} has no effect with {len(options.score)} classes: the likeliest is chosen")
    uses = [(name, role) for role, name in options.roles.items() if role != "score"]
    uses[:0] = [(name, "score") for name in options.score]
    uses += [(name, field) for field in _LISTS for name in getattr(options, field)]
    uses += [(name, _binning_option(bins)) for name, bins in options.own_bins.items()]
    compatible = [
        *({output, "numeric", "feature_bins", "edges"} for output in ("score", "prediction")),
        {"prediction", "categorical", "segment"},
        {"embedding"},
        {"text"},
        *({role, "ignore", "numeric"} for role in NOT_FEATURES),
        *({role, "ignore", "categorical"} for role in NOT_FEATURES),
    ]
    for name, _ in uses:
        fields = [field for other, field in uses if other == name]
        if not any(set(fields) <= allowed for allowed in compatible):
            flags = " and ".join(map(_option, fields))
            raise InputError(f"{quoted(name)} cannot be given to {flags} at once")


def _fields(
    data: Dataset,
    options: ColumnOptions,
    features: dict[str, str],
    classes: Mapping[str, str],
    places: Fields,
) -> Fields:
    """`features` maps the file's names to the reference's."""

    def path(name: str) -> str:
        if not is_path(name):
            return spell_path((name,))
        return re.sub(r"\.(\d+)(?=\.|$)", r"[\1]", name) if data.is_nested else name

    def is_in_body(name: str) -> bool:
        return bool(name) and not name.startswith("$") and is_path(path(name))

    roles = {}
    for role, name in options.roles.items():
        if is_in_body(name):
            roles[role] = path(name)
        elif role in NOT_FEATURES:  # A score or a prediction is found by its name without a path.
            raise InputError(f"{_option(role)}: no path into an event is spelled {quoted(name)}; rename it")
    if not (options.score or options.prediction):  # There is nothing that a label could judge.
        roles.pop("label", None)
    has_holder = places.features and any(name != own for name, own in features.items())
    paths = {
        own: path(name)
        for name, own in features.items()
        if ((is_path(name) and path(name) != name) or (has_holder and name == own))
        and own not in places.columns
        and is_in_body(name)
    }
    holder = next(iter(classes), "").rpartition(".")[0]
    by_place, by_key = ([f"{holder}.{key}" for key in own] for own in (range(len(classes)), classes.values()))
    if data.is_nested and is_in_body(holder) and list(classes) in (by_place, by_key):
        roles["probabilities"] = path(holder)
    elif not places.probabilities:
        paths |= {name: path(name) for name in classes if is_path(name) and path(name) != name}
    known = places.model_dump(exclude_defaults=True)
    return Fields.model_validate(roles | known | {"paths": paths | places.paths})


def is_path(text: str) -> bool:
    try:
        parse_path(text)
    except ValueError:
        return False
    return True
