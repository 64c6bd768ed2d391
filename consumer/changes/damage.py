"""The way on from a damaged record. It gives up as little as it can, and never the monitoring log."""

import re
from collections.abc import Callable

from consumer.alerts import active
from consumer.alerts.parked import ParkedAlerts
from consumer.changes.seeding import new_prefix
from consumer.changes.sweep import generation_of
from consumer.config.spec import ModelSpec
from consumer.errors import DamagedRecordError, InputError
from consumer.state import daily, in_force, known_events, monitoring_log
from consumer.state.in_force import Generation, InForce
from consumer.state.learning import LESSON, PROGRESS
from consumer.store.transaction import Transaction
from consumer.times import wall_clock

_DISPENSABLE = {
    r"counters/policy": "CUSUM restarts",
    r"counters/readings": "it is worked out anew",
    r"counters/learn(ing|ed)": "the model calibrates itself anew from its counters",
    r"counters/results(/-?\d+)?": "the charts lose that part of their past",
    r"counters/\w+/\d+/-?\d+": "windows are short of its events until they have moved past them",
    r"labels/swings": "the swings of performance are learned anew",
    r"labels/\w+/watch": "the tests of performance restart",
    r"labels/\w+/run/\d+/(ids|rows)": "what it held can no longer be joined",
    r"labels/\w+/(bucket|period|history|arrival)/-?\d+": "performance is short of its labels",
    r"labels/\w+/left_out/\d+/(bucket|step)/-?\d+": "costs past labels.cap are scaled up too little",
    r"labels/\w+/timeline/-?\d+": "alerts on performance are short of its labels",
}
"""Records of a generation that no other record depends on, and what losing each means."""
_RECOUNT = "counting starts again from the earliest offsets in Kafka"


def mend_record(
    transaction: Transaction, key: str, from_files: Callable[[], ModelSpec], *, recount: bool, author: str
) -> str:
    """Returns what was done, which is also logged. `recount` prefers Kafka's copy to losing the record."""
    if transaction.get(key) is None:
        raise InputError(f"{transaction.model} has no record {key}: give it as the error names it")
    if (generation := generation_of(key)) is not None:
        effect = _mend_derived(transaction, key, generation, recount)
    else:
        effect = _mend_own(transaction, key, from_files)
    text = f"the record {key} was damaged: {effect}"
    monitoring_log.append(transaction, "data", text, author=author)
    return text


def _mend_derived(transaction: Transaction, key: str, generation: str, recount: bool) -> str:
    loss = next((v for k, v in _DISPENSABLE.items() if re.fullmatch(k, key.removeprefix(generation))), None)
    transaction.delete([key])
    if loss and not recount:
        if key.endswith((LESSON, PROGRESS)):
            transaction.delete([generation + LESSON, generation + PROGRESS])
        if key.endswith("/results"):
            transaction.delete(transaction.store.keys(transaction.model, key))
        return f"it is dropped, and {loss}"
    stored = in_force.require(transaction)
    is_needed = generation == stored.generations[-1].prefix or stored.seeding
    stored.generations = [other for other in stored.generations if other.prefix != generation]
    if is_needed:
        return _recount(transaction, stored)
    in_force.write(transaction, stored)
    return "it belonged to counters that are out of use, which are dropped"


def _mend_own(transaction: Transaction, key: str, from_files: Callable[[], ModelSpec]) -> str:
    """Records of the model as a whole. One that is sound is refused, since Kafka cannot bring it back."""
    reference_id = key.removeprefix(in_force.REFERENCES)
    if key.partition("/")[0] in monitoring_log.RECORDS and monitoring_log.mend(transaction, key):
        return "that entry is lost" if key.startswith("log/") else "it is made anew from the log"
    if key == active.KEY and _is_damaged(lambda: active.ActiveAlerts.read(transaction)):
        active.ActiveAlerts.from_log(transaction, wall_clock()).write(transaction)
        return "it is made anew from the log"
    if key == "versions" and _is_damaged(lambda: transaction.load(key, list[str])):
        transaction.delete([key])
        return "it is dropped, and the model versions are logged again"
    if key == known_events.KEY and _is_damaged(lambda: known_events.stored(transaction)):
        transaction.delete([key])
        return "it is dropped: declare again the known events that `driftgauge log --kind annotation` lists"
    if key.startswith(daily.PREFIX) and _is_damaged(lambda: daily.load(transaction, key)):
        transaction.delete([key])
        return "it is dropped, and reports are short of what it held"
    if key == in_force.KEY and _is_damaged(lambda: in_force.read(transaction)):
        return _start_from(transaction, from_files())
    if reference_id != key and _is_damaged(lambda: in_force.read_reference(transaction, reference_id)):
        return _mend_reference(transaction, reference_id, from_files())
    raise InputError(f"the record {key} of {transaction.model} needs no repair")


def _mend_reference(transaction: Transaction, lost: str, spec: ModelSpec) -> str:
    if spec.reference.id == lost:
        in_force.write_reference(transaction, spec.reference)
        return "it is restored from the file"
    stored = in_force.require(transaction)
    transaction.delete([in_force.REFERENCES + lost])
    if lost in (stored.reference_id, stored.generations[-1].reference_id) or stored.seeding:
        return _start_from(transaction, spec)
    stored.generations = [other for other in stored.generations if other.reference_id != lost]
    stored.earlier = [other for other in stored.earlier if other != lost]
    in_force.write(transaction, stored)
    return "that earlier reference is dropped"


def _start_from(transaction: Transaction, spec: ModelSpec) -> str:
    in_force.write_reference(transaction, spec.reference)
    transaction.store.upgrade(transaction.model)
    stored = InForce(in_force.settings_document(spec.settings), spec.reference.id, wall_clock())
    return f"the files' settings and reference are in force, and {_recount(transaction, stored)}"


def _recount(transaction: Transaction, stored: InForce) -> str:
    """The new generation keeps its alerts to itself until it has caught up, so no page ends or repeats."""
    fresh, now = Generation(new_prefix(), stored.settings, stored.reference_id), wall_clock()
    for other in stored.generations:
        other.left_at = other.left_at or now
    stored.generations, stored.seeding, stored.no_room_at = [*stored.generations, fresh], None, None
    ParkedAlerts(alerts={}, until=now).write(transaction, fresh.prefix)
    in_force.write(transaction, stored)
    return _RECOUNT


def _is_damaged(read: Callable[[], object]) -> bool:
    try:
        read()
    except DamagedRecordError:
        return True
    return False
