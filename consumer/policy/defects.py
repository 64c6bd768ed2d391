"""Plain data defects: a surge of missing, invalid, unseen or out-of-range values, or of another unit."""

from typing import NamedTuple

import numpy as np

from consumer.policy.gates import CLEARS_AT, STANDS_OUT
from consumer.policy.stretch import Stretch
from consumer.policy.yardstick import Yardstick
from sketches.columns import Flags, Floats, Indices, Integers
from sketches.scores import Kind

_LEAST_SURGE = 0.05
_PLAIN_SURGE = 0.6
"""However restless a feature's other bins are, this much of a defect is one."""
_LEAST_SURGE_OF_OTHER_UNIT = 0.25


class Verdict(NamedTuple):
    """The first axis is the bucket."""

    surging: Flags
    """By defect, like `window`."""
    window: Integers
    """The position of the window that decided."""
    breach: Flags
    """By cell, like `calm`."""
    calm: Flags


class Defects:
    """The scores that count a defect, in the order of their cells, and the shares at which they page."""

    def __init__(self, yardstick: Yardstick) -> None:
        self._scores = scores = yardstick.scores
        wanted = (scores.kind >= Kind.MISSING) & scores.is_input[scores.cell] & scores.usable
        found = np.flatnonzero(wanted)
        self.score: Indices = found[np.argsort(scores.cell[found], kind="stable")]
        self.cell = scores.cell[self.score]
        self._is_whole = self.cell < scores.shape[1]
        in_whole = np.where(self._is_whole, self.score, self.score % scores.layout.coarse.size)
        self._in_whole = np.argsort(self.score)[np.searchsorted(found, in_whole)]
        """The position of the same defect in the whole population."""
        self._column = np.where(self.score < scores.bins.size, self.score, self.score - 2 * scores.cells)
        """Among the scores without their moments."""
        self._enough = yardstick.enough[self.cell]
        self._usual = scores.means[self.score]
        self._critical = {window: self._critical_in(yardstick, window) for window in yardstick.plan.windows}

    def _critical_in(self, yardstick: Yardstick, window: str) -> Floats:
        usual, normal = self._usual, yardstick.normal
        is_unit = self._scores.kind[self.score] == Kind.OTHER_UNIT
        least = usual + np.where(is_unit, _LEAST_SURGE_OF_OTHER_UNIT, _LEAST_SURGE)
        configured = _share_at(usual, yardstick.configured.red[self.cell])
        restless = _share_at(usual, yardstick.limits(window).red[self.cell]) * ~normal.spotless[self.score]
        seen = normal.range(yardstick.length(window)).shares[self.score]
        return np.max([least, configured, np.minimum(restless, usual + _PLAIN_SURGE), seen], axis=0)  # type: ignore[no-any-return]

    def judge(self, stretch: Stretch) -> Verdict:
        """The shortest window with enough data decides, unless a shorter one that has any disagrees."""
        shape = len(stretch.events), len(self.score)
        surging, over = np.zeros((2, *shape), bool)
        may_surge, may_be_over, undecided = np.ones((3, *shape), bool)
        decided_by = np.zeros(shape, np.int64)
        for window, rolling in stretch.windows.items():
            events = stretch.events_in[window].take(self.cell, axis=1)
            counts = np.hstack([stretch.coarse_in[window], self._scores.tails(rolling.counts)])
            excess = counts.take(self._column, axis=1) / np.maximum(events, 1) - self._usual
            surge = self._critical[window] - self._usual
            may_surge &= (excess >= CLEARS_AT * surge) | (events == 0)
            may_be_over &= excess < CLEARS_AT * surge
            stands_out = self._is_whole | (excess >= STANDS_OUT * excess.take(self._in_whole, axis=1))
            decides = undecided & (events >= self._enough)
            surging |= decides & may_surge & stands_out & (excess >= surge)
            over |= decides & may_be_over
            undecided &= ~decides
            decided_by += undecided
            if not undecided.any():
                break
        breach, calm = np.zeros((2, *stretch.events.shape), bool)
        cells, starts = np.unique(self.cell, return_index=True)
        breach[:, cells] = np.logical_or.reduceat(surging, starts, axis=1)
        calm[:, cells] = np.logical_and.reduceat(over, starts, axis=1)
        return Verdict(surging, decided_by, breach, calm)


def _share_at(usual: Floats, psi: Floats) -> Floats:
    """The share to which one bin must rise for it, against the rest, to reach a PSI."""
    p = usual.clip(0.001, 0.999)
    share = p
    for halving in range(1, 20):
        q = share + (1 - p) / 2**halving
        share = np.where((q - p) * np.log(q * (1 - p) / (p * (1 - q))) < psi, q, share)
    return share
