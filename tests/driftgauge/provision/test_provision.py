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
from consumer.outputs.page import runbook as served_runbook
from driftgauge.provision.files import write_files
from driftgauge.provision.routes import routing_gaps
from driftgauge.provision.rules import DEPENDENCY_DOWN, NO_TRAFFIC, STALE
from grafana.generate import ROOT, generated
from tests.consumer.outputs.scenario import HOSTILE, MODEL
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
    tested, runbook = "".join(path.read_text() for path in tests), served_runbook.whole()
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


def test_one_outage_is_one_page_and_hides_nothing_else(tmp_path):
    paged = [
        [(DEPENDENCY_DOWN, "a", "store"), (DEPENDENCY_DOWN, "b", "store")],
        [(DEPENDENCY_DOWN, "c", "reference")],
        [(NO_TRAFFIC, "c", "")],
        [(STALE, "d", ""), (STALE, "e", "")],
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
    shown = python("-c", "import consumer.outputs.page.site as s; print(s.__file__, s.Site.runbook())")
    assert shown.startswith(str(installed))
    assert "DriftgaugeDriftRed" in shown
    assert yaml.safe_load((installed / "out/alertmanager.yml").read_text())["route"]["group_by"] == ["model"]
