"""A model's trouble is its own, and a model that is not watched never looks healthy."""

import json
import shutil
import signal

import confluent_kafka
import numpy as np

from consumer.counting.watermark import GRACE
from consumer.outputs.view import ModelView
from consumer.times import DAY, HOUR, MINUTE, SECOND, wall_clock
from tests import command, traffic
from tests.consumer.runtime.watching import assert_not_watched, by_model, down, minutes, send
from tests.deployment import produce
from tests.faults.script import Script
from tests.stack import KafkaCluster, RedisCluster, wait_until
from tests.traffic import START

HINT = "a copy with another store needs another kafka.group_id"


def status(site):
    return command.run("status", "-c", site.folder / "driftgauge.yaml")


def test_a_shard_that_is_down_stops_only_its_models(deploy, kafka, topic):
    name = topic(2)
    send(kafka, name, minutes(0, 20))
    with RedisCluster(options={"cluster-require-full-coverage": "no"}) as cluster:
        site = deploy(name, store=cluster.url)
        site.kafka["group_id"] = "shards"
        nodes = {model: cluster.node_of(f"{{shards:{model}}}") for model in "abcdefgh"}
        lost = next(model for model in nodes if nodes[model] is cluster.nodes[2])
        well = next(model for model in nodes if nodes[model] is cluster.nodes[1])
        site.settings["models"] = {lost: site.model, well: site.model}
        replica = site.start()
        wait_until(lambda: by_model(replica, "events_total") == {lost: 2000, well: 2000}, 60)

        nodes[lost].kill()
        send(kafka, name, minutes(20, 30, amount=100))
        wait_until(lambda: by_model(replica, "alert", severity="red") == {well: 1})
        assert (down(replica), by_model(replica, "fresh")) == ({lost: "store"}, {lost: 0, well: 1})
        assert_not_watched(replica, lost, f"the shard of {lost}")

        nodes[lost].start()
        wait_until(lambda: by_model(replica, "alert", severity="red") == {lost: 1, well: 1})
        assert by_model(replica.wait_ready(), "events_total") == {lost: 5000, well: 5000}


def test_a_topic_without_an_acl_or_a_leader_stops_only_its_model(deploy):
    with KafkaCluster(acls=True) as cluster:
        topics = {"well": (1, 2), "denied": (1, 2), "leaderless": (1, 3)}
        for name, brokers in topics.items():
            cluster.grant(cluster.create_topic_on(*brokers, name=name))
            send(cluster, name, minutes(0, 10))
        sites = [deploy("well", client=client) for client in ("kafka-python", "confluent")]
        for site in sites:
            site.kafka |= cluster.user_settings
            site.settings["models"] = {name: site.model | {"topic": name} for name in topics}
            cluster.grant_group(site.kafka["group_id"])
        replicas = [site.start() for site in sites]

        def wait_for_events(**expected):
            wait_until(lambda: all(by_model(own, "events_total") == expected for own in replicas), 90)

        wait_for_events(well=1000, denied=1000, leaderless=1000)
        cluster.revoke("denied")
        cluster.brokers[3].stop()
        wait_until(lambda: all(down(own) == {"denied": "kafka", "leaderless": "kafka"} for own in replicas))
        for name in ("denied", "well"):
            send(cluster, name, minutes(10, 10))
        wait_for_events(well=2000, denied=1000, leaderless=1000)
        for replica in replicas:
            assert_not_watched(replica, "denied", "topic denied")
            assert_not_watched(replica, "leaderless", "partition 1 has no leader")
            assert by_model(replica, "light", aspect="freshness")["well"] == 0

        cluster.grant("denied")
        cluster.brokers[3].start()
        send(cluster, "leaderless", minutes(10, 10))
        wait_for_events(well=2000, denied=2000, leaderless=2000)
        for replica in replicas:
            assert set(by_model(replica.wait_ready(), "late_total").values()) == {0}


def test_a_model_waits_for_its_reference_file_while_the_others_run(deploy, kafka, topic):
    site = deploy(topic(2))
    send(kafka, site.model["topic"], minutes(0, 20))
    site.settings["models"]["churn"] = site.model | {"reference": "churn.json"}
    done, shown = site.call("run", "--until-caught-up", "--json"), status(site)
    assert {name: own["events"] for name, own in json.loads(done.stdout)["models"].items()} == {"fraud": 2000}
    assert "2,000" in shown.out
    for code, errors in [(done.returncode, done.stderr), (shown.status, shown.err)]:
        assert (code, "churn.json cannot be read" in errors.splitlines()[-1]) == (2, True)

    replica = site.start()
    wait_until(lambda: down(replica) == {"churn": "reference"}, 60)
    assert by_model(replica, "fresh") == {"fraud": 1, "churn": 0}
    assert_not_watched(replica, "churn", "churn.json cannot be read")
    shutil.copy(site.folder / site.model["reference"], site.folder / "churn.json")
    wait_until(lambda: by_model(replica, "events_total") == {"fraud": 2000, "churn": 2000})
    replica.wait_ready()


def test_members_of_the_group_that_do_not_count_a_model_take_nothing_from_it(deploy, kafka, topic, tmp_path):
    name = topic(4)
    site, laptop = deploy(name), deploy(name, store=str(tmp_path / "laptop.db"))
    laptop.kafka["group_id"] = site.kafka["group_id"]
    old = site.start().wait_ready()
    site.settings["models"]["added"] = site.model
    new, stranger = site.start(), laptop.start()

    def assert_all_is_counted(first):
        send(kafka, name, minutes(first, 10), 4)
        for model in site.settings["models"]:
            closed = START + (first + 7) * MINUTE
            report = site.wait_for(lambda r, closed=closed: (r.evaluated_until or 0) >= closed, model=model)
            assert (report.events, report.late) == (100 * (first + 10), 0)

    new.wait_ready()
    stranger.wait_ready()
    assert_all_is_counted(0)
    wait_until(lambda: all(HINT in replica.log() for replica in (new, stranger)))
    for own in (site, laptop):
        assert HINT in " ".join(status(own).out.split())

    old.send_signal(signal.SIGSTOP)
    assert_all_is_counted(10)
    assert new.get("/readyz")[0] == 200


def test_an_open_transaction_shows_and_its_events_are_not_late(deploy, kafka, topic):
    site = deploy(name := topic(2))
    send(kafka, name, minutes(0, 10))
    site.start()
    writer = confluent_kafka.Producer({"bootstrap.servers": kafka.address, "transactional.id": name})
    writer.init_transactions()
    writer.begin_transaction()
    for message in traffic.as_messages(minutes(10, 48)):
        writer.produce(name, message, partition=0)
    writer.flush()
    other = traffic.as_messages(minutes(10, 48))
    produce(kafka.address, name, other, np.ones(len(other)))
    report = site.wait_for(lambda report: report.events == 5800 and report.held_since)
    report = site.wait_for(lambda later: later.heartbeat > report.heartbeat + GRACE + SECOND)
    assert report.lag == 4800
    assert report.evaluated_until <= START + 10 * MINUTE
    for wait, level in [(2 * MINUTE, "yellow"), (2 * HOUR, "red")]:
        now = wall_clock() + wait
        light = ModelView(report.model_copy(update={"heartbeat": now}), now=now).lights()["freshness"]
        assert (light.status, "An open transaction" in light.reason) == (level, True)

    writer.commit_transaction()
    report = site.wait_for(lambda report: report.evaluated_until >= START + 55 * MINUTE and not report.lag)
    assert (report.events, report.late, report.held_since) == (10_600, 0, None)


def test_a_dead_label_topic_raises_an_alert_and_fills_no_store(deploy, kafka, topic):
    events, labels, script = topic(), topic(), Script(seed=1, events=1, portions=1)
    settings = script.model_settings(labels) | {"bucket": "1h", "windows": ["6h"], "history": "2d"}
    settings["labels"]["horizon"], settings["performance"] = "2d", {"windows": ["2d"]}
    site = deploy(events, reference=script.reference(), **settings)
    data = traffic.draw(20 * 1440, per_minute=1) | {"id": np.arange(20 * 1440)}
    outcomes = {"id": data["id"], "ts": data["ts"] + HOUR}
    outcomes["label"] = np.random.default_rng(0).random(20 * 1440) < data["score"]
    send(kafka, labels, traffic.part(outcomes, slice(2 * 1440)), 1)
    replica, sizes = site.start(), []
    for first, last in [(0, 8), (8, 14), (14, 20)]:
        send(kafka, events, traffic.part(data, slice(first * 1440, last * 1440)), 1)
        closed = START + last * DAY - 2 * HOUR
        site.wait_for(lambda report, closed=closed: (report.evaluated_until or 0) >= closed)
        wait_until(lambda: by_model(replica, "alert", detector="missing_labels"))
        with site.store() as store:
            daily = set(store.keys("fraud", "daily/"))  # They grow by the day, until they are 400 days old.
            records = store.read("fraud", [key for key in store.keys("fraud", "") if key not in daily])
            assert len(daily) <= 3 * last + 5
            assert sum(map(len, store.read("fraud", [*daily]))) < 5000 * last
        sizes.append((len(records), sum(len(record or b"") for record in records)))
    assert by_model(replica, "light", aspect="performance") == {"fraud": 2}
    assert np.all(np.array(sizes[-1]) <= 1.1 * np.array(sizes[0])), sizes
