"""Published tables, and inputs on which other drift tools have failed, each with its right result."""

import csv
import json
import math
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet


def near(value, within=0.00005):
    return pytest.approx(value, abs=within)


def copies(*pairs):
    """`copies("a", 2, "b", 1)` is a, a, b."""
    return [value for value, times in zip(pairs[::2], pairs[1::2], strict=True) for _ in range(times)]


@dataclass(frozen=True)
class Case:
    """Both sides are lists of raw values by column. None is a missing value."""

    name: str
    reference: dict
    current: dict
    expected: dict
    """By feature: some of the figures of its report."""
    left_out: dict = field(default_factory=dict)
    """By column: a word of the reason."""
    bins: int = 10
    formats: tuple = ("csv", "jsonl", "parquet")

    @property
    def events(self):
        return len(next(iter(self.current.values())))

    def check(self, window):
        """`window` is a window's JSON document."""
        assert window["events"] == self.events
        assert set(window["features"]) == set(self.expected)
        for name, figures in self.expected.items():
            assert {key: window["features"][name][key] for key in figures} == figures, name
        for name, word in self.left_out.items():
            assert word in window["left_out"][name]


def write(path, columns):
    """As Python programs usually write CSV, JSON Lines or Parquet, by the path's suffix."""
    if path.suffix == ".parquet":
        parquet.write_table(pa.table(columns), path)
        return path
    rows = zip(*(c.tolist() if isinstance(c, np.ndarray) else c for c in columns.values()), strict=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        if path.suffix == ".csv":
            csv.writer(file).writerows([columns, *rows])
        else:
            file.writelines(json.dumps(dict(zip(columns, row, strict=True))) + "\n" for row in rows)
    return path


def _lone(name, reference, current, formats=Case.formats, bins=10, **expected):
    return Case(
        name, {"x": list(reference)}, {"x": list(current)}, {"x": expected}, bins=bins, formats=formats
    )


def lognormal_ramp():
    """One case for each of twelve weeks."""
    random = np.random.default_rng(42)
    reference = random.lognormal(3.0, 0.6, 20_000).tolist()
    published = [
        0.0075,
        0.0155,
        0.0328,
        0.0424,
        0.0779,
        0.0960,
        0.1523,
        0.2013,
        0.2567,
        0.3309,
        0.3632,
        0.4421,
    ]
    return [
        _lone(
            f"week {week}", reference, random.lognormal(3.0 + 0.035 * week, 0.6, 5000).tolist(), psi=near(psi)
        )
        for week, psi in enumerate(published, 1)
    ]


def six_features_and_a_score():
    random = np.random.default_rng(7)
    before, after = random.normal(0, 1, (5000, 6)), random.normal(0, 1, (1500, 6))
    after[:, 2] = random.normal(0.45, 1.2, 1500)
    scores = random.normal(0.20, 0.10, 5000), random.normal(0.27, 0.11, 1500)
    names = [*(f"f{i}" for i in range(6)), "score"]
    sides = [
        dict(zip(names, [*matrix.T.tolist(), score.tolist()], strict=True))
        for matrix, score in zip((before, after), scores, strict=True)
    ]
    published = [0.0043, 0.0090, 0.1759, 0.0039, 0.0042, 0.0127, 0.4637]
    statuses = ["ok", "ok", "yellow", "ok", "ok", "ok", "red"]
    expected = zip(names, published, statuses, strict=True)
    return Case(
        "six features and a score", *sides, {n: {"psi": near(p), "status": s} for n, p, s in expected}
    )


_THOUSAND = list(range(1000))
_TEXT = ("csv", "jsonl")

FAULTS = [
    _lone(
        "an empty bin",
        copies("a", 250, "b", 250, "c", 250, "d", 250),
        copies("a", 340, "b", 330, "c", 330),
        psi=near(1.6226),
    ),
    _lone(
        "a rare share", copies("a", 499_999, "b", 1), copies("a", 500_000), ("parquet",), psi=near(0, 0.00001)
    ),
    _lone(
        "mostly zeros",
        [0] * 920 + list(range(1, 81)),
        [0] * 600 + list(range(1, 81)) * 5,
        psi=near(0.65, 0.02),
        status="red",
    ),
    _lone("a constant that moves", [7] * 1000, [9] * 1000, status="red"),
    _lone("a constant that stays", [0] * 1000, [0] * 1000, psi=0, status="ok"),
    _lone(
        "values out of range", _THOUSAND, [*_THOUSAND, *range(10_000, 11_000)], psi=near(1.0791), events=2000
    ),
    _lone("four bins", _THOUSAND, [*range(500)] * 3 + [*range(500, 1000)], bins=4, psi=near(0.2747)),
    _lone(
        "nulls",
        copies("a", 500, "b", 500),
        copies("a", 100, "b", 100, None, 800),
        psi=near(7.1861),
        missing_rate=0.8,
    ),
    Case(
        "empty columns",
        {"x": _THOUSAND, "y": [None] * 1000, "z": _THOUSAND},
        {"x": _THOUSAND, "y": _THOUSAND, "z": [None] * 1000},
        {"x": {"status": "ok"}, "z": {"status": "red", "missing_rate": 1}},
        {"y": "empty"},
    ),
    _lone(
        "infinities",
        range(1, 1001),
        [*map(float, range(1, 961)), *copies(math.inf, 20, -math.inf, 20)],
        events=1000,
        invalid_rate=0.04,
        mean=near(480.5),
    ),
    _lone(
        "an unseen category",
        copies("web", 500, "pos", 500),
        copies("web", 450, "pos", 450, "app", 100),
        psi=near(0.5377),
        unseen_rate=0.1,
    ),
    _lone(
        "mixed types",
        copies("gold", 250, 2, 250, "2", 250, 2.0, 250),
        copies("gold", 250, 2.0, 750),
        _TEXT,
        kind="categorical",
        psi=0,
    ),
    _lone(
        "booleans",
        copies(False, 800, True, 200),
        copies(False, 500, True, 500),
        kind="categorical",
        psi=near(0.4159),
    ),
    _lone(
        "spellings of booleans",
        copies(False, 800, True, 200),
        copies("false", 500, True, 200, "True", 200, "TRUE", 100),
        _TEXT,
        psi=near(0.4159),
    ),
    _lone("rounding noise", copies(1.5, 500, 3.0, 500), copies(1.5000001, 500, 2.9999999, 500), psi=0),
    _lone(
        "float32 copies",
        copies(0.1, 500, 0.7, 500),
        np.float32(copies(0.1, 500, 0.7, 500)).astype(float).tolist(),
        psi=0,
    ),
    _lone("a tiny window", _THOUSAND, range(0, 1000, 50), status="insufficient"),
    _lone(
        "huge samples",
        copies("a", 1_000_000, "b", 1_000_000),
        copies("a", 1_004_000, "b", 996_000),
        ("parquet",),
        psi=near(0.000016, 1e-7),
        status="ok",
    ),
]
