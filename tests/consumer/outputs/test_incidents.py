"""Incidents as reports and lights show them."""

from unittest import mock

from consumer.config.expected import KnownEvent
from consumer.outputs.reports.reporter import Reporter
from consumer.state import known_events
from consumer.state.alerts import AlertTracker, Lead, Subject
from consumer.store.transaction import transact
from consumer.times import HOUR
from tests.consumer.outputs.scenario import MODEL, START, announce, replayed, scripted, view_of


def story(incident):
    return [((moment.time - START) / HOUR, moment.kind, moment.alert) for moment in incident.timeline]


def test_a_timeline_has_each_turn_and_alert_and_what_late_labels_add():
    store, ids = scripted()
    reporter = Reporter(store, MODEL)
    red, sale = reporter.report().incidents
    assert story(red) == [
        (2, "opened", None),
        (2, "raised", ids.ticket),
        (3, "escalated", None),
        (3, "raised", ids.page),
        (4, "cleared", ids.page),
    ]
    assert (red.notification, sale.notification) == ("page", "expected")
    (ended,) = reporter.incidents(own.id for own in reporter.unanswered())
    assert story(ended)[-2:] == [(2, "ended", None), (4, "note", ids.note)]


def test_a_light_stays_red_with_its_incident_and_a_known_event_colours_none():
    view = view_of(scripted()[0])
    assert {alert.severity for alert in view.report.alerts} == {"yellow"}
    assert [light.status for light in view.lights().values()] == ["red", "ok"]
    assert "red" in view.report.levels()


def test_late_labels_of_a_known_event_concern_nobody():
    store, tracker = replayed(incident=False), AlertTracker(MODEL, "")
    words = {"summary": "moved", "cause": "population"}
    lead = Lead(feature="amount", segment="all", expected="Sale", **words)
    sale = tracker.fire(Subject("amount", "all", "psi"), "yellow", onset=0, at=1, lead=lead, **words)
    tracker.clear(sale.subject, 2)
    tracker.fire(
        Subject("(model)", "all", "base_rate"), "yellow", onset=0, at=3, incident=sale.incident, **words
    )
    announce(store, tracker.changes)
    report = view_of(store).report
    assert (len(report.alerts), report.concerns()) == (1, [])


def test_a_window_that_holds_a_known_event_fails_no_exit_status():
    store = replayed()
    transact(
        store,
        MODEL,
        lambda t: known_events.add(t, KnownEvent(START + 3 * HOUR, START + 4 * HOUR, "Sale"), 0, "UTC", "me"),
    )
    report = view_of(store).report
    assert report.ordinary_windows() == [report.windows["1h"]]
    report.incidents, report.alerts = [], []
    assert "red" in report.levels()
    report.known_events = [KnownEvent(START + 5 * HOUR, START + 6 * HOUR, "Sale")]
    assert report.levels() == set()


def test_a_timeline_is_bounded_and_read_only_when_it_has_changed():
    (store, ids), tracker = scripted(), AlertTracker(MODEL, "")
    for at in range(START + 5 * HOUR, START + 5 * HOUR + 300_000, 1000):
        subject = Subject("country", "all", "psi")
        tracker.fire(subject, "yellow", onset=at, at=at, summary="", cause="", incident=ids.red)
    announce(store, tracker.changes)
    reporter = Reporter(store, MODEL)
    red, _ = reporter.report().incidents
    assert (len(red.alerts), red.alerts_left_out, red.timeline[-2].alert) == (302, 242, red.alerts[-1])
    with mock.patch.object(store, "read", wraps=store.read) as read:
        reporter.report()
    keys = [key for call in read.call_args_list for key in call.args[1]]
    assert keys and not [key for key in keys if key.startswith(("alert/", "incident/", "log/"))]
