"""The sequential tests, over many seeds: what they catch, and how seldom they cry wolf."""

import numpy as np
import pytest

from sketches.performance import Binary, Regression, fit_scorer
from sketches.performance.sequential import PerformanceCusum, PerformanceThresholds

LOOKS = 90 * 24 * 5
"""What the service allows with its defaults."""
DECISIONS, NUMBERS = Binary(), Regression(scale=16)


def right_so_often(random, accuracies, rows):
    """Counters for each of several steps."""
    step = np.repeat(np.arange(len(accuracies)), rows)
    truth = random.random(len(step)) < 0.4
    decision = truth == (random.random(len(step)) < np.asarray(accuracies)[step])
    outputs = DECISIONS.outputs(prediction=[0])._replace(
        score=step * np.nan, decision=decision.astype(np.int16)
    )
    return DECISIONS.count_groups(truth * 1.0, outputs, step, len(accuracies))


def first_alarms(scorer, reference, steps, **options):
    """The step at which each measure and severity first set off its alarm."""
    monitor, found = PerformanceCusum(scorer, [reference], PerformanceThresholds(), LOOKS), {}
    state = monitor.start()
    for step, counts in enumerate(steps):
        monitor.update(state, counts[np.newaxis], step, **options)
        for i in np.flatnonzero(state.alarmed):
            found.setdefault((monitor.charts[i].measure, monitor.charts[i].severity), step)
    return found


def twelve_weeks(seed, last, reference_rows):
    random = np.random.default_rng(seed)
    [reference] = right_so_often(random, [0.86], reference_rows)
    return first_alarms(DECISIONS, reference, right_so_often(random, np.linspace(0.86, last, 84), 143))


def test_a_decay_from_86_to_79_percent_is_caught():
    runs = [twelve_weeks(seed, 0.79, 5000) for seed in range(100)]
    assert all(("accuracy", "yellow") in run for run in runs)
    assert np.median([run["accuracy", "yellow"] for run in runs]) < 8 * 7
    assert sum(("accuracy", "red") in run for run in runs) >= 80


@pytest.mark.parametrize("reference_rows", [1000, 5000])
def test_a_steady_86_percent_is_not(reference_rows):
    runs = [twelve_weeks(seed, 0.86, reference_rows) for seed in range(100)]
    assert not any(("accuracy", "red") in run for run in runs)
    assert sum(map(bool, runs)) <= 1


def test_a_fall_between_the_limits_does_not_page():
    random = np.random.default_rng(0)
    [reference] = right_so_often(random, [0.86], 200_000)
    found = first_alarms(DECISIONS, reference, right_so_often(random, [0.83] * 500, 300))
    assert found.keys() == {("accuracy", "yellow")}


@pytest.mark.parametrize(("offset", "rows"), [(-1, 120), (-6, 2500)])
def test_a_steady_score_stays_quiet_for_a_thousand_looks(offset, rows):
    random = np.random.default_rng(0)
    score = 1 / (1 + np.exp(-2 * random.normal(size=1020 * rows) - offset))
    truth = (random.random(len(score)) < score) * 1.0
    scorer = fit_scorer(truth[: 20 * rows], score[: 20 * rows], threshold=0.5)
    steps = scorer.count_groups(truth, scorer.outputs(score), np.arange(len(score)) // rows, 1020)
    assert first_alarms(scorer, steps[:20].sum(axis=0), steps[20:]) == {}


def test_positives_that_arrive_first_are_not_mistaken_for_a_fall():
    random = np.random.default_rng(0)
    truth = (random.random(20_000) < 0.1) * 1.0
    decision = truth * (random.random(20_000) < 0.5)
    reference = DECISIONS.count(truth, prediction=decision)
    early = [DECISIONS.count(np.where(truth, 1, np.nan), prediction=decision)] * 5
    assert ("accuracy", "red") in first_alarms(DECISIONS, reference, early)
    assert first_alarms(DECISIONS, reference, early, is_early=True) == {}


def test_small_slices_of_the_reference_stay_within_the_budget():
    """Sixty slices, each with 300 labels behind it, are followed for ten times that."""
    random = np.random.default_rng(0)
    slices = right_so_often(random, [0.8] * 60, 300)
    monitor = PerformanceCusum(DECISIONS, [slices.sum(axis=0), *slices], PerformanceThresholds(), LOOKS)
    state = monitor.start()
    for step in range(30):
        slices = right_so_often(random, [0.8] * 60, 100)
        monitor.update(state, np.vstack([slices.sum(axis=0), slices]), step)
        assert not state.alarmed.any()


def erring(random, errors):
    """Counters of a regression for each row of errors."""
    truth, step = random.normal(0, 10, errors.size), np.arange(len(errors)).repeat(errors.shape[1])
    return NUMBERS.count_groups(truth, NUMBERS.outputs(truth + errors.ravel()), step, len(errors))


@pytest.mark.parametrize("usual", [1, 1e-3, 1e-7, 0])
def test_a_greater_error_pages_no_later_however_small_the_references(usual):
    random = np.random.default_rng(0)
    [reference] = erring(random, random.normal(0, usual, (1, 20_000)))
    assert first_alarms(NUMBERS, reference, erring(random, random.normal(0, usual, (300, 100)))) == {}
    for size in (2, 100, 1e5):
        found = first_alarms(NUMBERS, reference, erring(random, random.normal(0, size, (8, 100))))
        assert ("mae", "red") in found


def test_a_few_wild_errors_do_not_page():
    random = np.random.default_rng(0)
    [reference] = erring(random, random.lognormal(0, 1, (1, 20_000)))
    errors = random.lognormal(0, 1, (500, 100))
    errors[::5, 0] = 1e5
    assert ("mae", "red") not in first_alarms(NUMBERS, reference, erring(random, errors))


@pytest.mark.parametrize("rows", [100, 1000])
def test_a_wild_error_in_every_look_hides_no_rise_in_the_others(rows):
    random = np.random.default_rng(0)
    [reference] = erring(random, random.normal(0, 1, (1, 20_000)))
    errors = random.normal(0, 3, (15, rows))
    errors[:, 0] = 1e5
    assert ("mae", "red") in first_alarms(NUMBERS, reference, erring(random, errors))


@pytest.mark.parametrize(("bias", "noise"), [(0, 1), (1, 0.05), (0, 0)])
def test_one_wild_error_raises_nothing_however_even_the_references(bias, noise):
    random = np.random.default_rng(0)
    [reference] = erring(random, random.normal(bias, noise, (1, 20_000)))
    errors = random.normal(bias, noise, (10, 100))
    errors[5, 0] = 1e5
    assert first_alarms(NUMBERS, reference, erring(random, errors)) == {}
