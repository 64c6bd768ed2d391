"""Says in words how a feature moved, and what kind of cause that suggests, from counters alone."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from sketches.bins import MISSING_BIN, VALID, Bins, CategoricalBins, NumericBins
from sketches.columns import Flags, Floats, Integers
from sketches.layout import BinRanges
from sketches.psi import contributions
from sketches.reference import Reference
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


def diagnose(bins: Bins, usual: Floats, counts: Integers) -> Finding:
    """From coarse counts, and the counts or shares that are usual."""
    p, q = usual / usual.sum(), counts / max(counts.sum(), 1)
    parts = contributions(usual, counts, BinRanges([len(p)]))
    position = np.arange(len(p))

    def finding(what: str, moved: Flags, defect: str | None = None) -> Finding:
        text = f"share {what} {_change(p[moved].sum(), q[moved].sum())}"
        if defect:
            return Finding(text, "defect", f"a data defect ({defect})", moved)
        return Finding(text, "population", "a shift of population", moved)

    special = ["invalid", "missing"]
    if isinstance(bins, CategoricalBins) and not bins.open_ended:
        special.append("unseen")
    gains = np.where(q > p, parts, 0)
    worst = int(np.argmax(gains[::-1][: len(special)]))
    if gains[-1 - worst] > gains[: -len(special)].sum():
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
        edge = _figure(bins.edges[bins.cuts[cut]])
        if gained_above[cut] > 0:
            return finding(f"above {edge}", (position > cut) & (position < len(p) + MISSING_BIN))
        return finding(f"below {edge}", position <= cut)
    name = names[largest]
    if largest >= len(p) + MISSING_BIN:
        return finding(f"of {name} values", position == largest)
    return finding(name.replace("= ", "at ") if name[0] in "=ab" else f"from {name}", position == largest)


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
        return defect(f"{means} (about ×{float(f'{ratio:.2g}'):g})", "a change of scale")
    if constant or piled or (q[top] > _STUCK and p[top] < 0.5 and not outside):
        edge = bins.edges[max(top - 1, 0)]
        value = _figure(sums[top] / counts[top] if counts[top] >= LEAST_FOR_A_MEAN else edge)
        return defect(f"share at or near {value} {_change(p[top], q[top])}", "stuck at one value")
    if outside and (q - p)[top] > 0.5 * moved:
        side = f"above {_figure(bins.edges[-1])}" if top else f"below {_figure(bins.edges[0])}"
        return defect(f"share {side} {_change(p[top], q[top])}", "values out of range")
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
