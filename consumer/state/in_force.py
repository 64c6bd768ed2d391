"""The settings and the reference in force. The store names them, and every replica follows the store."""

import json
from typing import Any

import msgspec
from pydantic import ValidationError

from consumer.errors import InputError, UnavailableError
from consumer.settings.load import describe
from consumer.settings.model import ModelSettings
from consumer.state import journal, ledger
from consumer.state.head import Head, read_head, write_head
from consumer.state.packing import pack, unpack
from consumer.state.plan import Plan
from consumer.state.progress import read_totals, write_totals
from consumer.store.interface import Store
from consumer.store.transaction import Transaction, transact
from sketches.reference import Reference

KEY = "plan"


class _InForce(msgspec.Struct):
    settings: dict[str, Any]
    reference_id: str
    file_reference_id: str
    """What the reference file held when a replica last started."""
    earlier: list[str] = []


def plan_in_force(transaction: Transaction, known: Plan | None = None) -> Plan | None:
    """Returns `known` itself while that is still in force, which makes asking cheap."""
    if known and is_in_force(transaction, known):
        return known
    stored = _read(transaction)
    if stored is None:
        return None
    try:
        settings = ModelSettings.model_validate(stored.settings)
    except ValidationError as error:
        raise InputError(f"a newer driftgauge stored its settings, so upgrade: {describe(error)}") from None
    reference = _read_reference(transaction, stored.reference_id)
    return Plan(transaction.model, settings, reference, revision=transaction.get(KEY))


def is_in_force(transaction: Transaction, plan: Plan) -> bool:
    return plan.revision is not None and transaction.get(KEY) == plan.revision


def require_plan(transaction: Transaction) -> Plan:
    plan = plan_in_force(transaction)
    if plan is None:
        raise InputError(f"the store holds nothing for {transaction.model} yet: start `driftgauge run`")
    return plan


def adopt(store: Store, plan: Plan, author: str = journal.SERVICE) -> list[journal.Entry]:
    """Put a starting replica's settings and reference file in force, and tell what that changed.

    A file that was adopted before does not undo a promotion made since.
    """

    def work(transaction: Transaction) -> list[journal.Entry]:
        stored, old = _read(transaction), plan_in_force(transaction)
        file_id = plan.reference.id
        if stored is None or old is None:
            _write(transaction, _InForce({}, file_id, file_id), plan)
            text = f"reference {file_id} is in force; counting from the earliest offsets that Kafka retains"
            return [journal.append(transaction, "reference", text, author=author)]
        before = msgspec.json.encode(stored)
        changes: list[tuple[journal.Kind, str]] = []
        new = plan
        if file_id == stored.file_reference_id:
            new = Plan(plan.model, plan.settings, old.reference)
        elif file_id != stored.reference_id:
            kind: journal.Kind = (
                "calibration" if plan.reference.baseline_id == old.reference.baseline_id else "reference"
            )
            changes.append((kind, f"reference {file_id} from the file replaces {stored.reference_id}"))
            stored.earlier.append(stored.reference_id)
        stored.file_reference_id = file_id
        if differences := _differences(stored.settings, _document(new.settings)):
            changes.append(("settings", "; ".join(differences)))
        if not changes and msgspec.json.encode(stored) == before:
            return []
        _write(transaction, stored, new)
        if changes:
            changes[-1] = changes[-1][0], f"{changes[-1][1]}; {_carry_over(transaction, old, new)}"
        return [journal.append(transaction, kind, text, author=author) for kind, text in changes]

    return transact(store, plan.model, work)


def switch_reference(
    store: Store, model: str, reference: Reference, *, kind: journal.Kind, text: str, author: str
) -> Plan:
    def work(transaction: Transaction) -> Plan:
        old, stored = require_plan(transaction), _read(transaction)
        assert stored is not None
        stored.earlier.append(stored.reference_id)
        return _switch(transaction, stored, old, reference, kind, text, author)

    return transact(store, model, work)


def previous_reference(transaction: Transaction) -> Reference | None:
    stored = _read(transaction)
    return _read_reference(transaction, stored.earlier[-1]) if stored and stored.earlier else None


def revert_reference(store: Store, model: str, author: str) -> Plan:
    def work(transaction: Transaction) -> Plan:
        old, stored, reference = (
            require_plan(transaction),
            _read(transaction),
            previous_reference(transaction),
        )
        if stored is None or reference is None:
            raise InputError(f"{model} has no earlier reference to go back to")
        stored.earlier.pop()
        return _switch(
            transaction, stored, old, reference, "reference", "went back to the previous reference", author
        )

    return transact(store, model, work)


def _switch(
    transaction: Transaction,
    stored: _InForce,
    old: Plan,
    reference: Reference,
    kind: journal.Kind,
    text: str,
    author: str,
) -> Plan:
    new = Plan(old.model, old.settings, reference)
    _write(transaction, stored, new)
    effect = _carry_over(transaction, old, new)
    journal.append(
        transaction, kind, f"{text}: {reference.id} replaces {old.reference.id}; {effect}", author=author
    )
    return new


def _carry_over(transaction: Transaction, old: Plan, new: Plan) -> str:
    """Drop the counters if they would mix with different ones, and say what starts afresh."""
    if new.counters_id == old.counters_id:
        return "the counters are kept" + (
            "" if new.reference.id == old.reference.id else ", and CUSUM restarts"
        )
    head, totals = read_head(transaction), read_totals(transaction)
    transaction.delete(transaction.store.keys(transaction.model, ledger.PREFIX))
    closed = None if head.closed is None else head.closed * old.bucket // new.bucket
    write_head(transaction, Head(closed, closed, closed or 0))
    totals.open_buckets = []
    write_totals(transaction, totals)
    changed = "bucket size" if new.layout.id == old.layout.id else "bins, features or segments"
    return (
        f"the {changed} changed, so windows, history and CUSUM start afresh; "
        "offsets, totals and the log are kept"
    )


def _document(settings: ModelSettings) -> dict[str, Any]:
    return settings.model_dump(mode="json") | {"reference": ""}  # The file's path differs between machines.


def _differences(old: dict[str, Any], new: dict[str, Any], path: str = "") -> list[str]:
    found = []
    for key in old | new:
        before, after = old.get(key), new.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            found += _differences(before, after, f"{path}{key}.")
        elif before != after:
            found.append(f"{path}{key}: {json.dumps(before)} to {json.dumps(after)}")
    return found


def _read(transaction: Transaction) -> _InForce | None:
    record = transaction.get(KEY)
    return msgspec.json.decode(record, type=_InForce) if record else None


def _write(transaction: Transaction, stored: _InForce, plan: Plan) -> None:
    stored.settings, stored.reference_id = _document(plan.settings), plan.reference.id
    transaction.put(KEY, msgspec.json.encode(stored))
    transaction.put(f"reference/{plan.reference.id}", pack(json.dumps(plan.reference.to_document())))


def _read_reference(transaction: Transaction, reference_id: str) -> Reference:
    record = transaction.get(f"reference/{reference_id}", guard=False)
    if record is None:
        raise UnavailableError("store", "the store changed while it was being read")
    return Reference.from_document(json.loads(unpack(record, str)))
