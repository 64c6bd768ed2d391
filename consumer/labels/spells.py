"""Keeps count of what went wrong since labels last joined, and since predictions last had ids."""

from collections import Counter
from collections.abc import Mapping

from consumer.state.labels import DrySpell, LabelPace

_FAIR_SHARE = 0.01
"""More than this ends a spell."""
_UNUSABLE = ("missing_id", "missing_label", "unknown_label", "overused_id", "weightless")


def note_load(pace: LabelPace, totals: Mapping[str, int], predictions: int, rate: float, since: int) -> None:
    """`totals` says what became of one load of the inbox. `rate` is the share of the ids that is sampled."""
    without_id = totals.get("prediction_without_id", 0)
    ids = pace.without_ids
    _add(ids, {"prediction_without_id": without_id}, since)
    ids.sound += predictions - without_id
    if ids.sound > _FAIR_SHARE * sum(ids.faults.values()):
        pace.without_ids = DrySpell()

    labels = pace.without_joins
    _add(labels, {name: totals.get(name, 0) for name in (*_UNUSABLE, "unmatched")}, since)
    labels.sound += totals.get("joined", 0)
    labels.predictions += predictions
    # A topic may hold far more labels for other models than for this one.
    if labels.sound / rate > _FAIR_SHARE * min(sum(labels.faults.values()), labels.predictions):
        pace.without_joins = DrySpell()


def note_rejected(pace: LabelPace, total: int, now: int) -> None:
    """`total` counts the label topic's messages that were ever rejected, and so never reached the join."""
    if pace.rejected is not None:
        _add(pace.without_joins, {"rejected": total - pace.rejected}, now)
    pace.rejected = total


def note_expired(pace: LabelPace, waiting: int) -> None:
    """A label without a prediction proves nothing while that may still come."""
    spell = pace.without_joins
    spell.expired = max(spell.expired, spell.faults.get("unmatched", 0) - waiting)


def certain_faults(spell: DrySpell) -> Counter[str]:
    faults = Counter(spell.faults | {"expired": spell.expired})
    del faults["unmatched"]
    return +faults


def _add(spell: DrySpell, faults: Mapping[str, int], since: int) -> None:
    counts = Counter(spell.faults)
    counts.update(faults)
    spell.faults = dict(+counts)
    if spell.faults and spell.since is None:
        spell.since = since
