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
    # The manual's other pages are not served, so a link to one becomes its name.
    text = re.sub(r"\[([^]]+)\]\((\w[\w-]*\.md)[^)]*\)", r"\1 (`docs/\2`)", text)
    return re.sub(
        r"<(h[23])>([\w ]+)<",
        lambda heading: f'<{heading[1]} id="{heading[2].lower().replace(" ", "-")}">{heading[2]}<',
        MarkdownIt().enable("table").render(text),
    )


def steps(severity: Severity) -> str:
    """For an incident, without the heading."""
    return whole().partition(f'<h2 id="{SECTIONS[severity]}">')[2].partition("</h2>")[2].partition("<h2")[0]
