"""The live page, and the reports that are made of its parts: each one file that works offline."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from consumer.outputs.page.addresses import FileLinks
from consumer.outputs.page.rendering import render
from consumer.outputs.reports.before_and_during import BeforeAndDuring
from consumer.outputs.reports.comparison import Comparison
from consumer.outputs.reports.distributions import Distribution
from consumer.outputs.reports.labels import Performance
from consumer.outputs.view import ModelView
from consumer.state.results import PastResults


@dataclass(frozen=True)
class FinishedRun:
    """All that the report on a backtest or a monitor shows. It holds no store."""

    view: ModelView
    history: PastResults
    evidence: Mapping[str, BeforeAndDuring] = field(default_factory=dict)
    """By incident."""


def render_run(title: str, model: str, run: FinishedRun) -> str:
    return render("backtest.html", title=title, model=model, run=run)


def render_comparison(
    title: str,
    window: Comparison,
    performances: Mapping[str, Performance] | None = None,
    slices: Sequence[Distribution] = (),
    reading: str | None = None,
    watched: Sequence[str] = (),
    references: Mapping[str, Performance | None] | None = None,
) -> str:
    """`reading` says how the model's outputs were read. Performance is judged by the `watched` measures,
    and `references` has the reference's in each segment.
    """
    return render(
        "comparison.html",
        title=title,
        window=window,
        performances=performances or {},
        slices=slices,
        reading=reading,
        watched=watched,
        references=references or {},
        go=FileLinks({(own.feature, own.segment) for own in slices}),
    )


def in_notebook(page: str) -> str:
    """In a frame of its own, so that the page and the notebook share neither styles nor an origin."""
    # Without a base, a link within the page would load the notebook into the frame.
    page = html.escape(page.replace("<head>", '<head><base href="about:srcdoc">', 1))
    style = "width: 100%; height: 720px; border: 0; resize: vertical"
    frame = f'sandbox="allow-scripts" title="driftgauge report" style="{style}"'
    return f'<iframe {frame} srcdoc="{page}"></iframe>'
