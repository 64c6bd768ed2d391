"""A model with a canary: v2 has another feature than v1, and scores from 0 to 1,000."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from consumer.times import DAY, HOUR, parse_instant
from tests.command import result

START = parse_instant("2026-01-05")
PER_HOUR = 600


def events(first_hour, hours, share, seed=0, per_hour=PER_HOUR):
    """`share` is v2's: one figure, or one for each hour. `amount` swings with the time of day."""
    random, n = np.random.default_rng([seed, first_hour + 1000]), hours * per_hour
    ts = START + first_hour * HOUR + np.arange(n) * HOUR // per_hour
    is_v2 = random.random(n) < np.repeat(np.broadcast_to(share, hours), per_hour)
    risk = random.normal(size=n)
    chance = 1 / (1 + np.exp(-np.where(is_v2, 2.5, 1.2) * risk))
    return {
        "ts": ts,
        "id": np.char.add("e", ts.astype(str)),
        "model_version": np.where(is_v2, "v2", "v1"),
        "amount": random.normal(0.4 * np.sin(2 * np.pi * ts / DAY)),
        "age": np.where(is_v2, np.nan, risk),
        "tenure": np.where(is_v2, risk, np.nan),
        "score": np.where(is_v2, 1000, 1) * chance,
        "label": (random.random(n) < chance).astype(int),
    }


def hours_of(data):
    return (data["ts"] - START) / HOUR


def saved(path, data, without=()):
    pq.write_table(pa.table({name: column for name, column in data.items() if name not in without}), path)
    return path


def initialise(folder, days=8):
    """The settings and v1's reference in `folder`, and v2's training file beside them."""
    hours = 24 * days
    first = saved(folder / "v1.parquet", events(-hours, hours, 0, 1), ["tenure"])
    saved(folder / "v2.parquet", events(-hours, hours, 1, 2, 200), ["age", "model_version"])
    roles = "--score score --timestamp ts --label label --id id --model-version model_version"
    options = f"--model fraud {roles} --bucket 10m --window 1h --window 24h".split()
    result("init", first, *options, "-c", folder / "driftgauge.yaml")
    return folder / "driftgauge.yaml"
