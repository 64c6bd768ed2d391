"""The runbook as HTML. Its headings have the anchors that alerts link to."""

import re
from functools import cache
from importlib.resources import files

from sketches.psi import Severity

SECTIONS: dict[Severity, str] = {"red": "driftgaugedriftred", "yellow": "driftgaugedriftyellow"}


@cache
def whole() -> str:
    from markdown_it import MarkdownIt

    text = (files(__package__) / "runbook.md").read_text("utf-8")
    return re.sub(
        r"<h2>(\w+)</h2>",
        lambda heading: f'<h2 id="{heading[1].lower()}">{heading[1]}</h2>',
        MarkdownIt().enable("table").render(text),
    )


def steps(severity: Severity) -> str:
    """For an incident, without the heading."""
    return whole().partition(f'<h2 id="{SECTIONS[severity]}">')[2].partition("</h2>")[2].partition("<h2")[0]
