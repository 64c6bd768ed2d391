"""What must be equal after a fault run: to plain numpy on the raw events, and to an undisturbed run."""

from collections import defaultdict

import numpy as np
import pytest

from consumer.outputs.reports.reporter import Reporter
from consumer.state import in_force, monitoring_log
from consumer.state.counters import PREFIX, Counters
from consumer.store.transaction import Transaction
from consumer.times import HOUR

_BY_THE_WALL_CLOCK = {"heartbeat", "last_event_at", "recent_rejections", "settings"}


class Oracle:
    """Each hour's counts, with none of the product's counting code."""

    def __init__(self, layout):
        self._features = layout.features
        self.hours = defaultdict(int)

    def add(self, data):
        for hour in np.unique(data["ts"] // HOUR).tolist():
            rows = data["ts"] // HOUR == hour
            self.hours[hour] += np.concatenate([_count(f.bins, data[f.name][rows]) for f in self._features])

    def differences(self, deployment):
        """How many increments the store lacks, and how many it has too many."""
        with deployment.store() as store:
            transaction = Transaction(store, "fraud")
            counters = Counters(transaction, in_force.require_spec(transaction))
            errors = np.array(
                [
                    counters.total(60 * hour, 60 * hour + 60).counts - counts
                    for hour, counts in self.hours.items()
                ]
            )
        return int(-errors[errors < 0].sum()), int(errors[errors > 0].sum())


def _count(bins, values):
    if bins.kind == "categorical":
        return [*((values == level).sum() for level in bins.levels), 0, 0, 0, 0]
    present = values[~np.isnan(values)]
    return [*np.histogram(present, [-np.inf, *bins.edges, np.inf])[0], len(values) - len(present), 0]


def everything(deployment):
    """Each stored counter, window, CUSUM value, past result and alert."""
    with deployment.store() as store:
        transaction, reporter = Transaction(store, "fraud"), Reporter(store, "fraud")
        spec = in_force.require_spec(transaction)
        counters = Counters(transaction, spec)
        stored = {}
        for key in store.keys("fraud", f"{spec.generation}{PREFIX}{spec.counters_id}/"):
            size, number = map(int, key.split("/")[-2:])
            sketch = counters.total(size * number, size * (number + 1))
            versions = {name: counts.tolist() for name, counts in sketch.versions.items()}
            stored[key] = [
                sketch.events,
                sketch.counts.tolist(),
                sketch.slices.tolist(),
                versions,
                sketch.sums.tolist(),
            ]
        report = reporter.report().model_dump(exclude=_BY_THE_WALL_CLOCK)
        report["alerts"].sort(key=lambda alert: alert["id"])
        alerts = {
            f"{e.kind} {e.alert.id}": e.alert.model_dump()
            for e in monitoring_log.entries(transaction)
            if e.alert
        }
        logged = sum(entry.alert is not None for entry in monitoring_log.entries(transaction))
        return {
            "counters": stored,
            "report": report,
            "history": reporter.history().model_dump(),
            "alerts": alerts,
            "alert entries": logged,
        }


def mismatches(actual, expected, path=""):
    """Integers and text must be equal. Floats may differ by the order in which sums were added."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key in expected.keys() | actual.keys():
            yield from mismatches(actual.get(key), expected.get(key), f"{path}/{key}")
    elif (
        isinstance(expected, list | tuple) and type(actual) is type(expected) and len(actual) == len(expected)
    ):
        if actual != expected:
            for i, pair in enumerate(zip(actual, expected, strict=True)):
                yield from mismatches(*pair, f"{path}/{i}")
    elif actual != (pytest.approx(expected, rel=1e-9, abs=1e-9) if isinstance(expected, float) else expected):
        yield f"{path}: {str(actual)[:300]} is not {str(expected)[:300]}"
