"""An accepted period of production traffic as the new reference."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from consumer.alerts.learning.goal import carried
from consumer.changes.room import lack_of_room
from consumer.config.settings import Settings
from consumer.config.spec import ModelSpec
from consumer.errors import InputError
from consumer.kafka.ranges import size
from consumer.state.counters import Counters
from consumer.state.in_force import require, require_spec
from consumer.state.known_events import known_events
from consumer.store.transaction import Transaction
from consumer.times import iso, written
from driftgauge.reference.building import build, columns_like
from driftgauge.terminal.progress import note
from driftgauge.topics.reading import TrainingTopic, as_ranges, open_topic
from sketches.bins import OTHER_BIN, UNSEEN_BIN, VALID, CategoricalBins
from sketches.calibration.document import Calibration
from sketches.projection import Projection
from sketches.reference import Reference
from sketches.regions import RegionBins
from sketches.sketch import Sketch

LEAST_REFERENCE_EVENTS = 1000
ON_LABELS = (
    "Once the period's labels are in, tickets on labels go by its outcomes. "
    "Pages still hold the model to its training file."
)
_MOSTLY = 0.5
_MORE_THAN_BEFORE = 0.25


class Period(NamedTuple):
    since: int | None = None
    until: int | None = None
    length: int | None = None


def promoted(
    settings: Settings, transaction: Transaction, period: Period, rebuild: bool | None
) -> tuple[Reference, str]:
    """The new reference, and a line for the log. Without `rebuild`, the window itself decides."""
    spec, stored = require_spec(transaction), require(transaction)
    if spec.reference.id != stored.reference_id:  # A promotion would take the place of the one that waits.
        raise InputError(
            lack_of_room(stored) or f"reference {stored.reference_id} is coming into force: try again"
        )
    counters = Counters(transaction, spec)
    start, stop = _buckets(spec, counters, period)
    times = start * spec.bucket, stop * spec.bucket
    window = " to ".join(written(time, spec.settings.timezone) for time in times)
    sketch = counters.total(start, stop)
    sketch = replace(sketch, events=sketch.judged(spec.layout))
    if sketch.events < LEAST_REFERENCE_EVENTS:
        needs = f"{window} holds {sketch.events:,} events, and a reference needs {LEAST_REFERENCE_EVENTS:,}"
        if start == counters.oldest_whole > counters.oldest:
            raise InputError(f"{needs}: wait, since earlier counters were made under other settings")
        raise InputError(f"{needs}: choose a longer period with --last or --since")
    outgrown = _outgrown(spec.watched, sketch)
    if not (bool(outgrown) if rebuild is None else rebuild):
        reference = _with_counts(spec, sketch)
        source = f"production, {iso(times[0])} to {iso(times[1])}"
        origin = replace(reference.origin, source=source, sha256=None, rows=sketch.events)
        origin = replace(origin, first_time=times[0], last_time=times[1])
        text = f"promoted {window} ({sketch.events:,} events) from the counters"
        return _as_calibrated(replace(reference, origin=origin), spec), text
    why = f"{', '.join(outgrown)} had outgrown the bins" if outgrown else "as asked"
    ranges = as_ranges(counters.offsets(start, stop))
    with open_topic(settings.kafka, spec.settings.topic) as reader:
        retained = reader.retained(ranges)
        if removed := size(ranges) - size(retained):
            gone = f"Kafka's retention has removed {removed:,} of the period's {size(ranges):,} messages"
            if size(retained) < min(LEAST_REFERENCE_EVENTS, size(ranges) / 2):
                raise InputError(f"the bins are to be rebuilt ({why}), but {gone}: wait, or add --keep-bins")
            note(f"{gone}, so the reference is made of the rest")
        topic = TrainingTopic(reader, retained, settings.schema_registry, times, spec.parts)
        reference, _ = build(topic, spec.settings, columns_like(spec.reference, spec.settings))
    # A short period seldom holds a weekend's silence, which must not become an outage.
    gap = max(reference.origin.longest_gap or 0, spec.reference.origin.longest_gap or 0)
    origin = replace(reference.origin, longest_gap=gap)
    reference = replace(reference, origin=origin, performance=spec.reference.performance)
    reference = replace(reference, versions=spec.reference.versions, positive=spec.reference.positive)
    text = f"promoted {window} ({reference.origin.rows:,} events) with new bins from Kafka, {why}"
    return _as_calibrated(reference, spec), text


def _as_calibrated(reference: Reference, old: ModelSpec) -> Reference:
    """The level is new, and the swings around it are as before. What was self-learned follows by itself."""
    if old.reference.calibration is None:
        return replace(reference, calibration=None)
    kept = carried(Calibration.of(old.reference), reference).to_document()
    return replace(reference, calibration={**old.reference.calibration, **kept})


def known_events_in(transaction: Transaction, reference: Reference) -> list[str]:
    """A warning for each. They stay in, since whoever promotes a launch may mean just that."""
    spec, origin = require_spec(transaction), reference.origin
    return [
        f"Warning: the period overlaps the known event {event.described(spec.settings.timezone)}, "
        "whose traffic now counts as normal."
        for event in known_events(transaction, spec)
        if event.overlaps(origin.first_time or 0, origin.last_time or 0)
    ]


def _buckets(spec: ModelSpec, counters: Counters, period: Period) -> tuple[int, int]:
    """The closed buckets of the period. Beyond the longest window, counters are kept by the hour."""
    head, span = counters.head, counters.coarse_span
    if head.closed is None or head.first is None:
        raise InputError(f"no bucket of {spec.model} has closed yet")
    if period.since is not None and period.length is not None:
        raise InputError("give --since or --last, not both")
    stop = head.closed if period.until is None else min(period.until // spec.bucket, head.closed)
    length = period.length or max(spec.settings.windows)
    start = stop - length // spec.bucket if period.since is None else -(-period.since // spec.bucket)
    start = max(start, head.first, counters.oldest_whole)
    by_bucket_from = head.kept_from.get(1, start)
    if start < by_bucket_from:
        start = start - start % span if start == head.first else start + -start % span
    if stop < by_bucket_from or stop - stop % span < by_bucket_from:
        stop -= stop % span
    if start >= stop:
        end = written(head.closed * spec.bucket, spec.settings.timezone)
        raise InputError(f"no counters are kept for that period; they end at {end}")
    return start, stop


def _outgrown(reference: Reference, sketch: Sketch) -> list[str]:
    """The features that now sit mostly in bins which cannot tell their values apart."""
    layout = reference.layout
    names = []
    for position, feature in enumerate(layout.inputs):
        is_categorical = isinstance(feature.bins, CategoricalBins)
        ends = [-2, -1] if isinstance(feature.bins, RegionBins) else [0, -1]
        shares = []
        for counts in (reference.baseline.counts, sketch.counts):
            valid = layout.coarsen(counts)[layout.coarse[position]][VALID]
            fine = counts[layout.fine[position]]
            blind = fine[[OTHER_BIN, UNSEEN_BIN]] if is_categorical else valid[ends]
            shares.append(blind.sum() / max(valid.sum(), 1))
        if shares[1] > max(_MOSTLY, shares[0] + _MORE_THAN_BEFORE):
            names.append(feature.name)
    return names


def _with_counts(spec: ModelSpec, sketch: Sketch) -> Reference:
    """Nothing was counted for spare slices, which go, nor for ignored features, which stay as they were."""
    whole = spec.reference.select((), spec.settings.segments, spec.settings.joint)
    layout, old = whole.layout, whole.baseline
    counted = spec.layout.keeping(spec.layout.compared, spec.layout.segments)
    sketch = Projection(spec.layout, counted)(sketch)  # Contracts belong to the settings.
    watched = np.array([name in spec.layout.names for name in layout.names])
    counts, sums, moments, slices = old.counts.copy(), old.sums.copy(), old.moments.copy(), old.slices.copy()
    counts[watched[layout.fine.owner]] = sketch.counts
    sums[watched[layout.fine.owner]] = sketch.sums
    moments[:, watched] = sketch.moments
    slices[:, watched[layout.coarse.owner]] = sketch.slices
    return replace(whole, baseline=Sketch(sketch.events, counts, sums, moments, slices))
