"""Seeded prediction traffic, as columns and as messages."""

import json

import msgspec
import numpy as np

from consumer.config.model import ModelSettings
from consumer.config.spec import ModelSpec
from consumer.decode.rows import Rows
from consumer.times import MINUTE, parse_instant
from sketches import build_reference
from sketches.columns import categories, numbers

START = parse_instant("2025-03-03T00:00:00Z")
FEATURES = ("amount", "age", "visits", "country", "score")


def draw(count, seed=0, *, per_minute=100, start=START):
    """Columns in time order. `ts` is in milliseconds."""
    random = np.random.default_rng(seed)
    age = random.normal(40, 12, count).round(1)
    age[random.random(count) < 0.02] = np.nan
    return {
        "ts": start + np.arange(count) * MINUTE // per_minute,
        "amount": random.lognormal(3, 0.6, count).round(2),
        "age": age,
        "visits": random.poisson(2, count).astype(float),
        "country": random.choice(["DE", "FR", "ES"], count, p=[0.5, 0.3, 0.2]),
        "score": random.beta(2, 5, count).round(4),
    }


def reference(rows=20_000, **recipe):
    data = draw(rows, seed=999)
    return build_reference(
        {name: data[name] for name in FEATURES}, score="score", segments=["country"], **recipe
    )


def spec(**settings):
    defaults = {"reference": "", "fields": {"timestamp": "ts"}, "windows": ["10m", "1h"]}
    return ModelSpec("fraud", ModelSettings(**defaults | settings), reference())


def part(data, rows):
    return {name: column[rows] for name, column in data.items()}


def as_rows(data, first_offset=0):
    count = len(data["ts"])
    columns = {
        name: (categories if column.dtype.kind in "UO" else numbers)(column)
        for name, column in data.items()
        if name != "ts"
    }
    return Rows(data["ts"], np.arange(count) + first_offset, np.zeros(count, np.uint8), columns)


def as_messages(data):
    """NaN becomes null."""
    names = list(data)
    rows = zip(*(data[name].tolist() for name in names), strict=True)
    return [msgspec.json.encode(dict(zip(names, row, strict=True))) for row in rows]


def event(ts, **values):
    return json.dumps(
        {"ts": ts, "amount": 20, "age": 40, "visits": 2, "country": "DE", "score": 0.3} | values
    ).encode()
