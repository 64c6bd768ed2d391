"""What is learned as a swing, and what never is."""

import numpy as np
import pytest

from sketches.performance.swing import Measured, shows_bursts, swing_of

LABELS, ERROR = 1000, 0.01


def days(seed, level, swing=0.0):
    values = np.random.default_rng(seed).normal(level, np.hypot(ERROR, swing))
    return [Measured(LABELS, value, ERROR**2) for value in values]


def courses(length):
    day = np.arange(length)
    return {
        "steady": 0 * day,
        "step": 0.3 * (day > length // 2) + 0.15 * (day == length // 2),
        "blip": 0.3 * (day == length // 2),
        "ramp": 0.3 * day / length,
    }


@pytest.mark.parametrize("course", courses(1))
@pytest.mark.parametrize("length", [6, 14, 56])
def test_independent_labels_show_no_bursts_whatever_their_level_does(course, length):
    found = [shows_bursts([days(seed, courses(length)[course])] * 6) for seed in range(100)]
    assert sum(found) <= 1


@pytest.mark.parametrize("course", courses(1))
def test_a_swing_is_measured_around_any_level(course):
    histories = [days(seed, courses(56)[course], swing=0.04) for seed in range(50)]
    assert all(shows_bursts([own] * 6) for own in histories)
    assert np.median([swing_of(own) / LABELS for own in histories]) ** 0.5 == pytest.approx(0.04, rel=0.1)


def test_a_step_alone_is_no_swing_even_where_labels_come_in_bursts():
    assert np.median([swing_of(days(seed, courses(14)["step"])) / LABELS for seed in range(50)]) < ERROR**2
