"""The parts of a model: which there are, and what becomes of one whose reference is taken away."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from urllib.parse import unquote

from consumer.alerts.active import ActiveAlerts
from consumer.config.parts import MOST_PARTS, part_name
from consumer.config.spec import ModelSpec
from consumer.errors import InputError
from consumer.state import in_force
from consumer.state.checkpoints import Checkpoint, all_checkpoints
from consumer.state.counters import Block, Counters
from consumer.state.evaluation import read_evaluation, write_evaluation
from consumer.state.in_force import InForce, RetiredPart
from consumer.state.learning import BEQUEST, Bequest, read_lesson, read_progress
from consumer.state.packing import pack
from consumer.state.totals import read_totals
from consumer.store.parts import PARTS, stored_key
from consumer.store.transaction import Transaction, transact
from consumer.times import DAY
from sketches.reference import Reference

_LEAST_KEPT = 14 * DAY
_FOR_REPLICAS_TO_STOP = DAY


def running_parts(transaction: Transaction, spec: ModelSpec, now: int) -> dict[str, ModelSpec]:
    """By version: those in force, then those that wait for their last labels."""
    parts = dict(spec.parts)
    for version, own in in_force.require(transaction).retired.items():
        if now < own.until and version not in parts:
            with suppress(InputError):  # The settings have since left it behind.
                part = spec.part(version, in_force.read_reference(transaction, own.reference_id))
                parts[version] = replace(part, is_retired=True)
    return parts


def part_changes(old: Reference, new: Reference) -> list[str]:
    before, after = ({name: own.id for name, own in whole.versions.items()} for whole in (old, new))
    return [
        *(f"version {v} gets its own reference {id_}" for v, id_ in after.items() if before.get(v) != id_),
        *(f"version {v} no longer has its own reference" for v in before if v not in after),
    ]


def place_parts(transaction: Transaction, old: ModelSpec, new: ModelSpec) -> None:
    """A new part starts where its version began. All that Kafka holds might take it hours to read.

    It is also left what the model has learned.
    """
    source = Transaction(transaction.store, old.model)  # Unguarded, or it would conflict with every commit.
    for version in new.parts.keys() - old.parts.keys():
        part = new.parts[version]
        if transaction.get(stored_key(part.model, in_force.KEY)):
            continue
        if progress := read_progress(source, old):
            bequest = Bequest(progress.reference_id, read_lesson(source, old))
            transaction.put(stored_key(part.model, BEQUEST), pack(bequest))
        firsts = _first_offsets(source, old, version)
        for feed, own in all_checkpoints(source, old).items():
            if feed.stream == "events" and feed.partition.number in firsts:
                own = Checkpoint(firsts[feed.partition.number], own.topic_id)
            elif feed.stream == "labels" and firsts:
                continue  # Nothing says where its labels begin.
            transaction.save(stored_key(part.model, feed.key(part)), own)


def _first_offsets(source: Transaction, spec: ModelSpec, version: str) -> dict[int, int]:
    """By partition, of the blocks of history that hold the version."""
    counters = Counters(source, spec)
    closed, span, firsts = counters.head.closed, counters.coarse_span, dict[int, int]()
    blocks = [Block(1, bucket) for bucket in read_totals(source, spec).open_from(closed)]
    if closed is not None:
        blocks += counters.cover(closed - closed % span, closed)
        blocks += [Block(span, number) for number in range(counters.oldest // span, closed // span)]
    for start in range(0, len(blocks), spec.buckets_at_once):
        # A transaction keeps all that it has read, so each step has its own.
        step = Counters(Transaction(source.store, spec.model), spec)
        for found in filter(None, step.read(blocks[start : start + spec.buckets_at_once])):
            for number, (first, _) in found.offsets.items() if version in found.sketch.versions else ():
                firsts[number] = min(first, firsts.get(number, first))
    return firsts


def retire_parts(transaction: Transaction, stored: InForce, old: ModelSpec, new: ModelSpec, now: int) -> None:
    """A version that loses its reference counts no more events, but its predictions still get labels."""
    leaving = {v: own for v, own in old.reference.versions.items() if v not in new.reference.versions}
    retired = {v: own for v, own in stored.retired.items() if v not in new.reference.versions}
    for version, reference in leaving.items():
        in_force.write_reference(transaction, reference)
        retired[version] = RetiredPart(reference.id, now + max(new.retention.horizon, _LEAST_KEPT))
    surplus = [version for version, own in retired.items() if now < own.until][:-MOST_PARTS]
    stored.retired = retired | {
        version: RetiredPart(retired[version].reference_id, now) for version in surplus
    }
    if leaving:  # Counted again, its events would be taken for the model's own.
        head, totals = read_evaluation(transaction, old), read_totals(transaction, old, guard=False)
        head.readable_from = totals.filled_until(head.closed) * old.bucket
        write_evaluation(transaction, old, head)


def sweep_parts(transaction: Transaction, stored: InForce, now: int) -> None:
    """Deletes the records of those that have long stopped. Their incidents stay in the model's log."""
    gone = {version for version, own in stored.retired.items() if now > own.until + _FOR_REPLICAS_TO_STOP}
    for version in gone:
        transact(transaction.store, part_name(transaction.model, version), partial(_end_alerts, now=now))
        del stored.retired[version]
    if gone:
        keys = transaction.store.keys(transaction.model, PARTS)
        transaction.delete(key for key in keys if unquote(key.split("/")[1]) in gone)
        in_force.write(transaction, stored)


def _end_alerts(transaction: Transaction, now: int) -> None:
    shown = ActiveAlerts.read(transaction)
    shown.announce(transaction, [alert.cleared(now) for alert in shown.open], now, caught_up=True)
