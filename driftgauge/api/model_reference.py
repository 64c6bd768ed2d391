"""A reference in the caller's hands."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from consumer.config import reference_file
from driftgauge.reference.lifecycle import summarise
from driftgauge.reference.performance import reading_of_outputs
from driftgauge.reference.tables import stored_reference_tables
from driftgauge.terminal.reports import as_text, plain
from sketches.reference import Reference


@dataclass(frozen=True, repr=False)
class ModelReference:
    built: Reference
    notes: Sequence[str] = ()
    """What `init` would have said of it."""

    def save(self, path: Path | str) -> None:
        """As the file that the settings' `reference` names."""
        reference_file.save_reference(self.built, Path(path))

    def to_dict(self) -> dict[str, Any]:
        """What `reference show` prints with --json."""
        return summarise(self.built).model_dump(mode="json")

    def __repr__(self) -> str:
        notes = (note for note in self.notes if note != reading_of_outputs(self.built))  # The tables have it.
        return as_text(stored_reference_tables(self.built), *map(plain, notes))


def load_reference(path: PathLike[str] | str) -> ModelReference:
    return ModelReference(reference_file.load_reference(Path(path)))
