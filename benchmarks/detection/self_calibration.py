"""A model whose training file has no times, and which nobody calibrates."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from benchmarks.detection.ours import spec_of
from benchmarks.detection.simulated import World
from benchmarks.detection.tables import Table
from consumer.state.incidents import Incident
from consumer.times import DAY, HOUR, MINUTE
from driftgauge.analysis.simulation import Simulation
from sketches import Series, build_reference
from sketches.columns import Floats, Integers
from sketches.windows import BucketsInMemory

_FEATURES = 6
_DAYS = 45
_STEPS = (1.4, 3.4, 9.4, 30.4)
_Fault = Callable[[Floats], Floats]
"""From days since the start to the shift of the first feature."""


def table() -> Table:
    """Seven runs, one from each day of the week."""
    result = Table("Calibrating itself", ["Traffic", "Incidents in a run", "To the page: median", "At worst"])
    for swing in (0.3, 1.2):
        counts = [len(_Life(start, swing).incidents(_DAYS)) for start in range(7)]
        result.add(f"Healthy, swinging by {swing} sd", _range(counts), "", "")
    faults: dict[str, tuple[float, int, _Fault]] = {
        **{f"+0.5 sd on day {int(at) + 1}": (at, 6, lambda d, at=at: 0.5 * (d >= at)) for at in _STEPS},  # type: ignore[misc,dict-item]
        "+0.5 sd from the start": (0, 8, lambda days: np.full_like(days, 0.5)),
        "+0.3 sd from the start": (0, 21, lambda days: np.full_like(days, 0.3)),
        "+0.0125 sd a day": (0, 30, lambda days: 0.0125 * days),
    }
    for name, (at, watched, fault) in faults.items():
        runs = [_Life(start, 0.3).incidents(int(at) + watched, fault) for start in range(7)]
        pages = (
            [i.fired_at - start * DAY for i in run if i.severity == "red"] for start, run in enumerate(runs)
        )
        hours = [(min(times, default=np.inf) - at * DAY) / HOUR for times in pages]
        counts = list(map(len, runs))
        result.add(name, _range(counts), f"{np.median(hours):.0f} h", f"{max(hours):.0f} h")
    return result


class _Life:
    def __init__(self, start: int, swing: float) -> None:
        random = np.random.default_rng(start)
        self._start, self._swing, self._phases = start, swing, random.uniform(0, 2 * np.pi, _FEATURES)
        times = np.arange(0, 7 * DAY, 10 * MINUTE)
        sample = random.normal(
            self._means(random.choice(times, 20_000, p=_events(times) / _events(times).sum()))
        )
        reference = build_reference({f"x{i}": column for i, column in enumerate(sample.T)})
        spec = spec_of(reference, bucket="1h", windows=["6h", "24h"], fields={"timestamp": "time"})
        self._world = World(spec, start, _events, self._means)

    def _means(self, times: Integers) -> Floats:
        return self._swing * np.sin(2 * np.pi * times[:, np.newaxis] / DAY + self._phases)

    def incidents(self, days: int, fault: _Fault = np.zeros_like) -> list[Incident]:
        def means(times: Integers) -> Floats:
            return self._means(times) + np.outer(fault(times / DAY - self._start), np.arange(_FEATURES) == 0)

        world, first = replace(self._world, means=means), self._start * 24
        series = Series.concatenate([world.day(self._start + day) for day in range(days)])
        simulation = Simulation(world.spec, first)
        simulation.run(BucketsInMemory(world.spec.layout, first, series), first + len(series))
        return list(simulation.incidents.values())


def _range(counts: list[int]) -> str:
    return " to ".join(map(str, sorted({min(counts), max(counts)})))


def _events(times: Integers) -> Floats:
    return 200 * (1 - 0.6 * np.cos(2 * np.pi * times / DAY)) * (1 - 0.3 * ((times // DAY + 3) % 7 >= 5))
