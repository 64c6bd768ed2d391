"""The record of what is in force: settings, reference and generation. Every replica follows it."""

import json
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import msgspec
from pydantic import ValidationError

from consumer.config.model import ModelSettings
from consumer.config.reference_file import shared
from consumer.config.settings import describe
from consumer.config.spec import ModelSpec, Retention
from consumer.errors import InputError, UnavailableError
from consumer.state.packing import pack, unpack
from consumer.store.transaction import Transaction
from sketches.layout import content_id
from sketches.reference import Reference

KEY = "plan"
REFERENCES = "reference/"
_SPECS = WeakValueDictionary[tuple[str, bytes | None], ModelSpec]()
"""Those in use, by model and revision, so that reports need no copy of what counting holds."""

SettingsDocument: TypeAlias = dict[str, Any]
"""Only the keys that the user set, so that a release with more keys can share a store with this one."""


class Generation(msgspec.Struct):
    """Everything that is derived from Kafka under one way of counting: checkpoints, counters and the join."""

    prefix: str
    """What its keys begin with."""
    settings: SettingsDocument
    reference_id: str
    """Like `settings`: the last that it was used with."""
    events_before: int = 0
    """The total that it took over."""
    left_at: int | None = None
    """When it stopped counting, by the wall clock."""
    is_foreign: bool = False
    """Its topic lacks most of the features, so its events are not this model's."""


class Seeding(msgspec.Struct):
    """A new generation is being made from an earlier one. Nothing is counted meanwhile."""

    source: str
    labels: str | None = None
    history: str | None = None
    """Prefixes, like `source`, of the generations that these come from."""
    earlier: str | None = None
    """The generation that read these topics before. It comes back if the source's were a mistake."""
    is_mistake: bool = False
    """The comparison has found that they were."""
    topic_ids: list[str] = []
    """Of topics that have kept their name. If there are any, the source itself goes on in them."""


class RetiredPart(msgspec.Struct):
    """A model version that had a reference of its own."""

    reference_id: str
    until: int
    """It joins labels up to this time, by the wall clock."""


class InForce(msgspec.Struct):
    settings: SettingsDocument
    reference_id: str
    since: int | None = None
    """When the generation in use got its settings."""
    generations: list[Generation] = []
    """The one that was in use last comes last."""
    seeding: Seeding | None = None
    no_room_at: int | None = None
    """When the store last had no room for the generation that `settings` need. The one in use goes on."""
    grace: list[tuple[int, Retention]] = []
    """What earlier settings kept, and until when that still holds."""
    earlier: list[str] = []
    """The references that `reference revert` goes back to."""
    replaced: dict[str, str] = {}
    """From each reference that a command replaced, to the one that took its place."""
    retired: dict[str, RetiredPart] = {}
    """By version."""
    file_reference_id: str | None = None
    """Only format 1 has this: what the reference file held when a replica last started."""

    def successor(self, reference_id: str) -> str:
        """What a replica whose file holds this reference stands for."""
        while reference_id in self.replaced:
            reference_id = self.replaced[reference_id]
        return reference_id


def read(transaction: Transaction) -> InForce | None:
    stored = transaction.decode(KEY, lambda record: msgspec.json.decode(record, type=InForce))
    if stored and stored.file_reference_id:  # The records of format 1 are a generation as they stand.
        stored.generations = [Generation("", stored.settings, stored.reference_id)]
        ancestors = {stored.file_reference_id, *stored.earlier} - {stored.reference_id}
        stored.replaced = dict.fromkeys(sorted(ancestors), stored.reference_id)
    return stored


def write(transaction: Transaction, stored: InForce) -> None:
    if stored.file_reference_id:
        transaction.store.upgrade(transaction.model)
    transaction.put(KEY, msgspec.json.encode(msgspec.structs.replace(stored, file_reference_id=None)))


def require(transaction: Transaction) -> InForce:
    if (stored := read(transaction)) is None:
        raise InputError(f"the store holds nothing for {transaction.model} yet: start `driftgauge run`")
    return stored


def spec_in_force(transaction: Transaction, known: ModelSpec | None = None) -> ModelSpec | None:
    """Returns `known` itself while that is still in force, which makes asking cheap."""
    if known and is_in_force(transaction, known):
        return known
    if not (revision := transaction.get(KEY)):
        return None
    return _SPECS.get((transaction.model, revision)) or require_spec(transaction)


def require_spec(transaction: Transaction) -> ModelSpec:
    """While a generation is being seeded this is the one before it, which can be read and not written."""
    stored = require(transaction)
    generation, grace = stored.generations[-1], tuple(retention for _, retention in stored.grace)
    settings = parse_settings(generation.settings)
    reference = read_reference(transaction, generation.reference_id)
    revision = None if stored.seeding else transaction.get(KEY)
    spec = ModelSpec(
        transaction.model, settings, reference, revision, generation.prefix, grace, was_checked=True
    )
    _SPECS.setdefault((spec.model, revision), spec)
    return spec


def is_in_force(transaction: Transaction, spec: ModelSpec) -> bool:
    return spec.revision is not None and transaction.get(KEY) == spec.revision


def reference_in_force(transaction: Transaction) -> Reference | None:
    """Whether or not it fits the stored settings, so that one that does not can be replaced."""
    stored = read(transaction)
    return read_reference(transaction, stored.reference_id) if stored else None


def successor_of(transaction: Transaction, reference: Reference) -> Reference:
    """What a replica that holds this one stands for."""
    stored = read(transaction)
    successor = stored.successor(reference.id) if stored else reference.id
    return reference if successor == reference.id else read_reference(transaction, successor)


def part_versions(transaction: Transaction) -> list[str]:
    """Those that have a reference of their own, or had one lately."""
    stored = read(transaction)
    return [*read_reference(transaction, stored.reference_id).versions, *stored.retired] if stored else []


def read_reference(transaction: Transaction, reference_id: str) -> Reference:
    reference = transaction.decode(REFERENCES + reference_id, _decode_reference, guard=False)
    if reference is None:
        raise UnavailableError("store", "the store changed while it was being read")
    return shared(reference, reference_id)


def _decode_reference(record: bytes) -> Reference:
    return Reference.from_document(json.loads(unpack(record, str)))


def write_reference(transaction: Transaction, reference: Reference) -> None:
    transaction.put(REFERENCES + reference.id, pack(json.dumps(reference.to_document())))


def settings_document(settings: ModelSettings) -> SettingsDocument:
    # The file's path differs between machines.
    return settings.model_dump(mode="json", exclude_unset=True) | {"reference": ""}


def parse_settings(document: SettingsDocument) -> ModelSettings:
    try:
        return ModelSettings.model_validate(document)
    except ValidationError as error:
        raise InputError(f"a newer driftgauge stored its settings, so upgrade: {describe(error)}") from None


def settings_id(document: SettingsDocument) -> str:
    return content_id(_with_defaults(document))[:8]


def differences(old: SettingsDocument, new: SettingsDocument) -> list[str]:
    """Each key that differs, as `thresholds.red: 0.25 to 0.3`."""

    def within(before: Any, after: Any, path: str) -> list[str]:
        if isinstance(before, dict) and isinstance(after, dict):
            keys = before | after
            return [line for key in keys for line in within(before.get(key), after.get(key), f"{path}.{key}")]
        if isinstance(before or after, dict) and None in (before, after):
            return [f"{path[1:]}: {'added' if before is None else 'removed'}"]
        if path == ".expect" and before != after:  # It may be long, and the log has a line for each event.
            added, removed = (sum(one not in b for one in a) for a, b in ((after, before), (before, after)))
            return [f"expect: {added} added, {removed} removed"]
        return [] if before == after else [f"{path[1:]}: {json.dumps(before)} to {json.dumps(after)}"]

    return within(_with_defaults(old), _with_defaults(new), "")


def all_differences(old: InForce | Generation, settings: SettingsDocument, reference_id: str) -> list[str]:
    """Those of the settings, and of the reference."""
    other = [f"reference: {old.reference_id} to {reference_id}"] if reference_id != old.reference_id else []
    return [*differences(old.settings, settings), *other]


def _with_defaults(document: SettingsDocument) -> SettingsDocument:
    """Keys that only a newer release knows stay as they are."""
    known = {key: value for key, value in document.items() if key in ModelSettings.model_fields}
    try:
        return document | ModelSettings.model_validate(known).model_dump(mode="json")
    except ValidationError:
        return document
