"""Finds the settings that would read a sample of messages, and says why they differ from the present ones."""

import re
import reprlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from consumer.config.columns import ColumnSpec
from consumer.config.events import EventSettings
from consumer.config.paths import PathSteps, Selector, spell_path
from consumer.decode.timestamps import instants
from consumer.text import listed
from driftgauge.columns.inference import PLAUSIBLE_TIMES
from driftgauge.columns.roles import is_path
from driftgauge.topics.sample import MessageSample, ValuesByPath
from sketches.columns import INVALID, category, number

_USUAL_NAMES = {
    "timestamp": r"(ce)?(event|prediction)?(ts|time|timestamp|datetime)|.*(time|timestamp|edat)",
    "score": r".*scores?|.*probas?|.*probs?|.*probabilit(y|ies)|confidence|predictions",
    "prediction": r"prediction|predicted(class|label)?|decision",
    "model": r"(ce)?(model(name|id)?|inferenceservicename)",
    "id": r"(event|request|prediction|trace)?(id|uuid)",
}


@dataclass
class SettingsAdvice:
    events: EventSettings
    reasons: list[str] = field(default_factory=list)

    def set_field(self, name: str, value: object, reason: str) -> None:
        self.events = self.events.with_fields(**{name: value})
        self.reasons.append(f"{reason}: {'set' if value else 'remove'} fields.{name}.")

    def set_where(self, path: str, value: object, reason: str) -> None:
        self.events = self.events.model_copy(update={"where": self.events.where | {path: value}})
        self.reasons.append(f"{reason}: set where.")


def advise(
    sample: MessageSample,
    events: EventSettings,
    wanted: Sequence[ColumnSpec],
    lacking: set[str],
    model: str | None,
) -> SettingsAdvice:
    """`lacking` names the columns, and "timestamp", for which the present settings find no good value."""
    advice = SettingsAdvice(events)
    _find_model(advice, sample, model)
    if "timestamp" in lacking:
        _find_timestamp(advice, sample.context)
    features = [column.name for column in wanted if column.role == "feature"]
    if lacking.intersection(features):
        _find_features(advice, sample, features, lacking)
    for column in wanted:
        if column.role in ("score", "prediction") and column.name in lacking:
            _find_output(advice, sample, column)
    return advice


def explain_invalid(sample: MessageSample, column: ColumnSpec, count: int) -> str:
    places = sample.inputs | sample.outputs
    values = places[path] if (path := _place_of(places, column.name)) else []
    numeric = column.kind == "numeric"
    bad = [value for value in values if (np.isinf(number(value)) if numeric else category(value) == INVALID)]
    example = f", such as {reprlib.repr(bad[-1])}" if bad else ""
    return f"{column.name} is {column.kind}, and {count:,} of its values are not{example}."


def _find_model(advice: SettingsAdvice, sample: MessageSample, model: str | None) -> None:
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


def _find_timestamp(advice: SettingsAdvice, places: ValuesByPath) -> None:
    earliest, latest = PLAUSIBLE_TIMES
    named = (path for path in places if is_usual(path, "timestamp"))
    times = [path for path in named if earliest < np.median(instants(places[path])) < latest]
    path = by_usual_name(times, "timestamp")
    if path and spell_path(path) != advice.events.fields.timestamp:
        advice.set_field("timestamp", spell_path(path), f"The time is at `{spell_path(path)}`")
    elif not path and advice.events.fields.timestamp:
        advice.set_field("timestamp", None, "The messages hold no readable time, but Kafka has its own")


def _find_features(
    advice: SettingsAdvice, sample: MessageSample, names: list[str], lacking: set[str]
) -> None:
    fields = advice.events.fields
    paths = _by_name(sample.inputs, names)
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
    path = _place_of(places, column.name) or by_usual_name(places, column.role)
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


def _place_of(places: ValuesByPath, name: str) -> PathSteps | None:
    spelled = _by_name(places, [name]).get(name)
    return next((path for path in places if spell_path(path) == spelled), None)


def _by_name(places: ValuesByPath, names: Iterable[str]) -> dict[str, str]:
    """For each name, the shortest path that ends in it, or failing that in another spelling of it."""
    exact: dict[str, str] = {}
    similar: dict[str, str] = {}
    for path in sorted(filter(is_path, map(spell_path, places)), key=len, reverse=True):
        keys = path.split(".")
        exact |= {".".join(keys[start:]): path for start in range(len(keys))}
        similar[_squeezed(keys[-1])] = path
    return {name: found for name in names if (found := exact.get(name) or similar.get(_squeezed(name)))}


def by_usual_name(places: Iterable[PathSteps], role: str) -> PathSteps | None:
    usual = (path for path in places if is_usual(path, role) and is_path(spell_path(path)))
    return min(usual, key=lambda path: len(spell_path(path)), default=None)


def is_usual(path: PathSteps, role: str) -> bool:
    return bool(path and re.fullmatch(_USUAL_NAMES[role], _squeezed(str(path[-1]))))


def _squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def list_width(values: list[Any]) -> int:
    """The usual length of the lists at a place, or zero where it holds plain values."""
    return commonest(len(value) if isinstance(value, list) else 0 for value in values) or 0


def commonest(items: Iterable[Any]) -> Any:
    return next((item for item, _ in Counter(items).most_common(1)), None)
