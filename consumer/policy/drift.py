"""Decides the drift alerts of one model."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from consumer.errors import InputError
from consumer.policy.defects import Defects
from consumer.policy.detectors import CUSUM, Detectors, Memory, Track
from consumer.policy.dispatch import Dispatcher, Signal, Told
from consumer.policy.span import Span
from consumer.policy.stretch import Stretch
from consumer.policy.yardstick import Limits, Yardstick, default_limits
from consumer.state.alerts import AlertBook
from consumer.state.packing import pack, unpack
from consumer.state.plan import Plan
from sketches.columns import Floats
from sketches.layout import content_id

__all__ = ["DriftPolicy", "Limits", "default_limits"]


@dataclass
class _Saved:
    basis: str
    """The detectors' memory is of use only with the same charts."""
    memory: Memory = field(default_factory=Memory)
    told: Told = field(default_factory=Told)


class DriftPolicy:
    """Holds no state of its own: what it must remember travels as `saved`, which the store keeps."""

    def __init__(self, plan: Plan) -> None:
        """Raises InputError when the settings name a feature that is not watched."""
        named = {"key_features": plan.settings.key_features, "thresholds": plan.settings.thresholds.features}
        for key, names in named.items():
            if unknown := [name for name in names if name not in plan.layout.names]:
                raise InputError(f"{key} of {plan.model} names {unknown[0]!r}, which is not watched")
        self._plan = plan
        self._yardstick = Yardstick(plan)

    def advance(self, saved: bytes | None, span: Span, book: AlertBook) -> tuple[bytes, Floats]:
        """Raise and clear alerts. Returns what to save, and CUSUM by bucket and feature (1 fires)."""
        yardstick, state = self._yardstick, self._restore(saved)
        dispatcher = Dispatcher(yardstick, span.buckets, book, state.told)
        shares = np.zeros((span.stop - span.start, yardstick.scores.shape[1]))
        for start in range(span.start, span.stop, yardstick.cusum.stride):
            stretch = Stretch(yardstick.scores, span, start, min(start + yardstick.cusum.stride, span.stop))
            detectors = Detectors(yardstick, self._defects, stretch, state.memory, book)
            _dispatch(list(detectors.tracks()), start, dispatcher)
            shares[start - span.start : stretch.stop - span.start] = detectors.peaks[:, : shares.shape[1]]
        return pack(state), shares

    def cusum(self, saved: bytes | None) -> Floats:
        """CUSUM as a share of its threshold, shaped like `Limits`."""
        shape = self._yardstick.scores.shape
        sums = self._restore(saved).memory.sums.get(CUSUM)
        return self._yardstick.cusum.peaks(sums.level).reshape(shape) if sums else np.zeros(shape)

    def limits(self, window: str) -> Limits:
        """The thresholds in force."""
        shape = self._yardstick.scores.shape
        return Limits(*(limit.reshape(shape) for limit in self._yardstick.limits(window)))

    def expected_events(self, start: int, stop: int) -> float | None:
        """How many events the learned pattern expects in these buckets."""
        expected = self._yardstick.expected_events(start, stop)
        return None if expected is None else float(expected.sum())

    @cached_property
    def _defects(self) -> Defects:
        return Defects(self._yardstick)

    @cached_property
    def _basis(self) -> str:
        plan, yardstick = self._plan, self._yardstick
        settings = plan.settings.model_dump(mode="json", include={"false_page_every", "key_features"})
        reference = plan.counters_id, plan.watched.baseline_id, plan.reference.calibration
        charts = yardstick.tolerance.tolist(), len(yardstick.cusum.charts)
        return content_id([reference, charts, settings, plan.settings.fields.version])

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
