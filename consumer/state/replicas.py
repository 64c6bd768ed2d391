"""The replicas that are alive, and the settings that each of them holds."""

import msgspec

from consumer.config.spec import ModelSpec
from consumer.errors import DamagedRecordError
from consumer.kafka.messages import Partition
from consumer.state.in_force import InForce, settings_document, settings_id
from consumer.store.transaction import Transaction

KEY = "replicas"
_MOST_REMEMBERED = 1000


class Lease(msgspec.Struct):
    expires_at: int
    """By the wall clock, unless it is renewed."""
    holds: tuple[str, str] | None
    """The ids of its settings and of its reference file. None until it has been ready."""
    share: list[Partition] | None
    """What the consumer group gave it. None if it cannot read for this model."""
    notes: list[str] = []
    """Where it disagrees with what is in force, or with the group."""
    topic_ids: list[str] = []
    """Of the model's topics, in the cluster that it reads."""


class Replicas(msgspec.Struct):
    leases: dict[str, Lease] = {}
    """By the replica's name."""
    seen: list[str] = []
    """The ids of settings and references, in the order that they first appeared."""

    def alive(self, now: int) -> dict[str, Lease]:
        return {name: lease for name, lease in sorted(self.leases.items()) if lease.expires_at > now}

    def note_seen(self, *ids: str) -> None:
        self.seen = list(dict.fromkeys([*self.seen, *ids]))[-_MOST_REMEMBERED:]

    def is_newest(self, holds: tuple[str, str], stored: InForce, now: int) -> bool:
        """Of what live replicas hold, that which was first seen last is in force."""

        def newness(settings_id: str, reference_id: str) -> list[int]:
            ids = settings_id, stored.successor(reference_id)
            return sorted(
                (self.seen.index(i) if i in self.seen else len(self.seen) for i in ids), reverse=True
            )

        return all(newness(*holds) >= newness(*own.holds) for own in self.alive(now).values() if own.holds)


def held_ids(own: ModelSpec) -> tuple[str, str]:
    """What a replica that started from these files holds."""
    return settings_id(settings_document(own.settings)), own.reference.id


def read_replicas(transaction: Transaction) -> Replicas:
    """A damaged record counts as none: each replica then writes its lease, and the order it knows, again."""
    try:
        return transaction.load(KEY, Replicas) or Replicas()
    except DamagedRecordError:
        return Replicas()
