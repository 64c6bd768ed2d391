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


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_every_python_example_runs(page, tmp_path, monkeypatch):
    """A page's examples follow on from each other, as a notebook's cells do."""
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in examples(page):
        exec(example, names)


def test_the_notebook_example_finds_its_shift():
    names = {}
    exec(examples(ROOT / "docs/statistics.md")[0], names)
    assert names["result"].psi[0] > 0.25
