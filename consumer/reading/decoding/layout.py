"""Where in a message each wanted column lies, by the settings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from consumer.errors import InputError
from consumer.reading.rows import Wanted
from consumer.settings.events import EventSettings, Fields
from consumer.settings.paths import Steps, parse_path

_MOST_DOTS = 5


@dataclass(frozen=True)
class Layout:
    columns: dict[Wanted, Steps]
    """The last key of a path may be a column's name, and so hold dots."""
    timestamp: Steps | None
    where: dict[Steps, object]

    @classmethod
    def of(cls, events: EventSettings, wanted: Sequence[Wanted]) -> "Layout":
        fields = events.fields
        return cls(
            {column: _place(fields, column) for column in wanted},
            parse_path(fields.timestamp) if fields.timestamp else None,
            {parse_path(path): value for path, value in events.where.items()},
        )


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
    keys: list[object] = []
    for step in steps:
        keys += step.split(".") if isinstance(step, str) else [step]
    if sum(isinstance(key, str) for key in keys) > _MOST_DOTS + 1:
        return list(dict.fromkeys([steps, tuple(keys)]))  # type: ignore[list-item]
    return list(_joinings(tuple(keys)))  # type: ignore[arg-type]


def _joinings(steps: Steps) -> Iterator[Steps]:
    if len(steps) < 2:
        yield steps
        return
    first, second, *rest = steps
    if isinstance(first, str) and isinstance(second, str):
        yield from _joinings((f"{first}.{second}", *rest))
    yield from ((first, *tail) for tail in _joinings(steps[1:]))
