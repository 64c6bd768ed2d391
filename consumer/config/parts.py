"""A model version with a reference of its own runs as a *part* of its model, named `MODEL@VERSION`.

A part is a whole pipeline, with its own counters, generations, join and alerts. The model itself goes on
accounting for every message and label, and watches the volume, but judges none of its parts' events.
"""

from collections.abc import Collection, Iterable, Sequence
from shlex import quote

from consumer.config.model import ModelSettings
from consumer.config.volume import VolumeSettings
from consumer.text import listed
from sketches.reference import Reference

MOST_PARTS = 8
_MARK = "@"
"""No model's name holds it."""


def part_name(model: str, version: str | None) -> str:
    return model if version is None else f"{model}{_MARK}{version}"


def split_name(name: str) -> tuple[str, str | None]:
    """The model and, for a part, its version."""
    model, mark, version = name.partition(_MARK)
    return model, version if mark else None


def of_version(version: str | None, text: str) -> str:
    """A part's sentence stands among its model's, so it names the version."""
    return text if version is None else f"version {version}: {text}"


def without_reference(versions: Sequence[str]) -> str:
    """Says that the model's reference judges these, and how to mend that."""
    command = f"`driftgauge reference build DATA --for-version {'V' if versions[1:] else quote(versions[0])}`"
    if versions[1:]:
        names = listed(versions)
        return f"Versions {names} have no reference of their own: if one is a new model, run {command}."
    return f"Version {versions[0]} has no reference of its own: if it is a new model, run {command}."


def part_settings(settings: ModelSettings, reference: Reference) -> ModelSettings:
    """The model's, without what the version's reference lacks, and without the duties of the whole."""
    layout = reference.layout
    named = {*settings.ignore, *settings.key_features, *settings.importance, *settings.thresholds.features}
    own = without_features(settings, named - set(layout.names))
    sliced = {segment.column for segment in layout.segments}
    changes = {
        "segments": [name for name in settings.segments if name in sliced],
        "joint": bool(settings.joint and layout.joint and not set(own.ignore) & set(layout.joint.columns)),
        "volume": VolumeSettings.model_validate("off"),
        "dead_letter_topic": None,
    }
    return own.model_copy(update=changes)


def own_settings(settings: ModelSettings, reference: Reference) -> ModelSettings:
    """The settings may name features that only a version has."""
    theirs = {name for own in reference.versions.values() for name in own.layout.names}
    own = without_features(settings, theirs - set(reference.layout.names))
    return with_own_contracts(own, reference, reference.versions.values())


def with_own_contracts(
    settings: ModelSettings, reference: Reference, others: Iterable[Reference]
) -> ModelSettings:
    """Without those on the features that only other versions of the model have."""
    theirs = {name for other in others for name in other.layout.names} - set(reference.layout.names)
    kept = {column: terms for column, terms in settings.contracts.items() if column not in theirs}
    return settings.model_copy(update={"contracts": kept})


def without_features(settings: ModelSettings, names: Collection[str]) -> ModelSettings:
    if not names:
        return settings
    limits = {name: own for name, own in settings.thresholds.features.items() if name not in names}
    changes = {
        "ignore": [name for name in settings.ignore if name not in names],
        "key_features": [name for name in settings.key_features if name not in names],
        "importance": {name: share for name, share in settings.importance.items() if name not in names},
        "thresholds": settings.thresholds.model_copy(update={"features": limits}),
    }
    return settings.model_copy(update=changes)
