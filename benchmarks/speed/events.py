"""The benchmark's events. The peers' environments import this too, so it needs nothing but numpy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Data = dict[str, NDArray[Any]]

START = 1_740_960_000_000
MINUTE = 60_000
REFERENCE_ROWS = 50_000
WINDOW_ROWS = 10_000
SEGMENT = "c0"
"""Has ten values."""


def draw(
    count: int, seed: int, *, features: int = 20, per_minute: int = WINDOW_ROWS, start: int = START
) -> Data:
    """A time, a score, and features of which every fifth is categorical. As JSON, 20 take about 430 bytes."""
    random = np.random.default_rng(seed)
    data: Data = {"ts": start + np.arange(count) * MINUTE // per_minute}
    for i in range(features - features // 5):
        values = random.lognormal(3, 0.6, count) if i % 2 else random.normal(10 * i, 1 + i, count)
        data[f"feature_{i}"] = values.round(4)
    for i in range(features // 5):
        data[f"c{i}"] = np.array([f"level_{level}" for level in range(10)])[
            random.integers(0, 10 - i % 4 * 2, count)
        ]
    data["score"] = random.beta(2, 8, count).round(4)
    return data


def features_of(data: Data) -> list[str]:
    return [name for name in data if name not in ("ts", "id", "label")]


def records(data: Data) -> list[dict[str, Any]]:
    rows = zip(*(column.tolist() for column in data.values()), strict=True)
    return [dict(zip(data, row, strict=True)) for row in rows]
