import csv
import io
import json
from contextlib import closing

import pytest
import yaml
from typer.testing import CliRunner

from consumer.errors import InputError
from consumer.state import monitoring_log
from consumer.state.alerts import AlertTracker, Subject
from consumer.store.connect import open_store
from consumer.store.transaction import transact
from driftgauge.cli.app import build_app
from tests.consumer.outputs.scenario import MODEL, replayed


@pytest.fixture
def store(tmp_path, monkeypatch):
    """The scenario's records in a file, beside settings that also have a model that never ran."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOGNAME", "on-call")
    models = {name: {"reference": "unused"} for name in ("churn", MODEL)}
    (tmp_path / "driftgauge.yaml").write_text(yaml.dump({"models": models}))
    memory = replayed()
    keys = memory.keys(MODEL, "")
    with closing(open_store("driftgauge.db", "driftgauge")) as file:
        file.commit(MODEL, {}, dict(zip(keys, memory.read(MODEL, keys), strict=True)))
        yield file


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


def test_one_verdict_can_answer_a_whole_incident_and_a_wrong_id_spoils_none(store):
    first, *others = (entry["alert"]["id"] for entry in entries("--unanswered"))
    with pytest.raises(InputError, match="there is no incident or alert 'nothing'"):
        driftgauge("ack", first, "nothing", "--verdict", "skew")
    assert entries("--kind", "disposition") == []
    assert f"{len(others)} more" in driftgauge("ack", first, "--verdict", "skew")
    rest = json.loads(driftgauge("ack", "--all-open", "--verdict", "defect", "--model", MODEL, "--json"))
    assert [entry["alert"]["id"] for entry in rest["entries"]] == others != []
    assert entries("--unanswered") == []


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
