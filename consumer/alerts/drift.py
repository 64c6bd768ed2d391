"""Decides the drift alerts of one model."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from consumer.alerts.detectors.quality import Defects
from consumer.alerts.incidents import Dispatcher, IncidentState, Signal
from consumer.alerts.span import Span
from consumer.alerts.stretch import Stretch
from consumer.alerts.thresholds import PsiThresholds, Thresholds
from consumer.alerts.tracks import CUSUM, Detectors, DetectorState, Track
from consumer.config.spec import ModelSpec
from consumer.state.alerts import AlertTracker
from consumer.state.packing import pack, unpack
from sketches.columns import Floats
from sketches.layout import content_id


@dataclass
class _Saved:
    basis: str
    """The detectors' memory is of use only with the same charts."""
    memory: DetectorState = field(default_factory=DetectorState)
    told: IncidentState = field(default_factory=IncidentState)


class DriftPolicy:
    """Holds no state of its own: what it must remember travels as `saved`, which the store keeps."""

    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec
        self._thresholds = Thresholds(spec)

    def advance(self, saved: bytes | None, span: Span, book: AlertTracker) -> tuple[bytes, Floats]:
        """Raise and clear alerts. Returns what to save, and CUSUM by bucket and feature (1 fires)."""
        thresholds, state = self._thresholds, self._restore(saved)
        dispatcher = Dispatcher(thresholds, span.buckets, book, state.told)
        shares = np.zeros((span.stop - span.start, thresholds.indicators.shape[1]))
        for start in range(span.start, span.stop, thresholds.cusum.stride):
            stretch = Stretch(
                thresholds.indicators, span, start, min(start + thresholds.cusum.stride, span.stop)
            )
            detectors = Detectors(thresholds, self._defects, stretch, state.memory, book)
            _dispatch(list(detectors.tracks()), start, dispatcher)
            shares[start - span.start : stretch.stop - span.start] = detectors.peaks[:, : shares.shape[1]]
        return pack(state), shares

    def cusum(self, saved: bytes | None) -> Floats:
        """CUSUM as a share of its threshold, shaped like `PsiThresholds`."""
        shape = self._thresholds.indicators.shape
        sums = self._restore(saved).memory.sums.get(CUSUM)
        return self._thresholds.cusum.peaks(sums.level).reshape(shape) if sums else np.zeros(shape)

    def limits(self, window: str) -> PsiThresholds:
        """The thresholds in force."""
        shape = self._thresholds.indicators.shape
        return PsiThresholds(*(limit.reshape(shape) for limit in self._thresholds.limits(window)))

    def expected_events(self, start: int, stop: int) -> float | None:
        """How many events the learned pattern expects in these buckets."""
        expected = self._thresholds.expected_events(start, stop)
        return None if expected is None else float(expected.sum())

    @cached_property
    def _defects(self) -> Defects:
        return Defects(self._thresholds)

    @cached_property
    def _basis(self) -> str:
        spec, thresholds = self._spec, self._thresholds
        settings = spec.settings.model_dump(mode="json", include={"false_page_every", "key_features"})
        reference = spec.counters_id, spec.watched.baseline_id, spec.reference.calibration
        charts = thresholds.tolerance.tolist(), len(thresholds.cusum.charts)
        return content_id([reference, charts, settings, spec.settings.fields.version])

    def _restore(self, saved: bytes | None) -> _Saved:
        state = unpack(saved, _Saved) if saved else _Saved(self._basis)
        return state if state.basis == self._basis else _Saved(self._basis, told=replace(state.told, due=0))


def _dispatch(tracks: list[Track], start: int, dispatcher: Dispatcher) -> None:
    changed = np.any([track.changed for track in tracks], axis=0)
    for step, has_changed in enumerate(changed.tolist()):
        if has_changed or dispatcher.is_due(start + step):
            signals = {
                track.subject(cell): Signal(
                    int(track.levels[step, cell]),
                    bool(track.pressing[step, cell]),
                    partial(track.origin, step, cell),
                )
                for track in tracks
                for cell in np.flatnonzero(track.levels[step]).tolist()
            }
            dispatcher.decide(start + step, signals)
