"""Grafana cannot run here. These tests do with the dashboards what Grafana would ask of Prometheus."""

import json
import re
import subprocess
import sys
import time
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from urllib.parse import urlencode

import pytest

from driftgauge.provision.links import DIAGNOSIS, FORENSICS
from tests.monitoring import CHECKED_IN, PAGE, monitoring
from tests.stack import Process, free_port, wait_until

FILES = sorted((Path(__file__).parents[2] / "grafana/dashboards").glob("*.json"))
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
        assert (defaults["unit"] == "percentunit") == ("_ratio" in panel["targets"][0]["expr"])
        assert panel["gridPos"]["x"] + panel["gridPos"]["w"] <= 24
    for a, b in combinations([panel["gridPos"] for panel in board["panels"]], 2):
        assert any(a[at] + a[size] <= b[at] or b[at] + b[size] <= a[at] for at, size in ("xw", "yh"))


@pytest.mark.parametrize("board", BOARDS.values(), ids=BOARDS)
def test_any_grafana_can_import_them_and_their_links_lead_somewhere(board):
    text = json.dumps(board)
    assert set(re.findall(r'"type": "prometheus", "uid": "(.*?)"', text)) == {"${datasource}"}
    assert variables(board)["datasource"]["type"] == "datasource"
    assert {name for name in re.findall(r"\$\{?(\w+)", text) if name[0] != "_"} == set(variables(board))
    assert all(set(board["links"][0]["tags"]) <= set(other["tags"]) for other in BOARDS.values())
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
        (series,) = prometheus.query(panel["targets"][0]["expr"].replace("$model", ".+"))
        shown.append(panel["fieldConfig"]["defaults"]["mappings"][0]["options"][series["value"][1]]["color"])
    return shown


def without_data(prometheus, board, chosen):
    """Fills the variables in order, as Grafana does, then runs each query. Gives those that found nothing."""
    values = {"__range": "5m", "__rate_interval": "15s"}

    def filled(text):
        return re.sub(r"\$(\w+)", lambda name: values[name[1]], text)

    def ask(path, **parameters):
        return json.loads(prometheus.get(f"/api/v1/{path}?{urlencode(parameters)}"))["data"]

    for name, variable in list(variables(board).items())[1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        options = ask(f"label/{label}/values", **{"match[]": filled(series)})
        first = variable.get("allValue") or variable.get("current", {}).get("value") or chosen.get(name)
        if not options or first not in (None, variable.get("allValue"), *options):
            return {f"{board['uid']}: ${name}"}
        values[name] = first or options[0]

    queries = {(mark["name"], ""): mark for mark in board["annotations"].get("list", [])}
    queries |= {(p["title"], target["refId"]): target for p in panels(board) for target in p["targets"]}
    empty, now = set(), time.time()
    for (title, reference), target in queries.items():
        span = {"start": now - 60, "end": now, "step": 1}
        found = ask("query" if target.get("instant") else "query_range", query=filled(target["expr"]), **span)
        named = " ".join(target.get(key, "") for key in ("legendFormat", "titleFormat", "textFormat"))
        labels = set(re.findall(r"{{(\w+)}}", named))
        if not (found["result"] and all(labels <= set(series["metric"]) for series in found["result"])):
            empty.add(f"{board['uid']}: {title} {reference}")
    return empty


def test_the_demo_notifies_once_every_query_finds_data_and_no_data_is_never_green(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    command = [sys.executable, "-m", "driftgauge", "demo", "--listen", address, "--speed", "7200"]
    with monitoring(tmp_path, address) as stack, Process(command, stdout=subprocess.DEVNULL) as demo:
        prometheus = stack.prometheus

        def empty():
            time.sleep(1)
            return set().union(*(without_data(prometheus, b, {"feature": "amount"}) for b in BOARDS.values()))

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
