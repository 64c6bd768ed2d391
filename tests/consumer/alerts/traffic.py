"""Small simulated models for the policy's tests."""

from dataclasses import replace

import numpy as np

from consumer.config.columns import VERSION
from consumer.config.model import ModelSettings
from consumer.config.spec import ModelSpec
from consumer.decode.rows import Rows
from consumer.times import DAY, HOUR, MINUTE, parse_instant
from driftgauge.analysis.simulation import Simulation
from driftgauge.reference.learning import calibrated
from sketches import build_reference
from sketches.columns import Categories
from sketches.counting import count_groups
from sketches.windows import BucketsInMemory

MONDAY = parse_instant("2026-01-05")
COUNTRIES = ["US", "FR", "DE"]


def payments(times, seed, swing=0.0):
    """`b` follows `a`, 3% of events are from DE, and `daily` may swing with the time of day."""
    random, n = np.random.default_rng(seed), len(times)
    a = random.normal(size=n)
    country = Categories(random.choice(3, n, p=[0.6, 0.37, 0.03]), COUNTRIES)
    return {
        "amount": random.lognormal(3 + 0.5 * (country.codes == 1), 0.6),
        "a": a,
        "b": 0.8 * a + 0.6 * random.normal(size=n),
        "c": 0.8 * a + 0.6 * random.normal(size=n),
        "daily": random.normal(swing * np.sin(2 * np.pi * times / DAY)),
        "country": country,
        "score": random.beta(2, 8, n),
    }


def steady(start, length, per_minute):
    return start + np.arange(length * per_minute // MINUTE) * MINUTE // per_minute


def day_and_night(start, days, per_hour, seed):
    """Busiest at noon, and all but silent at midnight."""
    random = np.random.default_rng(seed)
    times = np.sort(random.integers(start, start + days * DAY, 2 * per_hour * 24 * days))
    return times[random.random(len(times)) < (1 - np.cos(2 * np.pi * times / DAY)) / 2]


def spec_for(columns, **settings):
    settings = ModelSettings(reference="", **{"windows": ["10m", "2h"], **settings})
    recipe = {"segments": settings.segments, "joint": settings.joint}
    return ModelSpec("m", settings, build_reference(columns, score="score", **recipe))


def with_settings(spec, **changes):
    settings = ModelSettings.model_validate(spec.settings.model_dump(mode="json") | changes)
    return replace(spec, settings=settings)


def rows_of(times, columns):
    return Rows(times, np.arange(len(times)), np.zeros(len(times), np.uint8), columns)


def calibrate(spec, times, columns, exclude=()):
    return replace(spec, reference=calibrated(spec, [rows_of(times, columns)], exclude).reference)


def buckets_of(spec, times, columns, quiet_after=0):
    first = int(times[0]) // spec.bucket
    sizes = np.r_[np.bincount(times // spec.bucket - first), np.zeros(quiet_after // spec.bucket, np.int64)]
    return BucketsInMemory(
        spec.layout, first, count_groups(spec.layout, columns, sizes, columns.get(VERSION))
    )


def alerts_of(spec, times, columns, quiet_after=0):
    buckets = buckets_of(spec, times, columns, quiet_after)
    return Simulation(spec, buckets.first).run(buckets, buckets.first + len(buckets.held))


def pages(alerts):
    return [alert for alert in alerts if alert.severity == "red"]


def during(times, start_hours, stop_hours=np.inf):
    since = (times - times[0] // HOUR * HOUR) / HOUR
    return (since >= start_hours) & (since < stop_hours)
