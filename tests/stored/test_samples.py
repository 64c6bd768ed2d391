"""What earlier releases stored still opens whole, and counting goes on in it."""

import json
from contextlib import closing
from dataclasses import replace

import msgspec
import numpy as np
import pytest
import zstandard

from consumer.config.reference_file import load_reference
from consumer.config.spec import ModelSpec
from consumer.decode.decoders import Decoder
from consumer.outputs.reports.reporter import Reporter
from consumer.runtime.replay import Replay
from consumer.state import monitoring_log
from consumer.store.connect import open_store
from consumer.store.interface import TOKEN_BYTES
from consumer.store.transaction import Transaction, transact
from consumer.times import HOUR
from driftgauge.monitoring_log.entries import LogFilter, read
from driftgauge.monitoring_log.review import review
from driftgauge.monitoring_log.verdicts import Answer, acknowledge
from tests import traffic
from tests.changes import deploy_spec
from tests.consumer.decode.messages import batch
from tests.stored.samples import HERE, SETTINGS, feed, figures
from tests.traffic import START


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
    paged = (text for kind, text in later["log"][len(expected["log"]) :] if kind in ("opened", "escalated"))
    assert not any(text.startswith("amount") for text in paged)
    assert not any("afresh" in text or "restarts" in text for _, text in later["log"])


def test_a_note_leaves_a_store_that_is_not_upgraded_in_its_format(sample):
    store, spec = sample

    def note_as_stored():
        transact(
            store, "fraud", lambda transaction: monitoring_log.append(transaction, "annotation", "A sale")
        )
        length = int(Transaction(store, "fraud").get("log"))
        return store.read("fraud", [f"log/{length - 1}"])[0][TOKEN_BYTES:]

    assert json.loads(note_as_stored())["text"] == "A sale"
    deploy_spec(store, spec)
    assert note_as_stored().startswith(b"\xc1sum")


@pytest.mark.parametrize("change", [{}, {"ignore": ["visits"]}], ids=str)
def test_the_upgrade_keeps_open_alerts_verdicts_and_pending_labels(sample, change):
    store, spec = sample
    before, (alert, *_) = Reporter(store, "fraud").report(), figures(store)["alerts"]

    _, logged = deploy_spec(store, replace(spec, settings=SETTINGS.model_copy(update=change)))
    after = Reporter(store, "fraud").report()
    assert len(logged) == len(change)
    assert (after.alerts, after.labels) == (before.alerts, before.labels)
    assert monitoring_log.find_alert(Transaction(store, "fraud"), alert).verdict == "defect"

    def go_on(own):
        """Among the labels are some for the sample's own predictions, which have been waiting."""
        feed(spec, own, [8, 9])
        run, late = Replay(spec, own), {"id": np.arange(1000), "ts": np.full(1000, START + 2 * HOUR)}
        messages = traffic.as_messages(late | {"label": np.ones(1000)})
        run.count(Decoder(SETTINGS.labels, spec.label_columns).decode(batch(messages)), "labels")
        run.evaluate()
        return Reporter(own, "fraud").report()

    with closing(open_store(":memory:", "fresh")) as fresh:
        feed(spec, fresh, range(8))
        expected, found = go_on(fresh), go_on(store)
    assert found.labels.totals["expired"] == found.labels.totals["waiting"] == 0
    assert found.labels.totals == expected.labels.totals
    stored, anew = (dict(report.windows["2h"].features["age"]) for report in (found, expected))
    # The sample's sums were added up in another order, which shows in their last binary digits.
    from_sums = {key: pytest.approx(anew[key], rel=1e-13) for key in ("mean", "std", "wasserstein")}
    assert stored == anew | from_sums


def test_its_alerts_are_answered_as_incidents_even_before_the_upgrade(sample):
    store, _ = sample
    before = Reporter(store, "fraud").report().incidents
    waiting = [incident.id for incident in before if not incident.verdict]
    assert [line.incident.id for line in read(store, ["fraud"], LogFilter(), unanswered=True)] == waiting
    done = acknowledge(store, "fraud", [], Answer("skew", "", "on-call", close=True))
    assert {line.incident.id for line in done.lines if line.verdict} == {i.id for i in before} != set()
    after = Reporter(store, "fraud").report()
    assert (after.incidents, after.alerts, done.waiting) == ([], [], 0)
    assert review(store, "fraud", LogFilter()).incidents.verdicts == {"skew": len(before)}
