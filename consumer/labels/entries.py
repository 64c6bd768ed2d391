"""From predictions and their labels to what each adds to the counters."""

from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from consumer.labels import layout as lines
from consumer.labels.grouping import stable_order
from consumer.labels.layout import LabelLayout, Records
from consumer.labels.pairing import Pairs
from sketches.columns import Flags, Indices, Integers
from sketches.performance.scorer import Outputs, Term, delay_term

_ROWS_AT_ONCE = 12_000
_AMOUNTS_AT_ONCE = 500_000


class Countable(NamedTuple):
    """Predictions as they are made or, with `pairs`, their labels. A negative sign takes those back."""

    records: Records
    pairs: Pairs | None = None
    sign: int = 1

    @classmethod
    def of(cls, pairs: Pairs, sign: int = 1) -> "Countable":
        return cls(pairs.predictions, pairs, sign)

    def take(self, rows: Indices) -> "Countable":
        return self.of(self.pairs.take(rows), self.sign) if self.pairs else Countable(self.records.take(rows))


class Entries(NamedTuple):
    """Rows on their way into the counters."""

    made: Integers
    arrived: Integers
    line: Indices | int
    terms: list[Term]

    @property
    def is_whole(self) -> bool:
        """Of the whole population."""
        return isinstance(self.line, int) and self.line == 0

    def where(self, kept: Flags) -> "Entries":
        if kept.all():
            return self
        rows = np.flatnonzero(kept)
        terms = [Term(*(x if isinstance(x, int) else x[rows] for x in term)) for term in self.terms]
        line = self.line if isinstance(self.line, int) else self.line[rows]
        return Entries(self.made[rows], self.arrived[rows], line, terms)


def in_portions(layout: LabelLayout, countables: Iterable[Countable]) -> Iterator[list[Entries]]:
    """With weights or class probabilities, a row's entries take thirty times the memory of its record.

    Portions go by the time of the prediction, so that each touches few pages of counters.
    """
    pieces = []
    for countable in countables:
        if len(rows := np.flatnonzero(countable.records["decision"] != lines.OF_A_PART)):
            times = countable.records["time"]
            rows = rows[stable_order(times[rows] // layout.step)]
            for own in np.array_split(rows, -(-len(rows) // _ROWS_AT_ONCE)):
                pieces.append((int(times[own[0]]), countable, own))
    portion, amounts = list[Entries](), 0
    for _, countable, rows in sorted(pieces, key=itemgetter(0)):
        for part in _entries(layout, countable.take(rows)):
            portion.append(part)
            if (amounts := amounts + len(part.made) * len(part.terms)) >= _AMOUNTS_AT_ONCE:
                yield portion
                portion, amounts = [], 0
    if portion:
        yield portion


def _entries(layout: LabelLayout, countable: Countable) -> Iterator[Entries]:
    records, pairs, sign = countable
    made = np.ascontiguousarray(records["time"])
    carried = layout.carried(records)

    def of(outputs: Outputs) -> Entries:
        if pairs is None:
            return Entries(made, made, 0, layout.scorer.terms(outputs, carried))
        terms = [*layout.scorer.terms(outputs, carried, pairs.truths), delay_term(pairs.truths, pairs.delays)]
        return Entries(
            made, pairs.arrivals, 0, terms if sign > 0 else [Term(c, -amount) for c, amount in terms]
        )

    whole, first = of(lines.live_outputs(records)), 1
    yield whole
    for i, segment in enumerate(layout.segments):
        slices = records[f"slice{i}"].astype(np.intp)
        yield whole._replace(line=first + slices).where(slices != lines.NO_SLICE)
        first += len(segment.names)
    rival = Outputs(records["rival_score"], records["rival_decision"])
    has_rival = ~np.isnan(rival.score) | (rival.decision >= 0)
    for line, kept in (
        (lines.NOVEL_LINE, records["marks"] & lines.IS_NOVEL > 0),
        (lines.HOLDOUT_LINE, records["marks"] & lines.IS_HOLDOUT > 0),
        (lines.CHAMPION_LINE, has_rival),
        (lines.CHALLENGER_LINE, has_rival),
    ):
        if kept.any():
            source = of(rival) if line == lines.CHALLENGER_LINE else whole
            yield source._replace(line=layout.lines + line).where(kept)
