"""A model that is replaced sooner than its labels come."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from sklearn.metrics import roc_auc_score

from consumer.times import DAY
from tests.cases import write
from tests.command import result
from tests.traffic import START

ROWS, SLOPES = 1000, (3, 0.7, 2, 1, 4)


def day_of(model, day, name):
    """Each model has another AUC, and every other one scores from 0 to 1,000. Returns the AUC."""
    random = np.random.default_rng([model, day + 1])
    x = random.normal(size=ROWS)
    risk = 1 / (1 + np.exp(-SLOPES[model] * x))
    y = (random.random(ROWS) < risk).astype(int)
    times, ids = START + day * DAY + np.arange(ROWS) * (DAY // ROWS), [f"{name}-{i}" for i in range(ROWS)]
    write(Path(name), {"ts": times, "request": ids, "x": x, "p": risk * 1000 ** (model % 2), "y": y})
    return roc_auc_score(y, risk)


def test_each_label_is_judged_against_its_own_model_and_none_is_missed(tmp_path, monkeypatch, kafka, topic):
    monkeypatch.chdir(tmp_path)
    trained, served = [day_of(0, -1, "m.csv")], []
    result("init", "m.csv", "--timestamp", "ts", "--id", "request", "--score", "p", "--label", "y")
    settings = yaml.safe_load(Path("driftgauge.yaml").read_text())
    settings |= {"kafka": {"bootstrap_servers": kafka.address, "group_id": topic()}, "listen": "127.0.0.1:0"}
    settings["models"]["m"] |= {
        "topic": topic(),
        "fields": {"timestamp": "meta.time", "id": "meta.id", "features": "input", "score": "out.risk"},
        "labels": {"topic": topic(), "horizon": "3d", "fields": {"timestamp": "at"}},
    }
    Path("driftgauge.yaml").write_text(yaml.safe_dump(settings))
    for day in range(len(SLOPES)):
        if day:
            trained.append(day_of(day, day - 1, "m.csv"))
            result("reference", "build", "m.csv")
        served.append(day_of(day, day, f"{day}.csv"))
        result("send", f"{day}.csv")
        if day >= 2:
            result("send", f"{day - 2}.csv", "--labels", "--delay", "2d")
        status = result("run", "--until-caught-up")["models"]["m"]
        assert [alert for alert in status["alerts"] if alert["detector"] == "missing_labels"] == []
    earlier = status["labels"]["earlier"][:3]
    assert [model["overall"]["labelled"] for model in earlier] == [ROWS] * 3
    assert [model["overall"]["auc"] for model in earlier] == pytest.approx(served[:3], abs=0.005)
    assert [model["reference"]["auc"] for model in earlier] == pytest.approx(trained[:3], abs=0.005)
