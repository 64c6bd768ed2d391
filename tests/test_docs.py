"""The docs stay true to the code."""

import re
from pathlib import Path

import pytest

from docs import settings_page

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def test_the_settings_page_is_current():
    assert settings_page.PAGE.read_text("utf-8") == settings_page.generated(), "run make generate"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}


def test_the_notebook_example_runs():
    names = {}
    exec(
        re.search(r"```python\n(.*?)```", (ROOT / "docs/statistics.md").read_text("utf-8"), re.DOTALL)[1],
        names,
    )
    assert names["result"].psi[0] > 0.25
