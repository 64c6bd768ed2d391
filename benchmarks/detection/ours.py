"""driftgauge's own policy, as the benchmark drives it."""

from collections.abc import Sequence
from typing import Any

from benchmarks.detection.datasets import Traffic
from consumer.config.model import ModelSettings
from consumer.config.spec import ModelSpec
from consumer.state.alerts import Alert
from consumer.times import HOUR
from driftgauge.analysis.simulation import Simulation
from driftgauge.reference.learning import calibrated_on
from sketches import Recipe, Reference, Series, build_from_chunks
from sketches.calibration.history import HistoryBuilder
from sketches.cusum.indicators import Indicators
from sketches.windows import BucketsInMemory


def spec_of(reference: Reference, **settings: Any) -> ModelSpec:
    return ModelSpec("benchmark", ModelSettings(reference="", **settings), reference)


def calibrate(spec: ModelSpec, first: int, series: Series) -> ModelSpec:
    history = HistoryBuilder(Indicators(spec.watched), spec.bucket)
    history.add(range(first, first + len(series)), series)
    return ModelSpec(spec.model, spec.settings, calibrated_on(spec, history).reference)


def pages(alerts: Sequence[Alert]) -> list[Alert]:
    return [alert for alert in alerts if alert.severity == "red"]


class Ours:
    """A contestant on real traffic, in hourly buckets: see `rivals.Contestant`."""

    def __init__(self, name: str, *, learns: bool = True, **settings: Any) -> None:
        self.name, self._learns, self._settings = name, learns, settings

    def learn(self, history: Traffic, start: int, stop: int) -> None:
        recipe = Recipe(segments=self._settings.get("segments", ()), joint=self._settings.get("joint", False))
        self.spec = spec_of(
            build_from_chunks(lambda: [history.columns], recipe), bucket="1h", **self._settings
        )
        if self._learns:
            self.spec = calibrate(self.spec, start, history.hourly(self.spec.layout, start, stop))

    def watch(self, traffic: Traffic, start: int, stop: int, marks: Sequence[int]) -> list[tuple[int, int]]:
        self._buckets = BucketsInMemory(
            self.spec.layout, start, traffic.hourly(self.spec.layout, start, stop)
        )
        simulation, self._forks = Simulation(self.spec, start), {}
        for mark in [*marks, stop]:
            simulation.run(self._buckets, mark)
            self._forks[mark] = simulation.fork()
        self.incidents = list(simulation.incidents.values())
        self.pages = [incident for incident in self.incidents if incident.severity == "red"]
        return [
            (page.fired_at // HOUR - 1, (page.resolved_at or stop * HOUR) // HOUR - 1) for page in self.pages
        ]

    def catch(self, faulty: Traffic, feature: str, mark: int, stop: int) -> int | None:
        before = max(self.spec.windows.values())
        series = Series.concatenate(
            [self._buckets.series(mark - before, mark).dense(), faulty.hourly(self.spec.layout, mark, stop)]
        )
        alerts = self._forks[mark].fork().run(BucketsInMemory(self.spec.layout, mark - before, series), stop)
        named = (a for a in pages(alerts) if feature in (a.lead or a).summary)
        return next((alert.fired_at // HOUR - 1 for alert in named), None)
