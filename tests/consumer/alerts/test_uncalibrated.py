import numpy as np
import pytest
from pydantic import ValidationError

from consumer.alerts.drift import DriftPolicy
from consumer.alerts.thresholds import configured_thresholds
from consumer.config.columns import VERSION
from consumer.config.policy import PolicySettings
from consumer.errors import InputError
from consumer.times import HOUR, MINUTE
from driftgauge.analysis.simulation import Simulation
from sketches.columns import Categories, categories, take
from tests.consumer.alerts.traffic import (
    COUNTRIES,
    MONDAY,
    alerts_of,
    buckets_of,
    during,
    pages,
    payments,
    spec_for,
    steady,
    with_settings,
)

TRAINING = payments(np.zeros(20_000), seed=0)
SPEC = spec_for(TRAINING)
TIMES = steady(MONDAY, 8 * HOUR, per_minute=100)
ONSET = MONDAY + 2 * HOUR
AFTER = TIMES >= ONSET


@pytest.fixture
def live():
    return payments(TIMES, seed=1)


def test_normal_traffic_raises_nothing_even_in_slices_that_differ_from_the_whole(live):
    assert alerts_of(spec_for(TRAINING, segments=["country"], joint=True), TIMES, live) == []


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (
            lambda x: x * 100,
            "(about ×90) since 5 Jan 2026 02:00 UTC; likely a data defect (a change of scale).",
        ),
        (lambda x: x / 100, "mean fell from 29.7 to 0.266"),
        (lambda x: np.where(np.arange(len(x)) % 4, x, np.nan), "share of missing values rose from 0% to 25%"),
        (lambda x: x * np.inf, "share of invalid values rose from 0% to 100%"),
        (lambda x: x * 0, "share at or near 0 rose from 0% to 100%"),
        (lambda x: np.where(np.arange(len(x)) % 4, x, -999), "values out of range"),
    ],
)
def test_a_defect_pages_within_minutes_and_says_what_it_is(live, spoil, words):
    live["amount"][AFTER] = spoil(live["amount"][AFTER])
    [page] = pages(alerts_of(SPEC, TIMES, live))
    assert (page.feature, page.detector, page.cause, page.window) == ("amount", "quality", "defect", "10m")
    assert page.onset == ONSET < page.fired_at <= ONSET + 5 * MINUTE
    assert words in page.summary


def test_cents_for_euros_page_even_where_they_stay_within_a_wide_range():
    random = np.random.default_rng(2)
    spec = spec_for({"amount": np.r_[random.lognormal(3, 1, 20_000), 1e9]})
    [page] = pages(
        alerts_of(spec, TIMES, {"amount": random.lognormal(3, 1, len(TIMES)) * np.where(AFTER, 100, 1)})
    )
    assert page.fired_at <= ONSET + 10 * MINUTE


def test_an_unseen_category_pages_but_not_where_new_values_are_normal(live):
    live["country"] = Categories(
        np.where(AFTER & (live["country"].codes == 1), 3, live["country"].codes), [*COUNTRIES, "fr"]
    )
    live["session"] = categories([f"live{i}" for i in range(len(TIMES))])
    spec = spec_for(TRAINING | {"session": [f"old{i}" for i in range(20_000)]})
    alerts = alerts_of(spec, TIMES, live)
    assert {alert.feature for alert in alerts} == {"country"}
    assert "share of unseen values rose" in pages(alerts)[0].summary


def test_a_shift_opens_a_ticket_at_once_and_pages_after_half_the_longest_window(live):
    live["a"][AFTER] += 1.5
    ticket, *_, page = alerts_of(SPEC, TIMES, live)
    assert (ticket.detector, ticket.severity, ticket.fired_at) == ("cusum", "yellow", ONSET + 3 * MINUTE)
    assert (page.detector, page.severity, page.window, page.onset) == ("psi", "red", "2h", ONSET)
    assert ONSET + HOUR < page.fired_at < ONSET + 2 * HOUR
    assert page.cause == "population"
    assert page.summary.startswith("a: share above ")


def test_a_brief_shift_does_not_page(live):
    live["a"][during(TIMES, 2, 2.3)] += 1.5
    alerts = alerts_of(SPEC, TIMES, live)
    assert alerts and not pages(alerts)
    assert all(alert.resolved_at for alert in alerts)


@pytest.mark.parametrize(("later", "ends"), [(0.49, False), (0.35, True)])
def test_a_page_ends_only_well_under_its_threshold(live, later, ends):
    live["a"] += np.where(during(TIMES, 0, 3), 0.8, later)  # PSI is about the shift squared.
    [page] = pages(alerts_of(SPEC, TIMES, live))
    assert (page.resolved_at is not None) == ends


def test_too_little_data_raises_nothing():
    times = steady(MONDAY, 8 * HOUR, per_minute=2)
    assert alerts_of(SPEC, times, payments(times, 1) | {"amount": np.full(len(times), np.nan)}) == []


@pytest.mark.parametrize("trickle", [0, 20])
def test_silence_or_a_trickle_ends_no_alert(live, trickle):
    live["amount"][during(TIMES, 0, 3)] *= 100
    kept = during(TIMES, 0, 3)
    kept[np.linspace(0, len(kept) - 1, trickle).astype(int)] = True
    alerts = alerts_of(SPEC, TIMES[kept], take(live, kept), quiet_after=5 * HOUR)
    still_open = {alert.detector for alert in alerts if alert.resolved_at is None}
    assert still_open == {"quality", "cusum", "psi"}


def test_a_defect_that_is_fixed_pages_once_and_one_that_returns_pages_again(live):
    live["amount"][during(TIMES, 2, 3) | during(TIMES, 4, 5)] = np.nan
    first, second = pages(alerts_of(SPEC, TIMES, live))
    assert (first.onset, second.onset) == (ONSET, ONSET + 2 * HOUR)
    assert first.resolved_at < second.onset


def test_one_cause_is_one_page_led_by_an_input_and_a_later_fault_pages_too(live):
    for name, share in {"a": 2, "b": 1, "c": 2, "score": 1}.items():
        live[name][AFTER & (np.arange(len(TIMES)) % share == 0)] = np.nan
    live["amount"][during(TIMES, 2.5)] *= 100
    alerts = alerts_of(SPEC, TIMES, live)
    first, second = pages(alerts)
    assert (first.feature, second.feature) == ("b", "amount")
    assert set(first.summary.rstrip(".").split("also moved: ")[1].split(", ")) == {"a", "c", "score"}
    assert "also moved" not in second.summary
    assert {alert.feature for alert in alerts if alert.severity == "yellow"} >= {"a", "c", "score"}


def test_what_outlasts_a_mended_defect_gets_its_own_page(live):
    live["a"][during(TIMES, 2, 3)] = np.nan
    live["b"][AFTER] += 1.5
    first, second = pages(alerts_of(SPEC, TIMES, live))
    assert (first.feature, second.feature) == ("a", "b")
    assert first.incident != second.incident


def test_only_key_features_and_the_score_page(live):
    live["a"][AFTER] = np.nan
    live["score"][during(TIMES, 5)] = np.nan
    alerts = alerts_of(with_settings(SPEC, key_features=["amount"]), TIMES, live)
    assert [page.feature for page in pages(alerts)] == ["score"]
    assert any(alert.feature == "a" for alert in alerts)


def test_a_severe_shift_in_a_small_segment_pages_while_the_whole_stays_calm():
    spec = spec_for(TRAINING, segments=["country"])
    times = steady(MONDAY, 6 * HOUR, per_minute=300)
    live = payments(times, 1)
    live["a"][(times >= ONSET) & (live["country"].codes == 2)] += 2
    [page] = pages(alerts_of(spec, times, live))
    assert (page.feature, page.segment) == ("a", "country=DE")
    assert spec.reference.measure(spec.reference.sketch(take(live, times >= ONSET))).psi.max() < 0.1


def test_a_shift_everywhere_is_not_repeated_for_each_slice(live):
    live["amount"][during(TIMES, 2, 4)] *= 100
    alerts = alerts_of(spec_for(TRAINING, segments=["country"]), TIMES, live)
    assert {alert.segment for alert in alerts} == {"all"}


def test_an_alert_on_the_whole_says_where_most(live):
    live["amount"][AFTER & (live["country"].codes == 1)] = np.nan
    alerts = alerts_of(spec_for(TRAINING, segments=["country"]), TIMES, live)
    assert [page.segment for page in pages(alerts)] == ["country=FR"]
    assert all("mostly in country=FR" in alert.summary for alert in alerts if alert.segment == "all")


def test_a_bad_canary_pages_under_its_version_until_it_is_withdrawn(live):
    canary = during(TIMES, 1, 4) & (np.arange(len(TIMES)) % 10 == 0)
    live["score"][canary] += 0.15
    live[VERSION] = Categories(canary.astype(int), ["1", "2"])
    alerts = alerts_of(with_settings(SPEC, fields={"version": "v"}), TIMES, live)
    [page] = pages(alerts)
    assert (page.feature, page.segment) == ("score", "v=2")
    assert set(page.versions) == {"1", "2"}
    assert all(alert.resolved_at for alert in alerts)


def test_a_shuffled_column_is_named(live):
    live["b"][AFTER] = np.random.default_rng(0).permutation(live["b"][AFTER])
    assert alerts_of(SPEC, TIMES, live) == []
    [page] = pages(alerts_of(spec_for(TRAINING, joint=True), TIMES, live))
    assert page.feature == "joint(b)"
    assert "how b relates to the other features" in page.summary


def test_a_feature_with_events_of_its_own_is_judged_on_those(live):
    """As when requests and responses come apart, and only one response in a hundred arrives."""

    buckets = buckets_of(SPEC, TIMES, live)
    scores = buckets.held.counts[:, SPEC.layout.fine[SPEC.layout.names.index("score")]]
    scores[:] = 0
    scores[:, -2] = 1
    assert Simulation(SPEC, buckets.first).run(buckets, buckets.first + len(buckets.held)) == []


def test_thresholds_are_by_model_score_and_feature(live):
    thresholds = {"red": 0.3, "score": {"yellow": 0.05}, "features": {"a": {"yellow": 2, "red": 3}}}
    spec = with_settings(SPEC, thresholds=thresholds)
    yellow, red = DriftPolicy(spec).limits("2h")
    limits = dict(zip(spec.layout.names, zip(yellow[0], red[0], strict=True), strict=True))
    assert (limits["b"], limits["score"], limits["a"]) == ((0.1, 0.3), (0.05, 0.3), (2, 3))
    assert (configured_thresholds(spec.watched).red == 0.25).all()
    live["a"][AFTER] += 0.8
    assert alerts_of(spec, TIMES, live) == []


@pytest.mark.parametrize(
    "settings",
    [
        {"thresholds": {"yellow": 0.3}},
        {"thresholds": {"red": 0}},
        {"thresholds": {"red": float("inf")}},
        {"thresholds": {"features": {"a": {"red": 0.05}}}},
        {"timezone": "Mars/Olympus"},
        {"timezone": "../etc"},
        {"false_page_every": "1h"},
    ],
)
def test_senseless_settings_are_refused(settings):
    with pytest.raises(ValidationError):
        PolicySettings(**settings)


@pytest.mark.parametrize(
    "changes", [{"key_features": ["amont"]}, {"thresholds": {"features": {"amont": {}}}}]
)
def test_a_feature_that_is_not_watched_is_named(changes):
    with pytest.raises(InputError, match="amont"):
        DriftPolicy(with_settings(SPEC, **changes))


def test_an_old_ticket_that_turns_red_is_not_taken_for_part_of_another_page(live):
    live["a"] += np.where(during(TIMES, 4), 1.0, 0.3)
    live["amount"][AFTER] = np.nan
    assert [page.feature for page in pages(alerts_of(SPEC, TIMES, live))] == ["amount", "a"]


@pytest.mark.parametrize("windows", [["10m", "2h"], ["1h", "24h"]])
def test_a_new_unit_in_one_slice_is_called_a_defect(live, windows):
    in_germany = np.array(live["country"].tolist()) == "DE"
    live["amount"] = np.where(AFTER & in_germany, 100 * live["amount"], live["amount"])
    alerts = alerts_of(spec_for(TRAINING, segments=["country"], windows=windows), TIMES, live)
    assert {(a.feature, a.cause) for a in alerts if a.segment == "country=DE"} == {("amount", "defect")}
    assert pages(alerts)[0].fired_at <= ONSET + HOUR
