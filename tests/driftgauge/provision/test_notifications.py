"""Incidents in a real store, through two replicas, Prometheus and Alertmanager, to each kind of receiver."""

import json
from collections import Counter
from contextlib import ExitStack

import pytest
import yaml

from consumer.alerts import active
from consumer.config.settings import Settings
from consumer.outputs.http import serve
from consumer.state.alerts import AlertTracker, Lead, Subject
from consumer.store.transaction import transact
from consumer.times import HOUR, MINUTE, wall_clock
from driftgauge.provision.files import write_files
from tests.consumer.outputs.scenario import HOSTILE, MODEL, START, replayed
from tests.monitoring import PAGE, TICKET, monitoring
from tests.stack import Webhook, free_port, wait_until


class Script:
    """Raises and clears alerts as a policy does."""

    def __init__(self, store):
        self._store, self._tracker, self._at = store, AlertTracker(MODEL, "0f0f"), START + 6 * HOUR

    def fire(self, feature, severity, incident=None, **lead):
        """Gives the incident's id."""
        self._at += MINUTE
        words = {"summary": f"{feature} rose.", "cause": "defect"}
        alert = self._tracker.fire(
            Subject(feature, "all", "psi"),
            severity,
            onset=START,
            at=self._at,
            versions=["v1", "v2"],
            incident=incident,
            lead=Lead(feature=feature, segment="all", **words, **lead),
            **words,
        )
        self._announce()
        return alert.incident

    def end_all(self):
        for subject in list(self._tracker.open):
            self._tracker.clear(subject, self._at + MINUTE)
        self._announce()

    def _announce(self):
        changes, self._tracker.changes = self._tracker.changes, []
        transact(
            self._store, MODEL, lambda t: active.ActiveAlerts.read(t).announce(t, changes, wall_clock(), True)
        )


def provision(folder, outside):
    (folder / "slack").write_text(f"{outside.url}/slack")
    (folder / "key").write_text("routing-key")
    own = {"slack_url_file": str(folder / "slack"), "pagerduty_key_file": str(folder / "key")}
    alerting = {
        "routes": {HOSTILE: {"red": own | {"webhook": f"http://pager:8080{PAGE}"}}},
        "default": {"yellow": {"webhook": f"http://pager:8080{TICKET}"}},
    }
    write_files(Settings(alerting=alerting, models={MODEL: {"reference": "unused"}}), folder)
    with (folder / "alertmanager.yml").open("a") as file:
        file.write(f"global: {{pagerduty_url: '{outside.url}/pagerduty'}}\n")


def test_people_hear_when_an_incident_opens_turns_red_and_ends_and_of_nothing_else(tmp_path, monkeypatch):
    agreed = {"red": {"within": "15m", "action": f"Fall back. {HOSTILE}"}}
    store = replayed(rows=60, owner=HOSTILE, response=agreed, lineage={"rollback_target": "v1"})
    script, addresses = Script(store), [f"127.0.0.1:{free_port()}" for _ in range(2)]
    first, slow = script.fire(HOSTILE, "red", effect="The flag rate doubled."), script.fire("age", "yellow")
    script.fire("basket", "yellow", expected="A sale")

    with Webhook() as outside, ExitStack() as replicas:

        def start_replicas():
            for address in addresses:
                replicas.enter_context(serve(address, store, [MODEL], dict, lambda: True))

        provision(tmp_path, outside)
        start_replicas()
        with monitoring(tmp_path / "run", *addresses, provisioned=tmp_path) as stack:
            query = stack.prometheus.query
            wait_until(lambda: stack.webhook.alerts(TICKET), 60)

            quick = script.fire("tenure", "yellow")
            wait_until(lambda: query(f'ALERTS{{incident="{quick}", alertstate="pending"}}'))
            script.fire("tenure", "red", quick)
            script.fire("age", "red", slow)
            script.fire("score", "red", first)
            wait_until(lambda: len(stack.webhook.alerts(PAGE)) >= 3)

            replicas.close()
            wait_until(lambda: query("max(max_over_time(up[3s])) == 0"))
            start_replicas()
            wait_until(lambda: query("min(min_over_time(up[2s])) == 1"))
            while_open = stack.notifications()

            monkeypatch.setattr(active, "EXPORTED_FOR", 0)
            script.end_all()
            wait_until(lambda: len(stack.notifications()) >= 8 and len(outside.received) >= 12)

    told = [(TICKET, slow), (PAGE, first), (PAGE, slow), (PAGE, quick)]
    assert Counter(while_open) == {(path, "firing", id_): 1 for path, id_ in told}
    assert Counter(stack.notifications()[4:]) == {(path, "resolved", id_): 1 for path, id_ in told}
    page = stack.webhook.alerts(PAGE)[0]
    identity = {"model": MODEL, "incident": first, "severity": "red", "owner": HOSTILE}
    assert page["labels"] == identity | {"alertname": "DriftgaugeDriftRed"}
    assert page["annotations"]["description"].startswith(f"{HOSTILE} rose.\nThe flag rate doubled.\n")
    assert (
        f"Rollback target: v1\nOwner: {HOSTILE}, to respond within 15m\nAgreed action: Fall back. {HOSTILE}\n"
        f"See the events: driftgauge inspect {first} "
    ) in page["annotations"]["description"]
    check_slack([body for path, body in outside.received if path == "/slack"], page["annotations"])
    check_pagerduty([body for path, body in outside.received if path == "/pagerduty"], stack.webhook)


def check_slack(messages, page):
    text = messages[0]["attachments"][0]["text"]
    assert "&lt;!channel&gt;" in text
    assert "<!channel>" not in json.dumps(messages)
    assert f"<{page['runbook_url']}|Runbook>" in text


def check_pagerduty(events, webhook):
    """It wakes someone for each key that it does not know."""
    keys = {event["dedup_key"] for event in events}
    actions = [[event["event_action"] for event in events if event["dedup_key"] == key] for key in keys]
    assert actions == [["trigger", "resolve"]] * 3
    assert all(e["routing_key"] == "routing-key" and all(link["href"] for link in e["links"]) for e in events)
    states = {"trigger": "firing", "resolve": "resolved"}
    details = [event["payload"]["custom_details"][states[event["event_action"]]] for event in events]
    assert {text.strip() for text in details} == {
        a["annotations"]["description"] for a in webhook.alerts(PAGE)
    }
    for text in details:  # A newer Alertmanager would send what it parses, in place of the text.
        with pytest.raises(yaml.YAMLError, match="cannot start any token"):
            yaml.safe_load(text)
