"""A stored reference keeps the meaning that it was built with."""

import json
from dataclasses import replace
from datetime import time

import numpy as np
import pyarrow as pa
from pyarrow import feather

import driftgauge
from sketches import build_reference
from sketches.reference import Reference
from tests.driftgauge.files.reading import ROWS, psi


def test_a_reference_of_the_first_release_keeps_its_meaning(tmp_path):
    """It counted a duration in the file's unit, half precision to its last digit, and `NA` as missing."""
    waits, halves = np.arange(ROWS) * 1000, np.float16([0.1, 4.7] * 300)
    as_read = {
        "wait": waits,
        "half": halves.astype(float),
        "r": ["EU", None] * 300,
        "at": ["13:05:00"] * ROWS,
    }
    document = build_reference(as_read).to_document()
    del document["forms"]
    document["version"] = 1
    (stored := tmp_path / "old.json").write_text(json.dumps(document))
    assert Reference.from_document(document).to_document() == document
    typed = {"wait": waits.astype("timedelta64[us]"), "half": halves, "r": ["EU", "NA"] * 300}
    feather.write_feather(
        pa.table(typed | {"at": pa.array([time(13, 5)] * ROWS, pa.time32("s"))}), "a.feather"
    )
    assert psi(stored, "a.feather") == dict.fromkeys(as_read, 0)


def test_a_reference_that_the_first_release_would_misread_has_a_later_format():
    points = np.random.default_rng(0).normal(600, 50, ROWS)
    plain = build_reference({"x": points})
    falling = driftgauge.build_reference({"x": points, "bad": points < 570}, score="x", label="bad").built
    later = [
        build_reference({"x": points.astype("timedelta64[s]")}),
        replace(falling, positive=None),
        replace(plain, origin=replace(plain.origin, own_bins={"x": 4})),
        replace(plain, versions={"v2": falling}),
    ]
    assert [own.to_document()["version"] for own in (plain, *later)] == [1, 2, 2, 2, 2]
