"""Drift detection for ML models. The Python API loads on first use, so that the command starts quickly."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from consumer.errors import InputError
    from driftgauge.analysis.result import Result
    from driftgauge.api.functions import DriftError, backtest, build_reference, compare, report
    from driftgauge.api.model_reference import ModelReference, load_reference
    from driftgauge.api.monitor import Monitor
else:

    def __getattr__(name: str) -> object:
        for module in ("functions", "model_reference", "monitor") if name in __all__ else ():
            if found := getattr(import_module(f"driftgauge.api.{module}"), name, None):
                return found
        raise AttributeError(f"module 'driftgauge' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "DriftError",
    "InputError",
    "ModelReference",
    "Monitor",
    "Result",
    "backtest",
    "build_reference",
    "compare",
    "load_reference",
    "report",
]
