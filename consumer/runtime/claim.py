"""This replica's own settings for one model, and its lease on them.

Settings are in force only while a live replica that was ready holds them, and of those the ones that were
first seen last. So an old pod that restarts changes nothing, and removing a bad pod is a rollback.
"""

import time
from collections.abc import Collection, Mapping
from contextlib import suppress

from msgspec import structs

from consumer.changes import room, switch
from consumer.config.spec import ModelSpec
from consumer.errors import DriftgaugeError, InputError
from consumer.kafka.messages import Extent, Partition
from consumer.runtime.logs import log, log_entries
from consumer.state import in_force, replicas
from consumer.state.in_force import InForce
from consumer.state.monitoring_log import LogEntry
from consumer.state.replicas import Lease, Replicas, held_ids, read_replicas
from consumer.store.interface import Store
from consumer.store.transaction import Transaction, transact
from consumer.text import listed
from consumer.times import MINUTE, wall_clock

_RENEWALS_IN_LEASE = 3
_LONGEST_LEASE = MINUTE
_UNCLAIMED_SECONDS = 3.0
"""Longer than a rebalance, or than a replica takes to write down its new share."""


class Claim:
    def __init__(self, store: Store, model: str, name: str, length: int) -> None:
        self._store, self._model, self._name, self._length = store, model, name, length
        self._lease: Lease | None = None
        self._replicas = Replicas()
        self._fits = False
        """Whether the own settings fit the reference that the own file stands for."""
        self._in_force: tuple[str, str] = "", ""
        self._notes: list[str] = []
        """Empty while the own settings are in force."""
        self._remarks: list[str] = []
        self._holds: tuple[str, str] | None = None
        self._own: ModelSpec | None = None
        self._patient_until = self._asked_at = self._holds_since = 0
        self._started_at = wall_clock()
        self._first_expiry: dict[str, int] = {}
        self._unclaimed_since: dict[Partition, float] = {}

    @property
    def obstacle(self) -> str | None:
        """Why the own settings cannot come into force. A rollout should stop at such a replica."""
        return "; ".join(self._lease.notes) if self._lease and self._notes and not self._holds else None

    def compare(self, transaction: Transaction, own: ModelSpec | None, stored: InForce) -> None:
        """Call it whenever either has changed."""
        self._own, self._fits, self._notes, self._remarks = own, False, [], []
        self._in_force = in_force.settings_id(stored.settings), stored.reference_id
        if own is None:
            return
        try:
            wanted, self._fits = switch.resolved(transaction, stored, own), True
        except InputError as error:
            self._holds, self._notes = None, [f"its reference file has been replaced, and {error}"]
            return
        settings = in_force.settings_document(wanted.settings)
        differences = in_force.all_differences(stored, settings, wanted.reference.id)
        self._notes = [f"its own settings are not in force ({listed(differences)})"] if differences else []

    def note(self, *texts: str) -> None:
        self._remarks = list(texts)

    def see(self, transaction: Transaction) -> None:
        seen, self._replicas = self._replicas.seen, read_replicas(transaction)
        self._replicas.seen = self._replicas.seen or seen  # The order outlives an emptied store.

    def renew(
        self, stored: InForce, extents: Mapping[Partition, Extent], share: Collection[Partition] | None
    ) -> bool:
        """Keep the lease. True if the own settings, being the newest, are on their way into force."""
        now, own, no_room = wall_clock(), self._own, room.lack_of_room(stored)
        differing = [no_room] if no_room and self._holds else self._notes
        notes = [*differing, *self._remarks, *self._strangers()]
        if own and self._fits and not self._holds:
            if any(partition.topic == own.settings.topic for partition in extents):
                self._holds, self._holds_since = held_ids(own), now
            elif self._notes:
                notes.append(f"it cannot read the topic {own.settings.topic}")
        # Rounds grow long under a backlog, and a replica that is only busy must not be taken for dead.
        length = max(self._length, min(_RENEWALS_IN_LEASE * (now - (self._asked_at or now)), _LONGEST_LEASE))
        self._asked_at = now
        topic_ids = sorted({extent.topic_id for extent in extents.values()})
        lease = Lease(now + length, self._holds, None if share is None else sorted(share), notes, topic_ids)
        last = self._lease
        if last and last.expires_at <= now:  # What kept this replica away may have kept the others away.
            self._patient_until = now + self._length
        if self._is_due(lease):
            self._replicas = transact(self._store, self._model, lambda t: self._write(t, lease))
            self._lease = lease
            for note in notes:
                if not last or note not in last.notes:
                    log.warning("this replica: %s", note, extra={"model": self._model})
        # A store of an earlier format is upgraded even where nothing differs.
        is_news = bool(self._notes or stored.file_reference_id) and now >= self._patient_until
        if not (is_news and self._is_newest(self._replicas, stored)):
            return self._try_again(stored, extents)
        log_entries(self._model, transact(self._store, self._model, lambda t: self._deploy(t, extents)))
        return True

    def release(self) -> None:
        """Without this, as after a crash, the others wait for the lease to run out."""
        with suppress(DriftgaugeError):
            if self._lease:
                transact(self._store, self._model, lambda transaction: self._write(transaction, None))

    def has_lost_or_won(self) -> bool:
        """False while other settings are in force only for a replica that may be dead."""
        others = {name: own for name, own in self._replicas.alive(wall_clock()).items() if name != self._name}
        renewed = [
            own.expires_at != self._first_expiry.setdefault(name, own.expires_at)
            for name, own in others.items()
        ]
        return not (self._notes and self._holds) or (bool(renewed) and all(renewed))

    def is_first(self, topic_ids: Collection[str] = ()) -> bool:
        """For work that one replica does. Those that see these topics, and hold what is in force, lead."""
        leases = self._replicas.alive(wall_clock())

        def rank(name: str) -> tuple[int, bool, int]:
            return (
                len({*topic_ids} - {*leases[name].topic_ids}),
                not leases[name].holds,
                len(leases[name].notes),
            )

        return min(leases, key=rank, default=self._name) == self._name

    def is_seen(self, topic_id: str) -> bool:
        """Whether a live replica reads the cluster that holds this topic."""
        return any(topic_id in lease.topic_ids for lease in self._replicas.alive(wall_clock()).values())

    def partitions(self, existing: Collection[Partition], share: Collection[Partition]) -> set[Partition]:
        """The own share, and a part of what no replica of this store reads.

        The group may hold a stranger with a store of its own, or a replica that does not know this model.
        """
        leases = self._replicas.alive(wall_clock())
        readers = [name for name, lease in leases.items() if lease.share is not None]
        claimed = {*share, *(p for name in readers if name != self._name for p in leases[name].share or ())}
        now = time.monotonic()
        self._unclaimed_since = {
            p: self._unclaimed_since.get(p, now) for p in sorted(existing) if p not in claimed
        }
        unclaimed = [p for p, since in self._unclaimed_since.items() if now - since >= _UNCLAIMED_SECONDS]
        own = unclaimed[readers.index(self._name) :: len(readers)] if self._name in readers else []
        return {*share, *own}

    def _try_again(self, stored: InForce, extents: Mapping[Partition, Extent]) -> bool:
        """The own settings, if the store had no room for them a while ago, or before this replica started."""
        at, long_ago = stored.no_room_at, max(self._started_at, wall_clock() - room.RETRY_AFTER)
        if at is None or at >= long_ago or stored.seeding or self._notes or not self._holds:
            return False
        transact(self._store, self._model, lambda transaction: switch.try_again(transaction, at, extents))
        return True

    def _is_due(self, lease: Lease) -> bool:
        stored = self._replicas.leases.get(self._name)
        if stored is None or structs.replace(lease, expires_at=stored.expires_at) != stored:
            return True
        return abs(lease.expires_at - stored.expires_at) > self._length // _RENEWALS_IN_LEASE

    def _strangers(self) -> list[str]:
        """No rebalance lasts so long."""
        long_ago = time.monotonic() - self._length / 1000 - _UNCLAIMED_SECONDS
        names = [f"{p.topic}/{p.number}" for p, since in self._unclaimed_since.items() if since < long_ago]
        text = (
            f"the consumer group gives {listed(names)} to a member that does not count this model into this "
            "store, so they are read here too; a copy with another store needs another kafka.group_id"
        )
        return [text] if names else []

    def _write(self, transaction: Transaction, lease: Lease | None) -> Replicas:
        found = read_replicas(transaction)
        found.leases = {name: own for name, own in found.alive(wall_clock()).items() if name != self._name}
        found.note_seen(*self._replicas.seen, *self._in_force)
        if lease:
            found.leases[self._name] = lease
            found.note_seen(*lease.holds or ())
        transaction.save(replicas.KEY, found)
        return found

    def _is_newest(self, found: Replicas, stored: InForce) -> bool:
        return self._holds is not None and found.is_newest(self._holds, stored, wall_clock())

    def _deploy(self, transaction: Transaction, extents: Mapping[Partition, Extent]) -> list[LogEntry]:
        stored = in_force.read(transaction)
        if not (stored and self._own and self._is_newest(read_replicas(transaction), stored)):
            return []
        # A rollout that this replica has outlived never finished, so nothing of it is to stay.
        spec = switch.resolved(transaction, stored, self._own)
        return switch.deploy(transaction, spec, extents, mistaken_since=self._holds_since)
