"""The settings and the reference in force. The store names them, and every replica follows the store."""

import json
from typing import Any

import msgspec
from msgspec.structs import replace
from pydantic import ValidationError

from consumer.config.model import ModelSettings
from consumer.config.settings import describe
from consumer.config.spec import ModelSpec
from consumer.errors import InputError, UnavailableError
from consumer.state import counters, monitoring_log
from consumer.state.evaluation import EvaluationState, read_evaluation, write_evaluation
from consumer.state.packing import pack, unpack
from consumer.state.totals import read_totals, write_totals
from consumer.store.interface import Store
from consumer.store.transaction import Transaction, transact
from consumer.times import wall_clock
from sketches.reference import Reference

KEY = "plan"


class _InForce(msgspec.Struct):
    file_reference_id: str
    """What the reference file held when a replica last started."""
    earlier: list[str] = []
    settings: dict[str, Any] = {}
    """Only the keys that the user set, so that a release with more keys can share a store with this one."""
    reference_id: str = ""
    layout_id: str = ""
    bucket: int = 0


def spec_in_force(transaction: Transaction, known: ModelSpec | None = None) -> ModelSpec | None:
    """Returns `known` itself while that is still in force, which makes asking cheap."""
    if known and is_in_force(transaction, known):
        return known
    stored = _read(transaction)
    if stored is None:
        return None
    reference = _read_reference(transaction, stored.reference_id)
    return ModelSpec(transaction.model, _settings(stored), reference, revision=transaction.get(KEY))


def reference_in_force(transaction: Transaction) -> Reference | None:
    """Whether or not it fits the stored settings, so that one that does not can be replaced."""
    stored = _read(transaction)
    return _read_reference(transaction, stored.reference_id) if stored else None


def require_settings(transaction: Transaction) -> ModelSettings:
    return _settings(_require(transaction))


def is_in_force(transaction: Transaction, spec: ModelSpec) -> bool:
    return spec.revision is not None and transaction.get(KEY) == spec.revision


def require_spec(transaction: Transaction) -> ModelSpec:
    _require(transaction)
    spec = spec_in_force(transaction)
    assert spec is not None
    return spec


def adopt(store: Store, spec: ModelSpec, file_id: str | None = None) -> list[monitoring_log.LogEntry]:
    """Put a starting replica's settings and reference file in force, and tell what that changed.

    A file that was adopted before does not undo a promotion made since. `file_id` is the file's own
    id, where the spec holds such a promoted reference.
    """
    file_id = file_id or spec.reference.id

    def work(transaction: Transaction) -> list[monitoring_log.LogEntry]:
        old = _read(transaction)
        if old is None:
            _write(transaction, _InForce(file_id), spec)
            text = f"reference {spec.reference.id} is in force; counting from the earliest offsets in Kafka"
            return [monitoring_log.append(transaction, "reference", text)]
        stored, in_use = (
            replace(old, file_reference_id=file_id),
            _read_reference(transaction, old.reference_id),
        )
        new = ModelSpec(spec.model, spec.settings, in_use) if file_id == old.file_reference_id else spec
        changes: list[tuple[monitoring_log.EntryKind, str]] = []
        if new.reference.id != old.reference_id:
            kind: monitoring_log.EntryKind = (
                "calibration" if new.reference.baseline_id == in_use.baseline_id else "reference"
            )
            changes.append((kind, f"reference {new.reference.id} from the file replaces {old.reference_id}"))
            stored.earlier = [*old.earlier, old.reference_id]
        if differences := _differences(_with_defaults(old.settings), _with_defaults(_document(new.settings))):
            changes.append(("settings", "; ".join(differences)))
        if changes or stored != old:
            _write(transaction, stored, new)
        if changes:
            changes[-1] = changes[-1][0], f"{changes[-1][1]}; {_carry_over(transaction, old, new)}"
        return [monitoring_log.append(transaction, kind, text) for kind, text in changes]

    return transact(store, spec.model, work)


def switch_reference(
    store: Store,
    model: str,
    reference: Reference | None,
    *,
    kind: monitoring_log.EntryKind,
    text: str,
    author: str,
) -> tuple[ModelSpec, str]:
    """To this reference, or without one back to the previous. Returns the new spec, and the log's line."""

    def work(transaction: Transaction) -> tuple[ModelSpec, str]:
        old = _require(transaction)
        if not (reference or old.earlier):
            raise InputError(f"{model} has no earlier reference to go back to")
        new = ModelSpec(model, _settings(old), reference or _read_reference(transaction, old.earlier[-1]))
        earlier = [*old.earlier, old.reference_id] if reference else old.earlier[:-1]
        _write(transaction, replace(old, earlier=earlier), new)
        line = f"{text}: {new.reference.id} replaces {old.reference_id}; {_carry_over(transaction, old, new)}"
        monitoring_log.append(transaction, kind, line, author=author)
        return new, line

    return transact(store, model, work)


def _carry_over(transaction: Transaction, old: _InForce, new: ModelSpec) -> str:
    """Drop the counters if they would mix with different ones, and say what starts afresh."""
    if (new.layout.id, new.bucket) == (old.layout_id, old.bucket):
        return "the counters are kept" + (
            "" if new.reference.id == old.reference_id else ", and CUSUM restarts"
        )
    head, totals = read_evaluation(transaction), read_totals(transaction)
    transaction.delete(transaction.store.keys(transaction.model, counters.PREFIX))
    # Never later than now, so that a fresh start also undoes a clock that had run ahead.
    closed = None if head.closed is None else min(head.closed * old.bucket, wall_clock()) // new.bucket
    write_evaluation(transaction, EvaluationState(closed, closed, closed or 0))
    totals.open_buckets = []
    write_totals(transaction, totals)
    changed = "bucket size" if new.layout.id == old.layout_id else "bins, features or segments"
    return (
        f"the {changed} changed, so windows, history and CUSUM start afresh; "
        "offsets, totals and the log are kept"
    )


def _document(settings: ModelSettings) -> dict[str, Any]:
    # The file's path differs between machines.
    return settings.model_dump(mode="json", exclude_unset=True) | {"reference": ""}


def _with_defaults(document: dict[str, Any]) -> dict[str, Any]:
    try:
        return ModelSettings.model_validate(document).model_dump(mode="json")
    except ValidationError:  # A newer release wrote it, and this one is taking its place.
        return document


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


def _require(transaction: Transaction) -> _InForce:
    if (stored := _read(transaction)) is None:
        raise InputError(f"the store holds nothing for {transaction.model} yet: start `driftgauge run`")
    return stored


def _settings(stored: _InForce) -> ModelSettings:
    try:
        return ModelSettings.model_validate(stored.settings)
    except ValidationError as error:
        raise InputError(f"a newer driftgauge stored its settings, so upgrade: {describe(error)}") from None


def _write(transaction: Transaction, stored: _InForce, spec: ModelSpec) -> None:
    stored.settings, stored.reference_id = _document(spec.settings), spec.reference.id
    stored.layout_id, stored.bucket = spec.layout.id, int(spec.bucket)
    transaction.put(KEY, msgspec.json.encode(stored))
    transaction.put(f"reference/{spec.reference.id}", pack(json.dumps(spec.reference.to_document())))


def _read_reference(transaction: Transaction, reference_id: str) -> Reference:
    record = transaction.get(f"reference/{reference_id}", guard=False)
    if record is None:
        raise UnavailableError("store", "the store changed while it was being read")
    return Reference.from_document(json.loads(unpack(record, str)))
