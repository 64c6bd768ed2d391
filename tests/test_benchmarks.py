"""The benchmarks take too long for every change, so these keep them working."""

from pathlib import Path

from benchmarks.detection import datasets, real
from benchmarks.speed.common import in_turn, median_of
from benchmarks.speed.parts import PARTS


def test_a_ratio_is_the_median_of_those_within_rounds():
    cost = in_turn({"ours": iter([1, 2, 10]).__next__, "theirs": iter([4, 3, 20]).__next__}, 3)
    assert str(median_of("speed", cost["theirs"] / cost["ours"])) == "| speed | 2.00× (1.50 to 4.00) |"


def test_the_docs_give_the_figures_of_every_part():
    page = (Path(__file__).parents[1] / "docs/performance.md").read_text()
    assert [part.__name__ for part in PARTS if f"`{part.__name__}`" not in page] == []


def test_the_contest_on_flights_catches_every_fault(monkeypatch):
    monkeypatch.setattr(real, "rivals", lambda window: [])
    monkeypatch.setattr(real, "_TRIALS", 1)
    monkeypatch.setattr(real, "WATCHED_DAYS", 7)
    table = str(real.contest("July", datasets.flights(), "2013-07-01T04:00", 28, {}))
    assert "| driftgauge | 0 | 0% |" in table
    assert "missed" not in table
