"""What must be equal after a fault run: to plain numpy on the raw events, and to an undisturbed run."""

from collections import Counter, defaultdict
from math import inf

import numpy as np
import pytest

from consumer.outputs.reports.reporter import Reporter
from consumer.state import in_force, monitoring_log
from consumer.state.counters import PREFIX, Counters
from consumer.store.transaction import Transaction
from consumer.times import HOUR, wall_clock
from driftgauge.audit.report import model_period
from sketches.layout import ALL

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
    """Each stored counter, window, CUSUM value, past result, alert and daily total."""
    with deployment.store() as store:
        transaction, reporter = Transaction(store, "fraud"), Reporter(store, "fraud")
        spec = in_force.require_spec(transaction)
        counters = Counters(transaction, spec)
        stored = {}
        for key in store.keys("fraud", f"{spec.generation}{PREFIX}{spec.counters_id}/"):
            size, number = map(int, key.split("/")[-2:])
            sketch = counters.total(size * number, size * (number + 1))
            versions = {name: counts.tolist() for name, counts in sketch.versions.items()}
            stored[key.removeprefix(spec.generation)] = [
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
        period = model_period(store, "fraud", "2000-01-01", None, wall_clock())
        return {
            "counters": stored,
            "days": {day.day: day.events for day in period.days if day.events},
            "rejected by day": period.rejected,
            "performance by day": [own.model_dump(include={"overall", "days"}) for own in period.performance],
            "report": report,
            "history": reporter.history().model_dump(),
            "alerts": alerts,
            "alert entries": logged,
        }


def missing_alerts(log, expected):
    """The log keeps what other settings raised, so after a deploy it may hold more, and never less.

    Where they raised the same alert in other words, a later entry must hold the undisturbed ones.
    """
    told = [(entry.kind, entry.alert.model_dump()) for entry in log if entry.alert]
    for key, alert in expected["alerts"].items():
        own = [(kind, other) for kind, other in told if other["id"] == alert["id"]]
        has_kind = any(f"{kind} {alert['id']}" == key for kind, _ in own)
        end = {"resolved_at": None} if alert["resolved_at"] is None else {}
        if not (has_kind and any(other | end == alert for _, other in own)):
            yield f"/alerts/{key}: {alert} is not among {own}"


def extra_alerts(log, expected, ignored):
    """How many of each kind only the disturbed log has raised, and those that paged for a cause again.

    One cause is one feature, over times that overlap. An alert that a mistake stopped watching, as it is on a
    segment or on an `ignored` feature, ends with that mistake's deploy and has to open again with its revert.
    """
    ends = {entry.alert.id: entry.alert.resolved_at or inf for entry in log if entry.alert}
    raised = [entry.alert for entry in log if entry.kind == "raised"]
    kinds, repeated = Counter(), []
    for place, alert in enumerate(raised):
        is_reopened = any(earlier.id == alert.id for earlier in raised[:place])
        if f"raised {alert.id}" in expected["alerts"] and not is_reopened:
            continue
        kinds[f"{'reopened' if is_reopened else 'new'} {alert.severity} {alert.detector}"] += 1
        was_unwatched = is_reopened and (alert.segment != ALL or alert.feature in ignored)
        pages = [
            earlier.id
            for earlier in raised[:place]
            if (earlier.severity, earlier.feature) == ("red", alert.feature)
            and earlier.onset <= ends[alert.id]
            and alert.onset <= ends[earlier.id]
        ]
        if alert.severity == "red" and pages and not was_unwatched:
            repeated.append(f"/pages: {alert.id} pages again after {', '.join(pages)}: {alert.summary}")
    return kinds, repeated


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
