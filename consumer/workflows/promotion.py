"""An accepted stretch of production traffic as the new reference."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from consumer.errors import InputError
from consumer.outputs.progress import note
from consumer.settings.load import Settings
from consumer.state.in_force import require_plan
from consumer.state.ledger import Ledger
from consumer.state.plan import Plan
from consumer.store.transaction import Transaction
from consumer.times import iso
from consumer.workflows.building import blueprint_of, build
from consumer.workflows.topic_reading import TrainingTopic, as_stretches, open_topic, size
from sketches.bins import CategoricalBins
from sketches.reference import Reference
from sketches.sketch import Sketch

LEAST_EVENTS = 1000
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
    plan = require_plan(transaction)
    ledger = Ledger(transaction, plan)
    start, stop = _buckets(plan, ledger, period)
    times = start * plan.bucket, stop * plan.bucket
    window = f"{iso(times[0])} to {iso(times[1])}"
    sketch = ledger.total(start, stop)
    if sketch.events < LEAST_EVENTS:
        raise InputError(
            f"{window} holds {sketch.events:,} events, and a reference needs {LEAST_EVENTS:,}: "
            "choose a longer period with --last or --since"
        )
    outgrown = _outgrown(plan.watched, sketch)
    if not (bool(outgrown) if rebuild is None else rebuild):
        reference = _with_counts(plan, sketch)
        origin = replace(
            reference.origin,
            source=f"production, {window}",
            sha256=None,
            rows=sketch.events,
            first_time=times[0],
            last_time=times[1],
        )
        return replace(
            reference, origin=origin
        ), f"promoted {window} ({sketch.events:,} events) from the counters"
    why = f"{', '.join(outgrown)} had outgrown the bins" if outgrown else "as asked"
    stretches = as_stretches(ledger.offsets(start, stop))
    with open_topic(settings.kafka, plan.settings.topic) as reader:
        retained = reader.retained(stretches)
        if removed := size(stretches) - size(retained):
            gone = f"Kafka's retention has removed {removed:,} of the period's {size(stretches):,} messages"
            if size(retained) < min(LEAST_EVENTS, size(stretches) / 2):
                raise InputError(f"the bins are to be rebuilt ({why}), but {gone}: wait, or add --keep-bins")
            note(f"{gone}, so the reference is made of the rest")
        topic = TrainingTopic(reader, retained, settings.schema_registry, times)
        reference = build(topic, plan.settings, blueprint_of(plan.reference, plan.settings)).reference
    # A short period seldom holds a weekend's silence, which must not become an outage.
    gap = max(reference.origin.longest_gap or 0, plan.reference.origin.longest_gap or 0)
    reference = replace(
        reference, origin=replace(reference.origin, longest_gap=gap), performance=plan.reference.performance
    )
    return reference, f"promoted {window} ({reference.origin.rows:,} events) with new bins from Kafka, {why}"


def _buckets(plan: Plan, ledger: Ledger, period: Period) -> tuple[int, int]:
    """The closed buckets of the period. Beyond the longest window, counters are kept by the hour."""
    head, span = ledger.head, ledger.coarse_span
    if head.closed is None or head.first is None:
        raise InputError(f"no bucket of {plan.model} has closed yet")
    if period.since is not None and period.length is not None:
        raise InputError("give --since or --last, not both")
    stop = head.closed if period.until is None else min(period.until // plan.bucket, head.closed)
    length = period.length or max(plan.settings.windows)
    start = stop - length // plan.bucket if period.since is None else -(-period.since // plan.bucket)
    start = max(start, head.first, head.kept_from.get(span, head.first // span) * span)
    by_bucket_from = head.kept_from.get(1, start)
    if start < by_bucket_from:
        start = start - start % span if start == head.first else start + -start % span
    if stop < by_bucket_from or stop - stop % span < by_bucket_from:
        stop -= stop % span
    if start >= stop:
        raise InputError(
            f"no counters are kept for that period; they end at {iso(head.closed * plan.bucket)}"
        )
    return start, stop


def _outgrown(reference: Reference, sketch: Sketch) -> list[str]:
    """The features that now sit mostly in bins which cannot tell their values apart."""
    layout = reference.layout
    names = []
    for position, feature in enumerate(layout.inputs):
        is_categorical = isinstance(feature.bins, CategoricalBins)
        shares = []
        for counts in (reference.baseline.counts, sketch.counts):
            valid = layout.coarsen(counts)[layout.coarse[position]][:-2]
            blind = counts[layout.fine[position]][-4:-2] if is_categorical else valid[[0, -1]]
            shares.append(blind.sum() / max(valid.sum(), 1))
        if shares[1] > max(_MOSTLY, shares[0] + _MORE_THAN_BEFORE):
            names.append(feature.name)
    return names


def _with_counts(plan: Plan, sketch: Sketch) -> Reference:
    """Nothing was counted for spare slices, which go, nor for ignored features, which stay as they were."""
    whole = plan.reference.select((), plan.settings.segments, plan.settings.joint)
    layout, old = whole.layout, whole.baseline
    watched = np.array([name in plan.layout.names for name in layout.names])
    counts, sums, moments, slices = old.counts.copy(), old.sums.copy(), old.moments.copy(), old.slices.copy()
    counts[watched[layout.fine.owner]] = sketch.counts
    sums[watched[layout.fine.owner]] = sketch.sums
    moments[:, watched] = sketch.moments
    slices[:, watched[layout.coarse.owner]] = sketch.slices
    return replace(whole, baseline=Sketch(sketch.events, counts, sums, moments, slices), calibration=None)
