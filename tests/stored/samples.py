"""Writes a sample of each stored format as it is now: `python -m tests.stored.samples VERSION`.

A released version's folder is never written again.
"""

import json
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import msgspec
import zstandard

from consumer.config.model import ModelSettings
from consumer.config.reference_file import save_reference
from consumer.config.spec import ModelSpec
from consumer.decode.decoders import Decoder
from consumer.outputs.reports.reporter import Reporter
from consumer.runtime.replay import Replay
from consumer.state import monitoring_log
from consumer.store.connect import open_store
from consumer.store.transaction import Transaction, transact
from driftgauge.reference.learning import calibrated
from tests import traffic
from tests.consumer.decode.messages import batch
from tests.faults.script import Script
from tests.stack import Redis

HERE = Path(__file__).parent
SCRIPT = Script(seed=1, events=20_000, portions=10)
SETTINGS = ModelSettings(reference="", bucket="5m", **SCRIPT.model_settings("labels"))


def feed(spec, store, portions):
    run = Replay(spec, store)
    events = Decoder(SETTINGS, spec.columns)
    labels = Decoder(SETTINGS.labels, spec.label_columns)
    for portion in map(SCRIPT.portion, portions):
        run.feed([events.decode(batch(portion.messages))], [labels.decode(batch(portion.labels))])


def figures(store):
    """What must read the same in every later release."""
    reporter = Reporter(store, "fraud")
    report = reporter.report()
    window = report.windows["2h"]
    return {
        "events": [report.events, window.events, window.performance.labelled],
        "psi": {name: round(feature.psi, 6) for name, feature in window.features.items()},
        "cusum": {name: round(value, 6) for name, value in report.cusum["all"].items()},
        "history": reporter.history().times,
        "alerts": [alert.id for alert in report.alerts],
        "log": [[entry.kind, entry.text] for entry in monitoring_log.entries(Transaction(store, "fraud"))],
    }


def write(folder):
    folder.mkdir()
    history = traffic.as_rows(traffic.draw(60_000, seed=5, per_minute=5))
    reference = calibrated(ModelSpec("fraud", SETTINGS, SCRIPT.reference()), [history]).reference
    with tempfile.TemporaryDirectory() as scratch, Redis() as redis:
        files = Path(scratch)
        save_reference(reference, files / "reference.json")
        for location in (str(files / "store.db"), redis.url):
            with closing(open_store(location, "sample")) as store:
                feed(ModelSpec("fraud", SETTINGS, reference), store, range(8))
                alert = Reporter(store, "fraud").report().alerts[0]
                transact(
                    store,
                    "fraud",
                    lambda t, a=alert: monitoring_log.record_disposition(t, a.id, "defect", "cents", "ops"),
                )
                expected = figures(store) | {"reference": reference.id}
        hashes = {key: redis.call("HGETALL", key) for key in redis.call("KEYS", "*")}
        (files / "redis.msgpack").write_bytes(msgspec.msgpack.encode(hashes))
        for name in ("reference.json", "store.db", "redis.msgpack"):
            (folder / f"{name}.zst").write_bytes(zstandard.compress((files / name).read_bytes(), 19))
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    write(HERE / f"v{sys.argv[1]}")
