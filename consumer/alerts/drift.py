"""Runs the detectors on closed buckets, and decides the drift alerts of one model."""

from collections.abc import Callable, Sequence
from functools import cached_property

import msgspec
import numpy as np
from msgspec.structs import replace

from consumer.alerts.closed_bucket import ClosedBucket
from consumer.alerts.detectors import ON_BUCKETS
from consumer.alerts.detectors.cusum import CusumDetector
from consumer.alerts.detectors.on_buckets import BucketDetector
from consumer.alerts.dispatcher import Dispatcher
from consumer.alerts.episodes import DispatchState, Episodes, Stale
from consumer.alerts.relevance import Relevance
from consumer.alerts.scan import Scan
from consumer.alerts.span import Span
from consumer.alerts.thresholds import PsiThresholds, Thresholds
from consumer.alerts.tracks import DetectorState, KnownAlerts, Tracks
from consumer.config.spec import ModelSpec
from consumer.state.alerts import AlertTracker
from consumer.state.counters import PREFIX
from consumer.state.known_events import KnownEvent
from consumer.state.learning import Lesson
from consumer.state.packing import pack, unpack
from sketches.columns import Flags, Floats
from sketches.layout import content_id
from sketches.windows import Buckets, EarlierBuckets

POLICY = f"{PREFIX}policy"


class _Saved(msgspec.Struct):
    basis: str
    """The detectors' state is of use only with the same charts."""
    detectors: DetectorState = msgspec.field(default_factory=DetectorState, name="memory")
    dispatch: DispatchState = msgspec.field(default_factory=DispatchState)


class DriftPolicy:
    """Holds no state of its own: what it must remember travels as `saved`, which the store keeps."""

    def __init__(self, spec: ModelSpec, lesson: Lesson | None = None, lesson_id: str = "") -> None:
        self._spec, self.lesson_id = spec, lesson_id
        self.thresholds = Thresholds(spec, lesson)

    def narrowed(self, spec: ModelSpec, lesson: Lesson) -> "DriftPolicy":
        """For some of the same features under the same thresholds. It need not work those out again."""
        narrow = DriftPolicy(spec, lesson)
        narrow.thresholds.cusum.take_charts_from(self.thresholds.cusum)
        narrow._basis = content_id([self._basis, spec.layout.names])
        return narrow

    def earlier(self, buckets: Buckets, stop: int) -> EarlierBuckets:
        return EarlierBuckets(buckets, stop, self.thresholds.indicators)

    def span(self, buckets: Buckets, start: int, stop: int) -> Span:
        return Span(self._spec, buckets, self.earlier(buckets, start), stop)

    @property
    def calibrated(self) -> Flags:
        """By slice and feature, like `PsiThresholds`."""
        return self.thresholds.normal.calibrated.reshape(self.thresholds.indicators.shape)

    @property
    def watches_volume(self) -> bool:
        return self.thresholds.volume is not None and self._spec.settings.volume.is_on

    @property
    def is_thin(self) -> bool:
        return self.thresholds.is_thin

    def taking_over(self, saved: bytes, earlier: "DriftPolicy") -> bytes:
        """After a lesson the evidence stands, but for what may only now page: that has to be shown anew."""
        state, is_restart = earlier._restore(saved)
        if is_restart:
            return saved
        old, new, charts = earlier.thresholds, self.thresholds, state.detectors.cusum
        is_new = (new.normal.calibrated & ~old.normal.calibrated)[new.cusum.charts.cell]
        was, keys = old.cusum.charts.keys, np.where(is_new, -1, new.cusum.charts.keys)
        for key in charts:
            if key == CusumDetector.name:
                charts[key] = charts[key].moved(was, keys)
            elif key.startswith(f"{CusumDetector.name}/"):
                charts[key] = charts[key].moved(was[old.version_charts], keys[new.version_charts])
        return pack(replace(state, basis=self._basis))

    def advance(
        self,
        saved: bytes | None,
        span: Span,
        alerts: AlertTracker,
        events: Sequence[KnownEvent],
        is_enough: Callable[[], bool] = lambda: False,
    ) -> tuple[bytes, Floats]:
        """Raise and clear alerts. Returns what to save, and CUSUM by bucket and feature (1 fires).

        `is_enough` is asked after each decision. If it says so, the span is abandoned with nothing to save.
        """
        thresholds, (state, is_restart) = self.thresholds, self._restore(saved)
        episodes = Episodes(thresholds, alerts, state.dispatch)
        dispatcher = Dispatcher(thresholds, Relevance(thresholds, events), episodes)
        self._forget(state, episodes.resume(span.start))
        # Against another reference, a shift has to be found anew.
        lost = alerts.open.values() if is_restart else ()
        holding = [alert for alert in lost if alert.reference_id == self._spec.reference.id]
        onsets = {alert.subject: alert.onset // self._spec.bucket for alert in holding}
        shares, start = [], span.start
        while start < span.stop:
            known = KnownAlerts(dispatcher.levels, onsets if start == span.start else {})
            before, end = state.detectors.copy(), min(start + thresholds.cusum.stride, span.stop)
            scan, tracks = self._scan(span, start, end, state.detectors, known)
            stop, stale = self._dispatch(scan, tracks, dispatcher, is_enough)
            if is_enough():
                return b"", np.empty((0, 0))
            if stop < scan.stop:  # The detectors must forget what they knew at that very bucket.
                state.detectors = before
                scan, _ = self._scan(span, start, stop, before, known)
            self._forget(state, stale)
            shares.append(scan.peaks[:, : thresholds.indicators.shape[1]])
            start = stop
        return pack(state), np.concatenate(shares)

    def _scan(
        self, span: Span, start: int, stop: int, state: DetectorState, known: KnownAlerts
    ) -> tuple[Scan, Tracks]:
        scan = Scan(self.thresholds, span, start, stop, state, known)
        scan.start_charts(self._detectors[CusumDetector.name].cells)
        return scan, {name: list(detector.tracks(scan)) for name, detector in self._detectors.items()}

    def _dispatch(
        self, scan: Scan, tracks: Tracks, dispatcher: Dispatcher, is_enough: Callable[[], bool]
    ) -> tuple[int, Stale | None]:
        """As far as the first bucket after which evidence is to be forgotten."""
        changed = np.logical_or.reduce([track.changed for own in tracks.values() for track in own])
        for step, has_changed in enumerate(changed.tolist()):
            if has_changed or dispatcher.is_due(scan.start + step):
                bucket = ClosedBucket(scan, tracks, step)
                signals = (s for detector in self._detectors.values() for s in detector.detect(bucket))
                if (stale := dispatcher.decide(bucket, signals)) or is_enough():
                    return bucket.number + 1, stale
        return scan.stop, None

    def _forget(self, state: _Saved, stale: Stale | None) -> None:
        if stale:
            for detector in self._detectors.values():
                detector.forget(state.detectors, stale)

    def cusum(self, saved: bytes | None) -> Floats:
        """CUSUM as a share of its threshold, shaped like `PsiThresholds`."""
        shape = self.thresholds.indicators.shape
        charts = self._restore(saved)[0].detectors.cusum.get(CusumDetector.name)
        return self.thresholds.cusum.peaks(charts.level).reshape(shape) if charts else np.zeros(shape)

    def limits(self, window: str) -> PsiThresholds:
        """The thresholds in force."""
        shape = self.thresholds.indicators.shape
        return PsiThresholds(*(limit.reshape(shape) for limit in self.thresholds.psi(window)))

    def expected_events(self, start: int, stop: int) -> float | None:
        """How many events the learned pattern expects in these buckets."""
        expected = self.thresholds.expected_events(start, stop)
        return None if expected is None else float(expected.sum())

    @cached_property
    def _detectors(self) -> dict[str, BucketDetector]:
        return {name: kind(self.thresholds) for name, kind in ON_BUCKETS.items()}

    @cached_property
    def _basis(self) -> str:
        spec, thresholds = self._spec, self.thresholds
        settings = spec.settings.model_dump(mode="json", include={"false_page_every", "key_features"})
        reference = spec.counters_id, spec.watched.baseline_id, spec.reference.calibration
        charts = thresholds.tolerance.tolist(), len(thresholds.cusum.charts), *filter(None, [self.lesson_id])
        return content_id([reference, charts, settings, spec.settings.fields.version, *sorted(spec.parts)])

    def checked(self, saved: bytes) -> bytes:
        """Raises if it cannot be restored."""
        self._restore(saved)
        return saved

    def _restore(self, saved: bytes | None) -> tuple[_Saved, bool]:
        """With whether the detectors start anew."""
        state = unpack(saved, _Saved) if saved else _Saved("")
        if state.basis == self._basis:
            return state, False
        return _Saved(self._basis, dispatch=replace(state.dispatch, is_idle=False)), True


def carried_policy(saved: bytes, old: ModelSpec, new: ModelSpec) -> bytes:
    """What a new generation starts from. Incidents go on, so that their cause does not page again."""
    if old.bucket == new.bucket:
        return saved
    return pack(_Saved("", dispatch=unpack(saved, _Saved).dispatch.rebucketed(old.bucket, new.bucket)))
