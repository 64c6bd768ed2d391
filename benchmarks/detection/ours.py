"""driftgauge's own policy, as the benchmark drives it."""

from collections.abc import Sequence
from typing import Any

from benchmarks.detection.datasets import Traffic
from consumer.policy.rehearsal import Rehearsal
from consumer.settings.model import ModelSettings
from consumer.state.alerts import Alert
from consumer.state.plan import Plan
from consumer.times import HOUR
from consumer.workflows.calibration import calibrated_on
from sketches import Recipe, Reference, Series, build_from_chunks
from sketches.history import History
from sketches.scores import Scores
from sketches.windows import BucketsInMemory


def plan_of(reference: Reference, **settings: Any) -> Plan:
    return Plan("benchmark", ModelSettings(reference="", **settings), reference)


def calibrate(plan: Plan, first: int, series: Series) -> Plan:
    history = History(Scores(plan.watched), plan.bucket)
    history.add(range(first, first + len(series)), series)
    return Plan(plan.model, plan.settings, calibrated_on(plan, history).reference)


def pages(alerts: Sequence[Alert]) -> list[Alert]:
    return [alert for alert in alerts if alert.severity == "red"]


class Ours:
    """A contestant on real traffic, in hourly buckets: see `rivals.Contestant`."""

    def __init__(self, name: str, *, learns: bool = True, **settings: Any) -> None:
        self.name, self._learns, self._settings = name, learns, settings

    def learn(self, history: Traffic, start: int, stop: int) -> None:
        recipe = Recipe(segments=self._settings.get("segments", ()), joint=self._settings.get("joint", False))
        self.plan = plan_of(
            build_from_chunks(lambda: [history.columns], recipe), bucket="1h", **self._settings
        )
        if self._learns:
            self.plan = calibrate(self.plan, start, history.hourly(self.plan.layout, start, stop))

    def watch(self, traffic: Traffic, start: int, stop: int, marks: Sequence[int]) -> list[tuple[int, int]]:
        self._buckets = BucketsInMemory(
            self.plan.layout, start, traffic.hourly(self.plan.layout, start, stop)
        )
        rehearsal, self._forks = Rehearsal(self.plan, start), {}
        for mark in [*marks, stop]:
            rehearsal.run(self._buckets, mark)
            self._forks[mark] = rehearsal.fork()
        self.alerts = list({alert.id: alert for alert in rehearsal.book.changes}.values())
        return [
            (a.fired_at // HOUR - 1, (a.resolved_at or stop * HOUR) // HOUR - 1) for a in pages(self.alerts)
        ]

    def catch(self, faulty: Traffic, feature: str, mark: int, stop: int) -> int | None:
        before = max(self.plan.windows.values())
        series = Series.stack(
            [*self._buckets.series(mark - before, mark), *faulty.hourly(self.plan.layout, mark, stop)]
        )
        alerts = self._forks[mark].fork().run(BucketsInMemory(self.plan.layout, mark - before, series), stop)
        named = (a for a in pages(alerts) if feature in a.summary)
        return next((alert.fired_at // HOUR - 1 for alert in named), None)
