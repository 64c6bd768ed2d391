import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from consumer.errors import InputError
from consumer.store.connect import open_store
from tests.stack import Process, wait_until

WRITER = """
import itertools, sys
from consumer.store.connect import open_store

store = open_store(sys.argv[1], "group")
for number in itertools.count():
    store.commit("m", {}, {str(key): b"%08d" % number + bytes(5000) for key in range(50)})
"""


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def test_another_process_sees_whole_commits_before_and_after_a_kill(tmp_path):
    path = str(tmp_path / "store.db")

    def generation():
        with closing(open_store(path, "group")) as store:
            (record,) = set(store.read("m", [str(key) for key in range(50)]))
        return int(record[:8]) if record else 0

    with Process([sys.executable, "-c", WRITER, path]) as writer:
        try:
            wait_until(lambda: generation() > 200)
        finally:
            writer.kill()
    assert generation() > 200


def test_the_first_format_still_opens(tmp_path):
    run_sql(tmp_path / "old.db", Path(__file__).with_name("format_1.sql").read_text())
    with closing(open_store(str(tmp_path / "old.db"), "driftgauge", create=False)) as store:
        assert store.read("fraud", ["offsets"]) == [b"12345678payload"]
        assert store.commit("fraud", {"offsets": b"12345678"}, {"offsets": None})


def test_a_newer_format_is_refused(tmp_path):
    path = str(tmp_path / "store.db")
    open_store(path, "group").close()
    run_sql(path, "PRAGMA user_version = 3")
    with pytest.raises(InputError, match="format 3"):
        open_store(path, "group")


def test_a_missing_file_is_not_created_by_a_reader(tmp_path):
    with pytest.raises(InputError, match="there is no store"):
        open_store(str(tmp_path / "store.db"), "group", create=False)
    assert list(tmp_path.iterdir()) == []


def test_other_files_are_refused_and_left_alone(tmp_path):
    (tmp_path / "data.csv").write_text("amount\n" + "1\n" * 100)
    run_sql(tmp_path / "other.db", "CREATE TABLE orders (id)")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name in ("data.csv", "other.db", "no-folder/store.db"):
        with pytest.raises(InputError, match=name):
            open_store(str(tmp_path / name), "group")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_stores_in_memory_are_separate():
    with closing(open_store(":memory:", "g")) as one, closing(open_store(":memory:", "g")) as other:
        assert one.commit("m", {}, {"key": b"12345678"})
        assert other.read("m", ["key"]) == [None]
