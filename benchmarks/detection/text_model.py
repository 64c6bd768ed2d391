"""A text model under the default policy. Its training file has no times, so it calibrates itself."""

import json
from collections.abc import Iterator

import numpy as np

from benchmarks.detection.ours import calibrate, spec_of
from benchmarks.detection.tables import Table
from benchmarks.detection.texts import Corpus
from consumer.config.spec import ModelSpec
from consumer.times import DAY, HOUR, MINUTE
from driftgauge.analysis.simulation import Simulation
from sketches import Recipe, Series, build_from_chunks
from sketches.columns import Indices, categories, take
from sketches.counting import count_groups
from sketches.descriptors import descriptors
from sketches.windows import BucketsInMemory

_EVENTS_A_DAY = 3000
_BUCKETS_A_DAY = DAY // (10 * MINUTE)
_SWING = 0.5
"""Of each topic's share, through the day."""
_SHARES = (0.03, 0.06, 0.3)
_ARRIVAL, _WATCHED, _HEALTHY = 14, 7, 28
"""Days."""
_DRAWS = 2


def table(corpus: Corpus) -> Table:
    result = Table(
        f"A text model on {corpus.model}", ["Traffic", "Paged", "Hours to the page: median", "At worst"]
    )
    models = [_TextModel(corpus, number) for number in range(_DRAWS)]
    by_share = np.hstack([list(model.hours_to_pages()) for model in models])
    for share, hours in zip(_SHARES, by_share, strict=True):
        figures = (f"{h:.1f}" if h < np.inf else "never" for h in (np.median(hours), hours.max()))
        result.add(f"A new topic at {share:.0%}", f"{np.isfinite(hours).sum()} of {len(hours)}", *figures)
    incidents = [own.summary for model in models for own in model.healthy.incidents.values()]
    size = _TextModel(corpus, 0, ["site"]).calibrated_size()
    result.notes += [
        f"Incidents in {_DRAWS} healthy runs of {_HEALTHY} days: {len(incidents)}",
        *incidents,
        f"The reference, calibrated on {_HEALTHY} days with ten segment values: {size / 1000:.0f} kB",
    ]
    return result


class _TextModel:
    def __init__(self, corpus: Corpus, number: int, segments: list[str] | None = None) -> None:
        self._draw, self._random = corpus.draw(number), np.random.default_rng(number)
        sites = categories([f"site {row % 10}" for row in range(len(corpus.texts))])
        self._columns = {"text": descriptors(corpus.texts), "vector": corpus.vectors}
        self._columns |= {"site": sites} if segments else {}
        recipe = Recipe(segments=segments or (), embeddings=["vector"], texts=["text"])
        reference = build_from_chunks(lambda: [take(self._columns, self._draw.reference)], recipe)
        self.spec: ModelSpec = spec_of(reference, bucket="10m", segments=segments or [])
        self._phases = self._random.uniform(0, 2 * np.pi, corpus.topics.max() + 1)[corpus.topics]
        self._days = [self._day(self._draw.usual, 0) for _ in range(_HEALTHY)]
        self.healthy = Simulation(self.spec, 0)

    def hours_to_pages(self) -> Iterator[list[float]]:
        """By share and topic. The healthy run then goes on to its end."""
        buckets = BucketsInMemory(self.spec.layout, 0, Series.concatenate(self._days))
        self.healthy.run(buckets, _ARRIVAL * _BUCKETS_A_DAY)
        for share in _SHARES:
            yield [self._hours_to_page(topic, share) for topic in self._draw.new]
        self.healthy.run(buckets, _HEALTHY * _BUCKETS_A_DAY)

    def calibrated_size(self) -> int:
        calibrated = calibrate(self.spec, 0, Series.concatenate(self._days)).reference
        return len(json.dumps(calibrated.to_document()))

    def _hours_to_page(self, topic: Indices, share: float) -> float:
        simulation, days = self.healthy.fork(), self._days[_ARRIVAL - 1 : _ARRIVAL]
        for day in range(_ARRIVAL, _ARRIVAL + _WATCHED):
            days.append(self._day(topic, share))
            buckets = BucketsInMemory(
                self.spec.layout, (_ARRIVAL - 1) * _BUCKETS_A_DAY, Series.concatenate(days)
            )
            simulation.run(buckets, (day + 1) * _BUCKETS_A_DAY)
            for incident in simulation.incidents.values():
                if incident.severity == "red" and incident.fired_at > _ARRIVAL * DAY:
                    return (incident.fired_at - _ARRIVAL * DAY) / HOUR
        return np.inf

    def _day(self, topic: Indices, share: float) -> Series:
        random, usual = self._random, self._draw.usual
        angles = 2 * np.pi * np.arange(_BUCKETS_A_DAY) / _BUCKETS_A_DAY
        sizes = random.poisson(_EVENTS_A_DAY / _BUCKETS_A_DAY * (1 - 0.6 * np.cos(angles)))
        rows, is_open = np.zeros(sizes.sum(), np.intp), np.ones(sizes.sum(), bool)
        while is_open.any():  # Draws again until the row's topic is in season.
            rows[is_open] = random.choice(usual, is_open.sum())
            weights = 1 + _SWING * np.sin(angles.repeat(sizes) + self._phases[rows])
            is_open &= random.uniform(0, 1 + _SWING, len(rows)) > weights
        rows = np.where(random.random(len(rows)) < share, random.choice(topic, len(rows)), rows)
        return count_groups(self.spec.layout, take(self._columns, rows), sizes)
