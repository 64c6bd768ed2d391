"""A model's quarter, by the commands that users type, through real Kafka and Redis."""

from contextlib import chdir
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import yaml
from sklearn.metrics import roc_auc_score

from consumer.times import DAY, HOUR, iso, parse_instant
from tests.command import result, run

START, PER_DAY, LABEL_DELAY = parse_instant("2026-01-05"), 2400, 3
# Days since the start, a Monday.
DEFECT, RETRAINING, CANARY, ROLLBACK, SALE, NEW_NORMAL, PROMOTION = 17, 28, 42, 47, 53, 62, 70
BLIP, CONCEPT, END = 81, 84, 91
# Each version's weights for `risk` and `tenure`, and the top of its scores. Only v3 is given `device`.
VERSIONS = {"v1": (1.5, 0.4, 1), "v2": (1.5, 0.6, 1), "v3": (1.4, 0.7, 1000)}


def customers(day, seed, version, *, defect=False, sale=False, settled=False, blip=False, concept=False):
    """One day's predictions, with their outcomes. `amount` swings with the time of day."""
    random = np.random.default_rng(seed)
    ts = START + day * DAY + np.arange(PER_DAY) * (DAY // PER_DAY)
    risk, tenure, amount, device = random.normal(size=(4, PER_DAY))
    risk, tenure = risk - 0.3 * settled, tenure + 0.8 * settled - 0.5 * blip
    amount = np.exp(3 + 0.5 * (amount + 0.3 * np.sin(2 * np.pi * ts / DAY) + sale))
    office_hours = (ts % DAY >= 9 * HOUR) & (ts % DAY < 17 * HOUR)
    version = np.broadcast_to(version, PER_DAY)
    for_risk, for_tenure, top = np.array([VERSIONS[name] for name in version]).T
    truth = (0.3 if concept else 1.5) * risk + 0.6 * tenure - 1
    return pa.table(
        {
            "ts": ts,
            "request": np.char.add("r", ts.astype(str)),
            "release": version,
            "risk": risk,
            "tenure": tenure,
            "amount": np.where(office_hours & defect, 100 * amount, amount),
            "country": random.choice(["DE", "FR", "US"], PER_DAY, p=[0.5, 0.3, 0.2]),
            "device": pa.array(device, mask=version != "v3"),
            "p": top / (1 + np.exp(1 - for_risk * risk - for_tenure * tenure)),
            "churned": (random.logistic(size=PER_DAY) < truth).astype(int),
        }
    )


def training_file(version):
    rows = pa.concat_tables(customers(0, [int(version[1]), part], version) for part in range(1, 9))
    unknown = ["ts", "request", "release"] + ([] if version == "v3" else ["device"])
    pq.write_table(rows.drop_columns(unknown), f"{version}.parquet")
    return f"{version}.parquet"


def day_of_the_quarter(day):
    canary = np.interp(day, [CANARY - 1, CANARY, ROLLBACK - 1, ROLLBACK], [0, 0.1, 0.6, 0])
    main = "v1" if day < RETRAINING else "v2"
    return customers(
        day,
        day,
        np.where(np.random.default_rng([9, day]).random(PER_DAY) < canary, "v3", main),
        defect=day == DEFECT,
        sale=SALE <= day < SALE + 3,
        settled=day >= NEW_NORMAL,
        blip=day == BLIP,
        concept=day >= CONCEPT,
    )


EARLIER = CONCEPT - DEFECT


def day_of_the_twin(day):
    """The quarter's last faults, with the same random draws, strike a model that has been through nothing."""
    late = day + EARLIER
    return customers(day, late, "v1", blip=late == BLIP, concept=late >= CONCEPT)


def moment(day):
    return iso(START + day * DAY)


class Life:
    """A model in the current folder, from `init` on."""

    def __init__(self, days, kafka, redis, topic):
        self.days, self.today = days, 0
        options = "--model churn --score p --label churned --bucket 1h --window 6h --window 24h"
        result("init", training_file("v1"), *options.split(), "--topic", topic())
        settings = yaml.safe_load(Path("driftgauge.yaml").read_text())
        settings |= {
            "kafka": {"bootstrap_servers": kafka.address, "group_id": topic()},
            "store": redis.url,
            "listen": "127.0.0.1:0",
        }
        settings["models"]["churn"] |= {
            "fields": {
                "timestamp": "meta.ts",
                "id": "meta.request",
                "version": "meta.release",
                "features": "input",
                "score": "output.score",
            },
            "labels": {"topic": topic(), "horizon": "7d", "fields": {"timestamp": "at"}},
        }
        Path("driftgauge.yaml").write_text(yaml.safe_dump(settings))

    def live_until(self, day):
        """Sends the days' events and the labels that fall due in them, and returns the status."""
        self._send(range(self.today, day))
        due = range(max(0, self.today - LABEL_DELAY), day - LABEL_DELAY)
        self._send(due, "--labels", "--delay", f"{LABEL_DELAY}d")
        self.today = day
        return result("run", "--until-caught-up")["models"]["churn"]

    def _send(self, days, *options):
        pq.write_table(pa.concat_tables(map(self.days, days)), "served.parquet")
        result("send", "served.parquet", *options)


def incidents():
    """Each incident as it last stood in the monitoring log."""
    turns = [entry for entry in result("log")["entries"] if entry["kind"] in ("opened", "escalated", "ended")]
    return list({entry["incident"]["id"]: entry["incident"] for entry in turns}.values())


def outline(incident):
    """The day on which it began, whom it told, its cause and feature, and whether it has ended."""
    day = round((parse_instant(incident["onset"]) - START) / DAY - 0.25)  # An onset may be some hours early.
    told = incident["expected"] or incident["severity"]
    return day, told, incident["cause"], incident["feature"], bool(incident["resolved_at"])


def hours_to_page(incident, day):
    return (parse_instant(incident["fired_at"]) - START - day * DAY) / HOUR


def served_auc(version):
    rows = pa.concat_tables(map(day_of_the_quarter, range(ROLLBACK)))
    own = rows.filter(pc.field("release") == version)
    return len(own), pytest.approx(roc_auc_score(own["churned"], own["p"]), abs=0.005)


def test_a_quarter_raises_one_incident_for_each_cause_and_ends_as_alert_as_it_began(
    tmp_path_factory, kafka, redis_server, topic
):
    with chdir(tmp_path_factory.mktemp("quarter")):
        life = Life(day_of_the_quarter, kafka, redis_server, topic)
        assert life.live_until(RETRAINING)["calibrated"]
        result("ack", "--all-open", "--verdict", "defect")
        assert "its swings carries over" in run("reference", "build", training_file("v2")).out
        life.live_until(CANARY)
        result("reference", "build", training_file("v3"), "--for-version", "v3")
        life.live_until(ROLLBACK + 1)
        result("reference", "remove", "v3")
        result("expect", "--since", moment(SALE), "--until", moment(SALE + 3), "--note", "Spring sale")
        life.live_until(PROMOTION)
        result("ack", "--all-open", "--verdict", "population")
        result("reference", "promote", "--last", "7d")
        status, found = life.live_until(END), incidents()
    with chdir(tmp_path_factory.mktemp("twin")):
        Life(day_of_the_twin, kafka, redis_server, topic).live_until(DEFECT + LABEL_DELAY + 1)
        in_twin = incidents()

    assert list(map(outline, found)) == [
        (DEFECT, "red", "defect", "amount", True),
        (SALE, "Spring sale", "population", "amount", True),
        (NEW_NORMAL, "red", "population", "tenure", True),
        (BLIP, "red", "population", "tenure", True),
        (CONCEPT, "red", "degradation", "(model)", False),
    ]

    assert (status["events"], status["rejected"], status["late"]) == (END * PER_DAY, 0, 0)
    fates = {fate: count for fate, count in status["labels"]["totals"].items() if count}
    assert fates == {"joined": (END - LABEL_DELAY) * PER_DAY}
    # The last labels of both came after they had been replaced.
    [v1] = status["labels"]["earlier"]
    assert (v1["overall"]["labelled"], v1["overall"]["auc"]) == served_auc("v1")
    v3 = status["by_version"]["v3"]["labels"]
    assert v3["totals"]["joined"] == served_auc("v3")[0]

    assert [outline(incident)[1:] for incident in in_twin] == [outline(last)[1:] for last in found[-2:]]
    for last, first, day, wait in zip(found[-2:], in_twin, (BLIP, CONCEPT), (0, LABEL_DELAY), strict=True):
        late, early = hours_to_page(last, day + wait), hours_to_page(first, day + wait - EARLIER)
        assert 0 < late <= min(early + 1, 12)  # Within one bucket: the references differ by chance.
