"""A classifier two-sample test: if a model can tell which file a row is from, the files differ.

It sees what no histogram does, such as a changed relation between two columns. Lopez-Paz and Oquab (2017),
"Revisiting classifier two-sample tests".
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr
from scipy.stats import rankdata
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from consumer.outputs.reports.comparison import ClassifierTest
from sketches.bins import NumericBins
from sketches.columns import Flags, Floats, Indices, Integers, Table, concatenate, row_count
from sketches.layout import Feature, Layout
from sketches.sampling import Sampler, table_rows

YELLOW_AUC, RED_AUC = 0.55, 0.65
"""One normal feature that has moved by a fifth, or by half, of its deviation gives about these."""

_MOST_ROWS = 20_000
_MOST_CELLS = 2_000_000
_LEAST_ROWS = 50
_FOLDS = 3
_MOST_PAIRS = 5000
"""That are tested. Of more, those whose correlation has changed most."""
_PAIRS = 5
_SURE_OF_A_PAIR = 5.0
"""Standard errors of its G statistic."""
_SUSPECTS = 10
_Z = 1.96


def binned_sample(layout: Layout, chunks: Iterable[Table]) -> Table:
    """The bins of a seeded sample. Trees need no finer values, and bins treat all kinds of column alike."""
    sampler, room = Sampler(table_rows), min(_MOST_ROWS, _MOST_CELLS // len(layout.inputs))
    for chunk in map(layout.derive, chunks):
        sampler.add({f.name: _bins_of(f, chunk) for f in layout.inputs}, row_count(chunk), room)
    return concatenate(sampler.chunks)


def _bins_of(feature: Feature, table: Table) -> Indices:
    bins, column = feature.bins, table[feature.name]
    return bins.index(column) if isinstance(bins, NumericBins) else bins.coarse_index(column)


def classifier_test(layout: Layout, reference: Table, current: Table) -> ClassifierTest:
    """Both are `binned_sample`s."""
    sizes = row_count(reference), row_count(current)
    if min(sizes) < _LEAST_ROWS:
        return ClassifierTest(status="insufficient", rows=sizes)
    rows = _Binned.of(layout.inputs, concatenate([reference, current]), np.repeat([False, True], sizes))
    folds, aucs, variances = rows.folds(), [], []
    if any(len(np.unique(rows.is_current[folds == fold])) < 2 for fold in range(_FOLDS)):
        folds = np.arange(len(folds)) % _FOLDS  # So few rows differ that none can be learned by heart.
    # On a busy machine, the threads of trees this small mostly spin, waiting for each other.
    with threadpool_limits(1, "openmp"):
        for fold in range(_FOLDS):
            model, held = _Classifier(rows.take(folds != fold)), rows.take(folds == fold)
            auc, variance = _auc(model.scores(held), held.is_current)
            aucs.append(auc)
            variances.append(variance)
        # Each fold is the others' training data, which can double the variance of their mean.
        auc, error = float(np.mean(aucs)), float(np.sqrt(2 * np.mean(variances) / _FOLDS))
        is_sure = auc - 3 * error > 0.5
        names = [feature.name for feature in layout.inputs]
        telling = model.telling(held, 3 * np.sqrt(variance)) if is_sure else {}
    return ClassifierTest(
        status="red" if is_sure and auc >= RED_AUC else "yellow" if is_sure and auc >= YELLOW_AUC else "ok",
        rows=sizes,
        auc=auc,
        low=max(auc - _Z * error, 0),
        high=min(auc + _Z * error, 1),
        features={names[i]: drop for i, drop in telling.items()},
        pairs=[(names[i], names[j]) for i, j in model.pairs if i in telling and j in telling],
    )


class _Binned(NamedTuple):
    """Matrices are by row and feature."""

    fine: NDArray[np.int16]
    coarse: NDArray[np.int16]
    is_current: Flags
    is_ordered: Flags

    @classmethod
    def of(cls, features: Sequence[Feature], table: Table, is_current: Flags) -> "_Binned":
        is_ordered = np.array([isinstance(feature.bins, NumericBins) for feature in features])
        fine = np.column_stack([np.asarray(table[feature.name]) for feature in features]).astype(np.int16)
        coarse = fine.copy()
        for i in np.flatnonzero(is_ordered).tolist():
            coarse[:, i] = features[i].bins.coarse_of[fine[:, i]]
        return cls(fine, coarse, is_current, is_ordered)

    def take(self, rows: Flags) -> "_Binned":
        return self._replace(fine=self.fine[rows], coarse=self.coarse[rows], is_current=self.is_current[rows])

    def folds(self) -> Indices:
        """Equal rows share a fold. Or else a row that is repeated in one file would be learned by heart."""
        distinct = np.unique(self.fine, axis=0, return_inverse=True)[1]
        return np.random.default_rng(0).permutation(distinct.max() + 1)[distinct] % _FOLDS  # type: ignore[no-any-return]

    def likely_pairs(self) -> list[list[int]]:
        sides = (self.coarse[side].astype(np.float32) for side in (self.is_current, ~self.is_current))
        scores = ((own - own.mean(axis=0)) / own.std(axis=0).clip(1e-6) for own in sides)
        change = np.abs(np.subtract(*(own.T @ own / len(own) for own in scores)))
        pairs = np.triu_indices(len(change), 1)
        return np.transpose(pairs)[np.argsort(-change[pairs], kind="stable")[:_MOST_PAIRS]].tolist()  # type: ignore[no-any-return]

    def shuffled(self, feature: int) -> "_Binned":
        order, fine, coarse = np.random.default_rng(0).permutation(len(self.fine)), *map(np.copy, self[:2])
        fine[:, feature], coarse[:, feature] = fine[order, feature], coarse[order, feature]
        return self._replace(fine=fine, coarse=coarse)


class _Classifier:
    """Boosted trees. They split on one column at a time, so pairs that have changed are made columns."""

    def __init__(self, rows: _Binned) -> None:
        self._width = int(rows.coarse.max()) + 1
        by_feature, side = rows.coarse.T.astype(np.intp), rows.is_current * self._width**2

        def counts(cells: Indices) -> Integers:
            return np.bincount(side + cells, minlength=2 * self._width**2).reshape(2, -1)

        alone = np.array([_g_test(counts(own)) for own in by_feature])
        self._strongest = np.argsort(alone[:, 1] - alone[:, 0])[:_SUSPECTS].tolist()
        found = {}
        for i, j in rows.likely_pairs():
            both = counts(by_feature[i] * self._width + by_feature[j])
            g, freedom = _g_test(both) - alone[i] - alone[j]
            if (size := (g - freedom) / np.sqrt(2 * max(freedom, 1))) >= _SURE_OF_A_PAIR:
                found[i, j] = size, np.log((both[1] + 1) / (both[0] + 1))
        self.pairs = sorted(found, key=lambda pair: -found[pair][0])[:_PAIRS]
        self._odds = [found[pair][1] for pair in self.pairs]
        self._trees: Any = HistGradientBoostingClassifier(
            max_iter=60,
            max_leaf_nodes=12,
            categorical_features=np.r_[~rows.is_ordered, np.zeros(len(self.pairs), bool)],
            class_weight="balanced",
            early_stopping=False,
            random_state=0,
        ).fit(self._columns(rows), rows.is_current)

    def scores(self, rows: _Binned) -> Floats:
        return self._trees.decision_function(self._columns(rows))  # type: ignore[no-any-return]

    def telling(self, held: _Binned, least: float) -> dict[int, float]:
        """How far the AUC falls when a feature is shuffled, the furthest first."""
        suspects = dict.fromkeys([*self._strongest, *(i for pair in self.pairs for i in pair)])
        whole = _auc(self.scores(held), held.is_current)[0]
        drops = {i: whole - _auc(self.scores(held.shuffled(i)), held.is_current)[0] for i in suspects}
        ranked = sorted(drops, key=drops.__getitem__, reverse=True)
        return {i: drops[i] for i in ranked if drops[i] >= min(least, drops[ranked[0]])}

    def _columns(self, rows: _Binned) -> Floats:
        coarse = rows.coarse.clip(max=self._width - 1).astype(np.intp)
        pairs = zip(self.pairs, self._odds, strict=True)
        odds = (own[coarse[:, i] * self._width + coarse[:, j]] for (i, j), own in pairs)
        return np.column_stack([rows.fine, *odds]).astype(np.float64)


def _g_test(counts: Integers) -> Floats:
    """For two rows of counts: the G statistic, and its degrees of freedom."""
    both = counts.sum(axis=0)
    expected = np.outer(counts.sum(axis=1) / both.sum(), both)
    return np.array([2 * rel_entr(counts, expected).sum(), np.count_nonzero(both) - 1])


def _auc(scores: Floats, is_current: Flags) -> tuple[float, float]:
    """With its variance, after DeLong."""
    ranks = rankdata(scores)
    own, other = (
        (ranks[side] - rankdata(scores[side])) / np.count_nonzero(~side) for side in (is_current, ~is_current)
    )
    return float(own.mean()), float(own.var() / len(own) + other.var() / len(other))
