"""Recognises class probabilities in messages, where no reference names them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from shlex import quote
from typing import Any

import numpy as np

from consumer.config.paths import spell_path
from driftgauge.topics.places import list_width
from driftgauge.topics.sample import ValuesByPath
from sketches.columns import numbers

_LEAST_CLASSES = 3


def probability_hints(places: ValuesByPath) -> Iterator[str]:
    """For a list, a map, or fields that begin alike, whose values add up to 1."""
    groups: dict[str, list[list[Any]]] = defaultdict(list)
    for path, values in places.items():
        if width := list_width(values):
            rows = [row for row in values if isinstance(row, list) and len(row) == width]
            groups[spell_path(path)] += map(list, zip(*rows, strict=True))
        elif path and isinstance(path[-1], str):
            groups[spell_path(path[:-1])].append(values)
            if start := re.match(r"[^_]+_", path[-1]):
                groups[spell_path((*path[:-1], f"{start[0]}*"))].append(values)
    for name, columns in groups.items():
        if name and len(columns) >= _LEAST_CLASSES and len(set(map(len, columns))) == 1:
            table = np.array(list(map(numbers, columns)))
            if ((table >= 0) & (table <= 1)).all() and np.allclose(table.sum(axis=0), 1, atol=0.05):
                yield (
                    f"`{name}` looks like the probabilities of {len(columns)} classes: "
                    f"give them to `init` with --score {quote(name)}."
                )
