"""Every statistic of every feature, from two sketches and nothing else."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, rel_entr

from sketches.bins import ABOVE_RANGE_BIN, INVALID_BIN, MISSING_BIN, UNSEEN_BIN, VALID, NumericBins
from sketches.columns import Floats, Integers
from sketches.layout import Layout
from sketches.psi import contributions, noise_ceiling
from sketches.sketch import Sketch


@dataclass(frozen=True, slots=True)
class Statistics:
    """Arrays in the order of the layout's features. NaN stands for what does not apply."""

    events: Integers
    psi: Floats
    contributions: Floats
    """Each coarse bin's part of PSI."""
    noise_ceiling: Floats
    """There is too little data to judge a feature while this exceeds its yellow threshold."""
    ks: Floats
    """Of the valid values, at the fine edges: about 0.01 too low at worst."""
    chi2: Floats
    """Pearson's two-sample statistic over the coarse bins."""
    chi2_p: Floats
    js: Floats
    """Jensen-Shannon distance over the coarse bins, in bits: from 0 to 1."""
    wasserstein: Floats
    """Of the valid values, in the feature's unit: a lower bound."""
    mean: Floats
    std: Floats
    missing_rate: Floats
    invalid_rate: Floats
    unseen_rate: Floats
    out_of_range_rate: Floats


class Comparator:
    """Measures sketches against one baseline."""

    def __init__(self, layout: Layout, baseline: Sketch) -> None:
        self._layout = layout
        self._coarse = layout.coarsen(baseline.counts)
        self._numeric = np.array([isinstance(feature.bins, NumericBins) for feature in layout.features])
        self._valid = layout.fine.spread(self._numeric)
        self._valid[np.r_[layout.fine.at(MISSING_BIN), layout.fine.at(INVALID_BIN)]] = False
        self._low, self._high = np.zeros((2, layout.fine.size))
        for position, feature in enumerate(layout.features):
            if isinstance(feature.bins, NumericBins):
                edges = feature.bins.edges
                self._low[layout.fine[position]][VALID] = edges[0], *edges
                self._high[layout.fine[position]][VALID] = *edges, edges[-1]
        self._shares, self._mass = self._distribution(baseline)

    def measure(self, sketch: Sketch) -> Statistics:
        fine, coarse = self._layout.fine, self._layout.coarse
        counts = sketch.counts
        current = self._layout.coarsen(counts)
        events = coarse.sum(current)
        terms = contributions(self._coarse, current, coarse)
        valid, mean, squares = sketch.moments
        outside = counts[fine.starts] + counts[fine.at(ABOVE_RANGE_BIN)]
        ks, wasserstein = self._distances(sketch)
        with np.errstate(divide="ignore", invalid="ignore"):
            chi2, chi2_p, js = self._divergences(current)
            return Statistics(
                events=events,
                psi=np.where(events > 0, coarse.sum(terms), np.nan),
                contributions=terms,
                noise_ceiling=noise_ceiling(self._coarse, current, coarse),
                ks=np.where(valid > 0, ks, np.nan),
                chi2=chi2,
                chi2_p=chi2_p,
                js=js,
                wasserstein=np.where(valid > 0, wasserstein, np.nan),
                mean=np.where(valid > 0, mean, np.nan),
                std=np.where(valid > 1, np.sqrt(squares / (valid - 1)), np.nan),
                missing_rate=counts[fine.at(MISSING_BIN)] / events,
                invalid_rate=counts[fine.at(INVALID_BIN)] / events,
                unseen_rate=np.where(self._numeric, 0, counts[fine.at(UNSEEN_BIN)]) / events,
                out_of_range_rate=np.where(self._numeric, outside / events, np.nan),
            )

    def _distribution(self, sketch: Sketch) -> tuple[Floats, Floats]:
        """Each bin's share of the valid values, and how far their sum falls short of the bin's upper edge."""
        total = self._layout.fine.spread(np.maximum(sketch.moments[0], 1))
        counts = sketch.counts * self._valid
        return counts / total, (counts * self._high - sketch.sums) / total

    def _distances(self, sketch: Sketch) -> tuple[Floats, Floats]:
        fine = self._layout.fine
        shares, mass = self._distribution(sketch)
        step = shares - self._shares
        after = np.cumsum(step)
        before = after - step
        carried = fine.spread(before[fine.starts])
        area = np.abs((before - carried) * (self._high - self._low) + mass - self._mass)
        return fine.max(np.abs(after - carried)), fine.sum(area)

    def _divergences(self, current: Integers) -> tuple[Floats, Floats, Floats]:
        coarse, reference = self._layout.coarse, self._coarse
        m, n = coarse.sum(reference).astype(np.float64), coarse.sum(current)
        p, q = reference / coarse.spread(m), current / coarse.spread(n)
        both = reference + current
        chi2 = m * n * coarse.sum((p - q) ** 2 / np.maximum(both, 1))
        freedom = np.maximum(coarse.sum((both > 0).astype(np.int64)) - 1, 1)
        middle = (p + q) / 2
        divergence = coarse.sum(rel_entr(p, middle) + rel_entr(q, middle)) / (2 * np.log(2))
        return chi2, chdtrc(freedom, chi2), np.sqrt(np.maximum(divergence, 0))
