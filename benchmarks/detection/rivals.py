"""The usual detectors. Times are hours since 1970, and every rival decides at the end of each hour."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from typing import Any, Protocol

import numpy as np
from river.drift import ADWIN, PageHinkley
from scipy.special import kolmogorov

from benchmarks.detection.datasets import Traffic
from consumer.times import HOUR
from sketches import Recipe, Reference, Sketch, Statistics, build_from_chunks
from sketches.columns import Categories, Flags, Floats, Integers
from sketches.psi import contributions, events_needed

Episodes = list[tuple[int, int]]
"""The hour in which each page began, and the hour in which it ended."""


class Contestant(Protocol):
    name: str

    def learn(self, history: Traffic, start: int, stop: int) -> None:
        """The history is also the reference."""

    def watch(self, traffic: Traffic, start: int, stop: int, marks: Sequence[int]) -> Episodes:
        """Normal traffic. Faults will later be tried from each of the `marks`."""

    def catch(self, faulty: Traffic, feature: str, mark: int, stop: int) -> int | None:
        """The hour of the first page on this feature, with `faulty` in place of the traffic from `mark`."""


def rivals(window: int) -> list[Contestant]:
    """`window` is in hours."""
    return [
        *window_rivals(window),
        PerEvent("ADWIN, default", lambda _: ADWIN()),
        PerEvent("ADWIN, tuned", lambda step: ADWIN(delta=0.002 ** min(2**step, 100)), tuned=True),
        PerEvent("Page-Hinkley, default", lambda _: PageHinkley()),
        PerEvent("Page-Hinkley, tuned", _page_hinkley, tuned=True),
    ]


def window_rivals(window: int) -> list["Windowed"]:
    return [
        RollingPsi("PSI > 0.1", window, lambda _: 0.1),
        RollingPsi("PSI > 0.25", window, lambda _: 0.25),
        RollingPsi("PSI > 2.25 × history's highest", window, lambda history: 2.25 * history.max(axis=0)),
        Chunks("KS, p < 0.001", window, _ks_surprise, lambda _: -0.001),
        Chunks("chi-square, p < 0.001", window, lambda found, _: -found.chi2_p, lambda _: -0.001),
        Chunks("mean + 3σ of chunks", window, lambda found, _: found.js, lambda h: h.mean(0) + 3 * h.std(0)),
    ]


def episodes(alarms: Flags, start: int) -> Episodes:
    """From alarms by hour. Features that are in alarm together make one page."""
    edges = np.flatnonzero(np.diff(alarms, prepend=False, append=False)) + start
    return list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))


class Windowed:
    """A statistic of windows, on driftgauge's bins, against a threshold."""

    def __init__(self, name: str, window: int, threshold: Callable[[Floats], Any]) -> None:
        self.name, self._window, self._threshold_from = name, window, threshold

    def statistic(self, counts: Integers) -> Floats:
        """By hour and feature, from fine counts by hour. NaN until a window is full."""
        raise NotImplementedError

    def fit(self, reference: Reference, counts: Integers) -> None:
        self._reference = reference
        self._threshold = self._threshold_from(self.statistic(counts)[self._window - 1 :])

    def alarms(self, counts: Integers) -> Flags:
        return self.statistic(counts) > self._threshold

    def learn(self, history: Traffic, start: int, stop: int) -> None:
        reference = build_from_chunks(lambda: [history.columns], Recipe())
        self.fit(reference, history.hourly(reference.layout, start, stop).counts)

    def watch(self, traffic: Traffic, start: int, stop: int, marks: Sequence[int]) -> Episodes:
        self._start, self._counts = start, traffic.hourly(self._reference.layout, start, stop).counts
        return episodes(self.alarms(self._counts).any(axis=1), start)

    def catch(self, faulty: Traffic, feature: str, mark: int, stop: int) -> int | None:
        layout, at = self._reference.layout, mark - self._start
        first = max(at // self._window - 1, 0) * self._window
        counts = np.vstack([self._counts[first:at], faulty.hourly(layout, mark, stop).counts])
        hits = np.flatnonzero(self.alarms(counts)[at - first :, layout.names.index(feature)])
        return mark + int(hits[0]) if len(hits) else None


class RollingPsi(Windowed):
    def statistic(self, counts: Integers) -> Floats:
        layout = self._reference.layout
        baseline, windows = layout.coarsen(self._reference.baseline.counts), layout.coarsen(counts).cumsum(0)
        windows[self._window :] -= windows[: -self._window].copy()
        psi = layout.coarse.sum(contributions(baseline, windows, layout.coarse))
        psi *= layout.coarse.sum(windows) >= events_needed(baseline, layout.coarse, 0.25)
        psi[: self._window - 1] = np.nan
        return psi


class Chunks(Windowed):
    """Windows that do not overlap. A verdict stands until the next one."""

    def __init__(
        self,
        name: str,
        window: int,
        figure: Callable[[Statistics, int], Floats],
        threshold: Callable[[Floats], Any],
    ) -> None:
        super().__init__(name, window, lambda history: threshold(np.nan_to_num(history[::window])))
        self._figure = figure

    def statistic(self, counts: Integers) -> Floats:
        layout, empty = self._reference.layout, Sketch.empty(self._reference.layout)
        figures = np.full((len(counts), len(layout.features)), np.nan)
        for end in range(self._window, len(counts) + 1, self._window):
            chunk, moments = counts[end - self._window : end].sum(axis=0), empty.moments.copy()
            moments[0] = [
                chunk[layout.fine[i]][:-2].sum() * (n in layout.numeric) for i, n in enumerate(layout.names)
            ]
            found = self._reference.measure(Sketch(0, chunk, empty.sums, moments, empty.slices))
            figures[end - 1 :] = self._figure(found, self._reference.baseline.events)
        return figures


def _ks_surprise(found: Statistics, rows: int) -> Floats:
    """Minus the p-value: of KS for a numeric feature, of chi-square for a categorical one."""
    p = kolmogorov(found.ks * np.sqrt(found.events * rows / (found.events + rows)))
    return -np.where(np.isnan(p), found.chi2_p, p)


def _page_hinkley(step: int) -> PageHinkley:
    """It bears 0.1 sd, and never forgets."""
    return PageHinkley(delta=0.1, threshold=25 * 2 ** (step / 2), alpha=1.0)


class PerEvent:
    """One of River's detectors on each standardised value, and on flags for missing and unseen values.

    A tuned one takes, for each of these streams, the first step that is quiet on the history, and two more.
    """

    def __init__(self, name: str, make: Callable[[int], Any], *, tuned: bool = False) -> None:
        self.name, self._make, self._tuned = name, make, tuned

    def learn(self, history: Traffic, start: int, stop: int) -> None:
        self._history = history.columns
        self._detectors: dict[tuple[str, str], Any] = {}
        for feature in history.columns:
            for stream, _, values in self._streams(history, feature):
                step = 0
                while self._tuned and step < 30 and next(_alarms(self._make(step), values), None) is not None:
                    step += 1
                detector = self._detectors[feature, stream] = self._make(step + 2)
                list(_alarms(detector, values))

    def watch(self, traffic: Traffic, start: int, stop: int, marks: Sequence[int]) -> Episodes:
        alarms, self._at = np.zeros(stop - start, bool), {}
        for first, last in zip([start, *marks], [*marks, stop], strict=True):
            part = traffic.between(first * HOUR, last * HOUR)
            for feature in traffic.columns:
                for stream, hours, values in self._streams(part, feature):
                    alarms[hours[list(_alarms(self._detectors[feature, stream], values))] - start] = True
            self._at[last] = deepcopy(self._detectors)
        return episodes(alarms, start)

    def catch(self, faulty: Traffic, feature: str, mark: int, stop: int) -> int | None:
        hits = []
        for stream, hours, values in self._streams(faulty, feature):
            if (first := next(_alarms(deepcopy(self._at[mark][feature, stream]), values), None)) is not None:
                hits.append(int(hours[first]))
        return min(hits, default=None)

    def _streams(self, traffic: Traffic, feature: str) -> Iterator[tuple[str, Integers, Floats]]:
        column, known, hours = traffic.columns[feature], self._history[feature], traffic.times // HOUR
        if isinstance(column, Categories):
            assert isinstance(known, Categories)
            seen, top = set(known.compact().levels), known.levels[np.bincount(known.codes).argmax()]
            yield (
                "unseen",
                hours,
                np.array([level not in seen for level in column.levels], float)[column.codes],
            )
            yield "top", hours, np.array([level == top for level in column.levels], float)[column.codes]
        else:
            present = ~np.isnan(column)
            yield "missing", hours, 1.0 - present
            yield "value", hours[present], (column[present] - np.nanmean(known)) / np.nanstd(known)


def _alarms(detector: Any, values: Floats) -> Iterator[int]:
    for position, value in enumerate(values.tolist()):
        detector.update(value)
        if detector.drift_detected:
            yield position
