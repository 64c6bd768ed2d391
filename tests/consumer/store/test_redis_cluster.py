import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count

import pytest
from redis.crc import key_slot

from consumer.errors import UnavailableError
from consumer.store import redis_store
from consumer.store.connect import open_store
from tests.consumer.store.helpers import CLUSTER_ACL, LEAST_ACL, RECORD, read, use_every_command, write
from tests.stack import Redis, RedisCluster, free_port, wait_until

OPTIONS = {
    "cluster-require-full-coverage": "no",
    "cluster-node-timeout": 1000,
    "user monitor": " ".join(["on", ">secret", *LEAST_ACL, *CLUSTER_ACL]),
    "user confined": " ".join(["on", ">secret", *LEAST_ACL]),
}


@pytest.fixture(scope="module")
def shared_cluster():
    with RedisCluster(options=OPTIONS) as started:
        yield started


@pytest.fixture
def cluster(shared_cluster):
    wait_until(shared_cluster.is_ready)
    return shared_cluster


@pytest.fixture(autouse=True)
def short_timeout(monkeypatch):
    monkeypatch.setattr(redis_store, "_TIMEOUT_SECONDS", 2)


def store_of(cluster, user="monitor", query=""):
    """Every test runs with no more than the ACL in the docs."""
    return closing(open_store(cluster.url.replace("//", f"//{user}@") + query, "group", password="secret"))


def key_of(model):
    return f"driftgauge:{{group:{model}}}"


def model_on(cluster, node):
    return next(name for _ in count() if cluster.node_of(key_of(name := uuid.uuid4().hex)) is node)


def wait_until_readable(store, model):
    def is_readable():
        with suppress(UnavailableError):
            return read(store, model) == RECORD

    wait_until(is_readable)


@pytest.mark.parametrize("query", ["", "?protocol=2", "?protocol=3"])
def test_models_spread_over_the_shards(cluster, query):
    with store_of(cluster, query=query) as store:
        for node in cluster.nodes:
            assert use_every_command(store, model := model_on(cluster, node))
            assert node.call("EXISTS", key_of(model))


def test_a_user_without_the_cluster_commands_is_told_so(cluster):
    with store_of(cluster, "confined") as store, pytest.raises(UnavailableError, match=r"\+cluster\|slots"):
        read(store, model_on(cluster, cluster.nodes[0]))


@pytest.mark.parametrize("shard", [0, 1], ids=["in the URL", "another"])
@pytest.mark.parametrize(("fault", "remedy"), [("kill", "start"), ("freeze", "resume")])
def test_a_shard_that_is_away_stops_only_its_own_models(cluster, shard, fault, remedy):
    node = cluster.nodes[shard]
    unlucky, healthy = model_on(cluster, node), cluster.nodes[2]

    def slowest_use(seconds):
        slowest, deadline, model = 0, time.monotonic() + seconds, model_on(cluster, healthy)
        while (started := time.monotonic()) < deadline:
            assert use_every_command(store, model)
            slowest = max(slowest, time.monotonic() - started)
            time.sleep(0.01)
        return slowest

    with store_of(cluster) as store, ThreadPoolExecutor() as threads:
        write(store, unlucky)
        getattr(node, fault)()
        try:
            others = [threads.submit(slowest_use, 3) for _ in range(2)]  # Until the Cluster has given it up.
            for attempt in range(3):
                started = time.monotonic()
                with pytest.raises(UnavailableError, match=f"{node.address}, the shard of {unlucky}"):
                    read(store, unlucky)
                assert attempt == 0 or time.monotonic() - started < 1
                assert slowest_use(0.1) < 1
            if shard == 0:  # A cold start, with the first node of the URL away.
                url = f"redis://monitor@{node.address},{healthy.address}/0"
                with closing(open_store(url, "group", password="secret")) as newcomer:
                    assert use_every_command(newcomer, model_on(cluster, healthy))
            assert max(other.result() for other in others) < 1
        finally:
            getattr(node, remedy)()
        wait_until_readable(store, unlucky)


def test_a_model_is_followed_while_its_slot_moves(cluster):
    source, target = cluster.nodes[:2]
    model = model_on(cluster, source)
    slot = key_slot(key_of(model).encode())

    def move(old, new):
        old_id, new_id = old.call("CLUSTER", "MYID"), new.call("CLUSTER", "MYID")
        new.call("CLUSTER", "SETSLOT", slot, "IMPORTING", old_id)
        old.call("CLUSTER", "SETSLOT", slot, "MIGRATING", new_id)
        keys = old.call("CLUSTER", "GETKEYSINSLOT", slot, 100)
        old.call("MIGRATE", "127.0.0.1", new.port, "", 0, 5000, "KEYS", *keys)
        assert use_every_command(store, model)
        for node in (new, old):
            node.call("CLUSTER", "SETSLOT", slot, "NODE", new_id)
        assert use_every_command(store, model)

    with store_of(cluster) as store:
        assert use_every_command(store, model)
        move(source, target)
        move(target, source)


def test_a_failover_of_the_node_in_the_url_where_hello_and_info_are_disabled():
    options = OPTIONS | {"rename-command HELLO": '""', "rename-command INFO": '""'}
    own = {"cluster-enabled": "yes", "cluster-port": free_port()}
    with RedisCluster(options=options) as cluster, Redis(options=OPTIONS | own) as replica:
        primary = cluster.nodes[0]
        primary_id, model = primary.call("CLUSTER", "MYID"), model_on(cluster, primary)
        with store_of(cluster, "confined") as store, pytest.raises(UnavailableError, match="CLUSTER SLOTS"):
            read(store, model_on(cluster, cluster.nodes[1]))
        with store_of(cluster) as store:
            write(store, model)
            replica.call("CLUSTER", "MEET", "127.0.0.1", primary.port, primary.options["cluster-port"])
            wait_until(lambda: primary_id in replica.call("CLUSTER", "NODES"))
            replica.call("CLUSTER", "REPLICATE", primary_id)
            replica.wait_for_sync()
            wait_until(lambda: all(b"slave" in node.call("CLUSTER", "NODES") for node in cluster.nodes))
            primary.kill()
            wait_until_readable(store, model)


def test_a_cluster_that_demands_every_shard_names_the_setting(cluster):
    healthy, killed = cluster.nodes[0], cluster.nodes[1]
    healthy.call("CONFIG", "SET", "cluster-require-full-coverage", "yes")
    killed.kill()
    try:
        wait_until(lambda: healthy.call("CLUSTER INFO")["cluster_state"] == "fail")
        with store_of(cluster) as store, pytest.raises(UnavailableError, match="require-full-coverage"):
            read(store, model_on(cluster, healthy))
    finally:
        healthy.call("CONFIG", "SET", "cluster-require-full-coverage", "no")
        killed.start()
