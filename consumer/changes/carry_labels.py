"""Carries the join over to a new generation: the predictions that wait, and the performance so far."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import structs

from consumer.alerts.performance import PerformancePolicy
from consumer.changes.carry_counters import SeedingStep
from consumer.changes.transition import source_of
from consumer.config.spec import ModelSpec
from consumer.counting.watermark import LabelWatermark
from consumer.labels.counters import (
    CounterPages,
    PerformanceCounters,
    earlier_history,
    earlier_key,
    earlier_steps,
)
from consumer.labels.join import LabelJoin
from consumer.labels.layout import MOST_MODELS, NO_SLICE, LabelLayout, Records, converted, recoded, widest
from consumer.labels.left_out import LeftOut
from consumer.labels.runs import SortedRuns
from consumer.labels.timeline import Arrivals, LabelTimeline, StepPages
from consumer.state.evaluation import read_evaluation
from consumer.state.label_tests import SWINGS
from consumer.state.labels import (
    NEVER,
    InboxOffset,
    JoinState,
    Run,
    RunManifest,
    write_join_state,
)
from consumer.store.interface import Store
from consumer.store.transaction import Transaction
from sketches.columns import Indices
from sketches.layout import ALL
from sketches.performance.baseline import Baseline

_PAGES_AT_ONCE = 50


def carry_labels(store: Store, old: ModelSpec, new: ModelSpec) -> Iterator[SeedingStep]:
    assert old.baseline is not None
    before, after = LabelJoin(old), LabelJoin(new)
    until = (read_evaluation(Transaction(store, old.model), old).closed or 0) * old.bucket
    while before.has_backlog(Transaction(store, old.model)):
        yield partial(_settle, join=before, now=until, finishing=False)
    yield partial(_settle, join=before, now=until, finishing=True)

    source = Transaction(store, old.model)
    was = before.state(source)
    state = structs.replace(
        deepcopy(was),
        layout_id=after.layout.id,
        taken=InboxOffset(),
        goal=None,
        pages={},
        earlier=[],
        waiting={},
    )
    if was.untested != NEVER:
        state.untested = was.untested * before.layout.step // after.layout.step
    state.pace.of_earlier = {}
    for step, arrived in was.pace.of_earlier.items():
        state.pace.note_earlier(step * before.layout.step // after.layout.step, *arrived)
    for period, count in was.waiting.items():
        same = period * before.layout.period // after.layout.period
        state.waiting[same] = state.waiting.get(same, 0) + count

    layouts = before.earlier_layouts(source, was)
    counters = PerformanceCounters(source, before.layout, was.pages)
    models = [
        (m, own.baseline, earlier_history(source, own, m), earlier_steps(source, own, m))
        for m, own in zip(was.earlier, layouts.values(), strict=True)
    ]
    if is_same_model := after.layout.is_same_model(before.layout):
        targets = PerformanceCounters(source, after.layout, state.pages)
        lines, cells = (
            after.layout.lines_in(before.layout),
            after.layout.scorer.cells_in(before.layout.scorer),
        )
        for name in ("buckets", "periods", "history"):
            yield from _pages(getattr(counters, name), getattr(targets, name), lines, cells)
        yield from _step_pages(counters.arrivals, targets.arrivals)
        yield from _step_pages(counters.timeline, targets.timeline)
    else:
        retrained = PerformancePolicy(before).as_earlier(source, was, until)
        baseline = Baseline(old.baseline.scorer, _whole(old.baseline), chances=old.baseline.chances)
        models.append((retrained, baseline, counters.history, (counters.arrivals, counters.timeline)))
        state.model_number += 1
    extra_fields = []
    for model, baseline, history, (arrivals, timeline) in models[1 - MOST_MODELS :]:
        state.earlier.append(carried := structs.replace(model, pages=set(), step_pages={}))
        yield partial(Transaction.save, key=earlier_key(after.layout, carried), value=baseline.to_document())
        layout = after.layout.with_baseline(baseline)
        if model.until > was.settled - 2 * old.retention.horizon:  # Its predictions may still be held.
            extra_fields.append(layout.extra_fields)
        yield from _pages(
            history,
            earlier_history(source, layout, carried),
            np.zeros(1, np.intp),
            np.arange(layout.scorer.width),
        )
        own_arrivals, own_timeline = earlier_steps(source, layout, carried)
        yield from _step_pages(arrivals, own_arrivals)
        yield from _step_pages(timeline, own_timeline)

    for number in state.model_numbers:
        missed = LeftOut(source, before.layout, was.pages, number)
        target = LeftOut(source, after.layout, state.pages, number)
        yield from _pages(missed.buckets, target.buckets, np.arange(1), np.arange(2))
        yield from _pages(missed.steps, target.steps, np.arange(1), np.arange(2))
    state.manifest.extra_fields = widest(*extra_fields)
    yield from _runs(before.layout, after.layout, was.manifest, state.manifest)

    def finish(transaction: Transaction) -> None:
        final = deepcopy(state)
        if is_same_model:
            PerformancePolicy(after).take_over(transaction, PerformancePolicy(before), final)
        if measured := transaction.get(old.generation + SWINGS):
            transaction.put(new.generation + SWINGS, measured)
        write_join_state(transaction, new, final)

    yield finish


def were_misread(transaction: Transaction, old: ModelSpec, new: ModelSpec) -> bool:
    """No label ever joined, and they are now read another way: so their topic is read again."""
    is_changed = source_of(old.settings.labels) != source_of(new.settings.labels)
    return is_changed and not LabelJoin(old).state(transaction).totals.get("joined")


def _whole(baseline: Baseline) -> dict[str, np.ndarray]:
    return {name: counts for name, counts in baseline.counts.items() if name == ALL}


def _settle(transaction: Transaction, join: LabelJoin, now: int, finishing: bool) -> None:
    """Join what the inbox holds, and mark the runs as shared. Neither changes any result."""
    state: JoinState | None = join.advance(transaction, LabelWatermark(now, None, finishing))
    if state:  # Otherwise the store has changed, and the commit fails.
        for run in state.manifest.runs:
            run.home = run.home or join.layout.prefix
        write_join_state(transaction, join.layout.spec, state)


def _pages(
    source: CounterPages, target: CounterPages, lines: Indices, cells: Indices
) -> Iterator[SeedingStep]:
    lines, pages, slots = lines[: target.shape[1]], sorted(source.pages), source.shape[0]

    def carry(transaction: Transaction, part: list[int], known: set[int]) -> None:
        own = replace(target, transaction=transaction, pages=set(known))
        for first, counts in replace(source, transaction=transaction).read(
            part[0] * slots, (part[-1] + 1) * slots
        ):
            filled = np.flatnonzero(counts.any(axis=(1, 2)))
            carried = counts[np.ix_(filled, lines, cells)] * np.outer(lines >= 0, cells >= 0)
            own.add_counts((first + filled) * source.span, carried)
        target.pages.update(own.pages)

    for start in range(0, len(pages), _PAGES_AT_ONCE):
        yield partial(carry, part=pages[start : start + _PAGES_AT_ONCE], known=set(target.pages))


def _step_pages(source: StepPages, target: Arrivals | LabelTimeline) -> Iterator[SeedingStep]:
    pages = sorted(source.pages)

    def carry(transaction: Transaction, part: list[int], known: set[int]) -> None:
        own = replace(target, transaction=transaction, pages=set(known))
        own.take_over(replace(source, transaction=transaction), part)
        target.pages.update(own.pages)

    for start in range(0, len(pages), _PAGES_AT_ONCE):
        yield partial(carry, part=pages[start : start + _PAGES_AT_ONCE], known=set(target.pages))


def _runs(
    old: LabelLayout, new: LabelLayout, source: RunManifest, manifest: RunManifest
) -> Iterator[SeedingStep]:
    """Runs never change, so both generations share those whose records mean the same to both."""
    classes = [getattr(layout.scorer, "classes", ()) for layout in (old, new)]
    kind = new.held_type(manifest.extra_fields)
    has_same_fields = old.segments == new.segments and old.held_type(source.extra_fields) == kind
    is_same = {"predictions": has_same_fields, "labels": classes[0] == classes[1]}

    def rewrite(transaction: Transaction, run: Run, made: RunManifest) -> None:
        records = SortedRuns(transaction, old, source, 0).records(run)
        made.runs, made.made = [], run.number
        if run.kind == "predictions":
            records = _predictions(records, old, new, kind)
        else:
            records["truth"] = recoded(records["truth"], old.scorer, new.scorer)
        SortedRuns(transaction, new, made, 0).put(run.kind, records, run.last, run.rate)

    for run in [run for run in manifest.runs if not is_same[run.kind]]:
        made = RunManifest(extra_fields=manifest.extra_fields)
        yield partial(rewrite, run=run, made=made)
        place = manifest.runs.index(run)
        manifest.runs[place : place + 1] = made.runs


def _predictions(records: Records, old: LabelLayout, new: LabelLayout, kind: np.dtype[np.void]) -> Records:
    found, columns = converted(records, kind).copy(), [segment.column for segment in old.segments]
    for i, segment in enumerate(new.segments):
        found[f"slice{i}"] = NO_SLICE
        if segment.column in columns:
            table, names = np.full(NO_SLICE + 1, NO_SLICE), old.segments[columns.index(segment.column)].names
            table[: len(names)] = [
                segment.names.index(n) if n in segment.names else len(segment.values) for n in names
            ]
            found[f"slice{i}"] = table[records[f"slice{columns.index(segment.column)}"]]
    return found
