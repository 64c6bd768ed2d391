"""What earlier releases stored still opens whole, and counting goes on in it."""

import json
from contextlib import closing
from dataclasses import replace

import msgspec
import pytest
import zstandard

from consumer.config.reference_file import load_reference
from consumer.config.spec import ModelSpec
from consumer.outputs.reports.reporter import Reporter
from consumer.state import monitoring_log
from consumer.store.connect import open_store
from consumer.store.transaction import Transaction
from tests.changes import deploy_spec
from tests.stored.samples import HERE, SETTINGS, feed, figures


@pytest.fixture(params=sorted(folder.name for folder in HERE.glob("v*")))
def folder(request):
    return HERE / request.param


@pytest.fixture(params=["sqlite", "redis"])
def sample(request, folder, tmp_path):
    """The store, and the spec that it was written with."""
    for packed in folder.glob("*.zst"):
        (tmp_path / packed.stem).write_bytes(zstandard.decompress(packed.read_bytes()))
    location = str(tmp_path / "store.db")
    if request.param == "redis":
        server = request.getfixturevalue("redis_server")
        location = server.url
        with server.client() as client:
            for key, fields in msgspec.msgpack.decode((tmp_path / "redis.msgpack").read_bytes()).items():
                client.delete(key)
                client.hset(key, mapping=fields)
    with closing(open_store(location, "sample", create=False)) as store:
        yield store, ModelSpec("fraud", SETTINGS, load_reference(tmp_path / "reference.json"))


def test_a_sample_opens_and_goes_on(folder, sample):
    (store, spec), expected = sample, json.loads((folder / "expected.json").read_text())
    assert figures(store) | {"reference": spec.reference.id} == expected
    feed(spec, store, [8, 9])
    later = figures(store)
    assert later["events"][0] == 20_000
    assert later["log"][: len(expected["log"])] == expected["log"]
    assert not any("afresh" in text or "restarts" in text for _, text in later["log"])


@pytest.mark.parametrize("change", [{}, {"ignore": ["visits"]}], ids=str)
def test_the_upgrade_keeps_open_alerts_verdicts_and_pending_labels(sample, change):
    store, spec = sample
    before, (alert, *_) = Reporter(store, "fraud").report(), figures(store)["alerts"]
    assert before.labels.totals["waiting"]

    _, logged = deploy_spec(store, replace(spec, settings=SETTINGS.model_copy(update=change)))
    after = Reporter(store, "fraud").report()
    assert len(logged) == len(change)
    assert (after.alerts, after.labels) == (before.alerts, before.labels)
    assert monitoring_log.find_alert(Transaction(store, "fraud"), alert).verdict == "defect"

    feed(spec, store, [8, 9])
    with closing(open_store(":memory:", "fresh")) as fresh:
        for portions in (range(8), [8, 9]):
            feed(spec, fresh, portions)
        expected, found = (Reporter(own, "fraud").report() for own in (fresh, store))
    assert found.labels.totals == expected.labels.totals
    assert found.windows["2h"].features["age"] == expected.windows["2h"].features["age"]
