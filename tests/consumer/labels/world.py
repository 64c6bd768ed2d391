"""A simulated model whose truth is known, and the ways to run it through the pipeline."""

from dataclasses import dataclass

import numpy as np

from consumer.config.model import ModelSettings
from consumer.config.spec import ModelSpec
from consumer.decode.rows import Rows
from consumer.outputs.reports.reporter import Reporter
from consumer.runtime.replay import replay
from consumer.state import monitoring_log
from consumer.store.transaction import Transaction
from consumer.times import DAY, HOUR, parse_instant
from driftgauge.reference.performance import with_baseline
from sketches import build_reference
from sketches.columns import Categories, categories

START = parse_instant("2026-01-01T00:00:00Z")
COUNTRIES = ["de", "fr", "it", "us", "xx"]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@dataclass
class Traffic:
    """The model scores `x`. Change `logit`, which decides the outcome, to change the world."""

    random: np.random.Generator
    times: np.ndarray
    x: np.ndarray
    other: np.ndarray
    country: np.ndarray
    logit: np.ndarray

    @classmethod
    def of(cls, seed, days, per_day):
        random, rows = np.random.default_rng(seed), int(days * per_day)
        times = START + np.sort(random.integers(0, int(days * DAY), rows))
        x, country = random.normal(size=rows), random.choice(4, rows, p=[0.45, 0.3, 0.2, 0.05])
        return cls(random, times, x, random.normal(size=rows), country, 2 * x - 1)

    def after(self, day):
        return self.times >= START + day * DAY

    def between(self, first, last):
        return self.after(first) & ~self.after(last)

    def columns(self):
        return {
            "x": self.x,
            "other": self.other,
            "country": Categories(self.country, COUNTRIES),
            "score": sigmoid(2 * self.x - 1),
        }

    def outcomes(self):
        return (self.random.random(len(self.x)) < sigmoid(self.logit)).astype(int)


def flags(values):
    return Categories(np.asarray(values, int), ["0", "1"])


def hashed(numbers):
    """Stand-ins for the hashes of ids: distinct, spread evenly, and never zero."""
    return (np.asarray(numbers, np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)


def rows_of(times, columns, first_offset=0):
    count = len(times)
    columns = {name: categories(c) if isinstance(c, list) else c for name, c in columns.items()}
    offsets = first_offset + np.arange(count)
    return Rows(np.asarray(times, np.int64), offsets, np.zeros(count, np.uint8), columns)


def in_chunks(rows, size=5000):
    rows = rows.take(np.argsort(rows.times, kind="stable"))
    return [rows.take(slice(start, start + size)) for start in range(0, len(rows), size)]


def spec_for(columns, truth=None, recipe=None, **settings):
    """With labels inside the events, unless the settings give them a topic."""
    fields = {"id": "id"} if "labels" in settings else {"label": "label"}
    defaults = {"reference": "unused", "bucket": "1h", "windows": ["6h", "24h"]}
    settings["fields"] = fields | settings.get("fields", {})
    recipe = {"score": "score"} if recipe is None else recipe
    reference = build_reference(columns, segments=settings.get("segments", ()), **recipe)
    spec = ModelSpec("model", ModelSettings.model_validate(defaults | settings), reference)
    if truth is None:
        return spec
    rows = rows_of(np.zeros(len(truth)), columns | {"@label": truth})
    return ModelSpec(
        "model", spec.settings, with_baseline(spec.reference, lambda: [rows], spec.settings.performance)
    )


def usual_spec(rows=20_000, **settings):
    traffic = Traffic.of(999, 10, rows / 10)
    return spec_for(traffic.columns(), flags(traffic.outcomes()), **settings)


def run(spec, traffic, extra=None, labelled=slice(None), delay=6 * HOUR):
    """The report and every alert, after a replay. `delay` may differ from row to row."""
    return results(replay(spec, *streams(spec, traffic, traffic.outcomes(), extra, labelled, delay)))


def streams(spec, traffic, truth, extra=None, labelled=slice(None), delay=6 * HOUR, sizes=(5000, 5000)):
    """Chunks of predictions, and of labels."""
    columns, truth = traffic.columns() | (extra or {}), flags(truth)
    if not spec.settings.labels:
        return in_chunks(rows_of(traffic.times, columns | {"@label": truth}), sizes[0]), []
    ids = hashed(np.arange(len(truth)))
    labels = rows_of(traffic.times + delay, {"@id": ids, "@label": truth}).take(labelled)
    return in_chunks(rows_of(traffic.times, columns | {"@id": ids}), sizes[0]), in_chunks(labels, sizes[1])


def incidents_of(store):
    return [case.incident for case in monitoring_log.incidents_logged(Transaction(store, "model")).values()]


def results(store):
    entries = monitoring_log.entries(Transaction(store, "model"))
    alerts = {entry.alert.id: entry.alert for entry in entries if entry.alert}
    return Reporter(store, "model").report(), list(alerts.values())


def of_detector(alerts, detector):
    return [alert for alert in alerts if alert.detector == detector]
