"""Redis behind real Sentinels, with TLS and two passwords."""

import threading
from contextlib import closing

import pytest

from consumer.errors import InputError, UnavailableError
from consumer.outputs.reports.reporter import Reporter
from consumer.store.connect import open_store
from tests import traffic
from tests.deployment import Deployment, produce
from tests.stack import Redis, RedisSentinels, wait_until

WRONG = "hunter2-secret"


@pytest.fixture(scope="module")
def watched():
    with RedisSentinels() as servers:
        yield servers


def opened(watched, namespace="test", url=None, **changes):
    passwords = {"password": watched.password, "sentinel_password": watched.sentinel_password}
    return closing(open_store(url or watched.url, namespace, **passwords | changes))


def test_each_mistake_is_named_and_no_password_is(watched):
    for mistake, cause in [
        ({"password": WRONG}, "the Sentinels name: the user name or password is wrong"),
        ({"sentinel_password": WRONG}, "the Sentinels' user name or password is wrong"),
        ({"sentinel_password": None}, "store_sentinel_password"),
        ({"url": watched.url + "&sentinel_username=nobody"}, "the Sentinels' user name"),
        ({"url": watched.url.replace(watched.name, "typo")}, "no primary named typo"),
        ({"url": watched.url.partition("?")[0]}, "certificate verify failed"),
        ({"url": watched.url.partition(f"/{watched.name}")[0]}, "/NAME/0"),
        ({"url": watched.primary.url}, "needs a store of redis+sentinel"),
        (
            {
                "url": watched.sentinels[0].url,
                "password": watched.sentinel_password,
                "sentinel_password": None,
            },
            "it is a Sentinel",
        ),
    ]:
        with pytest.raises((UnavailableError, InputError)) as raised, opened(watched, **mistake) as store:
            store.read("fraud", ["key"])
        assert cause in str(raised.value)
        assert not any(text in str(raised.value) for text in (WRONG, "horse"))


def test_a_deposed_primary_that_is_still_up_is_left_once_most_sentinels_say_so(watched):
    def name_as_primary(server, sentinels):
        for sentinel in sentinels:
            sentinel.call("SENTINEL", "MONITOR", "moving", "127.0.0.1", server.port, 9)

    def writes_to(server):
        return store.commit("fraud", {}, {"key": b"12345678"}) and server.call("INFO", "keyspace")

    alike = {"tls": watched.primary.certificates, "password": watched.password}
    with Redis(**alike) as old, Redis(**alike) as new:
        name_as_primary(old, watched.sentinels)
        with opened(watched, url=watched.url.replace(watched.name, "moving")) as store:
            assert writes_to(old) and not writes_to(new)
            for sentinel in watched.sentinels[1:]:
                sentinel.call("SENTINEL", "REMOVE", "moving")
            name_as_primary(new, watched.sentinels[1:])
            wait_until(lambda: writes_to(new), 5)


def test_a_failover_under_traffic_that_loses_writes_keeps_counts_exact(watched, kafka, topic, tmp_path):
    name, messages, sent = topic(partitions=2), traffic.as_messages(traffic.draw(60_000)), []
    stop = threading.Event()

    def send():
        while not stop.wait(0.2):
            portion = messages[len(sent) : len(sent) + 100]
            produce(kafka.address, name, portion, [number % 2 for number in range(len(portion))])
            sent.extend(portion)

    def counted(store):
        try:
            report = Reporter(store, "fraud").report()
        except UnavailableError:
            return 0
        return report.events if report else 0

    (tmp_path / "sentinel-password").write_text(watched.sentinel_password + "\n")
    with Deployment(tmp_path, kafka.address, watched.url, name) as site:
        site.settings["store_sentinel_password_file"] = "sentinel-password"
        site.environment["DRIFTGAUGE_STORE_PASSWORD"] = watched.password
        replica, sender = site.start(), threading.Thread(target=send)
        with opened(watched, site.kafka["group_id"]) as store:
            sender.start()
            try:
                wait_until(lambda: counted(store) and watched.can_fail_over(), 60)
                # From here on the replica gets nothing, so what is counted next dies with the primary.
                watched.replica.call("CONFIG", "SET", "masterauth", "cut off")
                watched.primary.call("CLIENT", "KILL", "TYPE", "replica")
                replicated = counted(store)
                lost = wait_until(lambda: (now := counted(store)) > replicated and now)
                watched.primary.kill()
                wait_until(lambda: counted(store) > lost, 60)
            finally:
                stop.set()
                sender.join()
            wait_until(lambda: counted(store) >= len(sent))
            replica.wait_ready()
            shown = replica.get("/")[1] + replica.get("/metrics")[1]
            replica.stop()
            assert counted(store) == len(sent)
    assert watched.replica.call("INFO", "replication")["role"] == "master"
    assert "horse" not in shown + replica.log()
