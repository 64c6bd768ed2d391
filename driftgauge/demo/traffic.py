"""Simulated card payments, scored by a fraud model and its challenger, with labels two hours later."""

import heapq
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from consumer.times import DAY, HOUR, MINUTE, wall_clock

PREDICTIONS, LABELS = "predictions", "labels"
NUMERIC = ("amount", "account_age_days", "distance_km", "items")
CATEGORICAL = ("country", "channel")
LABEL_DELAY = 2 * HOUR
INCIDENT = "a release makes the German checkout send amounts in cents instead of euros"

_EVENTS_PER_HOUR = 1200
_HEAD_START = 12 * HOUR
_HEALTHY = 18 * HOUR
_SPED_UP = 2 * DAY
_RELAPSE_EVERY_HOURS = 12


class TimedMessage(NamedTuple):
    time: int
    topic: str
    value: bytes


@dataclass(frozen=True)
class Story:
    """Starts two days ago and runs sped up until it reaches the present, then goes on in real time."""

    opened: int
    speed: float

    @property
    def start(self) -> int:
        return (self.opened - _SPED_UP) // HOUR * HOUR

    @property
    def onset(self) -> int:
        return self.start + _HEALTHY

    def now(self) -> int:
        wall = wall_clock()
        return min(wall, self.start + _HEAD_START + int((wall - self.opened) * self.speed))

    def is_broken(self, hour: int) -> bool:
        """From the onset into the present, and after that now and then."""
        later = hour - self.opened // HOUR
        return hour * HOUR >= self.onset and (later < 0 or later % _RELAPSE_EVERY_HOURS < 2)

    def messages(self, since: int) -> Iterator[TimedMessage]:
        """For ever, in time order."""
        both = heapq.merge(self._stream(since, _prediction), self._stream(since - LABEL_DELAY, _label))
        return (sent for sent in both if sent.time >= since)

    def _stream(self, since: int, write: Callable[[dict[str, Any]], TimedMessage]) -> Iterator[TimedMessage]:
        for hour in count(max(since, self.start) // HOUR):
            columns = payments(hour, self.is_broken(hour))
            version = "v8" if hour * HOUR >= self.start + _HEAD_START else "v7"
            for row in zip(*(column.tolist() for column in columns.values()), strict=True):
                yield write(dict(zip(columns, row, strict=True), version=version))


def payments(hour: int, is_broken: bool = False) -> dict[str, NDArray[Any]]:
    """One hour, counted from 1970. Nights are quieter, and their payments a little smaller."""
    random = np.random.default_rng(hour)
    daylight = math.sin(2 * math.pi * (hour % 24 - 8) / 24)
    size = random.poisson(_EVENTS_PER_HOUR * (1 + 0.4 * daylight))
    country = random.choice(["DE", "FR", "ES", "IT", "NL"], size, p=[0.35, 0.25, 0.17, 0.15, 0.08])
    channel = random.choice(["web", "app", "pos"], size, p=[0.5, 0.35, 0.15])
    items = 1 + random.poisson(1.2, size)
    amount = random.lognormal(3.2 + 0.1 * daylight + 0.2 * items, 0.8)
    age = random.gamma(2, 400, size)
    distance = random.lognormal(2.5, 1.2, size)
    risk = -4.2 + 0.9 * np.log(distance) - 0.9 * np.log1p(age / 100) + 0.5 * (channel == "web")
    fraud = random.random(size) < _probability(risk, amount)
    sent_amount = np.where(is_broken & (country == "DE"), 100 * amount, amount)
    times = np.sort(hour * HOUR + random.integers(0, 60 * MINUTE, size))
    is_unknown = random.random(size) < 0.03
    challenger = _probability(risk + random.normal(0, 0.4, size), np.minimum(sent_amount, 150))
    return {
        "ts": times,
        "id": hour * 100_000 + np.arange(size),
        "amount": sent_amount.round(2),
        "account_age_days": age.round(),
        "distance_km": np.where(is_unknown, np.nan, distance.round(1)),
        "items": items,
        "country": country,
        "channel": channel,
        "score": _probability(risk, sent_amount).round(4),
        "challenger_score": challenger.round(4),
        "fraud": fraud,
    }


def _probability(risk: NDArray[Any], amount: NDArray[Any]) -> NDArray[Any]:
    return 1 / (1 + np.exp(-risk - 0.8 * np.log(amount / 40)))  # type: ignore[no-any-return]


def _prediction(row: dict[str, Any]) -> TimedMessage:
    event = {name: row[name] for name in ("id", "ts", "version", "score", "challenger_score")}
    event["features"] = {name: row[name] for name in (*NUMERIC, *CATEGORICAL)}
    return TimedMessage(row["ts"], PREDICTIONS, msgspec.json.encode(event))


def _label(row: dict[str, Any]) -> TimedMessage:
    time = row["ts"] + LABEL_DELAY
    label = {"id": row["id"], "ts": time, "fraud": row["fraud"]}
    return TimedMessage(time, LABELS, msgspec.json.encode(label))
