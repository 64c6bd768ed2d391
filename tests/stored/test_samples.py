"""What earlier releases stored still opens whole, and counting goes on in it."""

import json
from contextlib import closing

import msgspec
import pytest
import zstandard

from consumer.config.reference_file import load_reference
from consumer.config.spec import ModelSpec
from consumer.store.connect import open_store
from sketches.reference import FORMAT_VERSION
from tests.stored.samples import HERE, SETTINGS, feed, figures


@pytest.mark.parametrize("back_end", ["sqlite", "redis"])
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_sample_opens_and_goes_on(version, back_end, tmp_path, request):
    for packed in (HERE / f"v{version}").glob("*.zst"):
        (tmp_path / packed.stem).write_bytes(zstandard.decompress(packed.read_bytes()))
    location = str(tmp_path / "store.db")
    if back_end == "redis":
        server = request.getfixturevalue("redis_server")
        location = server.url
        with server.client() as client:
            for key, fields in msgspec.msgpack.decode((tmp_path / "redis.msgpack").read_bytes()).items():
                client.delete(key)
                client.hset(key, mapping=fields)
    expected = json.loads((HERE / f"v{version}" / "expected.json").read_text())
    reference = load_reference(tmp_path / "reference.json")
    with closing(open_store(location, "sample", create=False)) as store:
        assert figures(store) | {"reference": reference.id} == expected
        feed(ModelSpec("fraud", SETTINGS, reference), store, [8, 9])
        later = figures(store)
    assert later["events"][0] == 20_000
    assert later["log"][: len(expected["log"])] == expected["log"]
    assert not any("afresh" in text or "restarts" in text for _, text in later["log"])
