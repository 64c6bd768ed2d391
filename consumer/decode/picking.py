"""Picks values out of parsed messages, a whole column at a time, so that the loops run in C."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import repeat
from operator import iadd, itemgetter
from typing import Any, NamedTuple, TypeAlias

import msgspec
import numpy as np

from consumer.config.paths import PathStep, PathSteps, Selector
from consumer.decode.json_repairs import JsonDecode, opened
from consumer.decode.layout import Places, Target
from consumer.decode.reasons import MOST_ROWS, Reason
from consumer.decode.sparse import positions
from sketches.columns import INVALID, Integers, number

Nodes: TypeAlias = list[Any]
"""What lies at one place in each of many messages, or None."""


@dataclass(eq=False)
class Branch:
    """A place in a message, and the places below it that are wanted."""

    children: dict[PathStep, "Branch"] = field(default_factory=dict)
    targets: list[Target] = field(default_factory=list)
    split: Callable[[Nodes], Mapping[str, Nodes]] | None = None
    """How a format takes its objects apart by key, where they are not dicts."""
    decode: JsonDecode = msgspec.json.decode
    """How to parse a string that stands here, for the paths that go on into it."""

    def opened(self, nodes: Nodes) -> tuple[Nodes, set[type]]:
        """The nodes with the JSON in strings parsed, and their types."""
        kinds = set(map(type, nodes))
        if str not in kinds and bytes not in kinds:
            return nodes, kinds
        nodes = list(map(opened, nodes, repeat(self.decode)))
        return nodes, set(map(type, nodes))

    def keys(self) -> list[str]:
        return [step for step in self.children if isinstance(step, str)]

    def below(self, steps: PathSteps) -> "Branch":
        branch = self
        for step in steps:
            branch = branch.children.setdefault(step, Branch())
        return branch


class Picked(NamedTuple):
    per_message: dict[Target, Nodes]
    per_row: dict[Target, Nodes]
    """The targets below a `[*]`. A target that no message holds may be in neither."""
    counts: Integers | None = None
    """Each message's rows, or None for one each. A message with a fault has one empty row."""
    faults: Mapping[int, Reason] = {}


class Picker:
    def __init__(self, places: Places, first: Iterable[PathSteps] = ()) -> None:
        """`first` only sets the order of the branches."""
        self.root = Branch()
        for steps in first:
            self.root.below(steps)
        self._leaves = {target: list(map(self.root.below, paths)) for target, paths in places.items()}
        for target, leaves in self._leaves.items():
            for leaf in leaves:
                leaf.targets.append(target)
        self._per_row = {target for target, paths in places.items() if Selector.EACH in paths[0]}

    def pick(self, nodes: Nodes, fields: Mapping[str, Nodes] | None = None) -> Picked:
        """`fields` stands for the messages' top level, where the format has taken it apart already."""
        found: dict[Branch, Nodes] = {}
        if fields is None:
            _spread(self.root, nodes, found)
        else:
            for key in fields.keys() & self.root.children.keys():
                _spread(self.root.children[key], fields[key], found)
        counts, faults = _spread_rows(len(nodes), found) if self._per_row else (None, {})
        picked = Picked({}, {}, counts, faults)
        for target, leaves in self._leaves.items():
            if columns := [found[leaf] for leaf in leaves if leaf in found]:
                into = picked.per_row if target in self._per_row else picked.per_message
                into[target] = reduce(_either, columns)
        return picked


def flatten(lists: Iterable[Sequence[Any]]) -> Nodes:
    return reduce(iadd, lists, [])


def lengths(lists: Sequence[Sequence[Any]]) -> Integers:
    return np.fromiter(map(len, lists), np.int64, len(lists))


def _either(first: Nodes, second: Nodes) -> Nodes:
    return [other if value is None else value for value, other in zip(first, second, strict=True)]


def _spread(branch: Branch, nodes: Nodes, found: dict[Branch, Nodes]) -> None:
    if nodes[0] is None and nodes[-1] is None and nodes.count(None) == len(nodes):
        return
    found[branch] = nodes
    if branch.children:
        for step, children in _children(branch, nodes):
            _spread(branch.children[step], children, found)


def _children(branch: Branch, nodes: Nodes) -> Iterator[tuple[PathStep, Nodes]]:
    if branch.split:
        yield from branch.split(nodes).items()
    elif keys := branch.keys():
        yield from _by_key(*branch.opened(nodes), keys)
    if indexes := [step for step in branch.children if isinstance(step, int)]:
        yield from _by_index(*branch.opened(nodes), indexes)
    if Selector.ONLY in branch.children:
        nested = list in set(map(type, nodes))
        yield Selector.ONLY, list(map(_only, nodes)) if nested else nodes
    for mark in branch.children.keys() & {Selector.MAX, Selector.ARGMAX}:
        yield mark, [_greatest(node, mark) for node in branch.opened(nodes)[0]]


def _by_key(nodes: Nodes, kinds: set[type], keys: list[str]) -> Iterator[tuple[str, Nodes]]:
    if dict not in kinds:
        return
    if len(kinds) > 1:
        nodes = [node if type(node) is dict else {} for node in nodes]
    for key in keys:
        yield key, list(map(dict.get, nodes, repeat(key)))


def _by_index(nodes: Nodes, kinds: set[type], indexes: list[int]) -> Iterator[tuple[int, Nodes]]:
    if dict in kinds:
        nodes = list(map(positions, nodes))
        kinds = set(map(type, nodes))
    if list not in kinds:
        return
    if len(kinds) > 1:
        nodes = _lists(nodes, kinds)
    widths = set(map(len, nodes))
    width = max(widths)
    indexes = [index for index in indexes if index < width]
    if width > 4 * len(indexes):  # Few are wanted of many, so the rest are not worth copying.
        for index in indexes:
            yield index, [node[index] if index < len(node) else None for node in nodes]
        return
    if len(widths) > 1:
        nodes = [node if len(node) == width else [*node, *repeat(None, width - len(node))] for node in nodes]
    flat = flatten(nodes)
    yield from ((index, flat[index::width]) for index in indexes)


def _only(node: object) -> object:
    while type(node) is list and len(node) == 1:
        node = node[0]
    return node


def _greatest(classes: object, mark: PathStep) -> object:
    """The greatest of the class probabilities in a list or a map, or its index or key."""
    if not classes or not isinstance(classes, list | dict):
        return None if classes is None else INVALID
    pairs = classes.items() if isinstance(classes, dict) else enumerate(classes)
    chances = [(name, number(value)) for name, value in pairs]
    if not math.isfinite(sum(map(itemgetter(1), chances))):
        return INVALID
    return max(chances, key=itemgetter(1))[mark is Selector.MAX]


def _spread_rows(size: int, found: dict[Branch, Nodes]) -> tuple[Integers, dict[int, Reason]]:
    """Follow each `[*]`. A message's lists are read side by side; one that is absent gives missing values."""
    with_rows = (branch for branch in found if Selector.EACH in branch.children)
    holders = {branch.children[Selector.EACH]: _lists(*branch.opened(found[branch])) for branch in with_rows}
    sizes = np.array([np.zeros(size, np.int64), *map(lengths, holders.values())])
    counts = sizes.max(axis=0)
    faults: dict[int, Reason] = {}
    for reason, faulty in (
        (Reason.NO_ROWS, counts == 0),
        (Reason.UNEVEN_ROWS, ((sizes != counts) & (sizes > 0)).any(axis=0)),
        (Reason.TOO_MANY_ROWS, counts > MOST_ROWS),
    ):
        faults |= dict.fromkeys(np.flatnonzero(faulty).tolist(), reason)
    counts[list(faults)] = 1
    sizes[:, list(faults)] = 0
    for (branch, lists), own in zip(holders.items(), sizes[1:], strict=True):
        for position in np.flatnonzero(own != counts).tolist():
            lists[position] = [None] * counts[position]
        _spread(branch, flatten(lists), found)
    return counts, faults


def _lists(nodes: Nodes, kinds: set[type]) -> Nodes:
    return list(nodes) if kinds == {list} else [node if type(node) is list else () for node in nodes]
