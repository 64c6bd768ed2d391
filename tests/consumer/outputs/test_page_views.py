"""What the page's views and the reports hold. No browser is needed for these."""

import html
import re
import subprocess
import sys

import numpy as np
import pytest

from consumer.errors import InputError
from consumer.outputs.page import FinishedRun, render_comparison, render_run
from consumer.outputs.reports.comparison import Comparison
from consumer.outputs.reports.labels import EarlierModelReport, LabelsReport, Performance
from consumer.outputs.reports.reporter import Reporter
from driftgauge import compare
from tests.consumer.outputs.scenario import MODEL, START, replayed, view_of


def text_of(page):
    body = page.partition("<main")[2].partition("</main>")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def run_of(store):
    return FinishedRun(view_of(store), Reporter(store, MODEL).history())


def test_too_little_data_shows_nothing_green():
    run = run_of(replayed(rows=60))
    window = Comparison(**dict(run.view.report.windows["1h"]), status="insufficient", breaches=[])
    for page in (render_run("", MODEL, run), render_comparison("", window)):
        assert "too few" in page
        assert not re.search(r'class="[^"]*\bok\b', page)


def test_earlier_models_are_named_and_unknown_cusum_values_leave_a_gap():
    run = run_of(replayed())
    for position, values in enumerate(run.history.cusum.values()):
        unknown = len(values) if position else len(values) // 2
        values[:unknown] = [None] * unknown
    usual, since = Performance(labelled=5000, auc=0.81), Performance(labelled=1200, auc=0.74)
    earlier = [
        EarlierModelReport(reference_id="0f0f", until=START, headline="auc", reference=usual, overall=since),
        EarlierModelReport(
            reference_id="1e1e", until=START, headline="auc", reference=None, overall=Performance(labelled=0)
        ),
    ]
    run.view.report.labels = LabelsReport(headline="auc", reference=usual, windows={}, earlier=earlier)
    page = render_run("", MODEL, run)
    assert "0f0f : AUC 0.740 on 1,200 labels, against 0.810." in text_of(page)
    assert "<h3>CUSUM</h3>" in page
    assert not re.search(r"\b(None|nan)\b", page)


def test_a_report_replaces_only_a_report(tmp_path):
    first, second, other = (tmp_path / name for name in ("a.csv", "b.html", "driftgauge.yaml"))
    text = "x\n" + "".join(f"{value}\n" for value in np.arange(300.0))
    for file in (first, second, other):
        file.write_text(text)
    (link := tmp_path / "link.html").symlink_to(first)
    for target, words in (
        (first, "its input"),
        (link, "its input"),
        (second, "its input"),
        (other, "not a report"),
    ):
        with pytest.raises(InputError, match=words):
            compare(first, second, html=target)
        assert target.read_text() == text
    for _ in range(2):
        compare(first, first, html=tmp_path / "report")
    assert "Verdict" in (tmp_path / "report").read_text()


def test_serving_does_not_import_the_template_engine_or_the_charts():
    code = "import sys, consumer.outputs.http; print({'jinja2', 'pygal'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
