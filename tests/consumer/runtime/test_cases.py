"""The known cases through Kafka and Redis, as models side by side in one process."""

import json

from consumer.config.reference_file import save_reference
from consumer.times import MINUTE
from sketches import build_reference
from tests import traffic
from tests.cases import FAULTS, six_features_and_a_score
from tests.deployment import produce

CASES = [*FAULTS, six_features_and_a_score()]


def test_every_case_as_a_stream(deploy, kafka, topic):
    deployment = deploy("none")
    models = deployment.settings["models"] = {}
    for number, case in enumerate(CASES):
        name = f"case-{number}"
        save_reference(build_reference(case.reference, bins=case.bins), deployment.folder / name)
        models[name] = {"topic": topic(), "reference": name, "windows": ["1h"]}
        rows = zip(*case.current.values(), strict=True)
        events = [dict(zip(case.current, row, strict=True)) for row in rows]
        if case.events > 10_000:  # A message for each of two million events would take minutes.
            models[name]["fields"] = {"features": "rows[*]"}
            events = [{"rows": events[start : start + 5000]} for start in range(0, len(events), 5000)]
        produce(kafka.address, models[name]["topic"], (json.dumps(event).encode() for event in events))
    deployment.catch_up("case-0")
    reports = json.loads(deployment.last_run.stdout)["models"]
    for number, case in enumerate(CASES):
        report = reports[f"case-{number}"]
        case.check(report["windows"]["1h"])
        if all(
            feature["status"] in ("ok", "insufficient")
            for feature in report["windows"]["1h"]["features"].values()
        ):
            assert report["alerts"] == [], case.name


def test_time_zones_do_not_split_a_bucket(deploy, kafka, topic):
    name = topic()
    spellings = [
        "2025-03-03T02:00:10+02:00",
        "2025-03-03T00:00:20Z",
        "2025-03-03 00:00:30",
        traffic.START // 1000,
    ]
    produce(kafka.address, name, map(traffic.event, spellings))
    deployment = deploy(name, windows=["1m"])
    assert deployment.catch_up()["windows"]["1m"]["events"] == 4
    assert deployment.report().evaluated_until == traffic.START + MINUTE
