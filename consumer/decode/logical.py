"""The logical types of Avro and Kafka Connect, as the values that a Parquet file gives for them."""

import struct
from base64 import b64decode
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

from consumer.config.columns import ColumnSpec
from consumer.decode.layout import Places
from sketches.columns import INVALID

Conversion = Callable[[Any], Any]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_PER_SECOND = {"millis": 10**3, "micros": 10**6, "nanos": 10**9}
_LONGEST_DECIMAL = 512
"""Bytes. Turning an integer into digits takes quadratic time."""


def scaled(unscaled: bytes, scale: int) -> Decimal:
    if not 0 < len(unscaled) <= _LONGEST_DECIMAL:
        raise ValueError("not a decimal")
    return Decimal(f"{int.from_bytes(unscaled, signed=True)}E{-scale}")


def _variable_decimal(value: dict[str, Any]) -> Decimal:
    unscaled = value["value"]
    return scaled(b64decode(unscaled) if isinstance(unscaled, str) else unscaled, value["scale"])


def _span(per_second: int, count: int) -> timedelta:
    return timedelta(microseconds=count * 10**6 // per_second)


def _instant(per_second: int, count: int) -> datetime:
    return _EPOCH + _span(per_second, count)


def _local_instant(per_second: int, count: int) -> datetime:
    return _instant(per_second, count).replace(tzinfo=None)


def _time_of_day(per_second: int, count: int) -> time:
    if not 0 <= count < 86_400 * per_second:
        raise ValueError("not within a day")
    return _instant(per_second, count).time()


def _date(days: int) -> date:
    return _EPOCH.date() + timedelta(days)


def _duration(packed: bytes) -> timedelta:
    """A month counts as 30 days, as it does in a file."""
    months, days, milliseconds = struct.unpack("<3I", packed)
    return timedelta(30 * months + days, milliseconds=milliseconds)


def _uuid(value: str | bytes) -> str:
    """Writers let any string pass for one, and it is then read as that string."""
    if isinstance(value, bytes):
        return str(UUID(bytes=value))
    try:
        return str(UUID(value))
    except ValueError:
        return value


_COUNTED = {"time": _time_of_day, "timestamp": _instant, "local-timestamp": _local_instant, "span": _span}
_CONVERSIONS: dict[str, Conversion] = {
    "date": _date,
    "duration": _duration,
    "uuid": _uuid,
    "variable-decimal": _variable_decimal,
    **{
        f"{kind}-{unit}": partial(convert, per_second)
        for kind, convert in _COUNTED.items()
        for unit, per_second in _PER_SECOND.items()
    },
}
"""By Avro's names, where it has one."""

POINTS_IN_TIME = frozenset(kind for kind in _CONVERSIONS if kind == "date" or "timestamp" in kind)
CONNECT_NAMES = {
    "org.apache.kafka.connect.data.Date": "date",
    "org.apache.kafka.connect.data.Time": "time-millis",
    "org.apache.kafka.connect.data.Timestamp": "timestamp-millis",
    "io.debezium.data.VariableScaleDecimal": "variable-decimal",
    "io.debezium.time.Date": "date",
    "io.debezium.time.Time": "time-millis",
    "io.debezium.time.MicroTime": "time-micros",
    "io.debezium.time.NanoTime": "time-nanos",
    "io.debezium.time.Timestamp": "local-timestamp-millis",
    "io.debezium.time.MicroTimestamp": "local-timestamp-micros",
    "io.debezium.time.NanoTimestamp": "local-timestamp-nanos",
    "io.debezium.time.MicroDuration": "span-micros",
    "io.debezium.time.NanoDuration": "span-nanos",
}


def conversion(kind: str) -> Conversion | None:
    """None for a type that is not known, which is read as the type beneath it."""
    return tolerant(_CONVERSIONS[kind]) if kind in _CONVERSIONS else None


def tolerant(convert: Conversion) -> Conversion:
    """A value that its type cannot hold is invalid, and spoils only its own column."""

    def converted(value: object) -> object:
        try:
            return None if value is None else convert(value)
        except (ArithmeticError, EOFError, LookupError, TypeError, ValueError, struct.error):
            return INVALID

    return converted


def numeric_keys(places: Places) -> set[object]:
    """The steps that lead to numeric columns."""
    numeric = (target for target in places if isinstance(target, ColumnSpec) and target.kind == "numeric")
    return {step for column in numeric for path in places[column] for step in path}
