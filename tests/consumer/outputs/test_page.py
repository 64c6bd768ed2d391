import pickle
import re
import subprocess
import sys
import time

import pytest
from playwright.sync_api import sync_playwright

from consumer.config.model import ModelSettings
from consumer.config.spec import ModelSpec
from consumer.outputs.page import render_comparison, render_live, render_models
from consumer.outputs.reports.comparison import Breach
from consumer.outputs.reports.labels import EarlierModelReport, LabelsReport, Performance
from consumer.outputs.view import Snapshot
from consumer.state import monitoring_log
from consumer.store.transaction import transact
from consumer.times import wall_clock
from driftgauge import compare
from driftgauge.analysis.backtest import run_backtest
from driftgauge.analysis.gate import judged
from driftgauge.options import FileStyle
from tests import traffic
from tests.consumer.outputs.scenario import HOSTILE, MODEL, START, replayed, scripted, served, view_of
from tests.stack import require


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require("chromium"))


@pytest.fixture
def tab(browser):
    """The content security policy is off, so that only escaping keeps a name from running."""
    context = browser.new_context(bypass_csp=True, viewport={"width": 1280, "height": 800})
    yield context.new_page()
    context.close()


@pytest.fixture(scope="module")
def hostile():
    told = {"action": HOSTILE}
    store = replayed(
        first=HOSTILE,
        segments=(HOSTILE, "x" * 200),
        owner=HOSTILE,
        response={"red": told, "yellow": told},
        lineage={"training_data": HOSTILE},
    )
    transact(store, MODEL, lambda t: monitoring_log.append(t, "annotation", HOSTILE, author=HOSTILE))
    return view_of(store, now=wall_clock())


@pytest.mark.parametrize("kind", ["live", "backtest", "comparison"])
def test_hostile_names_stay_text_and_nothing_is_fetched(tab, tmp_path, hostile, kind):
    render = {
        "live": lambda: render_live(MODEL, Snapshot({MODEL: hostile}, {MODEL: {"kafka": HOSTILE}})),
        "backtest": lambda: render_models(HOSTILE, {MODEL: hostile}),
        "comparison": lambda: render_comparison(
            HOSTILE,
            judged(
                hostile.report.windows["1h"],
                [Breach(detector="", feature="", segment="", severity="red", summary=HOSTILE)],
            ),
        ),
    }
    file, requests = tmp_path / "page.html", []
    file.write_text(render[kind](), encoding="utf-8")
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto(file.as_uri())
    assert tab.title().endswith("driftgauge")
    assert tab.locator("img").count() == 0
    assert tab.locator("script").count() == (kind == "live")
    assert HOSTILE in tab.locator("figure h3").all_text_contents()
    assert HOSTILE in tab.locator(".bins td").all_text_contents()
    assert requests == [file.as_uri()]
    for width in (1280, 380):
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") <= width


def test_the_served_page_leads_with_the_incident_and_draws_its_charts(browser):
    store, tab, complaints = replayed(), browser.new_page(), []
    red = next(found for found in view_of(store).report.incidents if found.severity == "red")
    tab.on("console", lambda message: complaints.append(message.text))
    tab.clock.install()
    with served(store) as address:
        tab.goto(f"http://{address}/?model={MODEL}#alert-{red.leading_alert}")
        assert tab.locator(":target").is_visible()  # Links from older pages lead into the timeline.
        tab.goto("about:blank")
        tab.goto(f"http://{address}/?model={MODEL}#incident-{red.id}")
        assert red.summary in tab.locator(":target").inner_text()
        for command in ("ack", "inspect"):
            assert f"driftgauge {command} {red.id}" in tab.locator(":target").inner_text()
        assert tab.locator(".light b").all_inner_texts() == ["Red", "OK", "OK"]
        drifted, threshold = (tab.locator(f"svg .{c} path").first.bounding_box() for c in ("c0", "c6"))
        assert drifted["y"] < threshold["y"] < drifted["y"] + drifted["height"]

        transact(
            store, MODEL, lambda t: monitoring_log.record_disposition(t, red.id, "defect", "cents", "on-call")
        )
        with tab.expect_navigation():
            tab.clock.fast_forward("00:11")
        assert re.search("Judged by on-call .*: defect: cents", tab.locator(":target").inner_text())
    assert complaints == []


def test_an_ended_incident_can_be_linked_to_and_a_known_event_wakes_nobody(tab):
    store, ids = scripted(timezone="Asia/Kolkata")
    with served(store) as address:
        tab.goto(f"http://{address}/#incident-{ids.ended}")
    assert f"driftgauge ack {ids.ended}" in tab.locator(":target").inner_text()
    assert "Ended 1 Mar 2026 07:30 IST" in tab.locator(":target").inner_text()
    sale = tab.locator(f"#incident-{ids.sale}").inner_text()
    assert ("Expected" in sale, "Spring sale" in sale, "driftgauge ack" in sale) == (True, True, False)
    assert tab.locator("svg").first.locator(".x text").all_text_contents()[0] == "06:00"


def test_200_features_are_quick_and_the_drifted_one_comes_first(tab):
    view = view_of(replayed(200, rows=6000))
    started = time.process_time()
    html = render_models("history.csv", {MODEL: view})
    assert time.process_time() - started < 3
    tab.set_content(html)
    assert tab.locator("figure:has(.bins) h3").first.inner_text() == "amount"
    assert tab.locator("figure:has(.bins)").count() == 202
    assert tab.evaluate("document.documentElement.scrollHeight") < 3500


def test_a_backtest_leads_with_its_pages_even_if_they_have_ended(tab, tmp_path):
    data = traffic.draw(60_000)
    data["amount"][10_000:20_000] *= 100
    fields = {"timestamp": "ts"}
    settings = ModelSettings(reference="", fields=fields, bucket="5m", windows=["30m"])
    found = run_backtest(ModelSpec(MODEL, settings, traffic.reference(5000)), data, FileStyle(), [], None)
    (page,) = (incident for incident in found.incidents if incident.severity == "red")
    assert page.resolved_at
    tab.set_content(pickle.loads(pickle.dumps(found)).to_html())
    assert tab.locator(".light b").first.inner_text() == "1 page"
    assert (
        tab.locator(f"#incident-{page.id}").bounding_box()["y"]
        < tab.locator(".light.ok").first.bounding_box()["y"]
    )


def test_the_figures_of_a_bin_do_not_touch(tab):
    found = compare({"amount": range(5000)}, {"amount": [10**6] * 50_000})
    tab.set_viewport_size({"width": 900, "height": 800})
    tab.set_content(found.to_html())
    gaps = """cells => cells.map(cell => {
        const text = document.createRange();
        text.selectNodeContents(cell);
        return text.getBoundingClientRect().left - cell.getBoundingClientRect().left;
    })"""
    assert min(tab.locator(".bins td:nth-child(n + 3)").evaluate_all(gaps)) >= 4


def test_too_little_data_shows_nothing_green():
    view = view_of(replayed(rows=60))
    for html in (
        render_models("", {MODEL: view}),
        render_comparison("", judged(view.report.windows["1h"], [])),
    ):
        assert "too few" in html
        assert not re.search(r'class="[^"]*\bok\b', html)


def test_earlier_models_are_named_and_unknown_cusum_values_leave_a_gap():
    view = view_of(replayed(), now=wall_clock())
    for position, values in enumerate(view.history.cusum.values()):
        unknown = len(values) if position else len(values) // 2
        values[:unknown] = [None] * unknown
    usual, since = Performance(labelled=5000, auc=0.81), Performance(labelled=1200, auc=0.74)
    earlier = [
        EarlierModelReport(reference_id="0f0f", until=START, headline="auc", reference=usual, overall=since),
        EarlierModelReport(
            reference_id="1e1e", until=START, headline="auc", reference=None, overall=Performance(labelled=0)
        ),
    ]
    view.report.labels = LabelsReport(headline="auc", reference=usual, windows={}, earlier=earlier)
    for _ in range(2):
        html = render_live(MODEL, Snapshot({MODEL: view}, {MODEL: {}}))
        assert re.search(r"<code>0f0f</code>:\sAUC 0.740 on 1,200 labels, against 0.810\.", html)
        assert "<h3>CUSUM</h3>" in html
        assert not re.search(r"\b(None|nan)\b", html)
        view.history.cusum = {name: [None] * len(values) for name, values in view.history.cusum.items()}


def test_serving_does_not_import_the_template_engine_or_the_charts():
    code = "import sys, consumer.outputs.http; print({'jinja2', 'pygal'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
