"""Small files, read as whole columns or against a reference."""

from consumer.config.columns import input_columns
from consumer.config.reference_file import load_reference
from driftgauge.files.dataset import Dataset
from driftgauge.options import FileStyle
from sketches.counting import count
from tests.command import result, run
from tests.consumer.decode.messages import decode

ROWS = 600


def columns(path, kind, notes=None, **style):
    data = Dataset(path, FileStyle(**style), [].append if notes is None else notes.append)
    batches = list(data.batches(data.names))
    return {
        name: [value for batch in batches for value in data.column(name, batch.columns[name], kind).tolist()]
        for name in data.names
    }


def times(path, **style):
    data = Dataset(path, FileStyle(**style))
    return [time for batch in data.batches() for time in data.times("ts", batch.columns["ts"]).tolist()]


def psi(reference, current, *options):
    return {name: f["psi"] for name, f in result("compare", reference, current, *options)["features"].items()}


def initialised(path, *options):
    outcome = run("init", path, "--model", "m", "--force", *options)
    assert outcome.status == 0, outcome.err
    return load_reference(next(path.parent.glob("m.reference.json")))


def live_psi(reference, events, **fields):
    rows = decode(events, input_columns(reference), fields=fields)
    assert len(rows) == len(events)
    measured = reference.measure(count(reference.layout, rows.columns)).psi
    named = dict(zip(reference.layout.names, measured.tolist(), strict=True))
    return {feature.name: named[feature.name] for feature in reference.layout.inputs}
