"""Words for where a numeric feature's values lie, exact enough that the raw values give the same shares."""

import math
from collections.abc import Callable

from sketches.bins import NumericBins

_NOISE = 6e-7
"""How far an edge may lie from a value that it was cut at, as a share of that value."""


def place(bins: NumericBins, start: int, stop: int) -> str:
    """Of the fine bins from `start` up to `stop`."""
    edges = {above: start - 1, below: stop - 1}
    ends = [side(bins, edge) for side, edge in edges.items() if 0 <= edge < len(bins.edges)]
    if len(ends) == 2 and len({end.split()[-1] for end in ends}) == 1:
        return f"at {ends[0].split()[-1]}"
    return " and ".join(ends) or "of valid values"


def above(bins: NumericBins, edge: int) -> str:
    value, is_tie = _rounded(bins, edge, bins.edges[edge], math.floor)
    return f"{'at or ' * (is_tie and value >= bins.edges[edge])}above {value:,.15g}"


def below(bins: NumericBins, edge: int) -> str:
    value, is_tie = _rounded(bins, edge, bins.edges[edge], math.ceil)
    return f"{'at or ' * (is_tie and value < bins.edges[edge])}below {value:,.15g}"


def near(bins: NumericBins, edge: int, value: float) -> str:
    """A value that lies by this edge."""
    return f"{_rounded(bins, edge, value, round)[0]:,.15g}"


def _rounded(bins: NumericBins, edge: int, value: float, how: Callable[[float], int]) -> tuple[float, bool]:
    """To a small part of the bins around it, or to a figure that it only just misses: a tie."""
    noise = _NOISE * abs(value) + 1e-11
    gaps = (abs(other - bins.edges[edge]) for other in bins.edges[max(edge - 2, 0) : edge + 3])
    room = min((gap for gap in gaps if gap > 4 * noise), default=math.inf) / 4
    for digits in range(1, 16):
        if abs((tie := float(f"{round(value, 11):.{digits}g}") + 0.0) - value) <= noise:
            return tie, True
        unit = 10.0 ** (math.floor(math.log10(abs(value))) + 1 - digits)
        if digits >= 3 and unit <= min(room, 1 if abs(value) < 1e6 else room):
            break
    return how(value / unit) * unit, False
