"""The service's rules, applied to one data set: no window, so no patience and no calibration."""

from collections.abc import Iterator, Mapping

import numpy as np

from consumer.alerts.advice import SURE, Gap
from consumer.alerts.defects import DefectRule
from consumer.alerts.detectors.base_rate import BaseRateDetector
from consumer.alerts.detectors.contract import ContractDetector
from consumer.alerts.detectors.cusum import CusumDetector
from consumer.alerts.detectors.missing_labels import MissingLabelsDetector
from consumer.alerts.detectors.performance import PerformanceDetector
from consumer.alerts.detectors.quality import QualityDetector
from consumer.alerts.explanation import DriftEvidence
from consumer.alerts.thresholds import Thresholds
from consumer.config.labels import PerformanceSettings
from consumer.config.spec import ModelSpec
from consumer.outputs.reports.comparison import Breach, ClassifierTest, Comparison
from consumer.outputs.reports.model import WindowReport
from consumer.outputs.reports.performance import performance_report
from consumer.state.alerts import WHOLE_MODEL, Subject
from consumer.text import measure_figure, measure_name
from driftgauge.analysis.result import worst
from sketches.columns import Integers
from sketches.cusum.normal_range import LEAST_SHARE
from sketches.diagnosis import in_region
from sketches.layout import ALL, BinRanges
from sketches.performance.baseline import Baseline
from sketches.performance.estimates import proportion
from sketches.performance.scorer import LABELLED, Scorer
from sketches.performance.sequential import SHIFTS, PerformanceCusum, PerformanceThresholds
from sketches.psi import Severity, is_overwhelming
from sketches.regions import SPECIAL, RegionBins, most_surprising
from sketches.sketch import Series, Sketch
from sketches.windows import BucketsInMemory

CLASSIFIER = "classifier"

_FALSE_ALARMS = 0.001
_RED_GAIN = 0.05
"""Of all rows."""
_LABELS_FOR_A_CAUSE = 100
_HARDLY_ANY = 0.01
_ENOUGH_TO_MEASURE = 30


def defects(spec: ModelSpec, sketch: Sketch) -> Iterator[Breach]:
    """A surge counts where there are enough rows on both sides, or where chance cannot explain it."""
    thresholds = Thresholds(spec)
    rule, indicators = DefectRule(thresholds), thresholds.indicators
    usual, now = (
        rule.surges(thresholds.longest, indicators.counts(own), indicators.bins.sum(indicators.coarse(own)))
        for own in (spec.watched.baseline, sketch)
    )
    if not now.is_breach.any():
        return
    sides = (np.column_stack([own.counts, own.events - own.counts]).ravel() for own in (usual, now))
    is_sure = is_overwhelming(next(sides), next(sides), BinRanges([2] * len(rule.cell)))
    is_sure |= now.events >= thresholds.enough_for_psi[rule.cell]
    evidence = DriftEvidence(thresholds, BucketsInMemory(spec.layout, 0, Series.stack([sketch])), 0, 1, -1)
    for cell in np.unique(rule.cell[now.is_breach & is_sure]).tolist():
        subject = QualityDetector.subject(*indicators.name(cell))
        found = evidence.finding(subject)
        yield _breach(subject, "red", f"{found.text}; likely {found.likely}")


def grown_regions(spec: ModelSpec, sketch: Sketch) -> Iterator[Breach]:
    """What CUSUM would find in an embedding or a text, and PSI's few bins hardly show."""
    for position, feature in enumerate(spec.layout.features):
        if isinstance(bins := feature.bins, RegionBins):
            usual, now = (own.counts[spec.layout.fine[position]] for own in (spec.watched.baseline, sketch))
            found = most_surprising(bins, usual, now)
            is_sure = found.evidence >= np.log(len(bins.regions) / _FALSE_ALARMS)
            if is_sure and found.region not in bins.coarse[-SPECIAL:] and found.gain >= LEAST_SHARE:
                told = in_region(bins, found.region, found.usual, found.seen)
                severity: Severity = "red" if found.gain >= _RED_GAIN else "yellow"
                yield _breach(
                    CusumDetector.subject(feature.name), severity, f"{told.text}; likely {told.likely}"
                )


def changed_relations(test: ClassifierTest | None) -> Iterator[Breach]:
    if test and test.status in ("yellow", "red"):
        yield _breach(Subject(WHOLE_MODEL, ALL, CLASSIFIER), test.status, test.summary)


def broken_contracts(window: WindowReport) -> Iterator[Breach]:
    """A file is all that there is, so no allowance is made for chance."""
    for column, found in window.contracts.items():
        if found.status == "red":
            yield _breach(ContractDetector.subject(column), "red", found.summary)


def falls(
    baseline: Baseline, counts: Mapping[str, Integers], limits: PerformanceSettings
) -> Iterator[Breach]:
    """Of performance, in each slice of `counts`."""
    scorer = baseline.scorer
    for name in counts:
        verdict = performance_report(baseline, counts[name], limits, name).verdict
        if verdict in ("yellow", "red"):
            gaps = (Gap.between(scorer, m, counts[name], baseline.counts_for(name)) for m in scorer.watched)
            if gap := max(filter(None, gaps), key=lambda gap: gap.size, default=None):
                yield _breach(PerformanceDetector.subject(segment=name), verdict, str(gap))


def label_shifts(baseline: Baseline, counts: Integers, limits: PerformanceSettings) -> Iterator[Breach]:
    scorer = baseline.scorer
    thresholds = PerformanceThresholds(limits.yellow, limits.red, limits.base_rate_shift)
    labels, classes = scorer.effective_labels(counts), scorer.class_counts(counts)
    for chart in PerformanceCusum(scorer, [baseline.counts_for(ALL)], thresholds, 1).charts:
        if chart.measure not in SHIFTS or not labels:
            continue
        what, usual = measure_name(chart.measure), chart.reference
        if chart.outcome is None:
            now = scorer.measure(counts).get(chart.measure)
        else:
            what, now = f"{what} of {chart.outcome!r}", proportion(classes[chart.outcome], labels)
        noise = SURE * np.hypot(usual.error, usual.error * np.sqrt(chart.labels / labels))
        if now and chart.direction * (now.value - usual.value) >= max(chart.slack, noise, SURE * now.error):
            figures = f"{measure_figure(now.value)} against {measure_figure(usual.value)}"
            yield _breach(BaseRateDetector.subject(), chart.severity, f"{what} {figures}")


def unmeasured(scorer: Scorer, counts: Integers, unknown: int) -> Iterator[Breach]:
    """Labels that are there, and of which hardly any count. `unknown` ones are no outcome of the model."""
    known, effective = int(counts[LABELLED]), scorer.effective_labels(counts)
    labels = known + unknown
    if labels < _LABELS_FOR_A_CAUSE or effective > min(_HARDLY_ANY * labels, _ENOUGH_TO_MEASURE):
        return
    cause = f"{unknown:,} labels have a value that is no outcome of this model"
    if known > unknown:
        cause = f"with their weights, {known:,} labels count as {effective:.0f}"
    yield _breach(MissingLabelsDetector.subject(), "yellow", f"performance cannot be measured: {cause}")


def judged(window: WindowReport, breaches: list[Breach], test: ClassifierTest | None) -> Comparison:
    """A breach also becomes the status of its feature."""
    for breach in breaches:
        parts = window.features if breach.segment == ALL else window.segments.get(breach.segment, {})
        if part := parts.get(breach.feature):
            part.status = worst([part.status, breach.severity])
    # A thin slice is usual, and does not make the whole `insufficient`.
    levels: list[str] = [part.status for parts in window.segments.values() for part in parts.values()]
    levels = [level for level in levels if level != "insufficient"]
    levels += [part.status for part in window.features.values()]
    levels += [breach.severity for breach in breaches]
    levels += [window.performance.verdict] if window.performance else []
    return Comparison(**dict(window), status=worst(levels), breaches=breaches, classifier=test)


def _breach(subject: Subject, severity: Severity, text: str) -> Breach:
    feature, segment, detector = subject
    place = " in ".join([name for name in (feature, segment) if name not in (WHOLE_MODEL, ALL)])
    summary = f"{place}: {text}" if place else text
    return Breach(detector=detector, feature=feature, segment=segment, severity=severity, summary=summary)
