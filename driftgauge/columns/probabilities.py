"""Several scores are a probability for each class: which columns those are, and whose each is."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from os.path import commonprefix
from typing import NamedTuple

import numpy as np

from consumer.errors import InputError
from consumer.text import listed
from driftgauge.files.dataset import Dataset
from driftgauge.files.source import quoted
from driftgauge.options import ColumnOptions
from sketches.columns import NO, YES, Categories, Floats, categories, category, number
from sketches.performance.fitting import binary_classes
from sketches.performance.multiclass import MOST_PAIRED_CLASSES

OTHER_CLASS = "the other class's probability"
_LOST_IN_ROUNDING = 0.05
_SURE = 4
"""Standard errors."""


class ClassColumns(NamedTuple):
    options: ColumnOptions
    """Of two classes, its one score is the positive one's."""
    classes: Mapping[str, str] = {}
    """By column, where there are three or more."""
    left_out: Mapping[str, str] = {}


def score_columns(data: Dataset, names: Sequence[str]) -> list[str]:
    """A list, a map or a pattern such as `p_*` stands for its columns."""
    return list(dict.fromkeys(column for name in names for column in _columns_in(data, name) or [name]))


def _columns_in(data: Dataset, name: str) -> list[str]:
    data.find(f"{name}.0")  # This takes a long list apart.
    if (own := data.find(name)) and (not data.is_nested or np.isfinite(_values(data, own)).any()):
        return [own]
    inside = [other for other in data.names if other.startswith(f"{own or name}.")]
    return inside or [other for other in data.names if "*" in name and fnmatchcase(other, name)]


def class_columns(data: Dataset, options: ColumnOptions, earlier: Mapping[str, str]) -> ClassColumns:
    """`earlier` gives a column's class, for where this data does not tell it."""
    if len(columns := list(options.score)) < 2:
        return ClassColumns(options)
    _require_probabilities(data, columns)
    labels = _classes(data, options.label).level_counts()
    outcomes = _classes(data, options.label if labels else options.prediction)
    seen = outcomes.level_counts()
    named = {name: own for name in columns if (own := _class_in(name, _stem(columns), seen))}
    is_offset = _is_list(columns) and len(named) < len(seen) == len(columns)  # As with classes from 1 up.
    if seen and (is_offset or not named) and (labels or len(columns) > 2):
        named = _by_position(data, columns, outcomes, earlier)
    classes = {
        name: named.get(name) or earlier.get(name) or category(name.removeprefix(_stem(columns)))
        for name in columns
    }
    _require_distinct(data, classes)
    strays, unmatched = [c for c in seen if c not in classes.values()], [c for c in columns if c not in named]
    if strays and unmatched and (labels or len(columns) > 2):
        raise _unmatched(data, unmatched, strays)
    if len(columns) > 2:
        return ClassColumns(options, classes)
    positive = _positive(list(classes.values()), labels, options.positive)
    other, score = sorted(columns, key=lambda name: classes[name] == positive)
    positive_option = options.positive if labels or positive.lower() in YES else positive
    return ClassColumns(replace(options, score=[score], positive=positive_option), {}, {other: OTHER_CLASS})


def with_new_classes(data: Dataset, known: Collection[str], others: Collection[str]) -> list[str]:
    """These columns, and those of the classes that a retraining has added."""
    stem, total = _stem(list(known)), sum(_values(data, name) for name in known)
    is_short = bool((np.asarray(total) < 1 - _LOST_IN_ROUNDING).any())
    new = [n for n in data.names if stem and n.startswith(stem) and n not in known and n not in others]
    return [*known, *(name for name in new if is_short or stem.endswith("."))]


def _values(data: Dataset, name: str) -> Floats:
    return data.numbers(name, data.sample.columns[name])


def _classes(data: Dataset, name: str | None) -> Categories:
    column = data.column(name, data.sample.columns[name], "categorical") if name else None
    return column if isinstance(column, Categories) else categories([])


def _require_probabilities(data: Dataset, columns: Sequence[str]) -> None:
    if len(columns) > MOST_PAIRED_CLASSES:
        raise InputError(
            f"{len(columns):,} class probabilities are more than the limit of {MOST_PAIRED_CLASSES}: "
            "give the chosen class to --prediction, and ignore them"
        )
    sums = np.sum([_values(data, name) for name in columns], axis=0)
    problem = f"{data.name}: several scores are one probability for each class, and {listed(columns)}"
    if not len(sums := sums[np.isfinite(sums)]):
        raise InputError(f"{problem} are never all numbers")
    if abs((usual := float(np.median(sums))) - 1) > _LOST_IN_ROUNDING or (sums < 0.9).mean() > 0.01:
        total = usual if abs(usual - 1) > _LOST_IN_ROUNDING else sums.min()
        raise InputError(f"{problem} add up to {total:.3g}, not 1: give every class's column to --score")
    for name in columns:
        if (np.abs(_values(data, name) - 0.5) > 0.5 + _LOST_IN_ROUNDING).mean() > 0.1:
            raise InputError(f"{problem} are not: {quoted(name)} does not lie between 0 and 1")


def _stem(columns: Sequence[str]) -> str:
    """What the names begin with, up to a break between words or before a number."""
    shared = commonprefix([name[:-1] for name in columns])  # noqa: RUF071 (they are no paths)
    is_numbered = all(name.removeprefix(shared.rstrip("0123456789")).isdecimal() for name in columns)
    return shared.rstrip("0123456789") if is_numbered else re.sub(r"[^\W_]+$", "", shared)


def _class_in(name: str, stem: str, classes: Collection[str]) -> str | None:
    """The one that is all the rest of its name, or else the longest that it ends in."""

    def plain(text: str) -> str:
        return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z0-9])", "_", text)).strip("_").casefold()

    rest = category(name.removeprefix(stem))
    if rest in classes:
        return rest
    ends = [
        own
        for own in classes
        if f"_{plain(name)}".endswith(f"_{plain(own)}")
        or any({own.lower(), rest.lower()} <= same for same in (YES, NO))
    ]
    return max(ends, key=len, default=None)


def _by_position(
    data: Dataset, columns: Sequence[str], outcomes: Categories, earlier: Mapping[str, str]
) -> dict[str, str]:
    """A list's places are the classes in sorted order, as in scikit-learn, unless the rows show another."""
    from scipy.optimize import linear_sum_assignment  # Slow to import.

    classes = outcomes.level_counts()
    if classes.keys() < {earlier.get(name) for name in columns}:
        return {name: earlier[name] for name in columns if name in earlier}
    if not _is_list(columns) or len(columns) != len(classes):
        raise _unmatched(data, columns, classes)
    is_numeric = all(math.isfinite(number(own)) for own in classes)
    ordered = sorted(classes, key=number) if is_numeric else sorted(classes)
    chances = np.array([np.nan_to_num(_values(data, name), posinf=0, neginf=0) for name in columns])
    chances -= chances.mean(axis=1, keepdims=True)
    gains = np.column_stack([chances[:, outcomes.holds(own)].sum(axis=1) for own in ordered])
    places, best = linear_sum_assignment(gains, maximize=True)
    if gains[places, best].sum() - gains.trace() > _SURE * np.sqrt((chances**2).sum()):
        ordered = [ordered[i] for i in best]
    data.note(f"the probabilities are taken to be those of {listed(ordered, 12)}, in this order")
    return dict(zip(columns, ordered, strict=True))


def _is_list(columns: Sequence[str]) -> bool:
    return [name.removeprefix(_stem(columns)) for name in columns] == list(map(str, range(len(columns))))


def _unmatched(data: Dataset, columns: Collection[str], classes: Collection[str]) -> InputError:
    return InputError(
        f"{data.name}: a probability's column must end in its class's name, and there is no class for "
        f"{listed(map(quoted, columns))} and no column for {listed(map(quoted, classes))}"
    )


def _require_distinct(data: Dataset, classes: Mapping[str, str]) -> None:
    first: dict[str, str] = {}
    for name, own in classes.items():
        if first.setdefault(own, name) != name:
            raise InputError(f"{data.name}: {quoted(first[own])} and {quoted(name)} are both {quoted(own)}'s")


def _positive(classes: Sequence[str], labels: Mapping[str, int], asked: str | None) -> str:
    """Failing a telling name, the rarer label, or without labels the second column's."""
    try:
        return binary_classes({own: labels.get(own, 0) for own in classes}, asked)[1]
    except ValueError as error:
        raise InputError(f"--positive: {error}") from None
