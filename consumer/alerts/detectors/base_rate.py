"""A shift in the labels themselves: the share of a class, or the mean of a number."""

from consumer.alerts.detectors.on_labels import ChartDetector


class BaseRateDetector(ChartDetector):
    name = "base_rate"
    cause = "population"
    reads_shifts = True
