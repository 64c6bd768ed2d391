"""Which reference is in force, and changing it in the store and in its file together."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from consumer.config.reference_file import save_reference
from consumer.config.settings import Settings
from consumer.state import in_force, monitoring_log
from consumer.store.interface import Store
from consumer.store.transaction import Transaction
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


class ReferenceSummary(BaseModel):
    id: str
    source: str
    sha256: str | None
    rows: int
    first_time: Instant | None
    last_time: Instant | None
    score: str | None
    prediction: str | None
    threshold: float | None
    calibrated: bool
    features: dict[str, dict[str, Any]]
    """Each one's kind, and its counts by bin."""
    segments: dict[str, list[str]]
    left_out: dict[str, str]


def summarise(reference: Reference) -> ReferenceSummary:
    layout, origin = reference.layout, reference.origin
    counts = layout.coarsen(reference.baseline.counts)
    features = {}
    for position, feature in enumerate(layout.inputs):
        named = zip(feature.bins.coarse_names, counts[layout.coarse[position]].tolist(), strict=True)
        features[feature.name] = {
            "kind": feature.bins.kind,
            "bins": [{"name": n, "rows": c} for n, c in named],
        }
    return ReferenceSummary(
        id=reference.id,
        **{key: getattr(origin, key) for key in ("source", "sha256", "rows", "first_time", "last_time")},
        **{key: getattr(reference, key) for key in ("score", "prediction", "threshold", "left_out")},
        calibrated=reference.calibration is not None,
        features=features,
        segments={segment.column: list(segment.values) for segment in layout.segments},
    )


def put_in_force(
    settings: Settings, store: Store | None, model: str, reference: Reference, text: str, author: str | None
) -> ReferenceChange:
    """A model that has never run has only its file; the log begins when it starts."""
    if store is None or in_force.spec_in_force(Transaction(store, model)) is None:
        save_reference(reference, Path(settings.models[model].reference))
        return _change(model, reference, f"{text}: {reference.id} is in force once `driftgauge run` starts")
    in_force.switch_reference(
        store, model, reference, kind="reference", text=text, author=author_or_login(author)
    )
    return _after_switch(settings, store, model, reference)


def revert(settings: Settings, store: Store, model: str, author: str | None) -> ReferenceChange:
    return _after_switch(
        settings, store, model, in_force.revert_reference(store, model, author_or_login(author)).reference
    )


def _after_switch(settings: Settings, store: Store, model: str, reference: Reference) -> ReferenceChange:
    """The file follows the store, so that an emptied store does not bring the old reference back."""
    path = Path(settings.models[model].reference)
    try:
        save_reference(reference, path)
    except OSError as error:
        note(
            f"{path} cannot be written ({error.strerror}), so an emptied store would undo this: "
            "save the reference with `driftgauge reference show --save FILE`"
        )
    latest = [
        entry for entry in monitoring_log.entries(Transaction(store, model), -50) if entry.kind == "reference"
    ]
    return _change(model, reference, latest[-1].text if latest else f"{reference.id} is in force")


def _change(model: str, reference: Reference, text: str) -> ReferenceChange:
    return ReferenceChange(
        model=model, reference_id=reference.id, text=text, calibrated=reference.calibration is not None
    )
