"""Whole stories through the pipeline: what is raised, and what is recommended."""

import numpy as np
import pytest
from rich.console import Console
from sklearn import metrics

from consumer.alerts.advice import PerformanceEvidence
from consumer.labels.layout import LabelLayout
from consumer.outputs.reports.performance import performance_report
from consumer.runtime.replay import replay
from consumer.times import DAY, HOUR
from driftgauge.reference.performance import labelled_counts
from driftgauge.terminal.performance import performance_table
from sketches.columns import MISSING, Categories
from sketches.performance.baseline import Baseline
from tests.consumer.labels.world import (
    COUNTRIES,
    START,
    Traffic,
    flags,
    hashed,
    in_chunks,
    of_detector,
    results,
    rows_of,
    run,
    sigmoid,
    spec_for,
    usual_spec,
)


def fortnight(seed=1):
    traffic = Traffic.of(seed, 14, 3000)
    return traffic, traffic.after(6)


def recommendations(alerts):
    return [alert.cause for alert in of_detector(alerts, "review")]


def printed(renderable):
    console = Console(width=110)
    with console.capture() as capture:
        console.print(renderable)
    return capture.get()


def test_a_steady_model_raises_nothing():
    report, alerts = run(usual_spec(labels={}, segments=["country"]), fortnight()[0])
    assert alerts == []
    assert report.labels.windows["30d"].overall.mean_delay_seconds == 6 * 3600
    assert report.labels.windows["30d"].findings == []


def test_the_drift_windows_hold_exactly_their_own_labels():
    spec, traffic = usual_spec(), Traffic.of(1, 3, 3000)
    truth, score = traffic.outcomes(), traffic.columns()["score"]
    rows = rows_of(traffic.times, traffic.columns() | {"@label": flags(truth)})
    report, _ = results(replay(spec, in_chunks(rows)))
    for window in report.windows.values():
        inside = (traffic.times >= window.start) & (traffic.times < window.end)
        counts = labelled_counts(spec.baseline, spec.watched, [rows.take(inside)])["all"]
        expected = performance_report(spec.baseline, counts, spec.settings.performance)
        assert window.performance == expected.model_copy(update={"mean_delay_seconds": None})
        assert window.performance.labelled == window.events
        assert window.performance.accuracy == metrics.accuracy_score(truth[inside], score[inside] >= 0.5)


@pytest.mark.parametrize("feature", ["other", "x"])
def test_harmless_drift_calls_only_for_a_look(feature):
    traffic, later = fortnight()
    getattr(traffic, feature)[later] += 0.7
    traffic.logit = 2 * traffic.x - 1
    _, alerts = run(usual_spec(labels={}), traffic)
    assert recommendations(alerts) == ["investigate"]
    assert of_detector(alerts, "performance") == []


def test_drift_in_a_feature_that_is_not_key_calls_for_no_review():
    traffic, later = fortnight()
    traffic.other[later] += 1
    _, alerts = run(usual_spec(key_features=["x"]), traffic)
    assert {alert.feature for alert in alerts} == {"other"}


def test_more_positives_at_every_score_call_for_recalibration():
    traffic, later = fortnight()
    traffic.logit[later] += 1.2
    _, alerts = run(usual_spec(labels={}), traffic)
    assert recommendations(alerts) == ["recalibrate"]
    assert len(of_detector(alerts, "base_rate")) == 1


def test_a_weaker_relation_calls_for_a_refit_that_no_estimate_foresees():
    traffic, later = fortnight()
    traffic.logit[later] = traffic.x[later] + 1.7 * traffic.other[later] - 1
    report, alerts = run(usual_spec(labels={}, segments=["country"]), traffic)
    assert recommendations(alerts) == ["refit"]
    [page] = [alert for alert in alerts if alert.severity == "red"]
    assert START + 6 * DAY < page.fired_at < START + 7 * DAY
    week = report.labels.windows["7d"].overall
    assert (week.verdict, week.auc < 0.72, week.estimated_auc > 0.85) == ("red", True, True)


def test_a_refit_on_one_sided_labels_comes_with_a_warning():
    traffic, later = fortnight()
    traffic.logit[later] = 2 * traffic.other[later] - 1
    report, alerts = run(usual_spec(labels={}), traffic, labelled=traffic.columns()["score"] < 0.5)
    # One-sided labels lower the AUC from the start, and the change of concept is a further fall.
    assert recommendations(alerts) == ["refit", "refit"]
    assert of_detector(alerts, "review")[1].onset == START + 6 * DAY
    assert all("let through" in review.summary for review in of_detector(alerts, "review"))
    assert "let through" in report.labels.windows["7d"].findings[0]


@pytest.mark.parametrize("segments", [[], ["country"]])
def test_a_new_category_that_carries_the_loss_calls_for_a_rebuild(segments):
    traffic, later = fortnight()
    new = later & (traffic.random.random(len(later)) < 0.25)
    traffic.country[new], traffic.logit[new] = 4, -traffic.x[new] - 1
    _, alerts = run(usual_spec(labels={}, segments=segments), traffic)
    assert recommendations(alerts) == ["rebuild"]


def test_a_challenger_that_wins_calls_for_retirement():
    traffic, later = fortnight()
    traffic.logit[later] = traffic.x[later] + 1.7 * traffic.other[later] - 1
    shadow = np.where(traffic.times % 2, sigmoid(traffic.logit), np.nan)
    spec = usual_spec(labels={}, fields={"challenger": "shadow"})
    report, alerts = run(spec, traffic, {"@challenger": shadow})
    assert recommendations(alerts) == ["retire"]
    week = report.labels.windows["7d"]
    assert week.challenger.labelled == week.champion.labelled < 0.6 * week.overall.labelled
    assert week.challenger.auc > 0.85
    assert "The challenger wins" in printed(performance_table(report.labels, "UTC"))


def test_one_collapsing_segment_pages_while_the_average_is_flat():
    traffic, later = fortnight()
    collapsed = later & (traffic.country == 3)
    traffic.logit[collapsed] = -0.7
    traffic.logit[later & ~collapsed] *= 1.08
    report, alerts = run(usual_spec(segments=["country"]), traffic)
    falls = of_detector(alerts, "performance")
    assert {alert.segment for alert in falls} == {"country=us"}
    assert falls[-1].severity == "red"
    assert report.labels.windows["7d"].overall.verdict == "ok"
    assert "country=us" in of_detector(alerts, "review")[0].summary


def test_alerts_end_when_the_model_recovers():
    traffic, _ = fortnight()
    traffic.logit[traffic.after(1) & ~traffic.after(3)] = -0.7
    report, alerts = run(usual_spec(), traffic)
    assert {alert.detector for alert in alerts} == {"performance", "review"}
    assert report.alerts == []


def test_a_holdout_shows_a_feedback_loop():
    traffic, _ = fortnight()
    holdout = traffic.random.random(len(traffic.x)) < 0.1
    traffic.logit[~holdout & (traffic.logit > 0)] -= 2  # Acting on a flag prevents the outcome.
    report, _ = run(usual_spec(fields={"holdout": "control"}), traffic, {"@holdout": flags(holdout)})
    week = report.labels.windows["7d"]
    assert week.holdout.auc > 0.84 > 0.8 > week.treated.auc
    assert "shaping its labels" in week.findings[0]


def test_a_validation_that_is_too_old_calls_for_a_review():
    _, alerts = run(usual_spec(performance={"revalidate_after": "10d"}), fortnight()[0])
    assert [(alert.cause, alert.fired_at) for alert in alerts] == [("investigate", START + 10 * DAY)]


@pytest.mark.parametrize(("shift", "raised"), [(0, set()), (1.2, {"base_rate", "performance", "review"})])
def test_outcomes_known_at_different_speeds_under_a_weekly_cycle(shift, raised):
    spec, traffic = usual_spec(labels={"horizon": "6d"}, bucket="6h"), Traffic.of(1, 28, 2000)
    traffic.logit[traffic.after(12)] += shift
    truth, ids = traffic.outcomes(), hashed(np.arange(len(traffic.x)))
    weekday = ((traffic.times - START) // DAY + 3) % 7  # It begins on a Thursday.
    served = (weekday < 5) | (traffic.random.random(len(ids)) < 0.3)
    labels = rows_of(traffic.times + np.where(truth, HOUR, 5 * DAY), {"@id": ids, "@label": flags(truth)})
    predictions = rows_of(traffic.times, traffic.columns() | {"@id": ids})
    _, alerts = results(replay(spec, in_chunks(predictions.take(served)), in_chunks(labels.take(served))))
    assert {alert.detector for alert in alerts} == raised


def test_a_reference_without_labels_still_shows_performance():
    traffic, _ = fortnight()
    spec = spec_for(Traffic.of(0, 1, 5000).columns(), labels={})
    report, alerts = run(spec, traffic)
    week = report.labels.windows["7d"].overall
    assert (Baseline.of(spec.reference), report.labels.reference, alerts) == (None, None, [])
    assert week.auc == pytest.approx(0.862, abs=0.01)
    assert (week.verdict, week.estimated_auc) == ("not known yet", None)


def run_other_task(columns_of, before, after):
    """`before` and `after` give the labels of some traffic."""
    reference, (traffic, later) = Traffic.of(0, 10, 2000), fortnight()
    spec = spec_for(columns_of(reference), before(reference), {"prediction": "guess"})
    early, late = before(traffic), after(traffic)
    if isinstance(early, Categories):
        truth = Categories(np.where(later, late.codes, early.codes), early.levels)
    else:
        truth = np.where(later, late, early)
    return results(replay(spec, in_chunks(rows_of(traffic.times, columns_of(traffic) | {"@label": truth}))))


@pytest.mark.parametrize(
    ("bias", "noise", "advice"), [(0, 1, []), (0.8, 1, ["recalibrate"]), (0, 1.4, ["refit"])]
)
def test_a_regression(bias, noise, advice):
    report, alerts = run_other_task(
        lambda t: {"x": t.x, "guess": 10 * t.x},
        lambda t: 10 * t.x + t.other,
        lambda t: 10 * t.x + bias + noise * t.other,
    )
    assert recommendations(alerts) == advice
    assert report.labels.windows["7d"].overall.bias == pytest.approx(-bias, abs=0.03)


@pytest.mark.parametrize("noise", [1, 0])
def test_labels_in_a_new_unit_page_within_hours_and_are_dated(noise):
    usual, live = Traffic.of(0, 5, 2000), Traffic.of(1, 2, 2000)
    spec = spec_for({"guess": usual.x}, usual.x + noise * usual.other, {"prediction": "guess"})
    truth = (live.x + noise * live.other) * np.where(live.after(1), 1000, 1)
    _, alerts = results(replay(spec, in_chunks(rows_of(live.times, {"guess": live.x, "@label": truth})), []))
    [alert] = of_detector(alerts, "performance")
    assert (alert.severity, alert.onset) == ("red", START + DAY)
    assert alert.fired_at <= START + DAY + 4 * HOUR
    errors = np.abs(truth - live.x)[live.after(1) & (live.times < alert.fired_at)]
    assert f" to {errors.mean():,.0f}, " in alert.summary


def test_a_rise_with_a_wild_error_in_every_hundred_pages_within_hours_and_is_dated():
    usual, live = Traffic.of(101, 5, 2000), Traffic.of(1, 2, 2000)
    spec = spec_for({"guess": usual.x}, usual.x + usual.other, {"prediction": "guess"})
    truth = live.x + live.other * np.where(live.after(1), 3, 1)
    truth[np.flatnonzero(live.after(1))[50::100]] = 1e5
    _, alerts = results(replay(spec, in_chunks(rows_of(live.times, {"guess": live.x, "@label": truth})), []))
    [alert] = of_detector(alerts, "performance")
    assert (alert.severity, alert.onset) == ("red", START + DAY)
    assert alert.fired_at <= START + DAY + 16 * HOUR


@pytest.mark.parametrize(("arrived", "is_red"), [(0.7, True), (0.1, False)])
def test_early_labels_show_a_fall_of_accuracy_that_the_rest_could_not_undo(arrived, is_red):
    """Every case is flagged, though the scores rank as well as ever."""
    live = Traffic.of(1, 1, 300)
    truth = Categories(np.where(np.arange(300) < 300 * arrived, live.outcomes(), 2), ["0", "1", MISSING])
    columns = live.columns() | {"score": 0.5 + live.columns()["score"] / 2, "@label": truth}
    spec = usual_spec(3000)
    counts = labelled_counts(spec.baseline, spec.watched, [rows_of(live.times, columns)])["all"]
    assert (performance_report(spec.baseline, counts, spec.settings.performance).verdict == "red") == is_red


@pytest.mark.parametrize(("growth", "advice"), [(1.022, "investigate"), (1.2, "refit")])
def test_a_refit_for_one_segment_needs_a_fall_beyond_chance(growth, advice):
    usual = Traffic.of(0, 1, 3000)
    columns = {"country": usual.columns()["country"], "guess": usual.x}
    spec = spec_for(columns, usual.x + usual.other, {"prediction": "guess"}, segments=["country"])
    layout, errors = LabelLayout(spec), usual.other * np.where(usual.country == 1, growth, 1)
    rows = rows_of(usual.times, columns | {"@label": usual.x + errors})
    counts = np.zeros((layout.lines, layout.scorer.width), np.int64)
    for name, own in labelled_counts(spec.baseline, spec.watched, [rows]).items():
        counts[layout.names.index(name)] = own
    line = layout.names.index(f"country={COUNTRIES[1]}")
    assert PerformanceEvidence(layout, counts).advise([line]).recommendation == advice


@pytest.mark.parametrize(("noise", "advice"), [(0.3, []), (0.6, ["refit"])])
def test_several_classes(noise, advice):
    def classes(values):
        return Categories(np.digitize(values, [-0.5, 0.5]), ["[red]low", "mid", "\x1bhigh"])

    report, alerts = run_other_task(
        lambda t: {"x": t.x, "guess": classes(t.x)},
        lambda t: classes(t.x + 0.3 * t.other),
        lambda t: classes(t.x + noise * t.other),
    )
    assert recommendations(alerts) == advice
    text = printed(performance_table(report.labels, "UTC"))
    assert "recall of [red]low" in text
    assert "\x1b" not in text


def test_reviews_of_drift_do_not_depend_on_how_late_labels_are_read():
    spec, traffic = usual_spec(labels={}, bucket="3h"), Traffic.of(2, 12, 1500)
    traffic.other[traffic.after(2) & ~traffic.after(5)] += 1
    traffic.logit[traffic.after(9)] = -0.7
    ids = hashed(np.arange(len(traffic.x)))
    predictions = rows_of(traffic.times, traffic.columns() | {"@id": ids})
    labels = rows_of(traffic.times + HOUR, {"@id": ids, "@label": flags(traffic.outcomes())})
    runs = [results(replay(spec, in_chunks(predictions, 400), in_chunks(labels, n))) for n in (200, 9000)]
    (first, alerts), (second, other_alerts) = runs
    assert recommendations(alerts) == ["investigate", "refit"]
    assert (first.labels, set(alerts)) == (second.labels, set(other_alerts))


def test_a_data_defect_is_to_be_mended_before_the_model_is_judged():
    traffic, later = fortnight()
    traffic.logit[later] = 2 * traffic.other[later] - 1
    traffic.other[later] = np.nan
    _, alerts = run(usual_spec(labels={}), traffic)
    assert "red" in {alert.gravity for alert in of_detector(alerts, "performance")}
    assert recommendations(alerts) == ["investigate"]
    assert "mend the data in other" in of_detector(alerts, "review")[0].summary
