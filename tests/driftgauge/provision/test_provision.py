import json
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from itertools import chain
from urllib.request import ProxyHandler, Request, build_opener

import pytest
import yaml
from hatchling.builders.wheel import WheelBuilder

from consumer.config.settings import Settings
from consumer.errors import InputError
from consumer.outputs.page import render_runbook
from driftgauge.provision.files import write_files
from driftgauge.provision.routes import routing_gaps
from driftgauge.provision.rules import DEPENDENCY_DOWN, DRIFT, NO_TRAFFIC, STALE
from grafana.generate import ROOT, generated
from tests.consumer.outputs.scenario import HOSTILE, MODEL, replayed, served, view_of
from tests.monitoring import PAGE, TICKET, monitoring
from tests.stack import Alertmanager, Webhook, require, wait_until


def run(program, *arguments):
    done = subprocess.run([require(program), *map(str, arguments)], text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def settings(alerting, owner="fraud-team"):
    return Settings(alerting=alerting, models={MODEL: {"reference": "unused", "owner": owner}})


def test_the_checked_in_files_are_current():
    stale = [path.name for path, text in generated().items() if path.read_text("utf-8") != text]
    assert not stale, "run: python -m grafana.generate"


def test_the_rules_fire_and_recover():
    tests = sorted((ROOT / "prometheus/tests").glob("*.yml"))
    run("promtool", "check", "config", ROOT / "prometheus/prometheus.yml")
    run("promtool", "test", "rules", *tests)
    tested, runbook = "".join(path.read_text() for path in tests), render_runbook()
    for name in re.findall(r"- alert: (\w+)", (ROOT / "prometheus/driftgauge.rules.yml").read_text()):
        assert name in tested
        assert f'<h2 id="{name.lower()}">' in runbook


def test_owners_have_their_own_routes_and_fall_back_to_the_default(tmp_path):
    everywhere = {"webhook": "http://127.0.0.1/", "slack_url_file": "slack", "pagerduty_key_file": "key"}
    alerting = {
        "default": {"red": everywhere, "yellow": everywhere},
        "routes": {HOSTILE: {"red": everywhere}},
    }
    write_files(settings(alerting, HOSTILE), tmp_path)
    run("promtool", "check", "rules", tmp_path / "driftgauge.rules.yml")
    run("amtool", "check-config", tmp_path / "alertmanager.yml")

    write_files(settings(alerting | {"routes": {"risk": {"red": everywhere}}}), tmp_path)
    expected = {"risk red": "risk pager", "risk yellow": "tickets", "ads red": "pager", "ads none": "tickets"}
    for case, receiver in expected.items():
        labels = map("=".join, zip(("owner", "severity"), case.split(), strict=True))
        routed = run(
            "amtool", "config", "routes", "test", f"--config.file={tmp_path}/alertmanager.yml", *labels
        )
        assert routed.strip() == receiver


def test_alerts_that_would_reach_nobody_are_reported():
    somewhere = {"webhook": "http://127.0.0.1/"}
    gaps = routing_gaps(
        settings({"default": {"yellow": somewhere}, "routes": {"fraudteam": {"red": somewhere}}})
    )
    assert gaps == [
        "red alerts of the owner 'fraud-team' reach nobody: set alerting.default.red",
        "alerting.routes has 'fraudteam', which owns no model",
    ]


def test_someones_own_file_is_not_replaced(tmp_path):
    (tmp_path / "alertmanager.yml").write_text("route: {}")
    with pytest.raises(InputError, match="--force"):
        write_files(settings({}), tmp_path)
    assert list(tmp_path.iterdir()) == [tmp_path / "alertmanager.yml"]
    assert write_files(settings({}), tmp_path, force=True) == write_files(settings({}), tmp_path)


def test_two_replicas_send_one_page_with_its_triage_to_every_kind_of_receiver(tmp_path):
    agreed = {"red": {"within": "15m", "action": f"Fall back. {HOSTILE}"}}
    store = replayed(first=HOSTILE, owner=HOSTILE, response=agreed, lineage={"rollback_target": "v1"})
    alerts = {alert.severity: alert for alert in view_of(store).report.alerts}
    with Webhook() as outside, served(store) as one, served(store) as two:
        (tmp_path / "slack").write_text(f"{outside.url}/slack")
        (tmp_path / "key").write_text("routing-key")
        own = {"slack_url_file": str(tmp_path / "slack"), "pagerduty_key_file": str(tmp_path / "key")}
        alerting = {
            "routes": {HOSTILE: {"red": own | {"webhook": f"http://pager:8080{PAGE}"}}},
            "default": {"yellow": {"webhook": f"http://pager:8080{TICKET}"}},
        }
        write_files(settings(alerting, HOSTILE), tmp_path / "written")
        with (tmp_path / "written/alertmanager.yml").open("a") as file:
            file.write(f"global: {{pagerduty_url: '{outside.url}/pagerduty'}}\n")
        with monitoring(tmp_path / "run", one, two, provisioned=tmp_path / "written") as stack:
            (page,) = wait_until(lambda: stack.webhook.alerts(PAGE), 60)
            wait_until(lambda: len(dict(outside.received)) == 2)
            wait_until(lambda: stack.prometheus.query("count(driftgauge_fresh) == 2"))
            states = [(a["labels"]["severity"], a["status"]["state"]) for a in stack.alertmanager.alerts()]

    assert sorted(states) == [("red", "active"), ("yellow", "suppressed")]
    assert (page["labels"]["feature"], page["annotations"]["id"]) == (HOSTILE, alerts["red"].id)
    text = page["annotations"]["description"]
    for part in (alerts["red"].summary, "Onset: 2026-03-01T05:00:00Z", "versions seen: v1, v2", "within 15m"):
        assert part in text
    assert (
        f"Rollback target: v1\nOwner: {HOSTILE}, to respond within 15m\nAgreed action: Fall back. {HOSTILE}"
        in text
    )
    sent = dict(outside.received)
    slack = sent["/slack"]["attachments"][0]
    assert "&lt;!channel&gt;" in slack["text"]
    assert "<!channel>" not in json.dumps(slack)
    assert f"<{page['annotations']['runbook_url']}|Runbook>" in slack["text"]
    assert sent["/pagerduty"]["routing_key"] == "routing-key"
    assert sent["/pagerduty"]["payload"]["custom_details"]["firing"].strip() == text
    assert all(link["href"] for link in sent["/pagerduty"]["links"])


def test_one_cause_is_one_page_and_hides_nothing_else(tmp_path):
    paged = [
        [(DEPENDENCY_DOWN, "a", "store"), (DEPENDENCY_DOWN, "b", "store")],
        [(DEPENDENCY_DOWN, "c", "reference")],
        [(NO_TRAFFIC, "c", "")],
        [(STALE, "d", ""), (STALE, "e", "")],
        [(DRIFT["red"], "f", "")],
        [(NO_TRAFFIC, "g", "")],
    ]
    hidden = [(STALE, "a", ""), (NO_TRAFFIC, "b", ""), (STALE, "c", "")]
    names = "alertname", "model", "dependency"
    alerts = [
        {"labels": dict(zip(names, alert, strict=True)) | {"severity": "red", "owner": "risk"}}
        for alert in chain(*paged, hidden)
    ]
    with Webhook() as pager:
        write_files(settings({"default": {"red": {"webhook": pager.url}}}), tmp_path)
        file = tmp_path / "alertmanager.yml"
        file.write_text(file.read_text().replace("group_wait: 5s", "group_wait: 1s"))
        with Alertmanager(file) as manager:
            body, headers = json.dumps(alerts).encode(), {"Content-Type": "application/json"}
            build_opener(ProxyHandler({})).open(
                Request(f"{manager.url}/api/v2/alerts", body, headers)
            ).close()
            wait_until(lambda: len(pager.alerts()) >= len(alerts) - len(hidden))
            states = [alert["status"]["state"] for alert in manager.alerts()]
    pages = [
        sorted(tuple(alert["labels"].get(name, "") for name in names) for alert in body["alerts"])
        for _, body in pager.received
    ]
    assert (sorted(pages), states.count("suppressed")) == (sorted(paged), len(hidden))


def test_a_wheel_built_from_the_images_context_provisions_and_renders(tmp_path):
    context, installed = tmp_path / "context", tmp_path / "installed"
    for name in re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        (context / name).parent.mkdir(parents=True, exist_ok=True)
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, context / name, symlinks=True)
        else:
            shutil.copy(ROOT / name, context / name)
    (wheel,) = WheelBuilder(str(context)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(installed)
    shutil.rmtree(context)
    build = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    for package in build["targets"]["wheel"]["packages"]:  # An editable install would hide a missing file.
        files = (path.relative_to(ROOT) for path in (ROOT / package).rglob("*") if path.suffix != ".pyc")
        assert [f for f in files if f.name != "__pycache__" and not (installed / f).exists()] == []

    def python(*arguments):  # The working folder comes first on Python's path.
        return subprocess.check_output([sys.executable, *arguments], cwd=installed, text=True)

    python("-m", "driftgauge", "provision", "out", "-c", ROOT / "deploy/driftgauge.yaml")
    for written in ("prometheus/driftgauge.rules.yml", "grafana/dashboards/health.json"):
        assert (installed / "out" / written.partition("/")[2]).read_text() == (ROOT / written).read_text()
    shown = python("-c", "from consumer.outputs import page; print(page.__file__, page.render_runbook())")
    assert shown.startswith(str(installed))
    assert "DriftgaugeDriftRed" in shown
    assert yaml.safe_load((installed / "out/alertmanager.yml").read_text())["route"]["group_by"] == ["model"]
