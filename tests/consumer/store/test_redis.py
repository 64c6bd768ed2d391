import os
import time
import traceback
from contextlib import closing, suppress

import pytest

from consumer.errors import InputError, UnavailableError
from consumer.store import redis_store
from consumer.store.connect import open_store
from consumer.store.redis_url import parse_redis_url
from tests.consumer.store.helpers import LEAST_ACL, RECORD, read, use_every_command, write
from tests.stack import Redis, free_port, wait_until

SECRET = "hunter2-secret"


@pytest.fixture
def server():
    with Redis(aof=True) as started:
        yield started


@pytest.fixture
def store(server):
    with closing(open_store(server.url, "driftgauge")) as opened:
        yield opened


def assert_one_line_without_secret(error):
    assert "\n" not in str(error)
    assert SECRET not in "".join(traceback.format_exception(error, limit=0))


def test_a_model_is_one_hash_that_never_expires(server, store):
    write(store)
    (key,) = server.call("KEYS", "*")
    assert key == b"driftgauge:{driftgauge:fraud}"
    assert server.call("HGETALL", key) == {b"\xffformat": b"2", b"offsets": RECORD}
    assert server.call("TTL", key) == -1


def test_a_newer_format_is_neither_read_nor_written(server, store):
    server.call("HSET", "driftgauge:{driftgauge:fraud}", b"\xffformat", 3)
    for use in (read, write):
        with pytest.raises(InputError, match="format 3"):
            use(store)
    assert server.call("HLEN", "driftgauge:{driftgauge:fraud}") == 1


def test_thirty_models_wait_for_a_silent_server_once(server, store):
    write(store)
    server.freeze()
    try:
        with pytest.raises(UnavailableError, match="did not answer in time"):
            read(store)
    finally:
        server.resume()
    with pytest.raises(UnavailableError, match="did not answer in time"):
        store.read("another model", ["offsets"])
    time.sleep(redis_store._SILENT_SECONDS)
    assert store.read("fraud", ["offsets"]) == [RECORD]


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
        time.sleep(redis_store._SILENT_SECONDS)
        assert wait_until(lambda: read(impatient)) == RECORD
    assert server.call("INFO", "commandstats")["cmdstat_evalsha"]["calls"] == 1


@pytest.mark.parametrize(("policy", "warnings"), [("allkeys-lru", 1), ("volatile-lru", 0)])
def test_a_policy_that_can_evict_a_model_is_warned_of_once(server, store, caplog, policy, warnings):
    server.call("CONFIG", "SET", "maxmemory-policy", policy)
    for _ in range(2):
        read(store)
        store.close()
    assert caplog.text.count(policy) == warnings


def test_the_least_acl_in_the_docs_is_enough_and_all_needed(server):
    def works(rules):
        server.call("FLUSHALL")
        server.call("SCRIPT", "FLUSH")
        server.call("ACL", "SETUSER", "monitor", "reset", "on", f">{SECRET}", *rules)
        with closing(open_store(f"redis://monitor@{server.address}", "group", password=SECRET)) as store:
            with suppress(UnavailableError):
                return use_every_command(store, "fraud")
            return False

    assert works(LEAST_ACL)
    assert not any(works([rule for rule in LEAST_ACL if rule != left_out]) for left_out in LEAST_ACL)


@pytest.mark.parametrize("disabled", [[], ["INFO"], ["HELLO"], ["INFO", "HELLO", "CLUSTER", "CLIENT"]])
def test_a_host_that_disables_commands(disabled):
    options = {f"rename-command {command}": '""' for command in disabled}
    with Redis(password=SECRET, options=options) as server:
        for query in ("", "?protocol=2", "?protocol=3"):
            with closing(open_store(server.url + query, "group", password=SECRET)) as store:
                assert use_every_command(store, "fraud")


def test_a_host_that_disables_auth_does_not_echo_the_password():
    with Redis(options={"rename-command AUTH": '""'}) as server:
        with pytest.raises(UnavailableError, match="AUTH") as raised:
            read(open_store(server.url, "group", password=SECRET))
        assert_one_line_without_secret(raised.value)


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


def test_servers_that_are_no_cluster_cannot_stand_in_for_each_other(redis_server):
    url = redis_server.url.replace("//", f"//127.0.0.1:{free_port()},")
    with pytest.raises(UnavailableError, match="only the nodes of a Cluster"):
        read(open_store(url, "group"))


def test_a_list_of_nodes_shares_the_rest_of_its_url():
    nodes, options, *_ = parse_redis_url(
        "rediss://me:a,b@[::1]:7000, [::1],127.0.0.1:7001/0?ssl_ca_certs=c,d"
    )
    assert nodes == [("::1", 7000), ("::1", 6379), ("127.0.0.1", 7001)]
    assert (options["username"], options["password"], options["ssl_ca_certs"]) == ("me", "a,b", "c,d")


@pytest.mark.parametrize(
    "url",
    [
        f"redis://:{SECRET}/x@127.0.0.1",
        f"redis://user:{SECRET}#@127.0.0.1",
        f"redis://{SECRET}:1?@127.0.0.1",
        f"redis://:{SECRET}@127.0.0.1?sslcacerts=x",
        f"redis://:{SECRET}@127.0.0.1/zero",
        f"redis://:{SECRET}@127.0.0.1:1,/0",
        f"redis://:{SECRET}@127.0.0.1:1,127.0.0.1:x/0",
        f"redis://127.0.0.1:1,redis://:{SECRET}@127.0.0.1:2",
        f"postgres://user:{SECRET}@127.0.0.1",
    ],
)
def test_a_malformed_url_is_refused_without_being_quoted(url):
    with pytest.raises(InputError) as raised:
        open_store(url, "group")
    assert_one_line_without_secret(raised.value)
