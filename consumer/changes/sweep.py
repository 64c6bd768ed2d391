"""Lets go of what can no longer come back: old generations and days, and retention whose grace is over."""

from functools import partial

from consumer.alerts import parked
from consumer.changes.parts import sweep_parts
from consumer.changes.seeding import GENERATIONS
from consumer.changes.transition import own_events
from consumer.state import checkpoints, counters, daily, evaluation, in_force, labels, totals
from consumer.state.labels import JoinState
from consumer.store.transaction import Transaction
from consumer.times import DAY

KEPT_FOR = 14 * DAY
MOST_KEPT = 3
"""Besides the generation in use."""
_OF_THE_FIRST = (checkpoints.PREFIX, counters.PREFIX, "labels/", evaluation.KEY, totals.TOTALS, parked.KEY)
"""A model's first generation has no prefix."""


def sweep(transaction: Transaction, now: int) -> None:
    stored = in_force.require(transaction)
    if stored.seeding:
        return
    sweep_parts(transaction, stored, now)
    *idle, current = stored.generations
    counted = partial(own_events, transaction)

    # The last one stays, and then those that counted most: a few bad deploys must not push the good one out.
    recent = [generation for generation in idle if now - (generation.left_at or now) < KEPT_FOR]
    chosen = [*recent[-1:], *sorted(recent[:-1], key=counted, reverse=True)][:MOST_KEPT]
    if not counted(current):  # However long a mistake lasts, its mending goes on from the last that counted.
        chosen += [generation for generation in idle if counted(generation)][-1:]
    kept = [*(generation for generation in idle if generation in chosen), current]
    grace = [(until, retention) for until, retention in stored.grace if until > now]
    if (kept, grace) != (stored.generations, stored.grace):
        stored.generations, stored.grace = kept, grace
        in_force.write(transaction, stored)

    prefixes, runs = {generation.prefix for generation in kept}, set[str]()
    for prefix in prefixes:
        if join := transaction.load(prefix + labels.KEY, JoinState):
            runs.update(key for run in join.manifest.runs for key in run.keys(join.home(prefix)))
    keys = transaction.store.keys(transaction.model, "")
    transaction.delete(daily.expired(keys, min(_reached(transaction, current), now)))
    for key in keys:
        owner = generation_of(key)
        if owner is not None and key not in runs and (owner not in prefixes or _is_run(key)):
            transaction.delete([key])


def _reached(transaction: Transaction, generation: in_force.Generation) -> int:
    head = transaction.load(generation.prefix + evaluation.KEY, evaluation.EvaluationState, guard=False)
    return ((head and head.closed) or 0) * in_force.parse_settings(generation.settings).bucket


def generation_of(key: str) -> str | None:
    """None for what belongs to the model as a whole, such as its log."""
    if key.startswith(GENERATIONS):
        return key[: key.index("/", len(GENERATIONS)) + 1]
    return "" if key.startswith(_OF_THE_FIRST) else None


def _is_run(key: str) -> bool:
    return key.endswith(("/ids", "/rows"))
