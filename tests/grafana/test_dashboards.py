"""Grafana cannot run here. These tests check the dashboards, and ask Prometheus what Grafana would."""

import json
import re
import subprocess
import sys
import time
from contextlib import suppress
from itertools import combinations

import pytest

from driftgauge.provision.links import DIAGNOSIS, FORENSICS
from tests.grafana.viewer import FILES, viewer
from tests.monitoring import CHECKED_IN, PAGE, monitoring
from tests.stack import Process, free_port, wait_until

BOARDS = {board["uid"]: board for board in (json.loads(file.read_text()) for file in FILES)}
UNITS = {"none", "short", "percentunit", "s", "cps"}


def panels(board):
    return [panel for panel in board["panels"] if panel["type"] != "row"]


def variables(board):
    return {variable["name"]: variable for variable in board["templating"]["list"]}


@pytest.mark.parametrize("board", BOARDS.values(), ids=BOARDS)
def test_panels_are_titled_and_have_units_and_do_not_overlap(board):
    assert len({panel["id"] for panel in board["panels"]}) == len(board["panels"])
    assert len({panel["title"] for panel in panels(board)}) == len(panels(board))
    for panel in panels(board):
        defaults = panel["fieldConfig"]["defaults"]
        assert panel["title"] and panel["description"] and defaults["noValue"]
        assert defaults["unit"] in UNITS
        assert (defaults["unit"] == "percentunit") == any(
            "_ratio" in target["expr"] for target in panel["targets"]
        )
        assert panel["gridPos"]["x"] + panel["gridPos"]["w"] <= 24
    for a, b in combinations([panel["gridPos"] for panel in board["panels"]], 2):
        assert any(a[at] + a[size] <= b[at] or b[at] + b[size] <= a[at] for at, size in ("xw", "yh"))


@pytest.mark.parametrize("board", BOARDS.values(), ids=BOARDS)
def test_any_grafana_can_import_them_and_their_links_lead_somewhere(board):
    text = json.dumps(board)
    assert set(re.findall(r'"type": "prometheus", "uid": "(.*?)"', text)) == {"${datasource}"}
    assert variables(board)["datasource"]["type"] == "datasource"
    assert {name for name in re.findall(r"\$\{?(\w+)", text) if name[0].isalpha()} == set(variables(board))
    assert "inControlsMenu" not in text
    for uid, query in re.findall(r'"/d/([\w-]+)\?(.*?)"', text):
        assert set(re.findall(r"var-(\w+)=", query)) <= set(variables(BOARDS[uid]))


def test_the_rules_link_to_panels_that_exist():
    rules = (CHECKED_IN / "driftgauge.rules.yml").read_text()
    links = re.findall(r"/d/([\w-]+)\?.*viewPanel=(.*)", rules)
    assert {uid for uid, _ in links} == {DIAGNOSIS, FORENSICS}
    for uid, choice in links:
        assert set(map(int, re.findall(r"\d{3}", choice))) <= {panel["id"] for panel in panels(BOARDS[uid])}


def lights():
    return [panel for board in BOARDS.values() for panel in panels(board) if panel["type"] == "stat"]


def colours(prometheus):
    shown = []
    for panel in lights():
        (series,) = prometheus.query(panel["targets"][0]["expr"].replace("${model:regex}", ".+"))
        shown.append(panel["fieldConfig"]["defaults"]["mappings"][0]["options"][series["value"][1]]["color"])
    return shown


def without_data(visit, board):
    """The queries that find nothing, or series that lack a label which their legend names."""
    shown, empty = visit(f"/d/{board['uid']}?var-feature=amount")["panels"], set()
    queries = {(mark["name"], ""): mark for mark in board["annotations"].get("list", [])}
    queries |= {(p["title"], target["refId"]): target for p in panels(board) for target in p["targets"]}
    for (title, reference), target in queries.items():
        found = shown[title]["series"][reference]
        named = " ".join(target.get(key, "") for key in ("legendFormat", "titleFormat", "textFormat"))
        labels = set(re.findall(r"{{(\w+)}}", named))
        is_in_demo = not re.search(
            "driftgauge_(contract_|version_|cost|incident_cost)", target["expr"]
        )  # test_links has those.
        if is_in_demo and not (found and all(labels <= set(series) for series in found)):
            empty.add(f"{board['uid']}: {title} {reference}")
    return empty


def test_the_demo_notifies_once_every_query_finds_data_and_no_data_is_never_green(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    command = [sys.executable, "-m", "driftgauge", "demo", "--listen", address, "--speed", "7200"]
    with (
        monitoring(tmp_path, address) as stack,
        viewer(stack.prometheus) as visit,
        Process(command, stdout=subprocess.DEVNULL) as demo,
    ):
        prometheus = stack.prometheus

        def empty():
            time.sleep(1)
            return set().union(*(without_data(visit, b) for b in BOARDS.values()))

        try:
            wait_until(lambda: stack.webhook.alerts(PAGE), 120, "the demo's page")
            with suppress(TimeoutError):
                wait_until(lambda: not empty(), 60)
            assert empty() == set()
            assert colours(prometheus)[::3] == ["red", "green"]
            wait_until(lambda: prometheus.query('driftgauge_alert{detector="performance"}'), 60, "the harm")
        finally:
            demo.terminate()
        wait_until(lambda: prometheus.query("up == 0"))
        assert colours(prometheus) == ["gray", "gray", "gray", "red"]
        (held,) = prometheus.query("driftgauge:incident")
    assert held["metric"]["summary"].startswith("amount in country=DE")
    assert stack.notifications() == [(PAGE, "firing", held["metric"]["incident"])]
