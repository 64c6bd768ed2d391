import pytest

from consumer.config.settings import load_settings
from consumer.errors import InputError

SECRET = "hunter2"


@pytest.fixture
def store_from(tmp_path, monkeypatch):
    def load(value):
        monkeypatch.setenv("DRIFTGAUGE_STORE", value)
        path = tmp_path / "driftgauge.yaml"
        path.write_text("models: {fraud: {topic: predictions, reference: fraud.json}}")
        return load_settings(path).store

    return load


@pytest.mark.parametrize(
    "value",
    [
        "cache:6379",
        "cache.example:6379/0",
        "//cache:6379",
        "[::1]:6379",
        ":6379",
        "127.0.0.1",
        "localhost",
        f"user:{SECRET}@cache",
        f"user:{SECRET}/+=@cache:6379/0",
        f":{SECRET}@cache",
        f"{SECRET}@cache:6379",
        f"{SECRET}/x@cache:6379",
        "redis:/cache",
        "redis:cache",
        f"REDIS://:{SECRET}@cache",
        f" redis://:{SECRET}@cache",
        f"redis//:{SECRET}@cache",
        f"postgres://user:{SECRET}@cache",
        "cache-1:6379,cache-2:6379",
        "cache-1:6379 cache-2:6379",
        '["cache-1:6379", "cache-2:6379"]',
        f"cache.example:6380,password={SECRET},ssl=True",
        f"cache.example,password={SECRET}",
    ],
)
def test_a_misspelt_address_is_refused_without_being_quoted(store_from, value):
    with pytest.raises(InputError, match=r"store: .*redis://HOST:PORT/0") as raised:
        store_from(value)
    assert not any(text in str(raised.value) for text in (SECRET, "cache"))


@pytest.mark.parametrize(
    "value",
    [
        "driftgauge.db",
        "redis",
        "redis.db",
        "state/redis/store",
        "/var/lib/driftgauge/store.db",
        "backup-2026-01-04T12:30:00.db",
        "me@work.db",
        "/home/me@corp/12:30/store.db",
        r"C:\Users\me@corp\store.db",
        "./cache:6379",
    ],
)
def test_a_file_name_is_a_file(store_from, tmp_path, value):
    assert store_from(value) == str(tmp_path / value)


@pytest.mark.parametrize("value", [":memory:", "redis://cache:6379/0", f"rediss://:{SECRET}@cache"])
def test_other_stores_are_left_as_they_are(store_from, value):
    assert store_from(value) == value
