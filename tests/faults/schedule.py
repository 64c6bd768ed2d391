"""Which faults a run has, and in what order."""

from typing import NamedTuple

ANYWHERE = {
    "kill_replica": 30,
    "add_replica": 12,
    "remove_replica": 14,
    "freeze_replica": 12,
    "kill_redis": 8,
    "stall_redis": 6,
    "fill_redis": 6,
    "fail_redis_over": 9,
    "restart_kafka": 2,
    "add_partition": 2,
}
"""Like the next two: each kind, with its weight."""
ON_A_CLUSTER = {"kill_leader": 5, "roll_brokers": 1, "freeze_broker": 4}
DEPLOYS = {
    "keep_counters": 2,
    "copy_counters": 2,
    "restart_old_pod": 2,
    "kill_seeder": 3,
    "lose_deploy": 2,
    "revert segments": 2,
    "revert bucket": 2,
    "revert ignore": 2,
    "revert history": 1,
    "remove_pod where": 3,
    "kill_pod where": 3,
    "remove_pod topic": 1,
    "kill_pod topic": 1,
    "remove_pod format": 1,
}
_DURING_DEPLOYS = "kill_replica", "freeze_replica", "kill_redis", "stall_redis", "fail_redis_over"
_LOADS = {"kill_leader": 2, "roll_brokers": 3, "restart_old_pod": 2, "lose_deploy": 2, "revert": 2}


class Fault(NamedTuple):
    kind: str
    during: str | None = None
    """For a deploy: a second fault, in the middle of it."""

    def __str__(self):
        return f"{self.kind} with {self.during}" if self.during else self.kind

    @property
    def is_deploy(self):
        return self.kind in DEPLOYS

    @property
    def needs_cluster(self):
        return self.kind in ON_A_CLUSTER or self.during in ON_A_CLUSTER

    @property
    def loads(self):
        """How many portions of the events it sends."""
        return _LOADS.get(self.kind.split()[0], 1)


def schedule(random, count, *, cluster, deploys):
    """Half the deploys meet a second fault. The store is emptied early, as that hides earlier damage."""
    weights = ANYWHERE | (ON_A_CLUSTER if cluster else {}) | (DEPLOYS if deploys else {})
    kinds = random.sample(list(weights), min(len(weights), count - 1))
    kinds += random.choices(list(weights), list(weights.values()), k=count - 1 - len(kinds))
    random.shuffle(kinds)
    kinds.insert(1 + count // 30, "empty_redis")
    during = [*_DURING_DEPLOYS, *["freeze_broker"] * cluster]
    return [
        Fault(kind, random.choice(during) if kind in DEPLOYS and random.random() < 0.5 else None)
        for kind in kinds
    ]
