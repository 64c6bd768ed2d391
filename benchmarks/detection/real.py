"""Real traffic: learn on some weeks, watch the next 91 days, then inject faults into them."""

from dataclasses import replace

import numpy as np

from benchmarks.detection.datasets import Dataset
from benchmarks.detection.ours import Ours
from benchmarks.detection.rivals import Contestant, Episodes, rivals
from benchmarks.detection.tables import Table
from consumer.times import HOUR, Duration, iso, parse_instant

WATCHED_DAYS = 91
_TRIALS = 21


def contest(
    title: str, data: Dataset, first: str, days: int, variants: dict[str, dict[str, object]]
) -> Table:
    start = parse_instant(first) // HOUR
    middle = start + 24 * days
    stop = middle + 24 * WATCHED_DAYS
    window, horizon = Duration(data.windows[-1]) // HOUR, data.horizon // HOUR
    marks = sorted(
        np.random.default_rng(0).choice(range(middle + window, stop - horizon), _TRIALS, False).tolist()
    )
    settings = {"windows": data.windows, "timezone": data.timezone}
    contestants: list[Contestant] = [
        *(Ours(f"driftgauge{name}", **settings | other) for name, other in {"": {}, **variants}.items()),
        *rivals(window),
    ]
    table = Table(title, ["Method", "Days with a page", "Time in alarm", *data.faults, "All faults"])
    for contestant in contestants:
        contestant.learn(data.traffic.between(start * HOUR, middle * HOUR), start, middle)
        pages = contestant.watch(data.traffic.between(middle * HOUR, stop * HOUR), middle, stop, marks)
        delays = [_delays(contestant, data, fault, marks) for fault in data.faults]
        delays.append([delay for of_fault in delays for delay in of_fault])
        table.add(contestant.name, *noise(pages, middle, stop), *(_hours(d, horizon) for d in delays))
        if contestant is contestants[0]:
            assert isinstance(contestant, Ours)
            table.notes += [f"{iso(page.fired_at)} {page.summary}" for page in contestant.pages]
    return table


def noise(pages: Episodes, start: int, stop: int) -> tuple[str, str]:
    """The days on which a page began, and the share of the time with one open."""
    in_alarm = np.zeros(stop - start, bool)
    for first, last in pages:
        in_alarm[first - start : max(last, first + 1) - start] = True
    return str(len({first // 24 for first, _ in pages})), f"{in_alarm.mean():.0%}"


def _delays(contestant: Contestant, data: Dataset, fault: str, marks: list[int]) -> list[float]:
    feature, change = data.faults[fault]
    delays = []
    for mark in marks:
        stop = mark + data.horizon // HOUR
        clean = data.traffic.between(mark * HOUR, stop * HOUR)
        changed = change(clean.columns[feature], np.random.default_rng(mark))
        caught = contestant.catch(
            replace(clean, columns={**clean.columns, feature: changed}), feature, mark, stop
        )
        delays.append(np.inf if caught is None else caught + 1 - mark)
    return delays


def _hours(delays: list[float], horizon: int) -> str:
    median, missed = np.median(delays), int(np.isinf(delays).sum())
    return (f"{median:.0f}" if np.isfinite(median) else f">{horizon}") + (
        f" ({missed} missed)" if missed else ""
    )
