"""A fall in AUC or accuracy, or a rise in MAE, overall or in a segment."""

from consumer.alerts.detectors.on_labels import ChartDetector


class PerformanceDetector(ChartDetector):
    name = "performance"
    cause = "degradation"
    reads_shifts = False
