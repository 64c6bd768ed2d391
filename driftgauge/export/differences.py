"""How one model's files differ from what is in force."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from consumer.config.model import ModelSettings
from consumer.config.parts import part_name
from consumer.state import in_force
from consumer.state.in_force import InForce, SettingsDocument
from consumer.state.replicas import read_replicas
from consumer.store.transaction import Transaction
from sketches.reference import Reference

KeyChange = tuple[tuple[str, ...], Any]


@dataclass(frozen=True)
class Deployed:
    transaction: Transaction
    stored: InForce

    def reference(self) -> Reference:
        return self.settled(in_force.read_reference(self.transaction, self.stored.reference_id))

    def has_had_reference(self, reference: Reference) -> bool:
        known = {*read_replicas(self.transaction).seen, *self.stored.earlier, *self.stored.replaced}
        return reference.id in known or self.settled(reference).id == self.reference().id

    def has_had_settings(self, settings: ModelSettings) -> bool:
        own = in_force.settings_id(in_force.settings_document(settings))
        return own in read_replicas(self.transaction).seen

    def differences(self, settings: ModelSettings) -> list[str]:
        """In words, from these settings to those in force."""
        return in_force.differences(in_force.settings_document(settings), self.stored.settings)

    def key_changes(self, settings: ModelSettings) -> list[KeyChange]:
        """What to set in these settings, to make them those in force."""
        wanted, own = in_force.parse_settings(self.stored.settings), settings.model_dump(mode="json")
        return list(_changes(own | {"reference": ""}, wanted.model_dump(mode="json"), self.stored.settings))

    def settled(self, whole: Reference) -> Reference:
        """A version's calibration is recorded with that version alone."""
        store, model = self.transaction.store, self.transaction.model
        versions = {
            version: in_force.successor_of(Transaction(store, part_name(model, version)), own)
            for version, own in whole.versions.items()
        }
        return replace(whole, versions=versions) if versions else whole  # A copy would be hashed anew.


def _changes(own: SettingsDocument, wanted: SettingsDocument, as_set: Any) -> Iterator[KeyChange]:
    """`as_set` is `wanted` without the defaults, which are written only where they have to be."""
    for key, value in wanted.items():
        short = as_set.get(key, value) if isinstance(as_set, dict) else value
        old = own.get(key)
        if isinstance(old, dict) and isinstance(value, dict) and old.keys() <= value.keys():
            yield from (((key, *path), inner) for path, inner in _changes(old, value, short))
        elif key not in own or old != value:
            yield (key,), short
