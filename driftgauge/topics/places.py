"""Finds a role or a column among the places that sampled messages hold, by its name."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from consumer.config.paths import PathSteps, spell_path
from consumer.decode.timestamps import instants
from driftgauge.columns.profile import PLAUSIBLE_TIMES
from driftgauge.columns.roles import is_path
from driftgauge.topics.sample import MessageSample, ValuesByPath
from sketches.columns import category

_PLAIN_TIME = r"(ce)?(event|prediction)?(ts|time|timestamp|datetime)"
_USUAL_NAMES = {
    "plain time": _PLAIN_TIME,
    "timestamp": _PLAIN_TIME + r"|at|.*(time|timestamp|edat)",
    "score": r".*scores?|.*probas?|.*probs?|.*probabilit(y|ies)|confidence|predictions",
    "prediction": r"predict(ion)?|predicted(class|label)?|decision",
    "model": r"(ce)?(model(name|id)?|inferenceservicename)",
    "id": r"(event|request|prediction|trace)?(id|uuid)",
    "any id": r".*id",
    "version": r"(.*model)?version",
    "label": r"(true|actual)?(label|outcome|target|class)|y(true)?|actual|(ground)?truth",
    "challenger": r"(challenger|shadow)(score)?",
    "holdout": r"(is|in)?holdout",
}


def role_place(sample: MessageSample, role: str, *known: str) -> PathSteps | None:
    """By the end of a path that is `known`, or else by a usual name. An id must seldom repeat."""
    places = {
        path: values
        for path, values in sample.context.items()
        if not list_width(values) and (role != "id" or len(set(map(category, values))) * 2 > len(values))
    }
    named = (place_of(places, path.rpartition(".")[2]) for path in known)
    of_model = {path for path in places if role == "version" and "model" in spell_path(path).casefold()}
    return (
        next(filter(None, named), None)
        or by_usual_name(sorted(of_model, key=spell_path), role)
        or by_usual_name(places, role)
    )


def time_place(places: ValuesByPath) -> PathSteps | None:
    earliest, latest = PLAUSIBLE_TIMES
    named = (path for path in places if is_usual(path, "timestamp"))
    times = [path for path in named if earliest < np.median(instants(places[path])) < latest]
    plain = [path for path in times if is_usual(path, "plain time")]  # Sooner than `signup_time`.
    return by_usual_name(plain or times, "timestamp")


def place_of(places: ValuesByPath, name: str) -> PathSteps | None:
    spelled = by_name(places, [name]).get(name)
    return next((path for path in places if spell_path(path) == spelled), None)


def by_name(places: ValuesByPath, names: Iterable[str]) -> dict[str, str]:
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
