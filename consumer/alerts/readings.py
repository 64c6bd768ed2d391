"""What reports show of a drift policy. Evaluation stores it, so that they need not design the policy too."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from itertools import compress
from typing import Self

import msgspec
import numpy as np
import xxhash

from consumer.alerts.drift import POLICY, DriftPolicy
from consumer.alerts.thresholds import PsiThresholds
from consumer.config.spec import ModelSpec
from consumer.errors import DamagedRecordError
from consumer.state.counters import PREFIX
from consumer.state.learning import PROGRESS, read_lesson, read_progress
from consumer.state.packing import pack, unpack
from consumer.store.transaction import Transaction

READINGS = f"{PREFIX}readings"


class PolicyReadings(msgspec.Struct):
    """As of the last closed bucket. Arrays are by slice and feature, like `PsiThresholds`."""

    cusum: np.ndarray
    """As a share of its threshold."""
    calibrated: np.ndarray
    thresholds: dict[str, tuple[np.ndarray, np.ndarray]]
    """By window, like the next."""
    expected_events: dict[str, float | None]
    enough_for_cusum: np.ndarray
    """By feature: events in the longest window."""
    is_thin: bool
    needs_lessons: bool
    """The reference's own calibration does not cover every feature."""

    @classmethod
    def of(cls, transaction: Transaction, policy: DriftPolicy, closed: int | None) -> Self:
        spec = policy.thresholds.spec
        cusum = transaction.decode(spec.generation + POLICY, policy.cusum, guard=False)
        given = spec.calibration.normal.calibrated[: len(spec.layout.names)]
        return cls(
            np.zeros(policy.calibrated.shape) if cusum is None else cusum,
            policy.calibrated,
            {name: (*policy.limits(name),) for name in spec.windows},
            {
                name: None if closed is None else policy.expected_events(closed - size, closed)
                for name, size in spec.windows.items()
            },
            policy.thresholds.enough_for_cusum[: len(spec.layout.names)],
            policy.is_thin,
            not all(spec.layout.by_compared(given).values()),
        )

    def limits(self, window: str) -> PsiThresholds:
        return PsiThresholds(*self.thresholds[window])

    def judged_by_cusum(self, spec: ModelSpec, events: dict[str, int]) -> set[str]:
        """The features for which these many events in the longest window will do."""
        names = spec.layout.names
        return set(compress(names, [events.get(name, 0) for name in names] >= self.enough_for_cusum))


def readings_basis(transaction: Transaction, spec: ModelSpec, closed: int | None) -> bytes:
    """A hash of all that they follow from. The record begins with it, and is of no use under any other."""
    progress = transaction.get(spec.generation + PROGRESS, guard=False)
    saved = transaction.get(spec.generation + POLICY, guard=False)
    return xxhash.xxh3_64_digest(msgspec.msgpack.encode([spec.revision, progress, saved, closed]))


def store_readings(
    transaction: Transaction, spec: ModelSpec, closed: int | None, policy: Callable[[], DriftPolicy]
) -> None:
    """Unless they are there already."""
    key, basis = spec.generation + READINGS, readings_basis(transaction, spec, closed)
    if not (transaction.get(key, guard=False) or b"").startswith(basis):
        transaction.put(key, basis + pack(PolicyReadings.of(transaction, policy(), closed)))


def read_readings(transaction: Transaction, spec: ModelSpec, closed: int | None) -> PolicyReadings:
    """Worked out afresh if they are not stored, as between a change of settings and the next evaluation."""
    basis = readings_basis(transaction, spec, closed)

    def decoded(record: bytes) -> PolicyReadings | None:
        return unpack(record[len(basis) :], PolicyReadings) if record.startswith(basis) else None

    with suppress(DamagedRecordError):
        if found := transaction.decode(spec.generation + READINGS, decoded, guard=False):
            return found
    progress = read_progress(transaction, spec)
    lesson_id = progress.lesson_id if progress else ""
    lesson = read_lesson(transaction, spec) if lesson_id else None
    # On a copy, so that the spec does not keep the calibration.
    return PolicyReadings.of(transaction, DriftPolicy(copy(spec), lesson, lesson_id), closed)
