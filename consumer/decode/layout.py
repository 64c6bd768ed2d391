"""Where in a message each wanted column lies, by the settings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from consumer.config.columns import ColumnSpec, column_path, probability_paths
from consumer.config.events import EventSettings, Fields
from consumer.config.paths import OUTSIDE_BODY, PathStep, PathSteps, parse_path

Target: TypeAlias = ColumnSpec | PathSteps
"""What to pick from each message: a column, or the path of the timestamp or of a `where`."""

Places: TypeAlias = dict[Target, list[PathSteps]]
"""Where to look for each target. The first place that holds a value wins."""

_MOST_KEYS = 4
"""A path's spellings double with each key, so a longer one is taken as flat or nested, not as a mix."""


@dataclass(frozen=True)
class MessageLayout:
    fields: Fields
    columns: dict[ColumnSpec, PathSteps]
    """The last key of a path may be a column's name, and so hold dots."""
    timestamp: PathSteps | None
    where: dict[PathSteps, object]

    @classmethod
    def of(cls, events: EventSettings, wanted: Sequence[ColumnSpec]) -> "MessageLayout":
        fields = events.fields
        columns = {column: column_path(fields, column) for column in wanted}
        timestamp = parse_path(fields.timestamp) if fields.timestamp else None
        where: dict[PathSteps, object] = {parse_path(path): value for path, value in events.where.items()}
        return cls(fields, columns, timestamp, where)

    def path(self, target: Target) -> PathSteps:
        return self.columns[target] if isinstance(target, ColumnSpec) else target

    def places(self) -> Places:
        """The targets that lie in the message's body."""
        targets: list[Target] = [*self.where, *filter(None, [self.timestamp]), *self.columns]
        marks = [(mark,) for mark in OUTSIDE_BODY]
        return {target: self._spellings(target) for target in targets if self.path(target)[:1] not in marks}

    def _spellings(self, target: Target) -> list[PathSteps]:
        if isinstance(target, ColumnSpec) and target.role == "probabilities":
            return [own for path in probability_paths(self.fields, target) for own in spellings(path)]
        steps = self.path(target)
        feature = target.name if isinstance(target, ColumnSpec) and target.role == "feature" else None
        if feature is not None and feature not in self.fields.paths:
            return [holder + name for holder in spellings(steps[:-1]) for name in spellings(steps[-1:])]
        return spellings(steps)


def spellings(steps: PathSteps) -> list[PathSteps]:
    """Every place that a path can mean, flattest first: a dot may part two keys or belong to one."""
    keys: list[PathStep] = []
    for step in steps:
        keys += step.split(".") if isinstance(step, str) else [step]
    if sum(isinstance(key, str) for key in keys) > _MOST_KEYS:
        return list(dict.fromkeys([next(_joinings(steps)), steps, tuple(keys)]))
    return list(_joinings(tuple(keys)))


def _joinings(steps: PathSteps) -> Iterator[PathSteps]:
    if len(steps) < 2:
        yield steps
        return
    first, second, *rest = steps
    if isinstance(first, str) and isinstance(second, str):
        yield from _joinings((f"{first}.{second}", *rest))
    yield from ((first, *tail) for tail in _joinings(steps[1:]))
