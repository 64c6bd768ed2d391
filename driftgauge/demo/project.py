"""The demo's settings and reference: what `init` would write for its training data."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from consumer.config.columns import LABEL
from consumer.config.reference_file import save_reference
from consumer.config.settings import load_settings
from consumer.config.spec import ModelSpec
from consumer.decode.rows import Rows
from consumer.errors import InputError
from consumer.times import DAY, HOUR, wall_clock
from driftgauge.demo.traffic import CATEGORICAL, NUMERIC, payments
from driftgauge.reference.calibration import calibrated
from driftgauge.reference.performance import with_baseline
from sketches.building import Recipe, build_from_chunks
from sketches.columns import Column, categories, numbers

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
    settings = load_settings(path).models[MODEL]
    if Path(settings.reference).exists():
        return path
    last = (wall_clock() - 3 * DAY) // HOUR
    hours = [payments(hour) for hour in range(last - _HISTORY_HOURS, last)]
    data = {name: np.concatenate([hour[name] for hour in hours]) for name in hours[0]}
    table: dict[str, Column] = {name: numbers(data[name]) for name in (*NUMERIC, "score")}
    table |= {name: categories(data[name]) for name in CATEGORICAL}
    times = data["ts"]
    reference = build_from_chunks(
        lambda: [table], Recipe(score="score", threshold=0.3, segments=settings.segments)
    )
    origin = replace(
        reference.origin,
        source="simulated payments",
        first_time=int(times[0]),
        last_time=int(times[-1]),
        longest_gap=int(np.diff(times).max()),
    )
    reference = replace(reference, origin=origin)
    rows = Rows(
        times,
        np.arange(len(times)),
        np.zeros(len(times), np.uint8),
        table | {LABEL: categories(data["fraud"])},
    )
    reference = with_baseline(reference, lambda: [rows], settings.performance)
    save_reference(
        calibrated(ModelSpec(MODEL, settings, reference), [rows]).reference, Path(settings.reference)
    )
    return path
