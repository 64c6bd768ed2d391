"""The daily figures, which outlive generations and parts so that a report can cover a year.

They are added to in the transaction that moves the offsets, under the *tenure* of the settings in force. Each
tenure names the one whose offsets it went on from. Along such a line every message is counted once, though
a generation that comes back reads again what its stand-in has read.
"""

from collections.abc import Iterable
from datetime import date, datetime, time
from typing import Any, Literal, TypeAlias
from urllib.parse import quote, unquote
from zoneinfo import ZoneInfo

import msgspec
import numpy as np

from consumer.config.spec import ModelSpec
from consumer.state import in_force
from consumer.state.packing import load_packed, pack
from consumer.store.transaction import Transaction
from consumer.times import DAY, SECOND, to_datetime, wall_clock
from sketches.layout import content_id

PREFIX = "daily/"
KEPT_DAYS = 400

DailyKind: TypeAlias = Literal["events", "labels", "lapses"]
LapseKind: TypeAlias = Literal["down", "behind", "stalled"]


class Terms(msgspec.Struct):
    """Settings and a reference that were in force together."""

    settings: in_force.SettingsDocument
    reference_id: str
    version: str | None


class Tenure(msgspec.Struct):
    terms: str
    parent: str
    """Empty for the first of a line."""
    since: int
    """When its settings came into force, by the wall clock, like `began`."""
    began: int
    inherited_until: int | None = None
    """The event time up to which events had been counted before there were daily figures."""


class DayCounts(msgspec.Struct):
    """What one tenure counted of one day's messages."""

    events: int = 0
    late: int = 0
    rejected: dict[str, int] = {}
    busy: list[tuple[int, int]] = []
    """The stretches of event time that held events."""
    coarse: np.ndarray | None = None
    """By coarse bin: a row for all traffic, then one for each slice."""
    versions: dict[str, np.ndarray] = {}


class DayLabels(msgspec.Struct):
    """What one tenure added to the counters of performance, for one model's predictions of one day."""

    names: list[str]
    """Of the lines: all traffic, and the slices."""
    cells: np.ndarray
    """The steps from each filled cell to the next, which compress better than their positions."""
    values: np.ndarray
    left_out: list[int] = msgspec.field(default_factory=lambda: [0, 0])
    """Past the cap: the predictions and labels that the sample missed, in fixed point."""

    @classmethod
    def of(cls, names: list[str], counts: np.ndarray) -> "DayLabels":
        cells = np.flatnonzero(counts)
        return cls(names, np.diff(cells, prepend=0), counts.ravel()[cells])

    def counts(self, width: int) -> np.ndarray:
        counts = np.zeros((len(self.names), width), np.int64)
        counts.ravel()[self.cells.cumsum()] = self.values
        return counts


class Lapse(msgspec.Struct, array_like=True):
    """A time in which the service did not keep up its watch, by the wall clock."""

    kind: LapseKind
    start: int
    stop: int


class LimitsInForce(msgspec.Struct):
    """The PSI thresholds that buckets were judged by from an event time on."""

    terms: str
    since: int
    windows: dict[str, tuple[np.ndarray, np.ndarray]]
    """Yellow and red, by slice and feature."""
    calibrated: np.ndarray


EventsRecord: TypeAlias = dict[str, DayCounts]
LabelsRecord: TypeAlias = dict[str, dict[str, DayLabels]]
"""By tenure; labels, by the id of the model first."""

RECORDS: dict[str, Any] = {
    "events": EventsRecord,
    "labels": LabelsRecord,
    "lapses": list[Lapse],
    "terms": Terms,
    "tenure": Tenure,
    "limits": LimitsInForce,
}
"""By the second part of their keys."""


def day_of(instant: int, timezone: str) -> int:
    """The ordinal of its local date."""
    return to_datetime(instant).astimezone(ZoneInfo(timezone)).toordinal()


def day_start(day: int, timezone: str) -> int:
    return int(datetime.combine(date.fromordinal(day), time(), ZoneInfo(timezone)).timestamp()) * SECOND


def day_of_bucket(spec: ModelSpec, bucket: int) -> int:
    """One that lies across midnight goes by its middle."""
    return day_of(bucket * spec.bucket + spec.bucket // 2, spec.settings.timezone)


def day_key(kind: DailyKind, day: int, version: str | None = None) -> str:
    return f"{PREFIX}{kind}/{day}" + ("" if version is None else f"/{quote(version, safe='')}")


def parse_day_key(key: str) -> tuple[int, str | None] | None:
    """Its day and version. None for the key of any other record."""
    if not key.startswith(tuple(f"{PREFIX}{kind}/" for kind in ("events", "labels", "lapses"))):
        return None
    _, _, day, *version = key.split("/")
    return int(day), unquote(version[0]) if version else None


def load(transaction: Transaction, key: str, *, guard: bool = True) -> Any:
    return load_packed(transaction, key, RECORDS[key.split("/")[1]], guard=guard)


def terms_of(spec: ModelSpec) -> tuple[str, Terms]:
    terms = Terms(in_force.settings_document(spec.settings), spec.reference.id, spec.version)
    return content_id(msgspec.structs.astuple(terms)), terms


def tenure_after(
    transaction: Transaction, spec: ModelSpec, last: str, kind: DailyKind, inherited_until: int | None = None
) -> str:
    """The tenure to count under, which is begun if it is not `last`. The caller stores it in that place."""
    if spec.revision is None and last:  # A generation that is being left finishes its work.
        return last
    revision = spec.revision or spec.generation.encode()
    stem = content_id([spec.model, kind, revision.decode()])
    if last.startswith(stem):
        return last
    tenure, (terms_id, terms) = f"{stem}-{content_id(last)[:6]}", terms_of(spec)
    now, stored = wall_clock(), in_force.read(transaction)
    transaction.put(f"{PREFIX}terms/{terms_id}", pack(terms))
    begun = Tenure(terms_id, last, (stored and stored.since) or now, now, None if last else inherited_until)
    transaction.put(f"{PREFIX}tenure/{tenure}", pack(begun))
    return tenure


def expired(keys: Iterable[str], reached: int) -> list[str]:
    """`reached` is an event time, so that a replay of old events keeps its days."""
    oldest = day_of(reached - DAY, "UTC") - KEPT_DAYS
    return [key for key in keys if (found := parse_day_key(key)) and found[0] < oldest]
