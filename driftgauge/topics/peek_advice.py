"""Finds the settings that would read a sample of messages, and says why they differ from the present ones."""

import re
import reprlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from consumer.config.columns import ColumnSpec, Role, column_path
from consumer.config.events import EventSettings
from consumer.config.paths import Selector, spell_path
from consumer.text import listed
from driftgauge.topics.places import (
    by_name,
    by_usual_name,
    commonest,
    is_usual,
    list_width,
    place_of,
    role_place,
    time_place,
)
from driftgauge.topics.sample import MessageSample, ValuesByPath
from sketches.columns import INVALID, category, number

_BASE64 = re.compile(r"([\w+/]{4})*[\w+/]{2}[\w+/=]{2}")
_CONNECT_DECIMALS = (
    "They look like Kafka Connect's decimals, which cannot be read without their scale: set "
    "value.converter.decimal.format=NUMERIC in the connector, or in Debezium decimal.handling.mode=double."
)
FURTHER_ROLES: tuple[Role, ...] = ("id", "version", "label", "challenger", "holdout")


@dataclass
class SettingsAdvice:
    events: EventSettings
    reasons: list[str] = field(default_factory=list)
    prefix: str = ""
    """What the keys of these settings begin with."""

    def set_field(self, name: str, value: object, reason: str) -> None:
        self.events = self.events.with_fields(**{name: value})
        self.reasons.append(f"{reason}: {'set' if value else 'remove'} {self.prefix}fields.{name}.")

    def set_where(self, path: str, value: object, reason: str) -> None:
        self.events = self.events.model_copy(update={"where": self.events.where | {path: value}})
        self.reasons.append(f"{reason}: set {self.prefix}where.")


def advise(
    sample: MessageSample,
    events: EventSettings,
    wanted: Sequence[ColumnSpec],
    lacking: set[str],
    model: str | None,
) -> SettingsAdvice:
    """`lacking` names the columns, and "timestamp", for which the present settings find no good value."""
    advice = SettingsAdvice(events)
    find_model(advice, sample, model)
    if "timestamp" in lacking:
        find_timestamp(advice, sample.context)
    features = [column.name for column in wanted if column.role == "feature"]
    if lacking.intersection(features):
        _find_features(advice, sample, features, lacking)
    for column in wanted:
        if column.role in ("score", "prediction") and column.name in lacking:
            _find_output(advice, sample, column)
    if lacking.intersection(column.name for column in wanted if column.of_class):
        _find_probabilities(advice, sample, [column for column in wanted if column.of_class])
    for role in FURTHER_ROLES:
        if (own := getattr(events.fields, role)) and f"@{role}" in lacking:
            if path := role_place(_beside_features(sample, advice.events, wanted), role, own):
                if spell_path(path) != own:
                    advice.set_field(role, spell_path(path), f"The {role} is at `{spell_path(path)}`")
            else:
                remedy = " If labels have a topic of their own, remove fields.label." * (role == "label")
                advice.reasons.append(f"No message holds the {role}, {own}.{remedy}")
    return advice


def unset_roles(sample: MessageSample, events: EventSettings, wanted: Sequence[ColumnSpec]) -> dict[str, str]:
    """The paths of the time, the id and the version, where the settings lack them."""
    rest = _beside_features(sample, events, wanted)
    found = {"timestamp": time_place(rest.context)}
    if sample.format != "kserve":  # Its id is a request's, which may hold many predictions.
        found |= {role: role_place(rest, role) for role in ("id", "version")}
    return {
        role: spell_path(path) for role, path in found.items() if path and not getattr(events.fields, role)
    }


def _beside_features(
    sample: MessageSample, events: EventSettings, wanted: Sequence[ColumnSpec]
) -> MessageSample:
    names = events.fields.columns
    features = (c for c in wanted if c.role == "feature" and (not names or c.name in names))
    taken = {spell_path(column_path(events.fields, column)) for column in features}
    return replace(sample, context={p: v for p, v in sample.context.items() if spell_path(p) not in taken})


def explain_invalid(sample: MessageSample, column: ColumnSpec, count: int) -> str:
    places = sample.inputs | sample.outputs
    values = places[path] if (path := place_of(places, column.name)) else []
    if column.kind == "embedding":
        width = column.meaning.width
        other = commonest(len(own) for own in values if isinstance(own, list) and len(own) != width)
        example = f": some have {other:,}" if other is not None else ", or are all zeros"
        return f"{count:,} values of {column.name} are not {width:,} finite numbers{example}."
    numeric = column.kind == "numeric"
    bad = [value for value in values if (np.isinf(number(value)) if numeric else category(value) == INVALID)]
    example = f", such as {reprlib.repr(bad[-1])}" if bad else ""
    text = f"{column.name} is {column.kind}, and {count:,} of its values are not{example}."
    is_base64 = bad and all(isinstance(value, str) and _BASE64.fullmatch(value) for value in bad)
    return f"{text} {_CONNECT_DECIMALS}" if is_base64 and any(v.endswith("=") for v in bad) else text


def find_model(advice: SettingsAdvice, sample: MessageSample, model: str | None) -> None:
    for absent in sorted(advice.events.where.keys() - map(spell_path, sample.context) - {Selector.KEY.value}):
        advice.reasons.append(f"No message matches `where`: none holds `{absent}`.")
    for path, values in sample.context.items():
        place, names = spell_path(path), Counter(map(category, values))
        seen = ", ".join(sorted(names)[:8])
        if place in advice.events.where:
            if category(advice.events.where[place]) not in names:
                advice.reasons.append(f"No message matches `where`: at `{place}` they hold {seen}.")
        elif len(names) > 1 and (path == (Selector.TYPE,) or is_usual(path, "model")):
            choice = model if model in names else names.most_common(1)[0][0]
            advice.set_where(place, choice, f"The topic is shared by {seen}")
        elif sample.format == "kserve" and path == ("component",) and "predictor" in names and len(names) > 1:
            advice.set_where(place, "predictor", f"The log mixes the components {seen}")


def find_timestamp(advice: SettingsAdvice, places: ValuesByPath) -> None:
    path = time_place(places)
    if path and spell_path(path) != advice.events.fields.timestamp:
        advice.set_field("timestamp", spell_path(path), f"The time is at `{spell_path(path)}`")
    elif not path and advice.events.fields.timestamp:
        advice.set_field("timestamp", None, "The messages hold no readable time, but Kafka has its own")


def _find_features(
    advice: SettingsAdvice, sample: MessageSample, names: list[str], lacking: set[str]
) -> None:
    fields = advice.events.fields
    # Where a name stands twice, as `time` may, the feature is the one among the other features.
    home = commonest(path[:-1] for path in sorted(sample.inputs, key=len) if path and path[-1] in names)
    at_home = {path: values for path, values in sample.inputs.items() if path[:-1] == home}
    named_at_home = [name for name in names if (*(home or ()), name) in at_home]
    paths = by_name(sample.inputs, names) | by_name(at_home, named_at_home)
    vectors = [path for path, values in sample.inputs.items() if list_width(values) == len(names) > 1]
    if len(paths) < len(names) / 2 and vectors and lacking.issuperset(names):
        is_sole_tensor = sample.format == "kserve" and len(sample.inputs) == 1
        place = None if is_sole_tensor else spell_path(vectors[0]) or None
        if place != fields.features:
            advice.set_field("features", place, f"The features are at `{place or 'the top level'}`")
        if not fields.columns:
            advice.set_field("columns", names, "The features come without names (check this order)")
        return
    spelled_alike = {name: path for name, path in paths.items() if f".{path}".endswith(f".{name}")}
    holders = [path.removesuffix(name).removesuffix(".") for name, path in spelled_alike.items()]
    holder = commonest(holders) if holders and not fields.columns else fields.features or ""
    if holder != (fields.features or ""):
        place = f"under `{holder}`" if holder else "at the top level"
        advice.set_field("features", holder or None, f"The features are {place}")
        lacking = set(names) - fields.paths.keys() | lacking
    apart = {
        name: path
        for name, path in paths.items()
        if name in lacking and path != fields.paths.get(name, f"{holder}.{name}".removeprefix("."))
    }
    if apart:
        reason = f"Found elsewhere or spelled otherwise ({listed(apart)})"
        advice.set_field("paths", fields.paths | apart, reason)
    if absent := [name for name in names if name in lacking and name not in paths and not fields.columns]:
        advice.reasons.append(f"No message holds {listed(absent)}: send them, or list them under ignore.")


def _find_output(advice: SettingsAdvice, sample: MessageSample, column: ColumnSpec) -> None:
    places = sample.outputs
    path = place_of(places, column.name) or by_usual_name(places, column.role)
    if path is None and column.role == "score":
        holders = (path for path in places if is_usual(path[:-1], "score"))
        first_tensor = next(iter(places), None) if sample.format == "kserve" else None
        path = max(holders, key=spell_path, default=first_tensor)
    if path is None:
        advice.reasons.append(f"No message holds the {column.role}, {column.name}.")
        return
    if width := list_width(places[path]):
        of_score = Selector.MAX if width > 2 else width - 1
        path += (Selector.ARGMAX if column.role == "prediction" else of_score,)
    if (place := spell_path(path)) != (getattr(advice.events.fields, column.role) or column.name):
        advice.set_field(column.role, place, f"The {column.role} seems to be at `{place}`")


def _find_probabilities(advice: SettingsAdvice, sample: MessageSample, columns: list[ColumnSpec]) -> None:
    places, fields = sample.outputs, advice.events.fields
    classes = [key for _, key in sorted(column.of_class for column in columns if column.of_class)]
    named = by_name(places, [column.name for column in columns])
    maps = [p[:-1] for p in places if p[:-1] and all((*p[:-1], key) in places for key in classes)]
    lists = [path for path, values in places.items() if list_width(values) == len(classes)]
    if holder := next(iter(maps), None) or by_usual_name(lists, "score") or next(iter(lists), None):
        order = "" if maps else f" (check their order: {listed(classes)})"
        if (place := spell_path(holder)) != fields.probabilities:
            advice.set_field("probabilities", place, f"The class probabilities are at `{place}`{order}")
    elif len(named) < len(columns):
        absent = listed(column.name for column in columns if column.name not in named)
        advice.reasons.append(
            f"No message holds {absent}, nor a list or map of {len(classes)} probabilities."
        )
    elif apart := {n: p for n, p in named.items() if p != fields.paths.get(n, fields.probabilities or n)}:
        advice.set_field(
            "paths", fields.paths | apart, f"The class probabilities lie apart ({listed(apart)})"
        )
