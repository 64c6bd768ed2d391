"""Learns importance: fits the model's output as a sum of one step function for each input."""

from collections.abc import Collection, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sketches.bins import MISSING_BIN, Bins, CategoricalBins
from sketches.columns import Categories, Column, Floats, Indices, Table
from sketches.importance import NEGLIGIBLE, Importance
from sketches.layout import BinRanges, Feature, Layout

GOOD_FIT = 0.7
"""With less of the output explained, too much could hide in the rest to call anything negligible."""

_FAIR_FIT = 0.5
"""Will do for a skewed score, whose variance lies inside the outer bins, if its ranks are fitted well."""
_MOST_ROWS = 30_000
_ROWS_FOR_A_STEP = 5
_RIDGE = 0.01
"""Makes twins share their effect, where least squares may give all of it to either."""
_MOST_ITERATIONS = 100
_LINK_GROUPS = 30
_NEGLIGIBLE_TOGETHER = 0.02
_TELLING_ALONE = 0.05
_LEAST_VARIED_ROWS = 100
_STEEP_STEP = 0.25
_SURE = 4
"""Standard errors."""
_MOST_PAIRED_VALUES = 200_000_000
_DIGITS = 5
_PROBABILITIES = "the class probabilities"


def fit_importance(
    layout: Layout, sample: Table, outputs: Sequence[str | None], probabilities: Collection[str] = ()
) -> Importance:
    """Explains the `probabilities` together, or else the first of the `outputs` that varies.

    Too few rows for so many bins teach nothing.
    """
    # A dozen bins tell too little of an embedding or a text to call it negligible.
    features = {feature.name: feature for feature in layout.inputs if feature.name not in layout.derived}
    groups = {_PROBABILITIES: probabilities} | {name: [name] for name in outputs if name}
    for output, names in groups.items():
        if not (group := [features[name] for name in names if name in features]):
            continue
        is_valid = [own.bins.index(sample[own.name]) < own.bins.size + MISSING_BIN for own in group]
        rows = np.flatnonzero(np.all(is_valid, axis=0))
        if len(rows) > _MOST_ROWS:
            rows = np.sort(np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False))
        if (
            not len(rows)
            or (targets := _targets(group[0].bins, [sample[own.name][rows] for own in group])) is None
        ):
            continue
        bins, steps = {}, 0
        for name in (name for name in features if name not in outputs and name not in probabilities):
            index = features[name].bins.coarse_index(sample[name][rows])
            if own := len(np.unique(index)) - 1:  # Of a constant, nothing can be learned.
                bins[name], steps = index.astype(np.uint16), steps + own
            if (steps + _LINK_GROUPS) * _ROWS_FOR_A_STEP > len(rows):
                return Importance()
        if bins:
            inputs = [_Input(features[name], index, sample[name], rows) for name, index in bins.items()]
            return _AdditiveFit(inputs, targets).importance(output)
    return Importance()


def _targets(bins: Bins, columns: Sequence[Column]) -> Floats | None:
    """By class and row. None if the output does not vary."""
    if isinstance(bins, CategoricalBins):
        index = bins.coarse_index(columns[0])
        classes = np.unique(index) if bins.positive is None else np.array([bins.positive])
        values = (index == classes[:, np.newaxis]).astype(np.float64)
    else:
        values = np.array(columns, np.float64)
    return _standardised(values) if np.ptp(values, axis=1).any() else None


def _standardised(values: Floats) -> Floats:
    """Centred, with variances that add up to 1."""
    values -= values.mean(axis=1, keepdims=True)
    values /= np.abs(values).max()  # Or the squares of tiny values would vanish.
    return values / np.sqrt(values.var(axis=1).sum())  # type: ignore[no-any-return]


class _Input(NamedTuple):
    feature: Feature
    coarse: NDArray[np.uint16]
    """The coarse bin of each of the rows."""
    column: Column
    rows: Indices

    def fine(self) -> Indices:
        """Each row's fine bin or, of a category, its very value."""
        own = self.column[self.rows]
        return (
            own.compact().codes.astype(np.intp)
            if isinstance(own, Categories)
            else self.feature.bins.index(own)
        )


class _AdditiveFit:
    def __init__(self, inputs: list[_Input], targets: Floats) -> None:
        self._inputs, self._targets, self._rows = inputs, targets, targets.shape[1]
        self._bins = [own.coarse for own in inputs]
        self._ranges = BinRanges([len(own.feature.bins.coarse_starts) for own in inputs])
        self._counts = self._by_bin(np.ones(self._rows))

    def _by_bin(self, values: Floats) -> Floats:
        """The sum of the rows' values in each coarse bin."""
        sizes = (self._ranges.ends - self._ranges.starts).tolist()
        sums = [np.bincount(bins, values, size) for bins, size in zip(self._bins, sizes, strict=True)]
        return np.concatenate(sums, dtype=np.float64)

    def _by_row(self, steps: Floats) -> Floats:
        """The sum of the steps that each row is on."""
        return sum(
            (steps[self._ranges[i]].take(own) for i, own in enumerate(self._bins)), np.zeros(self._rows)
        )

    def importance(self, output: str) -> Importance:
        names, ranges = [own.feature.name for own in self._inputs], self._ranges
        steps = self._steps.round(_DIGITS) + 0.0
        return Importance(
            output,
            round(self._explained, _DIGITS),
            dict(zip(names, self._shares.round(_DIGITS).tolist(), strict=True)),
            {name: steps[:, ranges[i]].tolist() for i, name in enumerate(names)},
            frozenset(names[i] for i in self._negligible()),
        )

    @cached_property
    def _steps(self) -> Floats:
        """By class and coarse bin. Each input's have a mean of 0, as has a bin that no row is in."""
        from scipy.sparse import linalg  # Slow to import, and the service never needs it.

        scale = 1 / np.sqrt(np.maximum(self._counts, 1))
        design = linalg.LinearOperator(  # type: ignore[call-overload]
            shape=(self._rows, self._ranges.size),
            matvec=lambda steps: self._by_row(steps * scale),
            rmatvec=lambda values: self._by_bin(values) * scale,
            dtype=np.float64,
        )
        fits = (linalg.lsqr(design, own, np.sqrt(_RIDGE), iter_lim=_MOST_ITERATIONS) for own in self._targets)
        return np.array([fit[0] for fit in fits]) * scale * (1 + _RIDGE)

    @cached_property
    def _shares(self) -> Floats:
        squares: Floats = self._ranges.sum((self._steps**2).sum(axis=0) * self._counts)
        return (squares / self._rows).clip(max=1)  # type: ignore[no-any-return]

    @cached_property
    def _residuals(self) -> Floats:
        """What no curve of the sum explains: a probability or a class is a bent sum, and no worse a fit."""
        residuals = np.empty_like(self._targets)
        for target, steps, residual in zip(self._targets, self._steps, residuals, strict=True):
            fitted = self._by_row(steps)
            group = np.quantile(fitted, np.arange(1, _LINK_GROUPS) / _LINK_GROUPS).searchsorted(fitted)
            bend = np.bincount(group, target - fitted) / np.maximum(np.bincount(group), 1)
            residual[:] = target - fitted - bend[group]
        return residuals

    @cached_property
    def _explained(self) -> float:
        """Adjusted for the number of steps that were fitted."""
        free = self._rows - (int(np.count_nonzero(self._counts)) - len(self._inputs)) - _LINK_GROUPS
        return max(1 - float((self._residuals**2).sum()) / free, 0.0)

    def _negligible(self) -> set[int]:
        if self._explained >= GOOD_FIT:
            return self._unused()
        if self._explained < _FAIR_FIT or len(self._targets) > 1:
            return set()
        ranks = np.sort(self._targets[0]).searchsorted(self._targets).astype(np.float64)
        by_rank = _AdditiveFit(self._inputs, _standardised(ranks))
        return self._unused() & by_rank._unused() if by_rank._explained >= GOOD_FIT else set()

    def _unused(self) -> set[int]:
        """The smallest terms, as far as they are small together too, and unless the fit may miss a use."""
        order = np.argsort(self._shares, kind="stable")
        small = order[np.cumsum(self._shares[order]) < _NEGLIGIBLE_TOGETHER].tolist()
        candidates = [i for i in small if self._shares[i] < NEGLIGIBLE and not self._is_doubtful(i)]
        # Of a very wide table, those that there is no time to examine go on mattering.
        others, pairs = len(self._inputs) - 1, _MOST_PAIRED_VALUES // self._targets.size
        candidates = [i for k, i in enumerate(candidates, 1) if k * others - k * (k - 1) // 2 <= pairs]
        width = int((self._ranges.ends - self._ranges.starts).max())

        @cache
        def together(first: int, second: int) -> float:
            return _explained_by(self._bins[first] * width + self._bins[second], self._residuals)

        alone = [_explained_by(own, self._residuals) for own in self._bins]

        def missed(i: int) -> float:
            """The most that it explains within its coarse bins, or together with one other input."""
            paired = [together(min(i, j), max(i, j)) - own for j, own in enumerate(alone) if j != i]
            return max(0, _explained_by(self._inputs[i].fine(), self._residuals), *paired)

        return {i for i in candidates if self._shares[i] + missed(i) < NEGLIGIBLE}

    def _is_doubtful(self, i: int) -> bool:
        """A small term proves little if the input hardly varies, has a rare telling value, or has twins."""
        counts, steps = self._counts[self._ranges[i]], np.linalg.norm(self._steps[:, self._ranges[i]], axis=0)
        noise = np.sqrt((self._residuals**2).sum() / self._rows / np.maximum(counts, 1))
        return bool(
            self._rows - counts.max() < _LEAST_VARIED_ROWS
            or (steps > np.maximum(_STEEP_STEP, _SURE * noise)).any()
            or _explained_by(self._bins[i], self._targets) > _TELLING_ALONE
        )


def _explained_by(groups: NDArray[np.integer[Any]], values: Floats) -> float:
    """The variance of the groups' means beyond chance: only products of different rows count."""
    groups = groups.astype(np.intp)
    others = np.maximum(np.bincount(groups) - 1, 1)
    products = sum(np.bincount(groups, own) ** 2 - np.bincount(groups, own**2) for own in values)
    return float((products / others).sum() / len(groups))
