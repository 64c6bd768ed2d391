"""A simulated credit model, and a month in which known causes befall it in a random order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from consumer.times import DAY, HOUR, MINUTE, parse_instant
from sketches.columns import Flags, Floats, Integers

START = parse_instant("2026-03-02")
DAYS = 31
PER_DAY = 5000
WEAK = ["debts", "cards", "queries", "moves"]

_WEIGHTS = {"income": -1.3, "amount": 0.7, "age": -0.5, "tenure": -0.5, "limit": 0.4} | dict.fromkeys(
    WEAK, 0.3
)
_SPREAD_OF_AMOUNT = 0.6


class Cause(NamedTuple):
    name: str
    start: int
    stop: int
    features: list[str]
    """Those that it moves. No other cause of the month moves them."""


@dataclass
class World:
    """`inputs` are as they are in truth, in standard deviations. `sent` may spoil what the model is told."""

    random: np.random.Generator
    times: Integers
    inputs: dict[str, Floats]
    country: Any
    weights: dict[str, Floats]
    sent: dict[str, Floats] = field(default_factory=dict)

    @classmethod
    def of(cls, seed: int, start: int, days: int) -> "World":
        """Traffic and `limit` follow the time of day. The model does not use `browser`."""
        random = np.random.default_rng(seed)
        times = np.sort(random.integers(start, start + days * DAY, int(1.6 * days * PER_DAY)))
        times = times[random.random(len(times)) < (1 - 0.6 * np.cos(2 * np.pi * times / DAY)) / 1.6]
        inputs = {name: random.normal(size=len(times)) for name in [*_WEIGHTS, "browser"]}
        inputs["limit"] += 0.3 * np.sin(2 * np.pi * times / DAY)
        country = random.choice(["US", "FR", "DE"], len(times), p=[0.55, 0.3, 0.15])
        weights = {name: np.full(len(times), weight) for name, weight in _WEIGHTS.items()}
        return cls(random, times, inputs, country, weights)

    def table(self) -> tuple[dict[str, Any], Integers]:
        """The predictions, and their labels. The model takes a missing value for the mean."""
        seen = self.inputs | self.sent
        logit = sum(weight * np.nan_to_num(seen[name]).clip(-4, 4) for name, weight in _WEIGHTS.items())
        truth = sum(weight * self.inputs[name] for name, weight in self.weights.items())
        labels = (self.random.random(len(self.times)) < 1 / (1 + np.exp(1 - truth))).astype(np.int64)
        columns = seen | {"amount": np.exp(3 + _SPREAD_OF_AMOUNT * seen["amount"]), "country": self.country}
        return columns | {
            "score": 1 / (1 + np.exp(1 - logit)),
            "time": self.times.astype("datetime64[ms]"),
        }, labels

    def shift(self, rows: Flags, names: list[str], by: float) -> None:
        for name in names:
            self.inputs[name][rows] += by

    def spoil(self, rows: Flags, name: str, by: float) -> None:
        self.sent[name] = np.where(rows, self.inputs[name] + by, self.inputs[name])

    def change_concept(self, rows: Flags) -> None:
        self.weights["income"][rows] = -0.2


class _Part(NamedTuple):
    name: str
    hours: int
    features: list[str]
    apply: Callable[[World, Flags], None]


_CENTS = np.log(100) / _SPREAD_OF_AMOUNT
_ALONE = [
    _Part("a unit change", 8, ["amount"], lambda w, rows: w.spoil(rows, "amount", _CENTS)),
    _Part(
        "nulls in one segment",
        12,
        ["age"],
        lambda w, rows: w.spoil(rows & (w.country == "DE"), "age", np.nan),
    ),
    _Part("the main feature +0.7 sd", 48, ["income"], lambda w, rows: w.shift(rows, ["income"], 0.7)),
    _Part("an unused feature +1 sd", 48, ["browser"], lambda w, rows: w.shift(rows, ["browser"], 1)),
    _Part("four features +0.25 sd", 96, WEAK, lambda w, rows: w.shift(rows, WEAK, 0.25)),
    _Part("a change of concept", 96, [], World.change_concept),
]
_LASTING = _Part("overlap: a lasting shift", 72, ["tenure"], lambda w, rows: w.shift(rows, ["tenure"], 0.6))
_DURING = _Part(
    "overlap: 30% nulls during it",
    6,
    ["limit"],
    lambda w, rows: w.spoil(rows & (w.random.random(len(rows)) < 0.3), "limit", np.nan),
)
CAUSES = [part.name for part in (*_ALONE, _LASTING, _DURING)]


def month(seed: int) -> tuple[World, list[Cause]]:
    world, causes = World.of(seed, START, DAYS), []
    for part, start in _schedule(world.random):
        causes.append(cause := Cause(part.name, start, start + part.hours * HOUR, part.features))
        part.apply(world, (world.times >= cause.start) & (world.times < cause.stop))
    return world, causes


def _schedule(random: np.random.Generator) -> Iterator[tuple[_Part, int]]:
    """From 12 to 42 hours lie between two causes, so labels of one arrive during the next."""
    parts, start = [*_ALONE, _LASTING], START + DAY
    for place in random.permutation(len(parts)).tolist():
        start += int(random.integers(12 * 60, 42 * 60)) * MINUTE
        yield parts[place], start
        if parts[place] is _LASTING:
            yield _DURING, start + int(random.integers(3 * 60, 60 * 60)) * MINUTE
        start += parts[place].hours * HOUR
