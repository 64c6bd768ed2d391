"""One file for each detector. `interface` says what they share."""

from consumer.alerts.detectors.base_rate import BaseRateDetector
from consumer.alerts.detectors.contract import ContractDetector
from consumer.alerts.detectors.cusum import CusumDetector
from consumer.alerts.detectors.earlier_performance import EarlierPerformanceDetector
from consumer.alerts.detectors.missing_labels import MissingLabelsDetector
from consumer.alerts.detectors.overdue import OverdueDetector
from consumer.alerts.detectors.performance import PerformanceDetector
from consumer.alerts.detectors.psi import PsiDetector
from consumer.alerts.detectors.quality import QualityDetector
from consumer.alerts.detectors.review import ReviewDetector
from consumer.alerts.detectors.volume import VolumeDetector
from consumer.alerts.detectors.worsening import WorseningDetector

ON_BUCKETS = {
    kind.name: kind
    for kind in (ContractDetector, QualityDetector, CusumDetector, PsiDetector, VolumeDetector)
}
DRIFT = (*ON_BUCKETS, WorseningDetector.name)
"""The detectors on events. The last judges no scan, but the others' open alerts."""
ON_LABELS = {
    kind.name: kind
    for kind in (
        PerformanceDetector,
        BaseRateDetector,
        ReviewDetector,
        MissingLabelsDetector,
        EarlierPerformanceDetector,
    )
}
ASPECTS = {
    kind.name: kind.aspect
    for kind in (*ON_BUCKETS.values(), WorseningDetector, *ON_LABELS.values(), OverdueDetector)
}
