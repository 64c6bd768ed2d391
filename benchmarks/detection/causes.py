"""Scripted causes with late labels: is each told once, apart from the others, and dated well?"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import driftgauge
from benchmarks.detection.script import CAUSES, START, Cause, World, month
from benchmarks.detection.tables import Table
from consumer.outputs.reports.incidents import IncidentReport
from consumer.state.incidents import Incident
from consumer.times import DAY, HOUR, written
from driftgauge.api.model_reference import ModelReference

_LEARNING_DAYS = 28
_SEEDS_TO_A_REFERENCE = 10
_NEAR = 12 * HOUR


class Told(NamedTuple):
    """What became of one cause."""

    incidents: list[Incident]
    is_merged: bool
    cause: Cause

    @property
    def notifications(self) -> int:
        """Opening is one, and turning red later another."""
        return sum(1 + (incident.fired_at > incident.opened_at) for incident in self.incidents)


def causes(seeds: int = 100) -> Table:
    found: list[Told] = []
    notes = []
    for seed in range(seeds):
        if seed % _SEEDS_TO_A_REFERENCE == 0:
            reference = learned(seed)
        script, incidents = watch(reference, seed)
        found += told(script, incidents)
        notes += [
            f"Seed {seed}, with no cause: {written(incident.fired_at)} {incident.severity} {incident.summary}"
            for incident in incidents
            if _cause_of(incident, script) is None
        ]
    headings = [
        "Notifications",
        "Paged",
        "Wrongly merged",
        "Missed",
        "Hours to the first",
        "Onset error, hours",
    ]
    table = Table(f"Scripted causes, {seeds} seeds", ["Cause", *headings], notes=notes)
    for name in CAUSES:
        table.add(name, *_figures([own for own in found if own.cause.name == name]))
    table.add("All", *_figures(found))
    return table


def learned(seed: int) -> ModelReference:
    table, labels = World.of(10**6 + seed, START - _LEARNING_DAYS * DAY, _LEARNING_DAYS).table()
    roles = {"score": "score", "label": "label", "timestamp": "time", "segment": ["country"]}
    return driftgauge.build_reference(table | {"label": labels}, **roles, bucket="10m", window=["2h", "24h"])


def watch(reference: ModelReference, seed: int) -> tuple[list[Cause], list[IncidentReport]]:
    """Labels take from one to three days."""
    world, script = month(seed)
    (table, labels), ids = world.table(), np.arange(len(world.times))
    arrivals = world.times + world.random.integers(DAY, 3 * DAY, len(ids))
    late = {"id": ids, "label": labels, "time": arrivals.astype("datetime64[ms]")}
    monitor = driftgauge.Monitor(
        reference, timestamp="time", id="id", segment=["country"], bucket="10m", window=["2h", "24h"]
    )
    for start in range(START, int(world.times[-1]), 4 * DAY):
        made, arrived = ((times >= start) & (times < start + 4 * DAY) for times in (world.times, arrivals))
        monitor.feed({name: column[made] for name, column in (table | {"id": ids}).items()})
        monitor.feed_labels({name: column[arrived] for name, column in late.items()})
    monitor.finish()
    return script, monitor.incidents


def told(script: Sequence[Cause], incidents: Sequence[IncidentReport]) -> list[Told]:
    """A cause is merged if it has no incident of its own, but an alert on it lies in another's."""
    found = []
    for cause in script:
        own: list[Incident] = [incident for incident in incidents if _cause_of(incident, script) == cause]
        later = (
            moment for incident in incidents for moment in incident.timeline if moment.time > cause.start
        )
        is_shown = any(
            m.feature in cause.features if cause.features else m.detector == "performance" for m in later
        )
        found.append(Told(own, is_shown and not own, cause))
    return found


def _cause_of(news: Incident, script: Sequence[Cause]) -> Cause | None:
    """By the input that it names, or else by what was under way nearest to its onset."""

    def distance(cause: Cause) -> tuple[int, int]:
        return max(cause.start - news.onset, news.onset - cause.stop + _NEAR, 0), abs(
            cause.start - news.onset
        )

    named = [cause for cause in script if news.feature in cause.features and cause.start < news.fired_at]
    nearest = min(script, key=distance)
    return named[0] if named else nearest if distance(nearest)[0] <= 2 * _NEAR else None


def _figures(found: Sequence[Told]) -> list[str]:
    heard = [own for own in found if own.incidents]
    delays = [(own.incidents[0].opened_at - own.cause.start) / HOUR for own in heard]
    errors = [abs(own.incidents[0].onset - own.cause.start) / HOUR for own in heard]
    return [
        f"{np.mean([own.notifications for own in heard]):.2f}",
        f"{np.mean([any(i.severity == 'red' for i in own.incidents) for own in found]):.0%}",
        f"{np.mean([own.is_merged for own in found]):.1%}",
        f"{np.mean([not (own.incidents or own.is_merged) for own in found]):.1%}",
        f"{np.median(delays):.1f}",
        f"{np.median(errors):.1f}, and {np.quantile(errors, 0.9):.1f}",
    ]
