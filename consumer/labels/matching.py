"""From the inbox to what is to be counted: what the new records change, given those that are held."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Mapping

import numpy as np

from consumer.decode.rows import NO_ID
from consumer.labels.entries import Countable, Entries
from consumer.labels.inbox import InboxRecords
from consumer.labels.layout import LabelLayout, Records, converted, is_known, made_by, recoded, signed
from consumer.labels.left_out import left_out_entries
from consumer.labels.pairing import Pairing, Pairs, by_id, earliness, joined, pair, where
from consumer.labels.runs import MOST_RECORDS_OF_AN_ID, Ids, Search, SortedRuns, is_sampled
from consumer.state.labels import NEVER
from sketches.columns import Flags, Floats
from sketches.performance.scorer import LABELLED, PREDICTIONS

_IDS_AT_ONCE = 40_000


class Matcher:
    """The work on one load of the inbox."""

    def __init__(self, layout: LabelLayout, model_number: int, earlier: Mapping[int, LabelLayout]) -> None:
        self._layout, self._model_number, self._earlier = layout, model_number, earlier
        self.to_count: dict[int, list[Countable]] = {number: [] for number in (*earlier, model_number)}
        """By the model's number."""
        self._own = self.to_count[model_number]
        self.earlier_arrivals: list[tuple[int, int, int]] = []
        """Of those models' labels: a step, how many came in it, and the sum of their delays."""
        self.last_arrival = NEVER
        """Of a label that joined."""
        self.left_out: dict[int, list[Entries]] = {number: [] for number in (*earlier, model_number)}
        """By the model's number: what the sample misses."""
        self.totals: Counter[str] = Counter()
        self.unmatched: Counter[int] = Counter()
        """The change in the labels without a prediction, by the period of their time."""

    def count_inside(self, arrived: InboxRecords) -> Records:
        """Count the events that hold their own labels. Returns the others, which are yet to be counted."""
        records, truths, _ = arrived
        known = np.isfinite(truths)
        self.totals.update(joined=int(known.sum()), unknown_label=int(np.isinf(truths).sum()))
        labelled = where(records, known)
        pairs = Pairs(labelled, truths[known], labelled["time"], np.zeros(len(labelled), np.int64))
        self._own.append(Countable.of(pairs))
        self.last_arrival = int(pairs.arrivals.max(initial=NEVER))
        if self._layout.spec.settings.labels:
            self._own.append(Countable(labelled))
            return where(records, ~known)
        self.totals.update(missing_label=int(np.isnan(truths).sum()))
        self._own.append(Countable(records))
        return records[:0]

    def match(
        self, predictions: Records, labels: Records, runs: SortedRuns, rate: float, horizon: int, oldest: int
    ) -> None:
        """Hold the new records, and count what they change."""
        labels = self._without(labels, np.isnan(labels["truth"]), "missing_label")
        labels = self._without(labels, ~self._is_known_to_any(labels["truth"]), "unknown_label")
        labels = self._without(labels, labels["id"] == NO_ID, "missing_id")
        labels = self._without(labels, ~is_sampled(labels["id"], rate), "not_sampled")
        is_kept = is_sampled(predictions["id"], rate)
        missed = where(predictions, ~is_kept)
        self.left_out[self._model_number].append(left_out_entries(missed, PREDICTIONS, 1))
        predictions = signed(where(predictions, is_kept), self._model_number)
        self._own.append(Countable(predictions))
        predictions = self._without(predictions, predictions["id"] == NO_ID, "prediction_without_id")
        # Searching, pairing and storing are all several times faster on ids in order.
        predictions, labels = by_id(converted(predictions, runs.prediction_type)), by_id(labels)

        ids = _distinct(labels["id"])
        if len(predictions):
            since = int(predictions["time"].min()) - earliness(horizon)
            if len(labelled := runs.labelled(Search(_distinct(predictions["id"])), since)):
                ids = _distinct(np.sort(np.concatenate([ids, labelled])))
        if len(ids):
            predictions, labels = self._count_changes(predictions, labels, runs, Search(ids), horizon, oldest)
        runs.add("predictions", predictions)
        runs.add("labels", labels)

    @property
    def weightless(self) -> int:
        """How many of the labels that joined count for nothing, since their weight is zero or unusable."""
        if not (self._layout.scorer.is_weighted and (cells := self._layout.scorer.stake_cells)):
            return 0
        return sum(
            part.sign * int((cells.weights(self._layout.carried(part.records)) == 0).sum())
            for part in self._own
            if part.pairs
        )

    def _is_known_to_any(self, truths: Floats) -> Flags:
        """A class that a retraining dropped is still one of the earlier model's."""
        scorer = self._layout.scorer
        known = is_known(truths, scorer)
        for layout in () if known.all() else self._earlier.values():
            known |= is_known(recoded(truths, scorer, layout.scorer), layout.scorer)
        return known

    def _count_changes(
        self,
        predictions: Records,
        labels: Records,
        runs: SortedRuns,
        search: Search,
        horizon: int,
        oldest: int,
    ) -> tuple[Records, Records]:
        """Add the pairing of all these ids' records, and take back that of the old. Returns what to hold."""
        search.note(labels["id"])
        involved = predictions.take(search.note(predictions["id"]))
        held = runs.find("predictions", search, oldest - earliness(horizon))
        # A label from before all of these predictions is unmatched, before and after.
        first = min(int(records["time"].min(initial=2**60)) for records in (held, involved))
        old = [held, runs.find("labels", search, first - earliness(horizon))]
        if len(overused := search.ids[search.found > MOST_RECORDS_OF_AN_ID]):
            labels = self._without(labels, np.isin(labels["id"], overused), "overused_id")
            predictions, involved, *old = (
                where(records, ~np.isin(records["id"], overused)) for records in (predictions, involved, *old)
            )
        for start in range(0, len(search.ids), _IDS_AT_ONCE):
            ids = search.ids[start : start + _IDS_AT_ONCE]
            before, new = ([_within(records, ids) for records in both] for both in (old, (involved, labels)))
            everything = [joined(parts, parts[0].dtype) for parts in zip(before, new, strict=True)]
            now = pair(everything[0], everything[1], ids, horizon, oldest)
            self._count(now, 1, runs)
            if len(before[1]):
                self._count(pair(before[0], before[1], ids, horizon, oldest), -1, runs)
            if len(now.witnesses):
                runs.add("predictions", now.witnesses, int(now.witnesses["time"].max()) + horizon)
        return predictions, labels

    def _count(self, pairing: Pairing, sign: int, runs: SortedRuns) -> None:
        for pairs, direction in ((pairing.added, sign), (pairing.taken_back, -sign)):
            self._count_pairs(pairs, direction)
            if runs.is_sample:
                others = direction * (1 / runs.rates_at(pairs.predictions["time"]) - 1)
                for number, parts in self.left_out.items():
                    own = others * made_by(pairs.predictions, number)
                    parts.append(left_out_entries(pairs.predictions, LABELLED, own))
        totals = pairing.totals | {"unmatched": len(pairing.unmatched)}
        self.totals.update({name: sign * count for name, count in totals.items()})
        periods, counts = np.unique(pairing.unmatched // self._layout.period, return_counts=True)
        self.unmatched.update(dict(zip(periods.tolist(), (sign * counts).tolist(), strict=True)))

    def _count_pairs(self, pairs: Pairs, sign: int) -> None:
        """Each label is scored as by the model that made its prediction."""
        self.last_arrival = int(pairs.arrivals.max(initial=self.last_arrival))
        is_current = made_by(pairs.predictions, self._model_number)
        is_scored = is_current & is_known(pairs.truths, self._layout.scorer)
        own = pairs.where(is_scored)
        if unknown := sign * int(is_current.sum() - is_scored.sum()):
            self.totals.update(joined=-unknown, unknown_label=unknown)
        self._own.append(Countable.of(own, sign))
        if own is not pairs and self._earlier:
            self._note_arrivals(pairs.where(~is_current), sign)
        for number, layout in () if own is pairs else self._earlier.items():
            truths = recoded(pairs.truths, self._layout.scorer, layout.scorer)
            kept = made_by(pairs.predictions, number) & is_known(truths, layout.scorer)
            self.to_count[number].append(Countable.of(pairs._replace(truths=truths).where(kept), sign))

    def _note_arrivals(self, pairs: Pairs, sign: int) -> None:
        steps, which, counts = np.unique(
            pairs.arrivals // self._layout.step, return_inverse=True, return_counts=True
        )
        delays = np.bincount(which, pairs.delays, len(steps)).astype(np.int64)
        self.earlier_arrivals += zip(
            steps.tolist(), (sign * counts).tolist(), (sign * delays).tolist(), strict=True
        )

    def _without(self, records: Records, dropped: Flags, reason: str) -> Records:
        self.totals[reason] += int(dropped.sum())
        return where(records, ~dropped)


def _within(records: Records, ids: Ids) -> Records:
    """Both are in the order of their ids."""
    own = records["id"]
    return records[bisect_left(own, ids[0]) : bisect_right(own, ids[-1])]


def _distinct(ids: Ids) -> Ids:
    """Of ids in order."""
    return ids[np.r_[True, ids[1:] != ids[:-1]]] if len(ids) else ids
