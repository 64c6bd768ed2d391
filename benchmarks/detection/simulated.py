"""Simulated traffic. Counts are drawn straight from the bins' true shares, so no event is ever made."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
from scipy.signal import lfilter
from scipy.special import ndtr

from benchmarks.detection.datasets import Traffic
from benchmarks.detection.ours import Ours, pages, spec_of
from benchmarks.detection.real import WATCHED_DAYS, noise
from benchmarks.detection.rivals import Contestant, episodes, rivals, window_rivals
from benchmarks.detection.tables import Table
from consumer.config.spec import ModelSpec
from consumer.state.alerts import Alert
from consumer.times import DAY, HOUR, MINUTE
from driftgauge.analysis.simulation import Simulation
from driftgauge.reference.learning import calibrated_on
from sketches import Series, build_reference
from sketches.calibration.history import HistoryBuilder
from sketches.columns import Floats, Integers
from sketches.cusum.indicators import Indicators
from sketches.windows import BucketsInMemory

_LEARNED_DAYS = 28
_STEP = 10 * MINUTE


@dataclass(frozen=True)
class World:
    """Normal features with unit variance. Bucket 0 begins in 1970."""

    spec: ModelSpec
    seed: int
    events: Callable[[Integers], Floats]
    """The mean number in the buckets that begin at these times."""
    means: Callable[[Integers], Floats] | None = None
    """By bucket and feature. Default: zero."""

    def day(self, day: int) -> Series:
        layout, random = self.spec.layout, np.random.default_rng([self.seed, day])
        times = np.arange(day * DAY, (day + 1) * DAY, self.spec.bucket)
        series = Series.zeros(layout, len(times))
        series.events[:] = random.poisson(self.events(times))
        means = self.means(times) if self.means else np.zeros((1, len(layout.names)))
        for position, bins in enumerate(layout.numeric.values()):
            shares = np.diff(ndtr(bins.edges - means[:, [position]]), prepend=0, append=1)
            series.counts[:, layout.fine[position]][:, :-2] = random.multinomial(series.events, shares)
        return series

    def calibrated(self) -> ModelSpec:
        spec = self.spec
        history = HistoryBuilder(Indicators(spec.watched), spec.bucket)
        for day in range(_LEARNED_DAYS):
            history.add(range(day * DAY // spec.bucket, (day + 1) * DAY // spec.bucket), self.day(day))
        return ModelSpec(spec.model, spec.settings, calibrated_on(spec, history).reference)

    def watch(self, specs: list[ModelSpec], days: range) -> list[list[Alert]]:
        per_day = DAY // self.spec.bucket
        rehearsals = [Simulation(spec, days[0] * per_day) for spec in specs]
        held: list[Series] = []
        for day in days:
            held = [*held[-max(self.spec.windows.values()) // per_day :], self.day(day)]
            buckets = BucketsInMemory(
                self.spec.layout, (day + 1 - len(held)) * per_day, Series.concatenate(held)
            )
            for simulation in rehearsals:
                simulation.run(buckets, (day + 1) * per_day)
        return [list({alert.id: alert for alert in r.tracker.changes}.values()) for r in rehearsals]

    def hourly(self, days: range) -> Integers:
        return np.vstack(
            [self.day(day).counts.reshape(24, HOUR // self.spec.bucket, -1).sum(1) for day in days]
        )


def independent() -> Table:
    columns = "Features", "Bucket", "Events in a bucket", "Reference rows"
    table = Table(
        "Independent traffic", [*columns, "Calibrated: pages", "Calibrating itself: pages", "and tickets"]
    )
    shapes = (20, "10m", ["1h", "24h"]), (200, "1h", ["3d"])
    for seed, ((features, bucket, windows), events, rows) in enumerate(
        product(shapes, (5, 100, 100_000), (1000, 20_000))
    ):
        random = np.random.default_rng(seed)
        reference = build_reference({f"x{i}": random.normal(size=rows) for i in range(features)})
        world = World(
            spec_of(reference, bucket=bucket, windows=windows), seed, partial(np.full_like, fill_value=events)
        )
        learned, plain = world.watch([world.calibrated(), world.spec], _watched())
        table.add(
            features,
            bucket,
            events,
            rows,
            len(pages(learned)),
            len(pages(plain)),
            len(plain) - len(pages(plain)),
        )
    return table


def seasonal() -> Table:
    """Ten features that swing by 0.3 sd each day and 0.2 sd at weekends, and wander by 0.05 sd."""
    random = np.random.default_rng(1)
    phases, weekend = random.uniform(0, 2 * np.pi, 10), random.choice([-0.2, 0.2], 10)
    memory = np.exp(-_STEP / (6 * HOUR))
    shocks = random.normal(0, 0.05 * np.sqrt(1 - memory**2), (_watched().stop * DAY // _STEP, 10))
    wander = lfilter([1], [1, -memory], shocks, axis=0)

    def is_weekend(times: Integers) -> Floats:
        return ((times // DAY + 3) % 7 >= 5) * 1.0

    def means(times: Integers) -> Floats:
        daily = 0.3 * np.sin(2 * np.pi * times[:, np.newaxis] / DAY + phases)
        return daily + np.outer(is_weekend(times), weekend) + wander[times // _STEP]

    def events(times: Integers) -> Floats:
        return 100 * (1 - 0.8 * np.cos(2 * np.pi * times / DAY)) * (1 - 0.3 * is_weekend(times))

    times = np.arange(0, _LEARNED_DAYS * DAY, _STEP)
    sample = random.normal(means(random.choice(times, 20_000, p=events(times) / events(times).sum())))
    reference = build_reference({f"x{i}": column for i, column in enumerate(sample.T)})
    world = World(spec_of(reference, bucket="10m"), 1, events, means)
    busy, spec = replace(world, events=lambda times: 10 * events(times)), world.calibrated()
    starts = (random.integers(_LEARNED_DAYS * 24 + 48, _watched().stop * 24 - 96, 9) * HOUR).tolist()

    def shifted(at: int) -> World:
        return replace(world, means=lambda t: means(t) + 0.5 * np.outer(t >= at, np.arange(10) == 0))

    def around(at: int) -> range:
        return range(at // DAY - 1, at // DAY + 3)

    def hours_to(fault: Callable[[int], World], counts: Callable[[Alert], bool]) -> str:
        found = ((at, fault(at).watch([spec], around(at))[0]) for at in starts)
        return _median(
            [
                min((a.fired_at - at for a in alerts if a.fired_at > at and counts(a)), default=np.inf) / HOUR
                for at, alerts in found
            ]
        )

    start, stop = _watched().start * 24, _watched().stop * 24
    columns = ["Days with a page", "Time in alarm"]
    table = Table(
        "Seasonal traffic",
        ["Method", *columns, *(f"{c}, volume × 10" for c in columns), "Hours to page on +0.5 sd"],
    )
    ours = (pages(w.watch([spec], _watched())[0]) for w in (world, busy))
    found = (
        [(a.fired_at // HOUR, (a.resolved_at or stop * HOUR) // HOUR) for a in alerts] for alerts in ours
    )
    delay = hours_to(shifted, lambda alert: alert.severity == "red")
    table.add("driftgauge", *(cell for pairs in found for cell in noise(pairs, start, stop)), delay)
    history, watched = world.hourly(range(_LEARNED_DAYS)), [w.hourly(_watched()) for w in (world, busy)]
    faulty = {at: shifted(at).hourly(around(at)) for at in starts}
    for rival in window_rivals(24):
        rival.fit(reference, history)
        cells = (noise(episodes(rival.alarms(counts).any(axis=1), start), start, stop) for counts in watched)
        after = (rival.alarms(counts)[24 + at % DAY // HOUR :, 0] for at, counts in faulty.items())
        delay = _median([alarms.argmax() + 1 if alarms.any() else np.inf for alarms in after])
        table.add(rival.name, *(cell for pair in cells for cell in pair), delay)
    volume_faults = {
        "halves": lambda at: replace(world, events=lambda t: events(t) / (1 + (t >= at))),
        "runs four hours behind": lambda at: replace(
            world, events=lambda t: events(t - 4 * HOUR * (t >= at))
        ),
        "stops": lambda at: replace(world, events=lambda t: events(t) * (t < at)),
    }
    for name, fault in volume_faults.items():
        delay = hours_to(fault, lambda alert: alert.detector == "volume")
        table.notes.append(f"Traffic that {name} raises an alert after {delay} hours.")
    return table


def ramp() -> Table:
    """Lognormal(3 + 0.035 × week, 0.6), 5,000 events a week, after four flat weeks as the reference."""
    week, seeds = 7 * 24, range(42, 53)
    table = Table(
        "The lognormal ramp",
        ["Method", "Events to the first alert", "At worst", "Runs with an alert on a flat line"],
    )

    def traffic(seed: int, slope: float) -> Traffic:
        random = np.random.default_rng(seed)
        values = [random.lognormal(3.0 + slope * max(w - 3, 0), 0.6, 5000) for w in range(16)]
        return Traffic(np.arange(80_000) * week * HOUR // 5000, {"amount": np.concatenate(values)})

    def first_alert(contestant: Contestant, data: Traffic) -> float:
        contestant.learn(data.between(0, 4 * week * HOUR), 0, 4 * week)
        found = contestant.watch(data.between(4 * week * HOUR, 16 * week * HOUR), 4 * week, 16 * week, [])
        hours = (
            [incident.opened_at // HOUR for incident in contestant.incidents]
            if isinstance(contestant, Ours)
            else [h + 1 for h, _ in found]
        )
        return (min(hours, default=np.inf) - 4 * week) * 5000 / week

    ours = [
        Ours("driftgauge, calibrating itself", learns=False, windows=["24h", "7d"]),
        Ours("driftgauge, calibrated", windows=["24h", "7d"]),
    ]
    for contestant in [*ours, *rivals(week)]:
        events = [first_alert(contestant, traffic(seed, 0.035)) for seed in seeds]
        false = sum(np.isfinite(first_alert(contestant, traffic(seed, 0))) for seed in seeds)
        table.add(
            contestant.name,
            *(f"{round(n, -2):,.0f}" for n in (np.median(events), np.max(events))),
            f"{false} of {len(seeds)}",
        )
    return table


def _watched() -> range:
    return range(_LEARNED_DAYS, _LEARNED_DAYS + WATCHED_DAYS)


def _median(hours: list[float]) -> str:
    return f"{np.median(hours):.1f}" if np.isfinite(np.median(hours)) else "missed"
