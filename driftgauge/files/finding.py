"""Which of a file's columns holds what. A file's column and an event's path are two things."""

from collections.abc import Collection, Mapping, Sequence
from typing import Self

from consumer.config.columns import ColumnSpec, input_columns, probability_paths
from consumer.config.events import EventSettings, Fields
from consumer.config.model import ModelSettings
from consumer.config.paths import Selector, parse_path, spell_path
from consumer.errors import InputError
from driftgauge.files.cells import as_categories
from driftgauge.files.dataset import Dataset
from driftgauge.files.source import quoted
from driftgauge.options import ROLES
from sketches.columns import category
from sketches.reference import Reference

NOT_FEATURES = {
    "timestamp": "the time",
    "label": "the label",
    "id": "the id",
    "challenger": "the challenger's score",
    "holdout": "marks the holdout",
    "weight": "the sample weight",
    "version": "the model version",
}
"""By role, the reason that a reference gives for leaving its column out. So it knows that column's name."""
_PLAINLY_THE_TIME = ("timestamp", "ts", "event_time")


def earlier_names(reference: Reference) -> dict[str, list[str]]:
    """What the files behind a reference called each role, the latest first."""
    left_out = reference.left_out
    names = {role: [n for n in left_out if left_out[n] == reason] for role, reason in NOT_FEATURES.items()}
    names |= {column.role: [column.name] for column in input_columns(reference) if not column.is_one_of_many}
    return {role: own for role, own in names.items() if own}


def spellings(*paths: str | None) -> list[str]:
    """What a file may call the value at each path: all of it with dots, then ever less of its start."""
    return [name for path in paths if path for name in _spellings(path)]


def _spellings(path: str) -> list[str]:
    try:
        steps = [step for step in parse_path(path) if not isinstance(step, Selector)]
    except ValueError:  # An option gave a column's own name.
        return [path]
    starts = [i for i, step in enumerate(steps) if isinstance(step, str)]
    return [*(".".join(map(str, steps[i:])) for i in starts), path]


def _feature_places(fields: Fields, name: str) -> list[str]:
    place = str(fields.columns.index(name)) if name in fields.columns else name
    inside = [f"{holder}.{place}" for holder in spellings(fields.features)]
    return spellings(fields.paths.get(name))[:1] or inside


class FileColumns:
    """A column goes by its whole path, else by the name that the reference knows, else by its path's end.

    A name that the reference knows for one thing is never taken for another.
    """

    def __init__(
        self,
        data: Dataset,
        events: EventSettings,
        columns: Sequence[ColumnSpec] = (),
        earlier: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self._data, self._events, fields = data, events, events.fields
        self._features = {c.name: self._feature(c) for c in columns if c.is_one_of_many}
        self._earlier = {c.role: [c.name] for c in columns if not c.is_one_of_many} | dict(earlier or {})
        self._doubts: dict[str, str] = {}
        self.roles: dict[str, str | None] = dict.fromkeys(ROLES)
        """Each role's column. A caller that knows better may overrule one."""
        whole = {role: self._find(spellings(getattr(fields, role))[:1]) for role in ROLES}
        known = {role: self._find(self._earlier.get(role, ())) for role in ROLES}
        for role in sorted(ROLES, key=lambda role: whole[role] is not None):
            is_free = whole[role] and not self._rival(role, whole[role])
            self.roles[role] = whole[role] if is_free else known[role]
        ends = {role: self._find(spellings(getattr(fields, role))) for role in ROLES if not self.roles[role]}
        for role, name in ends.items():
            twin = next((other for other in ends if other != role and ends[other] == name), None)
            if name and (rival := self._rival(role, name) or (twin and f"the {twin}")):
                self._doubts[role] = f"{quoted(name)} may as well be {rival}"
            else:
                self.roles[role] = name

    @classmethod
    def of(cls, data: Dataset, settings: ModelSettings, reference: Reference | None) -> Self:
        """Also finds the label that the settings expect on a topic of its own."""
        on_topic = settings.labels.fields.label if settings.labels else None
        events = settings.with_fields(label=settings.fields.label or on_topic)
        columns = [c for c in input_columns(reference) if c.name not in settings.ignore] if reference else []
        found = cls(data, events, columns, earlier_names(reference) if reference else None)
        found.roles["label"] = found.roles["label"] or found._spare(spellings(on_topic))
        if reference and settings.fields.timestamp and "timestamp" not in found._earlier:
            taken = {name.casefold() for name in reference.layout.names}
            unnamed = [name for name in _PLAINLY_THE_TIME if name not in taken]
            found.roles["timestamp"] = found.roles["timestamp"] or found._spare(unnamed)
        return found

    def find(self, column: ColumnSpec) -> str | None:
        if column.is_one_of_many:
            return self._feature(column)
        has_path = getattr(self._events.fields, column.role)
        own = column.name if has_path else column.name.removeprefix("@")
        return self.roles[column.role] or self._data.find(own) or self.role(column.role)

    def require(self, column: ColumnSpec) -> str:
        if column.is_one_of_many:
            return self.find(column) or self._data.require(
                column.name, purpose="for that feature of the reference"
            )
        return self.find(column) or self.require_role(column.role)

    def role(self, role: str) -> str | None:
        """Tells the user if a column is passed over because it is ambiguous."""
        if not self.roles[role] and role in self._doubts:
            self._data.note(f"no column is read as the {role}: {self._doubt(role)}")
        return self.roles[role]

    def require_role(self, role: str) -> str:
        if found := self.roles[role]:
            return found
        word = "time" if role == "timestamp" else role
        if role in self._doubts:
            raise InputError(f"{self._data.name}: which column is the {word}? {self._doubt(role)}")
        whole, *shorter = spellings(getattr(self._events.fields, role)) or self._earlier.get(role) or [role]
        earlier = [name for name in self._earlier.get(role, ()) if name != whole]
        also = f" or {quoted(earlier[0])}" if earlier else ""
        return self._data.require(whole, *shorter, *earlier[:1], purpose=f"{also} for the {word}".strip())

    def where(self) -> dict[str, str]:
        """The value that each column must hold. A file without that column is the model's alone."""
        wanted = {}
        for path, value in self._events.where.items():
            name = self._find(spellings(path))
            is_taken = name and name != spellings(path)[0] and not self._spare([name])
            if name and (not is_taken or self._holds(name, category(value))):
                wanted[name] = category(value)
        return wanted

    def _holds(self, name: str, value: str) -> bool:
        return bool(as_categories(self._data.sample.columns[name]).holds(value).any())

    def _find(self, names: Collection[str]) -> str | None:
        return self._data.find(*names) if names else None

    def _spare(self, names: Sequence[str]) -> str | None:
        found = self._find(names)
        return None if found in (*self._features.values(), *self.roles.values()) else found

    def _feature(self, column: ColumnSpec) -> str | None:
        if column.of_class:
            paths = map(spell_path, probability_paths(self._events.fields, column))
            return self._data.find(*(spellings(path)[0] for path in paths), column.name)
        find = self._data.find_list if column.kind == "embedding" else self._data.find
        places = *_feature_places(self._events.fields, column.name), column.name
        if not (found := find(*places)):
            self._data.refuse_shared(*places)
        return found

    def _rival(self, role: str, name: str | None) -> str | None:
        """What else the column holds, unless the settings say that the two are one."""
        fields = self._events.fields
        whole = spellings(getattr(fields, role))[0]
        for other, column in self.roles.items():
            if column == name and other != role and whole not in spellings(getattr(fields, other))[:1]:
                return f"the {other}"
        for feature, column in self._features.items():
            is_same = whole in (_feature_places(fields, feature) or [feature])
            if column == name and not (is_same or feature.casefold().endswith(role)):
                return "the feature of that name"
        return None

    def _doubt(self, role: str) -> str:
        whole = spellings(getattr(self._events.fields, role))[0]
        remedy = (
            "give the file the events' own shape" if self._data.find(whole) else f"call it {quoted(whole)}"
        )
        return f"{self._doubts[role]}; {remedy}"
