"""A feature's own edges, or number of bins."""

import numpy as np
import pytest

import driftgauge
from tests import traffic
from tests.cases import write
from tests.command import refusal, result

BEFORE, AFTER = traffic.draw(3000, 1), traffic.draw(2000, 2)


def test_psi_on_given_edges_is_the_textbook_figure():
    edges = [-np.inf, 1, 2, 4.5, 40, np.inf]
    before, after = BEFORE["visits"], AFTER["visits"] + (AFTER["score"] > 0.3)
    found = driftgauge.compare({"x": before}, {"x": after}, edges={"x": np.array(edges)})["x"]
    p, q = (np.histogram(values, edges)[0][:-1] / len(values) for values in (before, after))
    assert [part.name for part in found.bins] == ["below 1", "1 to 2", "2 to 4.5", "4.5 to 40"]
    assert [part.current for part in found.bins] == q.tolist()
    assert found.psi == pytest.approx(((q - p) * np.log(q / p)).sum())


def test_they_hold_for_events_and_outlive_a_retraining(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = write(tmp_path / "a.csv", BEFORE), write(tmp_path / "b.csv", AFTER)

    def bins():
        features = driftgauge.backtest(AFTER).features
        return [[part.name for part in features[name].bins] for name in ("age", "amount", "score")]

    flags = "--timestamp", "ts", "--score", "score", "--edges", "age=25,50", "--feature-bins", "amount=4"
    result("init", first, *flags)
    result("reference", "build", second, "--feature-bins", "score=20")
    age, amount, score = bins()
    assert (age, len(amount), len(score)) == (["below 25", "25 to 50", "above 50", "missing"], 4, 20)
    result("reference", "build", first, "--edges", "amount=10")
    assert bins()[:2] == [age, ["below 10", "above 10"]]
    assert "--edges has no effect" in refusal("compare", "a.reference.json", second, "--edges", "age=30")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--edges", "age=50,25"], "rising numbers"),
        (["--edges", "age=1,nan"], "rising numbers"),
        (["--edges", "25,50"], "rising numbers"),
        (["--feature-bins", "age=1"], "from 2 to 100"),
        (["--edges", "age=30", "--feature-bins", "age=4"], "given twice"),
        (["--edges", "agee=30"], "--edges"),
        (["--edges", "age=30", "--ignore", "age"], "at once"),
    ],
)
def test_bins_that_cannot_take_effect_are_refused(tmp_path, flags, words):
    file = write(tmp_path / "a.csv", traffic.part(BEFORE, slice(50)))
    assert words in refusal("compare", file, file, *flags)
