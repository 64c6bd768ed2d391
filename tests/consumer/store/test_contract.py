"""What every back end promises."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from consumer.store.connect import open_store
from consumer.store.interface import ABSENT, TOKEN_BYTES
from consumer.store.memory_store import MemoryStore
from consumer.store.transaction import transact
from tests.stack import Redis, RedisCluster

OLD, NEW = b"\0\xff\0\xff\0\xff\0\xff", b"12345678"


@pytest.fixture(scope="module", params=["sqlite", "redis", "cluster", "tls"])
def store_location(request, tmp_path_factory):
    if request.param == "sqlite":
        yield str(tmp_path_factory.mktemp("store") / "store.db")
    elif request.param == "redis":
        yield request.getfixturevalue("redis_server").url
    elif request.param == "cluster":
        with RedisCluster() as cluster:
            yield cluster.url
    else:
        with Redis(tls=True, password="p@ss") as server:
            yield server.url.replace("//", "//:p%40ss@")


keys = st.sampled_from(["", "a", "ab", "b*", "format", "é:{x}", 'quote"%_'])
tokens = st.sampled_from([OLD, NEW])
records = st.builds(bytes.__add__, tokens, st.binary(max_size=20))
commits = st.tuples(
    st.dictionaries(keys, tokens | st.just(ABSENT), max_size=2), st.dictionaries(keys, st.none() | records)
)


@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(st.lists(commits, max_size=8), st.lists(keys), keys)
def test_it_behaves_like_a_dictionary_with_compare_and_set(store, commits, wanted, prefix):
    model, oracle = uuid.uuid4().hex, {}
    for expected, writes in commits:
        holds = all(oracle.get(key, ABSENT)[:TOKEN_BYTES] == token for key, token in expected.items())
        assert store.commit(model, expected, writes) is holds
        if holds:
            oracle = {key: record for key, record in (oracle | writes).items() if record is not None}
        assert store.read(model, wanted) == [oracle.get(key) for key in wanted]
    assert sorted(store.keys(model, prefix)) == sorted(key for key in oracle if key.startswith(prefix))


def test_ten_thousand_keys_change_together_or_not_at_all(store):
    names = [f"key{number}" for number in range(10_001)]
    before = {name: OLD + name.encode() for name in names}
    assert store.commit("m", dict.fromkeys(names, ABSENT), before)
    assert not store.commit("m", dict.fromkeys(names, OLD) | {names[-1]: NEW}, dict.fromkeys(names))
    assert store.read("m", names) == list(before.values())
    assert store.commit("m", dict.fromkeys(names, OLD), dict.fromkeys(names))
    assert store.keys("m", "") == []


def test_a_large_record(store):
    record = OLD + bytes(range(256)) * 20_000
    assert store.commit("m", {}, {"large": record})
    assert store.read("m", ["large"]) == [record]


def test_namespaces_and_models_never_mix(store_location):
    owners = [("a:b", "c"), ("a", "b:c"), ("a", "c"), ("a}", "c"), *(("a", f"model{n}") for n in range(12))]
    for namespace, model in owners:
        with closing(open_store(store_location, namespace)) as store:
            assert store.commit(model, {"key": ABSENT}, {"key": OLD})


def test_racing_threads_lose_no_increment_and_see_no_half_commit(store):
    def increment(transaction):
        left, right = transaction.get_many(["left", "right"])
        assert left == right
        for key in ("left", "right"):
            transaction.put(key, b"%d" % (int(left or 0) + 1))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: transact(store, "m", increment), range(200)))
    assert transact(store, "m", lambda transaction: transaction.get("left")) == b"200"


def test_the_store_of_a_replay_promises_the_same():
    test_it_behaves_like_a_dictionary_with_compare_and_set(MemoryStore())
    test_ten_thousand_keys_change_together_or_not_at_all(MemoryStore())
    test_racing_threads_lose_no_increment_and_see_no_half_commit(MemoryStore())
