"""A topic, its checkpoints and the watermark, a round each second, without servers or counters."""

import numpy as np

from consumer.counting.clocks import advance_clock
from consumer.counting.watermark import GRACE, Skew, WatermarkTracker
from consumer.kafka.messages import Partition
from consumer.state.checkpoints import Checkpoint, Feed
from consumer.times import DAY, MINUTE, SECOND
from tests.traffic import START


class Topic:
    def __init__(self, partitions, seed=0, *, tolerance=2 * MINUTE, grace=GRACE):
        self.now, self.random, self._tolerance = START + 700 * DAY, np.random.default_rng(seed), tolerance
        self._feeds = [Feed("events", Partition("predictions", number)) for number in range(partitions)]
        self._times = {feed: np.zeros(0, np.int64) for feed in self._feeds}
        self._checkpoints = {feed: Checkpoint(0) for feed in self._feeds}
        self._tracker = WatermarkTracker(grace)
        self.watermark, self.passed, self.skews = 0, None, set()
        self.late = []
        """The times of the messages that the watermark had passed by the tolerance."""

    def send(self, times, partitions):
        for number, feed in enumerate(self._feeds):
            self._times[feed] = np.r_[self._times[feed], times[partitions == number]]

    def round(self, most=10**9, finishing=False):
        """Reads up to `most` messages of each partition."""
        self.now += SECOND
        for feed, checkpoint in self._checkpoints.items():
            times = self._times[feed][checkpoint.offset :][: self.random.integers(most)]
            self.late += times[times < self.watermark - self._tolerance].tolist()
            advance_clock(checkpoint, times, self.now, self._tolerance)
            checkpoint.offset += len(times)
        ends = {feed: len(times) for feed, times in self._times.items()}
        self.passed = self._tracker.observe(
            ends, self._checkpoints, self.now, tolerance=self._tolerance, finishing=finishing
        )
        self.watermark = max(self.watermark, self.passed.time or 0)
        self.skews |= {self.passed.skew} - {Skew()}

    def drain(self, most=10**9):
        """Reads everything, and then waits for longer than the grace."""
        while any(own.offset < len(self._times[feed]) for feed, own in self._checkpoints.items()):
            self.round(most)
        for _ in range(GRACE // SECOND + 2):
            self.round()

    def replay(self, times, partitions, manner):
        if manner == "backlog":
            self.send(times, partitions)
            return self.drain(1000)
        size = {"stream": 370, "portions": 2900, "until caught up": 2900}[manner]
        for start in range(0, len(times), size):
            self.send(times[start : start + size], partitions[start : start + size])
            if manner == "portions":
                self.drain()
            else:
                if manner == "until caught up":
                    self._tracker = WatermarkTracker(0)
                self.round(finishing=manner == "until caught up")
        return self.drain()
