"""The demo's settings and reference: what `init` would write for its training data."""

from pathlib import Path

import numpy as np

from consumer.config.reference_file import save_reference
from consumer.config.settings import load_settings
from consumer.errors import InputError
from consumer.times import DAY, HOUR, wall_clock
from driftgauge.demo.traffic import CATEGORICAL, NUMERIC, payments
from driftgauge.files.rows import open_dataset
from driftgauge.options import ColumnOptions
from driftgauge.reference.rebuilding import rebuilt

MODEL = "fraud"
_HISTORY_HOURS = 14 * 24
_SETTINGS = """\
# A fraud model on simulated card payments.
models:
  fraud:
    topic: predictions
    reference: fraud.reference.json
    fields:
      timestamp: ts
      features: features
      score: score
      version: version
      id: id
      challenger: challenger_score
    labels:
      topic: labels
      fields: {timestamp: ts, label: fraud}
      horizon: 2d
    performance:
      step: 30m
      windows: [24h, 7d]
    bucket: 5m
    windows: [1h, 12h]
    segments: [country]
    owner: fraud-team
    lineage:
      training_data: 14 days of simulated payments
      rollback_target: v7
"""


def write_project(folder: Path) -> Path:
    """Returns the settings file."""
    path = folder / "driftgauge.yaml"
    if path.exists() and path.read_text() != _SETTINGS:
        raise InputError(f"{path} exists and is not the demo's: choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    path.write_text(_SETTINGS)
    settings = load_settings(path)
    if (file := Path(settings.models[MODEL].reference)).exists():
        return path
    last = (wall_clock() - 3 * DAY) // HOUR
    hours = [payments(hour) for hour in range(last - _HISTORY_HOURS, last)]
    names = ("ts", *NUMERIC, "score", *CATEGORICAL, "fraud")
    table = {name: np.concatenate([hour[name] for hour in hours]) for name in names}
    data = open_dataset(table | {"version": np.full(len(table["ts"]), "v7")}, name="simulated payments")
    save_reference(rebuilt(settings, MODEL, data, ColumnOptions(threshold=0.3), 0)[0].reference, file)
    return path
