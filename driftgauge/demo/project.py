"""The demo's settings and reference: what `init` would write for its training data."""

from importlib.resources import files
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


def write_project(folder: Path) -> Path:
    """Returns the settings file."""
    path, text = folder / "driftgauge.yaml", (files(__package__) / "settings.yaml").read_text("utf-8")
    if path.exists() and path.read_text() != text:
        raise InputError(f"{path} exists and is not the demo's: choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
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
