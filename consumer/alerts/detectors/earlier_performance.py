"""A fall in the performance of a model that was replaced before its labels came."""

from consumer.alerts.detectors.interface import AlertSource


class EarlierPerformanceDetector(AlertSource):
    name = "earlier_performance"
    aspect = "performance"
