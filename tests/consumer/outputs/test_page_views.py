"""What the page's views and the reports hold. No browser is needed for these."""

import html
import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from consumer.config.model import ModelSettings
from consumer.config.spec import ModelSpec
from consumer.errors import InputError
from consumer.labels.timeline import TimeRange
from consumer.outputs import pacing
from consumer.outputs.page import FinishedRun, charts, render_comparison, render_run, runbook
from consumer.outputs.page.addresses import LiveLinks
from consumer.outputs.page.site import Site
from consumer.outputs.reports import archive, log_search
from consumer.outputs.reports.comparison import Comparison
from consumer.outputs.reports.labels import EarlierModelReport, LabelsReport, Performance, PerformancePoint
from consumer.outputs.reports.reporter import Reporter
from consumer.outputs.reports.study import study
from consumer.outputs.snapshot import ModelViews
from consumer.runtime.replay import replay
from consumer.state import monitoring_log
from consumer.state.alerts import AlertTracker, Subject
from consumer.store.transaction import transact
from consumer.times import DAY, HOUR, MINUTE
from driftgauge import compare
from tests import traffic
from tests.consumer.outputs.scenario import MODEL, START, announce, replayed, scripted, view_of


def text_of(page):
    body = page.partition("<main")[2].partition("</main>")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


GO = LiveLinks(MODEL)


def site_of(store, models=(MODEL,)):
    return Site(ModelViews(store, models, dict))


def read(site, address, status=200):
    found, page = site.answer(address.removeprefix("?"))
    assert found == status
    return text_of(page)


def followed(site, address, text):
    """The address of the link with this text."""
    return html.unescape(re.search(rf'href="([^"]*)"[^<>]*>{text}<', site.answer(address[1:])[1])[1])


@pytest.fixture(scope="module")
def days():
    """Three days, of which only the last hour is kept by the bucket. `age` has a thin morning."""
    data = traffic.draw(3 * 1440 * 2, per_minute=2)
    data["age"][:720] = np.where(np.arange(720) % 120 == 0, 4321.0, np.nan)
    data["amount"][data["ts"] >= traffic.START + 2 * DAY + 20 * HOUR] += 1000
    settings = {
        "bucket": "10m",
        "windows": ["1h"],
        "segments": ["country"],
        "contracts": {"amount": {"max": 500}},
    }
    spec = ModelSpec(
        MODEL, ModelSettings(reference="", fields={"timestamp": "ts"}, **settings), traffic.reference(5000)
    )
    reporter = Reporter(store := replay(spec, [traffic.as_rows(data)]), MODEL)
    reporter.report()
    return data, store, reporter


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
    assert "Versions v1, v2 are not told apart" in text_of(page)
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


def test_runbook_links_lead_to_the_runbook_of_the_settings(days):
    site = Site(ModelViews(days[1], [MODEL], dict), "https://wiki.example/run?a&b")
    for address in ("?", "?view=incidents", followed(site, "?", "What happened")):
        assert followed(site, address, "Runbook") == "https://wiki.example/run?a&b#driftgaugedriftred"
        assert 'href="runbook' not in site.answer(address[1:])[1]


def test_every_link_in_the_served_runbook_leads_to_one_of_its_headings():
    links, anchors = (set(re.findall(f'{name}="([^"]*)"', runbook.whole())) for name in ("href", "id"))
    assert "#an-unreadable-batch" in links
    assert links <= {f"#{anchor}" for anchor in anchors}


def test_a_period_with_one_label_is_no_recovery():
    days = (
        Performance(labelled=n, coverage=1, auc=x, estimated_auc=x)
        for n, x in ((99, 0.6), (99, 0.7), (1, 0.987))
    )
    points = [PerformancePoint(time=START + i * DAY, performance=own) for i, own in enumerate(days)]
    (chart,) = charts.performance(["auc"], points, None, [], "UTC")
    assert "0.700" in chart.readout and "0.987" not in chart.readout


def test_a_green_light_names_a_slice_that_is_over_its_threshold():
    view = view_of(replayed(incident=False))
    assert view.lights()["inputs"] == ("ok", "Within the thresholds")
    view.report.windows["1h"].segments["country=FR"]["amount"].status = "red"
    assert view.lights()["inputs"].reason.endswith("over a threshold for now: amount in country=FR")


def test_serving_does_not_import_the_template_engine_or_the_charts():
    code = "import sys, consumer.outputs.http; print({'jinja2', 'pygal'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("segment", ["all", "country=FR"])
@pytest.mark.parametrize(
    ("asked", "stored"),
    [
        ((95, 200), (60, 240)),
        ((-999, 10**6), (0, 4320)),
        ((4275, 4301), (4270, 4310)),
        ((4199, 4290), (4140, 4290)),
    ],
)
def test_any_period_has_the_counts_of_the_events_that_it_names(days, segment, asked, stored):
    data, _, reporter = days

    def amounts(period):
        inside = (period.start <= data["ts"]) & (data["ts"] < period.stop)
        return data["amount"][inside & ((data["country"] == "FR") | (segment == "all"))]

    past = reporter.archive()
    period = past.fitted(TimeRange(*(traffic.START + minute * MINUTE for minute in asked)))
    assert period == tuple(traffic.START + minute * MINUTE for minute in stored)
    found, bins = study(past, "amount", segment, period), past.spec.layout.numeric["amount"]
    counts = np.histogram(amounts(period), [-np.inf, *(bins.edges[cut] for cut in bins.cuts), np.inf])[0]
    shown = found.yardstick.distribution(found.total, "amount", segment)
    assert [own.current for own in shown.bins] == pytest.approx(counts / counts.sum())
    assert [step.events for step in found.course.steps] == [
        len(amounts(s.period)) for s in found.course.steps
    ]
    for step in (step for step in found.course.steps if step.mean is not None):
        assert step.mean == pytest.approx(amounts(step.period).mean())


def test_no_period_shows_a_mean_of_few_values(days):
    page = site_of(days[1]).answer(GO.feature("age", period=(traffic.START, traffic.START + 3 * HOUR))[1:])[1]
    assert "Missing and invalid" in page
    assert "4,321" not in page


def test_a_long_period_is_cut_to_what_one_view_may_read_and_says_so(days, monkeypatch):
    monkeypatch.setattr(archive, "_BLOCKS", range(1, 2))
    text = read(site_of(days[1]), "?feature=amount&since=2001-01-01")
    assert "5 Mar 2025 00:00 to 6 Mar 2025 00:00 UTC · 2,880 events · this is as far back" in text


def test_a_contract_has_its_incident_and_its_view(days):
    site = site_of(days[1])
    assert "120 of 120 events broke it (120 above 500)" in read(site, GO.view(None))
    assert "all traffic 120 120" in read(site, GO.feature("amount (contract)", window="1h"))
    for incident in days[2].report().incidents:
        assert "What it cost" in read(site, GO.incident(incident.id))


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("model=other", "no model called 'other'"),
        ("view=nothing", "no view called 'nothing'"),
        ("incident=../plan", "no incident '../plan'"),
        ("feature=%FF%00", "no feature called"),
        ("feature=age&segment=country%3DXX", "no segment called 'country=XX'. There are: all, country=DE"),
        ("feature=age&window=9h", "no window called '9h'"),
        ("feature=age&version=v9", "no version with a reference of its own called 'v9'"),
        ("feature=age&since=soon", "'soon' is not a time"),
        ("feature=age&since=1h&until=2h", "ends before it begins"),
        ("feature=age&until=2020-01-01", "Counters are kept for 3 Mar 2025 00:00 to 6 Mar 2025 00:00 UTC"),
        ("view=features&sort=__class__", "no order called"),
        ("view=log&start=-1", "cannot start at '-1'"),
        (f"view=log&start={'9' * 5000}", "cannot start at"),
        ("view=log&kind=x", "no kind of entry called 'x'"),
    ],
    ids=lambda text: text[:30],
)
def test_an_address_that_leads_nowhere_says_why(days, query, words):
    assert words in read(site_of(days[1]), query, 404)


def test_what_needs_an_answer_stays_apart_from_what_has_one_however_long_the_log(monkeypatch):
    store, ids = scripted()
    site, tracker = site_of(store), AlertTracker(MODEL, "reference")
    words = {"onset": START, "at": START + 5 * HOUR, "summary": "moved", "cause": "defect"}
    others = [tracker.fire(Subject(f"feature_{n}", "all", "psi"), "red", **words).incident for n in (2, 3)]
    announce(store, tracker.changes)

    def answer_and_chatter(transaction):
        monitoring_log.record_disposition(transaction, others[0], "noise", "a fair", "on-call")
        for number in range(250):
            monitoring_log.append(transaction, "annotation", f"note {number}", author="ops")

    transact(store, MODEL, answer_and_chatter)
    waiting, answered = read(site, GO.view(None)).split("answered or expected")
    assert re.findall(r"driftgauge ack (\w+)", waiting + answered) == [ids.red, others[1], ids.ended]
    assert waiting.count("Agreed, within") == waiting.count("Runbook") == 3
    assert re.search(rf"{others[0]} .* noise: a fair .* {ids.sale} .* Spring sale", answered)
    assert "judged noise" in read(site, GO.view("incidents"))

    assert re.findall(r"note (\d+)", read(site, GO.view("log", q="NOTE 24 ops")))[-3:] == ["224", "124", "24"]
    assert "noise : a fair on-call" in read(site, GO.view("log", kind="disposition"))
    assert read(site, GO.view("log", kind="opened", since="2026-03-01 02:00", until="3h")).count("moved") == 1
    monkeypatch.setattr(log_search, "_STRETCH", 120)
    address, seen = GO.view("log", kind="annotation"), []
    for _ in range(3):
        seen += re.findall(r"note (\d+)", text := read(site, address))
        address = "Older" in text and followed(site, address, "Older")
    assert (seen, address) == ([str(number) for number in reversed(range(250))], False)


def test_an_incident_stands_beside_the_time_before_it_with_its_deploys_and_notes():
    store = replayed()
    deploy = {"author": "ci", "event_time": START + 5 * HOUR - 7 * MINUTE}
    transact(store, MODEL, lambda t: monitoring_log.append(t, "annotation", "release 41", **deploy))
    (incident,) = view_of(store).report.incidents
    text = read(site_of(store), GO.incident(incident.id))
    assert re.search(r"04:53 UTC annotation release 41 \(ci\) .* 05:00 UTC onset .* opened as a page", text)
    assert "Before is 1 Mar 2026 04:00 to 05:00 UTC. During is 1 Mar 2026 05:00 to 06:00 UTC." in text
    assert "Events 4,000 4,000" in text
    assert re.search(r"amount 0\.0\d\d \d\.\d+ above [\d.]+: 10% to 100%", text)
    assert "Do the agreed action" in text


def test_all_models_come_worst_first_and_one_that_was_not_read_is_not_green(monkeypatch):
    store, _ = scripted()
    site = Site(models := ModelViews(store, ["a", MODEL, "z"], dict))
    with monkeypatch.context() as patch:
        patch.setattr("consumer.outputs.page.site._SECONDS_FOR_ALL_MODELS", 0)
        first, second = read(site, ""), read(site, "")
        models.look()
        assert "Not read yet" not in read(site, "")
    assert first.count("Not read yet") == 2
    assert second.count("Not read yet") == 1
    assert re.search(
        rf"2 incidents need an answer .* worst first {MODEL} .* 2 to answer\. .* a .* z ", read(site, "")
    )


def test_views_take_no_more_than_their_share_of_the_time(monkeypatch):
    clock = SimpleNamespace(now=0.0, worked=0.0)

    def sleep(seconds):
        clock.now += seconds

    fake = SimpleNamespace(monotonic=lambda: clock.now, sleep=sleep)
    monkeypatch.setattr(pacing, "time", fake)
    pacer, began = pacing.Pacer(), []
    for _ in range(1000):
        with pacer.turn():
            began.append(clock.now)
            clock.now, clock.worked = clock.now + 0.2, clock.worked + 0.2
    assert began[10] == pytest.approx(10 * 0.2)
    assert 0.24 < clock.worked / clock.now < 0.26


def test_while_the_store_is_away_an_open_incident_is_shown_as_it_was_last_known():
    (store, ids), problems = scripted(), {}
    site = Site(ModelViews(store, [MODEL], lambda: {MODEL: problems}))
    read(site, GO.view(None))
    problems["store"] = "no answer"
    assert f"driftgauge ack {ids.ended}" in read(site, GO.view(None))
    assert re.search(f"no answer .* ack {ids.red} .* cannot be read now", read(site, GO.incident(ids.red)))
    assert "cannot be read now" in read(site, GO.feature("amount"), 503)


def test_the_charts_leave_no_broken_import_hook():
    assert all(hasattr(finder, "find_spec") for finder in sys.meta_path)
