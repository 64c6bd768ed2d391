"""The page and the reports, in a browser."""

import pickle
import re
import signal
from contextlib import ExitStack

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from consumer.config.model import ModelSettings
from consumer.config.settings import Settings
from consumer.config.spec import ModelSpec
from consumer.outputs.page import FinishedRun, render_comparison, render_run
from consumer.outputs.page.addresses import LiveLinks
from consumer.outputs.reports.comparison import Comparison
from consumer.outputs.reports.reporter import Reporter
from consumer.state import monitoring_log
from consumer.store.transaction import transact
from driftgauge import compare
from driftgauge.analysis.backtest import run_backtest
from driftgauge.options import FileStyle
from driftgauge.provision.files import write_files
from tests import traffic
from tests.consumer.outputs.proxy import behind_prefix
from tests.consumer.outputs.scenario import HOSTILE, MODEL, replayed, scripted, served, view_of
from tests.consumer.runtime.watching import minutes, send
from tests.deployment import Deployment
from tests.monitoring import PAGE, monitoring
from tests.stack import Redis, require, wait_until

GO = LiveLinks(MODEL)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require("chromium"))


@pytest.fixture
def tab(browser):
    """It fails the test if a script fails, or if the page's own policy refuses anything."""
    context, complaints = browser.new_context(viewport={"width": 1280, "height": 800}), []
    page = context.new_page()
    page.on("pageerror", complaints.append)
    page.on("console", lambda message: "Security Policy" in message.text and complaints.append(message.text))
    yield page
    context.close()
    assert complaints == []


@pytest.fixture(scope="module")
def hostile():
    told = {"action": HOSTILE}
    store = replayed(
        3,
        first=HOSTILE,
        segments=(HOSTILE, "x" * 200),
        owner=HOSTILE,
        response={"red": told, "yellow": told},
        lineage={"training_data": HOSTILE},
    )
    transact(store, MODEL, lambda t: monitoring_log.append(t, "annotation", HOSTILE, author=HOSTILE))
    return store


def red_incident(store):
    return next(found for found in view_of(store).report.incidents if found.severity == "red")


def assert_only_text_and_fits_a_phone(tab):
    """Folded sections too."""
    assert (tab.locator("img").count(), tab.locator("script").count()) == (0, 1)
    assert "<img src=x" in tab.locator("main").inner_text()
    tab.set_viewport_size({"width": 380, "height": 800})
    tab.evaluate("document.querySelectorAll('details').forEach(own => own.open = true)")
    assert tab.evaluate("document.documentElement.scrollWidth") <= 380


def test_hostile_names_stay_text_in_every_view_and_lead_to_their_own(tab, hostile):
    with served(hostile, {"kafka": HOSTILE}) as address:
        lists = [GO.view(name) for name in (None, "incidents", "features", "performance", "log", HOSTILE)]
        for query in [*lists, "?view=models", GO.incident(red_incident(hostile).id)]:
            tab.goto(f"http://{address}/{query}")
            assert_only_text_and_fits_a_phone(tab)

        tab.goto(f"http://{address}/")
        tab.locator("#segments tbody tr", has_text="country=<img").locator("a.red").click()
        expect(tab.locator("h1")).to_have_text(f"{HOSTILE} in country={HOSTILE}")
        assert_only_text_and_fits_a_phone(tab)
        tab.get_by_label("Since").fill("2026-03-01 02:00")
        tab.get_by_label("Until").fill("3h")
        tab.get_by_label("Until").press("Enter")
        expect(tab.locator("h1 + p")).to_contain_text("1 Mar 2026 02:00 to 03:00 UTC")
        expect(tab.locator("h1")).to_have_text(f"{HOSTILE} in country={HOSTILE}")


def test_hostile_names_stay_text_in_reports_and_nothing_is_fetched(tab, tmp_path, hostile):
    view, requests = view_of(hostile), []
    window = Comparison(**dict(view.report.windows["1h"]), status="red", breaches=[])
    run = FinishedRun(view, Reporter(hostile, MODEL).history())
    tab.on("request", lambda request: requests.append(request.url))
    files = {tmp_path / "run.html": render_run(HOSTILE, MODEL, run)}
    files[tmp_path / "comparison.html"] = render_comparison(HOSTILE, window)
    for file, page in files.items():
        file.write_text(page, encoding="utf-8")
        tab.goto(file.as_uri())
        assert HOSTILE in tab.locator(".bins td").all_text_contents()
        assert_only_text_and_fits_a_phone(tab)
    assert requests == [file.as_uri() for file in files]


def test_a_chart_gives_exact_values_to_the_pointer_and_the_keyboard(tab, hostile):
    history = Reporter(hostile, MODEL).history()
    with served(hostile) as address:
        tab.goto(f"http://{address}/")
        plot, readout = tab.locator("[data-readout]").first, tab.locator("#readout")
        plot.scroll_into_view_if_needed()
        line, limit = (plot.locator(f".{look} path").bounding_box() for look in ("c0", "limit.alarm"))
        assert line["y"] < limit["y"] < line["y"] + line["height"]
        tab.mouse.move(line["x"] + line["width"], limit["y"])
        expect(readout.locator("p").first).to_have_text("1 Mar 2026 06:00 UTC")
        expect(readout.locator("b").first).to_have_text(f"{history.psi['1h'][HOSTILE][-1]:.3f}")
        expect(readout).to_contain_text("Page: <img")
        plot.press("ArrowLeft")
        expect(readout.locator("p").first).to_have_text("1 Mar 2026 05:50 UTC")
        expect(readout.locator("b").first).to_have_text(f"{history.psi['1h'][HOSTILE][-2]:.3f}")


def test_links_of_older_notifications_lead_to_the_incident_even_once_it_has_ended(tab):
    store, ids = scripted(timezone="Asia/Kolkata")
    with served(store) as address:
        tab.goto(f"http://{address}/?model={MODEL}#alert-{ids.page}")
        expect(tab.locator(":target")).to_contain_text(f"cusum {ids.page}")
        expect(tab.locator(".standing")).to_contain_text(ids.red)
        tab.goto(f"http://{address}/#incident-{ids.ended}")
        expect(tab.locator("#response")).to_contain_text(f"driftgauge ack {ids.ended}")
        expect(tab.locator(".standing")).to_contain_text("ended 1 Mar 2026 07:30 IST")


def test_a_backtest_shows_what_would_have_paged_and_when_though_it_has_ended(tab):
    data = traffic.draw(60_000)
    data["amount"][10_000:20_000] *= 100
    settings = ModelSettings(reference="", fields={"timestamp": "ts"}, bucket="5m", windows=["30m"])
    found = run_backtest(ModelSpec(MODEL, settings, traffic.reference(5000)), data, FileStyle(), [], None)
    (page,) = (incident for incident in found.incidents if incident.severity == "red")
    assert page.resolved_at

    tab.set_content(pickle.loads(pickle.dumps(found))._repr_html_())
    report = tab.frame_locator("iframe")
    expect(report.locator(".light b").first).to_have_text("1 page")
    card, chart = report.locator(f"#incident-{page.id}"), report.locator(".chart").first
    assert card.bounding_box()["y"] < report.locator(".light.ok").first.bounding_box()["y"]
    expect(chart.locator(".legend span").first).to_have_text("amount")
    expect(chart.locator(".axis").last).to_contain_text("2025")
    shade = chart.locator(".mark.alarm path").bounding_box()
    tab.mouse.move(shade["x"] + shade["width"] / 2, shade["y"] + 5)
    expect(report.locator("#readout")).to_contain_text("Page: amount")
    card.get_by_text("Before against during").click()
    expect(card.locator(".bins tr.red")).to_contain_text("above")
    report.get_by_role("link", name="visits").click()
    expect(report.locator(":target h3")).to_have_text("visits")


def test_a_comparison_is_red_for_performance_or_a_slice_alone(tab):
    def table(seed, noise=0.0, swapped=False):
        random, region = np.random.default_rng(seed), np.arange(8000) % 2
        score = random.random(8000)
        label = (random.random(8000) < score) ^ (random.random(8000) < noise)
        income = random.normal(14_000, 1000, 8000) + 1500 * (region ^ swapped)
        return {"income": income, "region": np.array(["N", "S"])[region], "score": score, "label": label}

    def lights(current):
        found = compare(table(0), current, score="score", label="label", segment="region")
        tab.set_content(found.to_html())
        return found, tab.locator(".light b").all_inner_texts()

    found, shown = lights(table(1, noise=0.2))
    assert shown[:2] + shown[3:] == ["Red", "OK", "Red"]
    accuracy = f"Accuracy {found.report.performance.accuracy:.3f}, against 0.7"
    expect(tab.locator(".light").last).to_contain_text(accuracy)
    north = f"{found.report.performance_by_segment['region=N'].accuracy:.3f}"
    expect(tab.get_by_role("row", name="region=N Red")).to_contain_text(north)

    assert lights(table(1, swapped=True))[1][:3] == ["Red", "OK", "Red"]
    tab.set_viewport_size({"width": 800, "height": 800})
    tab.locator("a.value.red").first.click()
    expect(tab.locator(":target h3")).to_contain_text("income in region=")
    assert re.fullmatch(
        r"1\d,\d{3} to 1\d,\d{3}", tab.locator(":target .bins td:first-child").nth(1).inner_text()
    )
    gaps = """cells => cells.map(cell => {
        const text = document.createRange();
        text.selectNodeContents(cell);
        return text.getBoundingClientRect().left - cell.getBoundingClientRect().left;
    })"""
    assert min(tab.locator(".bins td:nth-child(n + 3)").evaluate_all(gaps)) >= 4


def test_an_open_page_through_an_incident_its_notification_an_outage_and_a_restart(
    tab, kafka, topic, tmp_path
):
    def soon(locator, text):
        """The page's clock is put forward, so that it asks again at once."""
        wait_until(
            lambda: tab.clock.fast_forward(5000) or text in " ".join(locator.all_inner_texts()), 60, text
        )

    def is_grey():
        return tab.evaluate("getComputedStyle(document.querySelector('main')).filter") != "none"

    with ExitStack() as stack:
        redis, events = stack.enter_context(Redis(aof=True)), topic(2)
        site = stack.enter_context(
            Deployment(tmp_path, kafka.address, redis.url, events, segments=["country"])
        )
        replica = site.start()
        front = stack.enter_context(behind_prefix("/ml/drift", replica.address))
        alerting = {"page_url": front.url, "default": {"red": {"webhook": f"http://pager:8080{PAGE}"}}}
        write_files(Settings(alerting=alerting, models={MODEL: {"reference": "unused"}}), tmp_path)
        pager = stack.enter_context(
            monitoring(tmp_path / "run", replica.address, provisioned=tmp_path)
        ).webhook
        send(kafka, events, minutes(0, 40))
        replica.wait_ready()
        lights, away = tab.locator(".light b"), tab.locator("#away")
        tab.clock.install()
        tab.goto(f"{front.url}/")
        soon(lights, "OK OK OK")

        # Whatever the reader is doing, the incident appears, and disturbs none of it.
        cell = tab.locator("#segments tbody a").first
        cell.focus()
        tab.evaluate("getSelection().selectAllChildren(document.querySelector('#segments tbody td'))")
        focused, selected = cell.element_handle(), tab.evaluate("getSelection().toString()")
        broken = minutes(40, 15)
        broken["amount"][broken["country"] == "DE"] *= 100
        send(kafka, events, broken)
        soon(tab.locator("#waiting"), "1 incident needs an answer")
        assert lights.first.inner_text() == "Red"
        assert tab.evaluate("own => own === document.activeElement", focused)
        assert tab.evaluate("getSelection().toString()") == selected != ""
        assert 0 <= tab.locator("#segments tbody td").first.bounding_box()["y"] < 800

        (notice,) = wait_until(lambda: pager.alerts(PAGE), 60)
        id_, links = notice["labels"]["incident"], notice["annotations"]
        tab.goto(links["runbook_url"])
        expect(tab.locator(":target")).to_have_text("DriftgaugeDriftRed")
        tab.goto(links["page_url"])
        assert tab.locator("h1").inner_text() in links["summary"]
        tab.locator("#moves table a").first.click()
        tab.get_by_role("link", name="country=DE", exact=True).click()
        expect(tab.locator("h1")).to_have_text("amount in country=DE")
        expect(tab.locator(".bins tr.red")).to_contain_text("100%")
        tab.locator("#about a").click()
        tab.get_by_text("The runbook's steps").click()
        with site.store() as store:
            transact(
                store, MODEL, lambda t: monitoring_log.record_disposition(t, id_, "defect", "cents", "me")
            )
        soon(tab.locator("#findings"), "defect: cents")
        expect(tab.locator("#steps li").first).to_be_visible()
        expect(tab.locator("#response")).not_to_contain_text("Needs an answer")

        tab.get_by_role("link", name="Overview").click()
        replica.send_signal(signal.SIGSTOP)
        soon(away, "No answer from the service")
        assert is_grey()
        assert int(re.fullmatch(r"Figures are (\d+)s old", tab.locator("#age").inner_text())[1]) >= 10
        replica.send_signal(signal.SIGCONT)
        wait_until(lambda: tab.clock.fast_forward(2000) or not is_grey())

        redis.stop()
        soon(tab.locator("#problems"), "the last that were known")
        assert "OK" not in lights.all_inner_texts()
        expect(tab.locator("#open")).to_contain_text(id_)
        replica.kill()
        soon(away, "No answer from the service")
        redis.start()
        front.address = site.start().address
        soon(lights.last, "OK")
        assert (is_grey(), away.is_visible(), lights.first.inner_text()) == (False, False, "Red")
