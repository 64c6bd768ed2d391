"""A model's settings and reference together: all that counting and evaluating need to know."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from consumer.errors import InputError
from consumer.reading.references import load_reference
from consumer.reading.rows import Role, Wanted
from consumer.settings.model import ModelSettings
from sketches.layout import Layout, content_id
from sketches.reference import Reference

VERSION_COLUMN = "@version"


@dataclass(frozen=True, eq=False)
class Plan:
    model: str
    settings: ModelSettings
    reference: Reference
    """As it was built. `watched` is the part of it that the settings ask for."""
    revision: bytes | None = None
    """The store's record of this plan, if it was read from there."""

    @classmethod
    def from_file(cls, model: str, settings: ModelSettings) -> Self:
        return cls(model, settings, load_reference(Path(settings.reference)))

    def __post_init__(self) -> None:
        _ = self.watched  # Settings that do not fit the reference are refused before any work starts.

    @cached_property
    def watched(self) -> Reference:
        try:
            return self.reference.select(self.settings.ignore, self.settings.segments, self.settings.joint)
        except ValueError as error:
            raise InputError(f"the settings of {self.model} do not fit its reference: {error}") from None

    @property
    def layout(self) -> Layout:
        return self.watched.layout

    @cached_property
    def counters_id(self) -> str:
        """Counters made under different ids never mix."""
        return content_id([self.layout.id, int(self.bucket)])

    @property
    def bucket(self) -> int:
        return self.settings.bucket

    @property
    def lateness(self) -> int:
        return self.bucket if self.settings.lateness is None else self.settings.lateness

    @cached_property
    def windows(self) -> dict[str, int]:
        """Each window's length in buckets, by name, shortest first."""
        return {str(window): window // self.bucket for window in sorted(self.settings.windows)}

    @cached_property
    def buckets_at_once(self) -> int:
        """How many sketches to hold side by side: enough to share numpy's overhead, and a few megabytes."""
        width = self.layout.fine.size + len(self.layout.slices) * self.layout.coarse.size
        return max(1, min(256, 300_000 // width))

    @cached_property
    def outputs(self) -> dict[str, Role]:
        """The watched columns that the model writes."""
        roles: dict[str | None, Role] = {
            self.reference.prediction: "prediction",
            self.reference.score: "score",
        }
        return {name: roles[name] for name in self.layout.names if name in roles}

    @cached_property
    def wanted(self) -> list[Wanted]:
        """The columns that drift needs from each prediction."""
        wanted = [
            Wanted(f.name, f.bins.kind, self.outputs.get(f.name, "feature")) for f in self.layout.inputs
        ]
        if self.settings.fields.version:
            wanted.append(Wanted(VERSION_COLUMN, "categorical", "version"))
        return wanted

    def version_segment(self, version: str) -> str:
        return f"{self.settings.fields.version}={version}"
