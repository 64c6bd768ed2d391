"""The speed benchmark's arithmetic."""

from benchmarks.speed.common import in_turn, median_of
from benchmarks.speed.parts import PARTS  # noqa: F401 (They must still import.)


def test_a_ratio_is_the_median_of_those_within_rounds():
    cost = in_turn({"ours": iter([1, 2, 10]).__next__, "theirs": iter([4, 3, 20]).__next__}, 3)
    assert str(median_of("speed", cost["theirs"] / cost["ours"])) == "| speed | 2.00× (1.50 to 4.00) |"
