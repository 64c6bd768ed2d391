"""Which reference is in force, and changing it in the store and in its file together."""

from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from consumer.changes.switch import switch_reference
from consumer.changes.transition import Retained
from consumer.config.idle import stranded_contracts
from consumer.config.model import ModelSettings
from consumer.config.reference_file import load_reference, save_reference
from consumer.config.settings import Settings
from consumer.config.spec import ModelSpec
from consumer.errors import DriftgaugeError, InputError, UnavailableError
from consumer.kafka.connect import open_source
from consumer.state import in_force, monitoring_log
from consumer.store.interface import Store
from consumer.store.transaction import Transaction
from consumer.text import capitalised
from consumer.times import Instant
from driftgauge.monitoring_log.entries import author_or_login
from driftgauge.terminal.progress import note
from sketches.reference import Reference


class ReferenceChange(BaseModel):
    model: str
    reference_id: str
    text: str
    """As the log has it."""
    calibrated: bool
    notes: list[str] = []
    file: Path | None = Field(exclude=True)
    """Where it was saved."""

    def sentences(self) -> list[str]:
        return [f"{capitalised(self.text)}.", *self.notes]


class ReferenceSummary(BaseModel):
    id: str
    source: str
    sha256: str | None
    rows: int
    first_time: Instant | None
    last_time: Instant | None
    score: str | None
    probabilities: dict[str, str]
    prediction: str | None
    threshold: float | None
    calibrated: bool
    features: dict[str, dict[str, Any]]
    """Each one's kind and importance, and its counts by bin."""
    segments: dict[str, list[str]]
    left_out: dict[str, str]
    versions: dict[str, "ReferenceSummary"]
    """Those that have a reference of their own."""


def summarise(reference: Reference) -> ReferenceSummary:
    layout, origin = reference.layout, reference.origin
    counts = layout.coarsen(reference.baseline.counts)
    features = {}
    for position, feature in enumerate(layout.inputs):
        named = zip(feature.bins.coarse_names, counts[layout.coarse[position]].tolist(), strict=True)
        features[feature.name] = {
            "kind": feature.bins.kind,
            "importance": reference.importance.share(feature.name),
            "negligible": reference.importance.is_negligible(feature.name),
            "bins": [{"name": n, "rows": c} for n, c in named],
        }
    return ReferenceSummary(
        id=reference.id,
        **{key: getattr(origin, key) for key in ("source", "sha256", "rows", "first_time", "last_time")},
        **{
            key: getattr(reference, key)
            for key in ("score", "probabilities", "prediction", "threshold", "left_out")
        },
        calibrated=reference.calibration is not None,
        features=features,
        segments={segment.column: list(segment.values) for segment in layout.segments},
        versions={version: summarise(own) for version, own in reference.versions.items()},
    )


def put_in_force(
    store: Store | None,
    model: str,
    file: Path | None,
    reference: Reference | None,
    text: str,
    author: str | None,
    kind: monitoring_log.EntryKind = "reference",
    retained: Retained = None,
) -> ReferenceChange:
    """Tells the store, then the file, so that an emptied store does not bring the old reference back.

    Without a reference, it goes back to the previous one. A model that has never run has only its file.
    """
    has_run = store and (reference is None or in_force.reference_in_force(Transaction(store, model)))
    if store and has_run:
        by = author_or_login(author)
        spec, text = switch_reference(store, model, reference, retained, kind=kind, text=text, author=by)
        reference = spec.reference
    else:
        assert reference is not None
        text = f"{text}: {reference.id} is in force once `driftgauge run` starts"
    try:
        if file:
            save_reference(reference, file)
    except OSError as error:
        if not has_run:
            raise
        note(
            f"{file} cannot be written ({error.strerror}), so an emptied store would undo this: "
            "run `driftgauge export` where the files can be written"
        )
        file = None
    calibrated = reference.calibration is not None
    return ReferenceChange(
        model=model, reference_id=reference.id, text=text, calibrated=calibrated, file=file
    )


def go_back(settings: Settings, store: Store, model: str, author: str | None) -> ReferenceChange:
    """It is the way out of a mistake, so settings that have moved on since only earn a warning."""
    own, old = settings.models[model], None
    with suppress(DriftgaugeError):  # A damaged reference is a reason to go back.
        old = in_force.reference_in_force(Transaction(store, model))
    text, retained = "went back to the previous reference", _retained_if_reachable(settings, model)
    change = put_in_force(store, model, Path(own.reference), None, text, author, retained=retained)
    new = in_force.read_reference(Transaction(store, model), change.reference_id)
    change.notes += warnings_of_change(model, own, old, new)
    return change


def warnings_of_change(
    model: str, settings: ModelSettings, old: Reference | None, new: Reference
) -> Iterator[str]:
    try:
        ModelSpec(model, settings, new).without_idle_settings()
    except InputError as error:
        yield f"Warning: until the settings are mended, `driftgauge run` refuses them: {error}."
    for column in stranded_contracts(settings, old, new) if old else ():
        if settings.contracts[column].required:
            yield (
                f"Warning: contracts.{column} requires a column that this reference does not know, "
                "so every event without it breaks the contract."
            )


def latest_reference(store: Store | None, model: str, file: Path) -> Reference:
    """The file's, or what a command has since put in its place."""
    reference = load_reference(file)
    return in_force.successor_of(Transaction(store, model), reference) if store else reference


def _retained_if_reachable(settings: Settings, model: str) -> Retained:
    """Going back works without Kafka, but only with it can earlier counters be known to catch up."""
    topics = settings.models[model].topics
    with suppress(UnavailableError), closing(open_source(settings.kafka, topics, grouped=False)) as source:
        return source.extents(topics).or_raise() or None
    return None
