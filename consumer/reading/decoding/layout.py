"""Where in a message each wanted column lies, by the settings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from consumer.errors import InputError
from consumer.reading.rows import Wanted
from consumer.settings.events import EventSettings, Fields
from consumer.settings.paths import OUTSIDE_BODY, Step, Steps, parse_path

Target: TypeAlias = Wanted | Steps
"""What to pick from each message: a column, or the path of the timestamp or of a `where`."""

Places: TypeAlias = dict[Target, list[Steps]]
"""Where to look for each target. The first place that holds a value wins."""

_MOST_KEYS = 4
"""A path's spellings double with each key, so a longer one is taken as flat or nested, not as a mix."""


@dataclass(frozen=True)
class Layout:
    fields: Fields
    columns: dict[Wanted, Steps]
    """The last key of a path may be a column's name, and so hold dots."""
    timestamp: Steps | None
    where: dict[Steps, object]

    @classmethod
    def of(cls, events: EventSettings, wanted: Sequence[Wanted]) -> "Layout":
        fields = events.fields
        return cls(
            fields,
            {column: _place(fields, column) for column in wanted},
            parse_path(fields.timestamp) if fields.timestamp else None,
            {parse_path(path): value for path, value in events.where.items()},
        )

    def path(self, target: Target) -> Steps:
        return self.columns[target] if isinstance(target, Wanted) else target

    def places(self) -> Places:
        """The targets that lie in the message's body."""
        targets: list[Target] = [*self.where, *filter(None, [self.timestamp]), *self.columns]
        return {
            target: self._spellings(target)
            for target in targets
            if not any(self.path(target)[:1] == (mark,) for mark in OUTSIDE_BODY)
        }

    def _spellings(self, target: Target) -> list[Steps]:
        steps = self.path(target)
        if isinstance(target, Wanted) and target.role == "feature" and target.name not in self.fields.paths:
            return [holder + name for holder in spellings(steps[:-1]) for name in spellings(steps[-1:])]
        return spellings(steps)


def _place(fields: Fields, column: Wanted) -> Steps:
    if column.role != "feature":
        path = getattr(fields, column.role)
        return parse_path(path) if path else (column.name,)
    if column.name in fields.paths:
        return parse_path(fields.paths[column.name])
    holder = parse_path(fields.features) if fields.features else ()
    if not fields.columns:
        return (*holder, column.name)
    if column.name not in fields.columns:
        raise InputError(f"The feature {column.name!r} is in neither fields.columns nor fields.paths.")
    return (*holder, fields.columns.index(column.name))


def spellings(steps: Steps) -> list[Steps]:
    """Every place that a path can mean, flattest first: a dot may part two keys or belong to one."""
    keys: list[Step] = []
    for step in steps:
        keys += step.split(".") if isinstance(step, str) else [step]
    if sum(isinstance(key, str) for key in keys) > _MOST_KEYS:
        return list(dict.fromkeys([next(_joinings(steps)), steps, tuple(keys)]))
    return list(_joinings(tuple(keys)))


def _joinings(steps: Steps) -> Iterator[Steps]:
    if len(steps) < 2:
        yield steps
        return
    first, second, *rest = steps
    if isinstance(first, str) and isinstance(second, str):
        yield from _joinings((f"{first}.{second}", *rest))
    yield from ((first, *tail) for tail in _joinings(steps[1:]))
