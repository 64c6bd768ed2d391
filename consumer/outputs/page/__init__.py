"""The page at /, which is also the report of `backtest --html` and `compare --html`: one file, no scripts."""

from collections.abc import Mapping

from consumer.evaluation.report import WindowReport
from consumer.outputs.view import ModelView

__all__ = ["ModelView", "render_comparison", "render_live", "render_models"]


def render_live(shown: str, models: Mapping[str, ModelView | None], problems: Mapping[str, str]) -> str:
    raise NotImplementedError


def render_models(title: str, models: Mapping[str, ModelView]) -> str:
    """A report on a finished run, from `ModelView(report, history, entries, settings)` by model name."""
    raise NotImplementedError


def render_comparison(title: str, window: WindowReport) -> str:
    raise NotImplementedError
