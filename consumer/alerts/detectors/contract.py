"""More events break a contract than it allows."""

from collections.abc import Iterator

import numpy as np
from scipy.special import bdtr, bdtrc

from consumer.alerts.detectors.on_buckets import BucketDetector
from consumer.alerts.explanation import CONTRACT
from consumer.alerts.scan import Scan
from consumer.alerts.thresholds import Thresholds
from consumer.alerts.tracks import Cells, Track
from sketches.columns import Flags, Integers
from sketches.derived.contract import KEPT, Contract
from sketches.layout import ALL

_BY_CHANCE = 1e-4
"""Windows are looked at all the time, and a share within the tolerance strays over it in some of them."""


class ContractDetector(BucketDetector):
    name = CONTRACT

    def __init__(self, thresholds: Thresholds) -> None:
        super().__init__(thresholds)
        self._layout = thresholds.spec.layout
        self.cells = Cells(self.name, [ALL], list(self._layout.contracts))

    def tracks(self, scan: Scan) -> Iterator[Track]:
        if not (contracts := list(self._layout.contracts.values())):
            return
        thresholds = self._thresholds
        judged = zip(*(self._judged(scan, contract) for contract in contracts), strict=True)
        is_sudden, breach, calm = map(np.column_stack, judged)
        heard = scan.heard[:, [self._layout.names.index(name) for name in self.cells.features]]

        def onset(step: int, cell: int) -> tuple[int, str]:
            window, stop = (
                thresholds.shortest if is_sudden[step, cell] else thresholds.longest,
                scan.start + step + 1,
            )
            start = stop - thresholds.spec.windows[window]
            if is_sudden[step, cell]:  # From the latest bucket that leaves the most violations unallowed.
                counts = self._indicators.counts(scan.buckets.series(start, stop))
                violations, events = self._counted(counts, contracts[cell])
                start = (
                    stop
                    - 1
                    - int(np.argmax(np.cumsum((violations - contracts[cell].tolerance * events)[::-1])))
                )
            return max(start, min(scan.watched_from, stop - 1)), window

        yield scan.track(self.cells, [breach] * 2, [calm] * 2, heard, onset, 1, thresholds.cool_down // 2 + 1)

    def _judged(self, scan: Scan, contract: Contract) -> tuple[Flags, Flags, Flags]:
        """By bucket: whether the shortest window shows a breach, whether either does, and whether it is over.

        The longest window counts until the shortest shows that things have got better. So rare violations
        are one long alert, and a mended defect ends soon.
        """
        windows = self._thresholds.shortest, self._thresholds.longest
        recent, earlier = (self._counted(scan.windows[window].counts, contract) for window in windows)
        is_sudden, is_lasting = (_is_beyond_chance(*own, contract.tolerance) for own in (recent, earlier))
        is_lasting &= bdtr(*recent, earlier[0] / np.maximum(earlier[1], 1)) >= _BY_CHANCE
        is_over_now = contract.is_broken(*recent)
        return is_sudden, is_sudden | (is_lasting & is_over_now), ~(is_lasting | is_over_now)

    def _counted(self, counts: Integers, contract: Contract) -> tuple[Integers, Integers]:
        """Violations and events, by bucket."""
        own = counts[:, self._layout.coarse[self._layout.names.index(contract.name)]]
        events = own.sum(axis=1)
        return events - own[:, KEPT], events


def _is_beyond_chance(violations: Integers, events: Integers, tolerance: float) -> Flags:
    """With no tolerance, one violation is."""
    return (violations > 0) & (bdtrc(violations - 1, events, tolerance) < _BY_CHANCE)
