import csv
import io
import json
from contextlib import closing
from unittest import mock

import pytest
import yaml
from rich.console import Console
from typer.testing import CliRunner

from consumer.alerts.active import ActiveAlerts
from consumer.errors import InputError
from consumer.state import monitoring_log
from consumer.state.alerts import AlertTracker, Subject
from consumer.store.connect import open_store
from consumer.store.transaction import Transaction, transact
from consumer.times import DAY, wall_clock
from driftgauge.cli.app import build_app
from tests.command import run
from tests.consumer.outputs.scenario import MODEL, replayed, scripted


def saved(memory, folder, **settings):
    """The records in a file, beside settings that also have a model that never ran."""
    models = {"churn": {"reference": "unused"}, MODEL: {"reference": "unused", **settings}}
    (folder / "driftgauge.yaml").write_text(yaml.dump({"models": models}))
    keys, file = memory.keys(MODEL, ""), open_store("driftgauge.db", "driftgauge")
    file.commit(MODEL, {}, dict(zip(keys, memory.read(MODEL, keys), strict=True)))
    return closing(file)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOGNAME", "on-call")
    return tmp_path


@pytest.fixture
def store(folder):
    with saved(replayed(), folder) as file:
        yield file


@pytest.fixture
def ids(folder):
    memory, ids = scripted(timezone="America/New_York")
    with saved(memory, folder, timezone="America/New_York") as ids.store:
        yield ids


def driftgauge(*arguments):
    result = CliRunner().invoke(build_app(), arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def entries(*filters):
    return json.loads(driftgauge("log", "--json", *filters))["entries"]


def test_a_disposition_finds_its_model_and_joins_the_alerts_story(store):
    (raised,) = entries("--kind", "raised", "--severity", "red")
    alert_id = raised["alert"]["id"]
    assert "stays open" in driftgauge("ack", alert_id, "--verdict", "defect", "--note", "cents for euros")
    story = entries("--alert", alert_id)
    assert story[0] == raised
    told = {"model": MODEL, "kind": "disposition", "author": "on-call", "verdict": "defect"}
    assert (told | {"text": "cents for euros"}).items() <= story[1].items()
    assert "defect: cents for euros" in driftgauge("log")


def open_incidents():
    status = json.loads(driftgauge("status", "--model", MODEL, "--json"))["models"][MODEL]
    return {incident["id"]: incident for incident in status["incidents"]}


def unanswered():
    return [entry["incident"]["id"] for entry in entries("--unanswered")]


def test_one_verdict_answers_a_whole_incident_and_a_wrong_id_spoils_none(ids):
    assert unanswered() == [ids.ended, ids.red]
    with pytest.raises(InputError, match="there is no incident or alert 'nothing'"):
        driftgauge("ack", ids.red, "nothing", "--verdict", "skew")
    assert entries("--kind", "disposition") == []
    assert "1 more" in driftgauge("ack", ids.ticket, ids.red, "--verdict", "skew", "--note", "a stale table")
    (answer,) = entries("--kind", "disposition")
    assert answer in entries("--alert", ids.page) and answer in entries("--incident", ids.red)
    assert unanswered() == [ids.ended]
    incident = open_incidents()[ids.red]
    assert (incident["verdict"], incident["timeline"][-1]["text"]) == ("skew", "skew: a stale table")


def test_after_all_open_nothing_goes_overdue_not_even_what_has_ended(ids):
    def overdue():
        transaction = Transaction(ids.store, MODEL)
        return ActiveAlerts.read(transaction).longest_overdue(transaction, DAY, wall_clock() + 2 * DAY)

    assert overdue().incident.id == ids.ended
    done = json.loads(driftgauge("ack", "--all-open", "--verdict", "defect", "--model", MODEL, "--json"))
    assert [entry["incident"]["id"] for entry in done["entries"]] == [ids.ended, ids.red]
    assert (overdue(), unanswered()) == (None, [])
    assert "No incident" in driftgauge("ack", "--all-open", "--verdict", "noise", "--model", MODEL)


@pytest.mark.parametrize("by_id", [True, False])
def test_closing_ends_an_incident_and_says_who_did(ids, by_id):
    driftgauge("ack", ids.red, "--verdict", "skew")
    assert run("status", "--model", MODEL, "--fail-on", "red").status == 3
    which = ids.red if by_id else "--all-open"
    said = driftgauge("ack", which, "--model", MODEL, "--verdict", "defect", "--close")
    assert all(words in said for words in ("and closed it", "opens anew", "reference promote"))
    assert list(open_incidents()) == [ids.sale]
    story = [(entry["kind"], entry["author"]) for entry in entries("--incident", ids.red)]
    assert story[-3:] == [("annotation", "on-call"), ("cleared", "driftgauge"), ("ended", "driftgauge")]
    assert run("status", "--model", MODEL, "--fail-on", "red").status == 0


def test_the_exports_and_the_review_know_incidents(ids):
    driftgauge("ack", ids.red, "--verdict", "noise")
    rows = list(csv.DictReader(io.StringIO(driftgauge("log", "--csv", "--feature", "amount"))))
    assert {row["incident_id"].lstrip("'") for row in rows} == {ids.red}
    turns = [(row["kind"], row["severity"]) for row in rows if not row["alert_id"]]
    assert turns == [("opened", "yellow"), ("escalated", "red")]
    tally = json.loads(driftgauge("log", "--review", "--json"))["models"][MODEL]["incidents"]
    assert tally == {"pages": 1, "tickets": 1, "expected": 1, "verdicts": {"noise": 1}, "unanswered": 1}


def test_times_are_shown_in_the_models_zone_and_read_back_as_shown(ids):
    assert "onset 28 Feb 2026 21:00 EST" in driftgauge("status", "--model", MODEL)
    for shown in ("1 Nov 2026 01:30 EDT", "1 Nov 2026 01:30 EST"):  # The clocks go back in between.
        assert shown in driftgauge("annotate", "x", "--model", MODEL, "--at", shown)
        assert shown in driftgauge("log", "--since", "28 Feb 2026 21:00 EST")
    assert "28 Feb 2026 19:00 EST" in driftgauge("annotate", "x", "--model", MODEL, "--at", "2026-03-01")


@pytest.mark.parametrize("width", [60, 80, 120, 200])
def test_sentences_are_whole_in_a_terminal_of_any_width(ids, width):
    out = Console(file=io.StringIO(), width=width)
    with mock.patch("driftgauge.cli.monitoring_log.console", return_value=out):
        driftgauge("log", "--incident", ids.red)
    assert out.file.getvalue().count("amount moved") == len(entries("--incident", ids.red))


def test_filters(store):
    driftgauge("annotate", "deployed", "--model", MODEL, "--author", "ci", "--at", "2026-03-01T05:00")
    (note,) = entries("--author", "ci")
    assert (note["text"], note["event_time"]) == ("deployed", "2026-03-01T05:00:00Z")
    assert entries("--last", "1") == [note]
    assert entries("--since", "1h") == entries() != []
    assert entries("--until", "1h") == entries("--model", "churn") == entries("--feature", "score") == []


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1"])
def test_text_stays_text_in_a_spreadsheet(store, text):
    driftgauge("annotate", "--model", MODEL, f"--author={text}", "--", f'{text}, "and"\nmore')
    row = list(csv.DictReader(io.StringIO(driftgauge("log", "--csv"))))[-1]
    text = text.expandtabs(1)
    assert (row["author"], row["text"]) == (f"'{text}", f'\'{text}, "and"\nmore')


def test_text_stays_text_in_a_terminal(store):
    driftgauge("annotate", "[bold]x[/] \x1b[2J", "--model", MODEL)
    shown = driftgauge("log", "--kind", "annotation")
    assert "[bold]x[/]" in shown
    assert "\x1b" not in shown
    exported = driftgauge("log", "--csv")
    assert ("[bold]x[/]" in exported, "\x1b" in exported) == (True, False)


def test_the_review_finds_noise_and_silence(store):
    tracker = AlertTracker(MODEL, "reference")
    for at, verdicts in enumerate([["noise"], ["defect", "noise"], ["skew"], []]):
        alert = tracker.fire(Subject("score", "all", "psi"), "yellow", onset=at, at=at, summary="", cause="")
        transact(store, MODEL, lambda t, alert=alert: monitoring_log.record_alert(t, alert))
        for verdict in verdicts:
            driftgauge("ack", alert.id, "--verdict", verdict)
    review = json.loads(driftgauge("log", "--review", "--json"))["models"][MODEL]
    noisy, *others = review["fired"]
    assert (noisy["feature"], noisy["yellow"], noisy["unanswered"]) == ("score", 4, 1)
    assert (noisy["verdicts"], noisy["mostly_noise"]) == ({"noise": 2, "skew": 1}, True)
    assert {(record["feature"], record["mostly_noise"]) for record in others} == {("amount", False)}
    assert review["never_fired"] == ["feature_1", "feature_2", "feature_3", "feature_4", "country"]
    assert "mostly noise" in driftgauge("log", "--review")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ack", "nothing", "--verdict", "noise"], "there is no incident or alert 'nothing'"),
        (["ack", "--verdict", "noise"], "--all-open"),
        (["annotate", "note"], "say which model"),
        (["annotate", "note", "--model", "churn"], "churn"),
        (["annotate", " ", "--model", MODEL], "empty"),
        (["annotate", "x" * 10_001, "--model", MODEL], "up to 10,000"),
        (["annotate", "\udcff", "--model", MODEL], "not UTF-8"),
        (["annotate", "note", "--model", MODEL, "--at", "999999999d"], "is not a time"),
        (["log", "--since", "yesterday"], "is not a time"),
        (["log", "--kind", "note"], "the kinds are"),
        (["log", "--csv", "--json"], "neither"),
    ],
)
def test_a_wrong_call_says_why_and_writes_nothing(store, arguments, message):
    before = entries()
    with pytest.raises(InputError, match=message):
        driftgauge(*arguments)
    assert entries() == before


def test_who_answered_stays_in_the_timeline_however_long_the_log_grows(ids):
    def chatter(transaction):
        for _ in range(250):
            monitoring_log.append(transaction, "annotation", "deployed")

    def answer_often(transaction):
        for number in range(30):
            monitoring_log.record_disposition(transaction, ids.red, "noise", f"guess {number}", "bot")

    transact(ids.store, MODEL, answer_often)
    driftgauge("ack", ids.red, "--verdict", "skew", "--note", "a stale table")
    transact(ids.store, MODEL, chatter)
    said = [(m["author"], m["text"]) for m in open_incidents()[ids.red]["timeline"] if m["author"]]
    assert (len(said), said[-1]) == (20, ("on-call", "skew: a stale table"))
    transaction = Transaction(ids.store, MODEL)
    rebuilt = monitoring_log.incidents_logged(transaction)[ids.red]
    assert rebuilt.remarks == monitoring_log.find_incident(transaction, ids.red).remarks
