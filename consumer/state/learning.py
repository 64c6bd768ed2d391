"""What a model has learned by itself, and how far it is. Both records lie beside the counters."""

from typing import Any

import msgspec

from consumer.config.spec import ModelSpec
from consumer.state.counters import PREFIX
from consumer.state.packing import load_packed
from consumer.store.transaction import Transaction

PROGRESS = f"{PREFIX}learning"
LESSON = f"{PREFIX}learned"
BEQUEST = "bequest"


class LearningProgress(msgspec.Struct):
    """Times are event time."""

    basis: str
    """Of the settings and the reference. Any other calls for a lesson at once."""
    reference_id: str
    since: int
    """Earlier traffic was judged by another reference."""
    at: int
    """Of the last lesson."""
    due: int | None
    """Of the next one. None once there is nothing more to learn."""
    days: float = 0
    """The history behind what is in force, for the median feature that learns."""
    lesson_id: str = ""


class Lesson(msgspec.Struct):
    """Large, so it is read only when its id changes."""

    calibration: dict[str, Any] | None = None
    volume_days: float = 0
    is_wary: bool = False
    """Before the next lesson comes a kind of day that it has not seen: its first weekend, or working day."""
    block: int = 0
    traffic: dict[int, int] = {}
    """The events in each block that began at these times. They outlast a change of bins, unlike counters."""
    room: dict[str, dict[str, float]] = {}
    """While it is wary, by segment and feature: how far the reference lets that day differ."""


class Bequest(msgspec.Struct):
    """What the model knew when a version got its own reference. It lies with that version's records."""

    reference_id: str
    lesson: Lesson


def read_progress(transaction: Transaction, spec: ModelSpec) -> LearningProgress | None:
    return transaction.load(spec.generation + PROGRESS, LearningProgress)


def read_lesson(transaction: Transaction, spec: ModelSpec) -> Lesson:
    return load_packed(transaction, spec.generation + LESSON, Lesson) or Lesson()
