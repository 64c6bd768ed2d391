"""Whole columns of small files."""

from driftgauge.files.dataset import Dataset
from driftgauge.options import FileStyle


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
