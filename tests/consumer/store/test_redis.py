import os
import traceback
from contextlib import closing, suppress

import pytest

from consumer.errors import InputError, UnavailableError
from consumer.store import redis_store
from consumer.store.connect import open_store
from consumer.store.interface import ABSENT
from tests.stack import Redis, RedisCluster, free_port, wait_until

RECORD = b"12345678payload"
SECRET = "hunter2-secret"


@pytest.fixture
def server():
    with Redis(aof=True) as started:
        yield started


@pytest.fixture
def store(server):
    with closing(open_store(server.url, "driftgauge")) as opened:
        yield opened


def write(store, model="fraud"):
    return store.commit(model, {"offsets": ABSENT}, {"offsets": RECORD})


def read(store, model="fraud"):
    return store.read(model, ["offsets"])[0]


def assert_one_line_without_secret(error):
    assert "\n" not in str(error)
    assert SECRET not in "".join(traceback.format_exception(error, limit=0))


def test_a_model_is_one_hash_that_never_expires(server, store):
    """This is format 1, which later versions must go on reading."""
    write(store)
    (key,) = server.call("KEYS", "*")
    assert key == b"driftgauge:{driftgauge:fraud}"
    assert server.call("HGETALL", key) == {b"\xffformat": b"1", b"offsets": RECORD}
    assert server.call("TTL", key) == -1


def test_a_newer_format_is_neither_read_nor_written(server, store):
    server.call("HSET", "driftgauge:{driftgauge:fraud}", b"\xffformat", 2)
    for use in (read, write):
        with pytest.raises(InputError, match="format 2"):
            use(store)
    assert server.call("HLEN", "driftgauge:{driftgauge:fraud}") == 1


def test_it_carries_on_after_a_restart(server, store):
    write(store)
    server.kill()
    with pytest.raises(UnavailableError, match=server.address):
        read(store)
    server.start()
    assert read(store) == RECORD
    assert write(store, "another")


def test_out_of_memory_writes_nothing_and_still_reads(server, store):
    write(store)
    server.call("CONFIG", "SET", "maxmemory", 1)
    with pytest.raises(UnavailableError, match="out of memory"):
        store.commit("fraud", {}, {"offsets": None, "counts": RECORD})
    assert store.read("fraud", ["offsets", "counts"]) == [RECORD, None]


def test_a_replica_refuses_writes_until_it_is_promoted(server):
    with Redis(replica_of=server) as replica, closing(open_store(replica.url, "group")) as store:
        replica.wait_for_sync()
        with pytest.raises(UnavailableError, match="read-only replica"):
            write(store)
        replica.promote()
        assert write(store)


def test_a_server_that_is_loading(server, store):
    server.call("CONFIG", "SET", "appendonly", "no")
    server.call("MSET", *(part for key in range(50) for part in (key, os.urandom(2000))))
    server.call("SAVE")
    server.kill()
    server.options |= {"appendonly": "no", "key-load-delay": 200_000}
    server.options["loading-process-events-interval-bytes"] = 1024
    server.is_ready = lambda: "Loading RDB" in server.log()
    server.start()
    with pytest.raises(UnavailableError, match="still loading"):
        read(store)


def test_a_stalled_commit_is_sent_once_and_may_still_land(server, store, monkeypatch):
    write(store, "loads the script")
    monkeypatch.setattr(redis_store, "_TIMEOUT_SECONDS", 0.5)
    with closing(open_store(server.url, "driftgauge")) as impatient:
        read(impatient)
        server.call("CONFIG", "RESETSTAT")
        server.freeze()
        with pytest.raises(UnavailableError, match="did not answer"):
            write(impatient)
        server.resume()
        assert wait_until(lambda: read(impatient)) == RECORD
    assert server.call("INFO", "commandstats")["cmdstat_evalsha"]["calls"] == 1


@pytest.mark.parametrize(("policy", "warnings"), [("allkeys-lru", 1), ("volatile-lru", 0)])
def test_a_policy_that_can_evict_a_model_is_warned_of_once(server, store, caplog, policy, warnings):
    server.call("CONFIG", "SET", "maxmemory-policy", policy)
    for _ in range(2):
        read(store)
        store.close()
    assert caplog.text.count(policy) == warnings


def test_a_user_confined_to_our_keys_and_safe_commands(server):
    server.call("ACL", "SETUSER", "monitor", "on", f">{SECRET}", "~driftgauge:*", "+@all", "-@dangerous")
    with closing(open_store(f"redis://monitor@{server.address}", "group", password=SECRET)) as store:
        assert write(store)


def test_a_wrong_password_certificate_or_port():
    with Redis(tls=True, password="right") as server:
        for url, password, cause in [
            (server.url, SECRET, "password is wrong"),
            (server.url.replace("//", f"//:{SECRET}@"), None, "password is wrong"),
            (server.url, None, "password is wrong or missing"),
            (f"rediss://{server.address}", SECRET, "certificate verify failed"),
            (f"redis://:{SECRET}@127.0.0.1:{free_port()}", None, "refused"),
        ]:
            with pytest.raises(UnavailableError, match=cause) as raised:
                read(open_store(url, "group", password=password))
            assert_one_line_without_secret(raised.value)


@pytest.mark.parametrize(
    "url",
    [
        f"redis://:{SECRET}/x@127.0.0.1",
        f"redis://user:{SECRET}#@127.0.0.1",
        f"redis://{SECRET}:1?@127.0.0.1",
        f"redis://:{SECRET}@127.0.0.1?sslcacerts=x",
        f"redis://:{SECRET}@127.0.0.1/zero",
        f"postgres://user:{SECRET}@127.0.0.1",
    ],
)
def test_a_malformed_url_is_refused_without_being_quoted(url):
    with pytest.raises(InputError) as raised:
        open_store(url, "group")
    assert_one_line_without_secret(raised.value)


def test_models_spread_over_a_cluster_and_outlast_a_shard_restart():
    models = [f"model{number}" for number in range(20)]

    def all_readable():
        with suppress(UnavailableError):
            return all(read(store, model) == RECORD for model in models)

    with RedisCluster() as cluster, closing(open_store(cluster.url, "group")) as store:
        assert all(write(store, model) for model in models)
        assert all(node.call("DBSIZE") for node in cluster.nodes)
        cluster.nodes[1].kill()
        assert not all_readable()
        cluster.nodes[1].start()
        wait_until(all_readable)
        assert all(store.commit(model, {}, {"offsets": None}) for model in models)
