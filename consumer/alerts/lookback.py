"""Looks back in the counters: when a subject left its normal level, and whether it is back there.

Times are bucket numbers. Sizes are in standard deviations of one event, as `Tally.shifts` gives them.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from consumer.alerts.closed_bucket import ClosedBucket
from consumer.state.alerts import Subject

_DOUBT = 2.5
"""Standard errors."""
_PLAIN = 3.0
_SURE = 4.0
_WEAKER = 0.25
"""A shift's first hours may be this much milder than what set off the alarm."""
_STEP = 3.0
"""A level this many times the one before it is a change of its own."""
_EXTENDS_AT = 0.4
"""An alarm overstates the level that set it off, so a little under half of it counts as the same shift."""
_AGES = np.unique(np.geomspace(1, 10**7, 62).astype(int)).tolist()
"""All subjects look at the same moments, so that each is read once."""
_PARTS = 6


class Shift(NamedTuple):
    size: float
    events: float

    @property
    def error(self) -> float:
        return 1 / math.sqrt(self.events) if self.events > 0 else math.inf

    def may_reach(self, size: float) -> bool:
        return self.size + _DOUBT * self.error >= size


class Trace:
    """One subject over time, by the indicator that moved most from `onset` up to `stop`, or up to now."""

    def __init__(
        self,
        closed: ClosedBucket,
        subject: Subject,
        onset: int,
        stop: int | None = None,
        place: int | None = None,
    ) -> None:
        self._closed, self._subject, self._now = closed, subject, closed.number + 1
        self.onset, self._stop = closed.snapped(onset), self._now if stop is None else stop
        tally = closed.tally(subject, self.onset, self._stop)
        self._place = tally.strongest if place is None else place
        self._sign = -1 if tally.shift(self._place) < 0 else 1
        self._shifts: dict[tuple[int, int], Shift] = {}

    @property
    def own(self) -> Shift:
        return self.between(self.onset, self._stop)

    def between(self, start: int, stop: int) -> Shift:
        """Positive in the direction that it moved."""
        if (start, stop) not in self._shifts:
            tally = self._closed.tally(self._subject, start, stop)
            self._shifts[start, stop] = Shift(self._sign * tally.shift(self._place), tally.events)
        return self._shifts[start, stop]

    def evidence_since(self, start: int) -> float:
        """In standard errors. It is largest near the true onset."""
        shift = self.between(start, self._stop)
        return round(shift.size / shift.error, 6)

    def may_date_from(self, earlier: int) -> bool:
        """False only if it was plainly normal, or far milder, between then and its own onset."""
        gap, size = self.between(earlier, self.onset), self.own.size
        return gap.may_reach(size / 2) or gap.size >= max(_WEAKER * size, _DOUBT * gap.error)

    def stepped_at(self, later: int) -> bool:
        """Whether what it showed before then is little beside what came after."""
        before, after = self.between(self.onset, later), self.between(later, self._stop)
        return before.size - _DOUBT * before.error <= after.size / 2

    def is_over(self, since: int) -> bool:
        return not self.between(since, self._now).may_reach(self.own.size / 2)

    def is_back_to_normal(self) -> bool:
        """Whether any latest stretch since `stop` shows it. So many looks need more proof than one."""
        own, cool_down = self.own, self._closed.scan.thresholds.cool_down
        starts = [
            at
            for at in self._moments(min(self._stop, self._now - cool_down) - 1)
            if at <= self._now - cool_down
        ]
        latest = (self.between(start, self._now) for start in starts or [self._now - cool_down])
        return own.size < _DOUBT * own.error or any(s.size + _PLAIN * s.error < own.size / 2 for s in latest)

    def refined(self, earliest: int, latest: int) -> "Trace":
        """A chart's onset is too early where an older, milder shift held it up, and late for a weak one."""
        trace = self
        while (step := trace._last_step(latest)) is not None:
            trace = Trace(self._closed, self._subject, step)
        if trace is self and (earlier := self._extension(earliest)) is not None:
            return Trace(self._closed, self._subject, earlier)
        return trace

    def sharpest_rise(self, latest: int) -> tuple[int, float]:
        """When, and by how many standard errors."""

        def contrast(at: int) -> float:
            before, after = self.between(self.onset, at), self.between(at, self._stop)
            return round((after.size - before.size) / math.hypot(before.error, after.error), 6)

        latest = max(self._closed.snapped(latest), self.onset)
        at = self._peak(
            contrast, sorted({self.onset, latest, *(at for at in self._moments(self.onset) if at < latest)})
        )
        return at, contrast(at)

    def _last_step(self, latest: int) -> int | None:
        at, contrast = self.sharpest_rise(latest)
        is_step = self.between(at, self._stop).size >= _STEP * self.between(self.onset, at).size
        return at if contrast >= _SURE and is_step else None

    def _extension(self, earliest: int) -> int | None:
        least = _EXTENDS_AT * self.own.size

        def gain(at: int) -> float:
            """The log-likelihood ratio of the shift having begun then."""
            shift = self.between(at, self.onset)
            return round(2 * least * (shift.size - least) * shift.events, 6)

        moments, best = [self.onset], 0.0
        for at in (at for at in self._moments(earliest - 1) if at < self.onset):
            moments.insert(0, at)
            best = max(best, gain(at))
            if gain(at) < best - _SURE**2:
                break
        return self._peak(gain, moments) if best >= _DOUBT else None

    def _moments(self, after: int) -> Iterator[int]:
        """Back from now, ever further apart."""
        snapped = (self._closed.snapped(self._now - age) for age in _AGES if self._now - age > after)
        return iter(dict.fromkeys(at for at in snapped if at > after))

    def _peak(self, score: Callable[[int], float], moments: list[int]) -> int:
        """Narrows down on the best of these rising moments."""
        while True:
            place = max(range(len(moments)), key=lambda i: (score(moments[i]), i))
            low, high = moments[max(place - 1, 0)], moments[min(place + 1, len(moments) - 1)]
            parts = (self._closed.snapped(low + (high - low) * i // _PARTS) for i in range(_PARTS + 1))
            finer = sorted({moments[place], *parts})
            if set(finer) <= set(moments):
                return moments[place]
            moments = finer
