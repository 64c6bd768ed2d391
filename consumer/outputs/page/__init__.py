"""The page at /, which is also the report of `backtest --html` and `compare --html`: one offline file.

The template engine and the chart library are imported late, since most replicas never render.
"""

import html
import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

from consumer.outputs.reports.comparison import Comparison
from consumer.outputs.view import ModelView, Snapshot

if TYPE_CHECKING:
    from jinja2 import Environment

__all__ = ["ModelView", "in_notebook", "render_comparison", "render_live", "render_models", "render_runbook"]


def render_live(shown: str, snapshot: Snapshot) -> str:
    return _environment().get_template("live.html").render(title=shown, snapshot=snapshot)


def render_models(title: str, models: Mapping[str, ModelView]) -> str:
    """A report on a finished run, from `ModelView(report, history, entries, settings)` by model name."""
    return _environment().get_template("backtest.html").render(title=title, models=models)


def render_comparison(title: str, window: Comparison) -> str:
    return _environment().get_template("comparison.html").render(title=title, window=window)


def in_notebook(page: str) -> str:
    """In a frame of its own, so that the page's styles and the notebook's never meet."""
    # Without a base, a link within the page would load the notebook into the frame.
    page = html.escape(page.replace("<head>", '<head><base href="about:srcdoc">', 1))
    style = "width: 100%; height: 720px; border: 0; resize: vertical"
    return f'<iframe sandbox title="driftgauge report" style="{style}" srcdoc="{page}"></iframe>'


def render_runbook() -> str:
    """Its headings have the anchors that alerts link to."""
    from markdown_it import MarkdownIt

    text = (files(__name__) / "runbook.md").read_text("utf-8")
    body = re.sub(
        r"<h2>(\w+)</h2>",
        lambda heading: f'<h2 id="{heading[1].lower()}">{heading[1]}</h2>',
        MarkdownIt().enable("table").render(text),
    )
    return _environment().get_template("runbook.html").render(title="Runbook", body=body)


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    from consumer.outputs.page import charts, formats, selection

    environment = Environment(
        loader=PackageLoader(__name__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= formats.FILTERS
    environment.globals |= {"charts": charts, "select": selection}
    return environment
