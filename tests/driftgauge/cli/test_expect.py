"""Known events: the command, the settings' list, and what learns from a history."""

from contextlib import closing

import pytest
import yaml

from consumer.alerts.drift import POLICY
from consumer.alerts.learning.stored import StoredLearning
from consumer.config.model import ModelSettings
from consumer.config.reference_file import load_reference, save_reference
from consumer.config.spec import ModelSpec
from consumer.errors import InputError
from consumer.runtime.replay import Replay
from consumer.state import in_force, known_events
from consumer.state.known_events import KnownEvent
from consumer.store.connect import open_store
from consumer.store.transaction import Transaction, transact
from consumer.times import DAY, HOUR, parse_instant, wall_clock
from driftgauge.reference.learning import calibrated
from sketches import build_reference
from tests.cases import write
from tests.changes import deploy_spec
from tests.command import refusal, result, run
from tests.consumer.alerts.traffic import MONDAY, payments, rows_of, steady, with_settings

TIMES = steady(MONDAY, 10 * DAY, per_minute=1)
SALE = KnownEvent(parse_instant("2026-01-07T23:00"), parse_instant("2026-01-08T23:00"), "sale")
IN_SALE = (SALE.since <= TIMES) & (SALE.until > TIMES)
USUAL = payments(TIMES, seed=0)["a"]
COLUMNS = {"a": USUAL + 2 * IN_SALE}
SETTINGS = {"bucket": "1h", "windows": ["24h"], "timezone": "Europe/Berlin", "fields": {"timestamp": "ts"}}
SPEC = ModelSpec("m", ModelSettings(reference="", **SETTINGS), build_reference({"a": USUAL}))
PERIOD = {"since": "2026-01-08", "until": "2026-01-09", "note": "sale"}
DECLARE = ("expect", *(f"--{key}={value}" for key, value in PERIOD.items()))
TOLD = '"sale" from 8 Jan 2026 00:00 CET until 9 Jan 2026 00:00 CET'


@pytest.fixture(autouse=True)
def configure(tmp_path, monkeypatch):
    def configure(**more):
        settings = {"models": {"m": {"reference": "m.json", **SETTINGS, **more}}}
        (tmp_path / "driftgauge.yaml").write_text(yaml.dump(settings))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOGNAME", "on-call")
    save_reference(SPEC.reference, tmp_path / "m.json")
    configure()
    return configure


@pytest.fixture
def store():
    with closing(open_store("driftgauge.db", "driftgauge")) as store:
        yield store


def notes():
    return [(entry["author"], entry["text"]) for entry in result("log", "--kind", "annotation")["entries"]]


def test_declare_list_and_withdraw(configure):
    assert "no known events" in run("expect", "--list").out
    line = result(*DECLARE, "--author", "marketing")
    assert (line["since"], line["until"]) == ("2026-01-07T23:00:00Z", "2026-01-08T23:00:00Z")
    assert TOLD in run(*DECLARE).out
    soon = result("expect", "--until", "+6h", "--note", "[red]main\ntenance\x1b")
    assert parse_instant(soon["until"]) == pytest.approx(wall_clock() + 6 * HOUR, abs=60_000)
    configure(expect=[{"since": "2025-12-24", "until": "2025-12-27", "note": "holidays"}])
    listed = result("expect", "--list")["known_events"]
    assert [own["source"] for own in listed] == ["settings", "command", "command"]
    assert "[red]main tenance\ufffd" in run("expect", "--list").out
    assert "remove it from `expect`" in refusal("expect", "--withdraw", listed[0]["id"])
    assert result("expect", "--withdraw", line["id"]) == line
    assert "none that --list shows" in refusal("expect", "--withdraw", line["id"])
    assert notes()[::2] == [("marketing", f"expected: {TOLD}"), ("on-call", f"no longer expected: {TOLD}")]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--since 2026-01-09 --until 2026-01-08 --note x", "before its beginning"),
        ("--since 2026-01-08 --until 2026-01-08 --note x", "let it end on the next"),
        ("--until 6h --note x", "write +6h"),
        ("--since 2026-01-08 --until 2027-01-09 --note x", "lasts 366 days"),
        ("--since friday --until 2026-01-09 --note x", "'friday' is not a time"),
        ("--until +1h --note=", "its note must say"),
        ("--until +1h", "give either"),
        ("--until +1h --note x --list", "give either"),
        ("--until +1h --note x --model other", "no model 'other'"),
    ],
)
def test_mistakes_are_refused_and_write_nothing(tmp_path, arguments, words):
    assert words in refusal("expect", *arguments.split())
    assert not (tmp_path / "driftgauge.db").exists()


def test_the_store_forgets_the_oldest_and_never_one_that_is_to_come():
    transaction = Transaction(open_store(":memory:", "test"), "m")
    events = [KnownEvent(day * DAY, (day + 1) * DAY, "x") for day in range(202)]
    for event in events[:201]:
        known_events.add(transaction, event, DAY, "UTC", "me")
    assert known_events.stored(transaction) == events[1:201]
    with pytest.raises(InputError, match="withdraw one"):
        known_events.add(transaction, events[-1], DAY, "UTC", "me")


def test_a_damaged_record_can_be_repaired(store):
    deploy_spec(store, SPEC)
    transact(store, "m", lambda transaction: transaction.put(known_events.KEY, b"\xc1"))
    assert "damaged" in run("expect", "--list").err
    assert run("repair", known_events.KEY).status == 0
    assert result("expect", "--list") == {"known_events": []}


def test_changing_the_list_is_logged_and_restarts_nothing(store):
    rows = rows_of(TIMES, {"a": USUAL + 1.2})
    Replay(SPEC, store).feed([rows.take(slice(3000))])
    before = in_force.require(Transaction(store, "m")).generations
    changed = with_settings(SPEC, expect=[PERIOD])
    spec, (declaration, change) = deploy_spec(store, changed)
    assert (declaration.text, declaration.event_time) == (f"expected: {TOLD}", SALE.since)
    assert change.text == "expect: 1 added, 0 removed; the counters are kept"
    assert [own.prefix for own in in_force.require(Transaction(store, "m")).generations] == [before[0].prefix]
    stored = Transaction(store, "m")
    now, before = (StoredLearning(own).policy(stored).cusum(stored.get(POLICY)) for own in (spec, SPEC))
    assert now == before > 0

    result("expect", "--since", "2025-12-24", "--until", "2025-12-27", "--note", "holidays")
    result(*DECLARE)
    assert [event.note for event in known_events.known_events(Transaction(store, "m"), spec)] == [
        "holidays",
        "sale",
    ]
    assert known_events.declared(spec) == [SALE]
    assert deploy_spec(store, SPEC)[1][0].text == f"no longer expected: {TOLD}"


@pytest.mark.parametrize("source", ["command", "settings"])
@pytest.mark.parametrize("history", [["data.csv"], []], ids=["file", "counters"])
def test_calibration_leaves_them_out_as_exclude_does(tmp_path, configure, store, source, history):
    write(tmp_path / "data.csv", {"ts": TIMES, **COLUMNS})
    past = Replay(SPEC, store)
    past.feed([rows_of(TIMES, COLUMNS)])
    past.evaluate(finishing=True)
    result(*DECLARE) if source == "command" else configure(expect=[PERIOD])
    result("expect", "--since", "2030-01-01", "--until", "2030-01-02", "--note", "far off")
    summary = result("calibrate", *history)["models"]["m"]
    assert (summary["events"], summary["notes"]) == (
        (~IN_SALE).sum(),
        [f"Known events were left out: {TOLD}."],
    )
    assert summary["reference_id"] == calibrated(SPEC, [rows_of(TIMES, COLUMNS)], [SALE[:2]]).reference.id


def test_a_rebuilt_reference_is_calibrated_without_them(tmp_path):
    result(*DECLARE)
    built = result("reference", "build", write(tmp_path / "data.csv", {"ts": TIMES, **COLUMNS}))
    assert f"Known events were left out: {TOLD}." in built["notes"]
    assert len(load_reference(tmp_path / "m.json").calibration["excluded"]) == 1
    result("expect", "--since", "2026-01-10", "--until", "2026-01-14", "--note", "more")
    assert "has 5 outside known events" in refusal("calibrate", "data.csv")


def test_promoting_one_warns(store):
    Replay(SPEC, store).feed([rows_of(TIMES, COLUMNS)])
    result(*DECLARE)
    assert TOLD in run("reference", "promote", "--since", "2026-01-06", "--keep-bins").out
    assert TOLD not in run("reference", "promote", "--since", "2026-01-09", "--keep-bins").out
