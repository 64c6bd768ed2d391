"""Says in words how a feature moved, and what kind of cause that suggests, from counters alone."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from sketches.bins import MISSING_BIN, VALID, Bins, CategoricalBins, NumericBins
from sketches.columns import Flags, Floats, Integers
from sketches.layout import BinRanges
from sketches.places import above, below, near, place
from sketches.psi import contributions
from sketches.reference import Reference
from sketches.regions import SPECIAL, Region, RegionBins
from sketches.sketch import LEAST_FOR_A_MEAN, Sketch

Cause: TypeAlias = Literal["defect", "population"]

_LEAST_RESCALING = 1.5
_PLAIN_RESCALING = 5.0
_NEARLY_ALL = 0.99
_STUCK = 0.9
_MOSTLY = 0.6


@dataclass(frozen=True)
class Finding:
    text: str
    cause: Cause
    likely: str
    """The kind of cause, in words."""
    moved: Flags
    """The coarse bins that the text is about."""
    is_guess: bool = False
    """A defect that a shift of population could also explain."""

    @property
    def is_plain_defect(self) -> bool:
        return self.cause == "defect" and not self.is_guess


def diagnose(bins: Bins, usual: Floats, counts: Integers, *, of_defect: bool = False) -> Finding:
    """From coarse counts, and the counts or shares that are usual.

    With `of_defect`, it tells of missing, invalid or unseen values even where more has moved among the rest.
    """
    p, q = usual / usual.sum(), counts / max(counts.sum(), 1)
    parts = contributions(usual, counts, BinRanges([len(p)]))
    position = np.arange(len(p))

    def finding(what: str, moved: Flags, defect: str | None = None) -> Finding:
        text = f"share {what} {_change(p[moved].sum(), q[moved].sum())}"
        if defect:
            return Finding(text, "defect", f"a data defect ({defect})", moved)
        return Finding(text, "population", "a shift of population", moved)

    if isinstance(bins, RegionBins):
        return _in_coarse_region(bins, p, q, np.where(q > p, parts, 0), of_defect)
    special = ["invalid", "missing"]
    if isinstance(bins, CategoricalBins) and not bins.open_ended:
        special.append("unseen")
    gains = np.where(q > p, parts, 0)
    worst = int(np.argmax(gains[::-1][: len(special)]))
    if of_defect or gains[-1 - worst] > gains[: -len(special)].sum():
        what = f"{special[worst]} values"
        return finding(f"of {what}", position == len(p) - 1 - worst, what)
    names = bins.coarse_names
    largest = int(np.argmax(parts))
    if isinstance(bins, CategoricalBins):
        top = int(np.argmax(q))
        if top < len(bins.levels) and q[top] > 0.98 and p[top] < 0.8:
            return finding(f"of {names[top]!r}", position == top, "stuck at one value")
        name = repr(names[largest]) if largest < len(bins.levels) else f"{names[largest][1:-1]} values"
        return finding(f"of {name}", position == largest)
    gained_above = np.cumsum((q - p)[VALID][:0:-1])[::-1]
    if len(gained_above) and np.abs(gained_above).max() > 1.2 * abs(q - p)[largest]:
        cut = int(np.argmax(np.abs(gained_above)))
        if gained_above[cut] > 0:
            return finding(above(bins, bins.cuts[cut]), (position > cut) & (position < len(p) + MISSING_BIN))
        return finding(below(bins, bins.cuts[cut]), position <= cut)
    if largest >= len(p) + MISSING_BIN:
        return finding(f"of {names[largest]} values", position == largest)
    starts = bins.coarse_starts
    return finding(place(bins, starts[largest], starts[largest + 1]), position == largest)


def _in_coarse_region(bins: RegionBins, p: Floats, q: Floats, gains: Floats, of_defect: bool) -> Finding:
    """Names what has grown: all else shrinks with it."""
    is_defect = of_defect or gains[-SPECIAL:].max() > gains[:-SPECIAL].sum()
    first = len(p) - SPECIAL if is_defect else 0
    top = first + int(np.argmax(gains[first : None if is_defect else -SPECIAL]))
    found = in_region(bins, bins.coarse[top], p[top], q[top])
    if is_defect:
        return replace(found, cause="defect")
    if q[top] >= _STUCK * q[:-SPECIAL].sum() and p[top] < 0.5 and (likely := bins.swamped(top)):
        return replace(found, cause="defect", likely=likely, is_guess=True)
    return found


def in_region(bins: RegionBins, region: Region, usual: float, seen: float) -> Finding:
    """The figures are its shares."""
    moved = np.isin(np.arange(len(bins.coarse)), bins.coarse_index(np.array(region.bins)))
    text = f"{percent(seen)} of {bins.noun} {region.words} (against {percent(usual)})"
    return Finding(text, "population", region.likely, moved)


def in_tail(bins: NumericBins, tail: range, usual: float, seen: float, finding: Finding) -> Finding:
    """For a move that the coarse bins hardly show. `tail` holds fine bins, and the figures are its shares."""
    text = f"share {place(bins, tail.start, tail.stop)} {_change(usual, seen)}"
    moved = np.arange(len(finding.moved)) == (len(bins.cuts) if tail.start else 0)
    if len(tail) > 1:
        return Finding(text, "population", "a shift of population", moved)
    return Finding(text, "defect", "a data defect (values out of range)", moved, is_guess=True)


def refine(finding: Finding, reference: Reference, feature: int, sketch: Sketch) -> Finding:
    """Look in the whole population's fine bins for a stuck value, a new unit or values out of range."""
    bins, baseline = reference.layout.features[feature].bins, reference.baseline
    valid, mean, squares = sketch.moments[:, feature]
    if finding.cause == "defect" or not isinstance(bins, NumericBins) or valid < 2:
        return finding
    fine = reference.layout.fine[feature]
    counts, sums = sketch.counts[fine][VALID], sketch.sums[fine][VALID]
    rows, usual_mean, usual_squares = baseline.moments[:, feature]
    p, q = baseline.counts[fine][VALID] / rows, counts / valid
    top = int(np.argmax(q - p))
    outside, moved = top in (0, len(q) - 1), np.abs(q - p).sum() / 2
    deviation, usual_deviation = np.sqrt(squares / valid), np.sqrt(usual_squares / rows)

    def defect(text: str, kind: str) -> Finding:
        return Finding(text, "defect", f"a data defect ({kind})", finding.moved)

    constant = deviation <= 1e-6 * abs(mean) and (valid >= LEAST_FOR_A_MEAN or not outside)
    piled = q[top] > max(0.05, 5 * p[top]) and (q - p)[top] > 0.7 * moved and 2 < top < len(q) - 3
    ratio = mean / usual_mean if usual_mean > 0 and mean > 0 and bins.edges[0] > -0.1 * usual_mean else 1.0
    factor = max(ratio, 1 / ratio)
    same_shape = 0.75 * deviation < ratio * usual_deviation < 1.33 * deviation
    rescaled = factor >= _PLAIN_RESCALING or (factor >= _LEAST_RESCALING and same_shape)
    is_zeroed = ratio < 1 and q[top] > _STUCK and sums[top] == 0
    if rescaled and not constant and not is_zeroed and min(valid, rows) >= LEAST_FOR_A_MEAN:
        means = f"mean {'rose' if ratio > 1 else 'fell'} from {_figure(usual_mean)} to {_figure(mean)}"
        text = f"{means} (about ×{float(f'{ratio:.2g}'):g})"
        if factor >= _PLAIN_RESCALING:
            return defect(text, "a change of scale")
        either = "a change of scale, from a data defect or a shift of population"
        return Finding(text, "defect", either, finding.moved, is_guess=True)
    among_all = (
        baseline.counts[fine][top] / baseline.counts[fine].sum(),
        counts[top] / sketch.counts[fine].sum(),
    )
    if constant or piled or (q[top] > _STUCK and p[top] < 0.5 and not outside):
        edge = max(top - 1, 0)
        value = near(
            bins, edge, sums[top] / counts[top] if counts[top] >= LEAST_FOR_A_MEAN else bins.edges[edge]
        )
        return defect(f"share at or near {value} {_change(*among_all)}", "stuck at one value")
    if outside and (q - p)[top] > 0.5 * moved:
        return defect(f"share {place(bins, top, top + 1)} {_change(*among_all)}", "values out of range")
    return finding


def refine_slice(finding: Finding, usual: Floats, counts: Integers) -> Finding:
    """A slice has no fine bins, but a population hardly ever moves wholly into one coarse bin."""
    top = int(np.argmax(counts))
    if finding.cause == "defect" or counts[top] < _NEARLY_ALL * counts.sum() or usual[top] > usual.sum() / 2:
        return finding
    meaning = "a data defect (a change of scale, or a stuck value)"
    return Finding(finding.text, "defect", meaning, finding.moved)


def concentration(moved: Flags, usual: Floats, counts: Integers, whole: Integers, expected: Floats) -> float:
    """The share of the whole's move that lies in one slice; zero unless it is most, and beyond its size."""
    excess = whole[moved].sum() - whole.sum() * expected[moved].sum() / expected.sum()
    if not (excess and usual.sum()):
        return 0.0
    share = (counts[moved].sum() - counts.sum() * usual[moved].sum() / usual.sum()) / excess
    return float(share) if min(share, 1) >= max(_MOSTLY, counts.sum() / whole.sum() + 0.2) else 0.0


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.0995 else f"{round(100 * share, 2):.2g}%"


def _change(before: float, after: float) -> str:
    return f"{'rose' if after > before else 'fell'} from {percent(before)} to {percent(after)}"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{round(value, 9) + 0.0:.3g}"
