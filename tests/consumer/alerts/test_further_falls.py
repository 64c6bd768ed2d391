"""An open alert on labels hides no second cause, and one cause does not page twice."""

import re

import pytest
from sklearn.metrics import roc_auc_score

from consumer.runtime.replay import replay
from consumer.times import DAY, HOUR, written
from tests.consumer.alerts.test_label_incidents import begins_at, change_concept, spoil, spread, told
from tests.consumer.labels.world import START, Traffic, incidents_of, streams, usual_spec


def weaken(traffic, share):
    """That share of the signal moves to an input that the model does not read."""
    traffic.logit = 2 * ((1 - share) ** 0.5 * traffic.x + share**0.5 * traffic.other) - 1


def paged_since_day_one(seed=1):
    traffic = Traffic.of(seed, 10, 3000)
    weaken(traffic, 0.3 * traffic.after(1))
    return traffic


def test_a_further_fall_pages_with_figures_that_can_be_recomputed():
    change_concept(traffic := paged_since_day_one(), 6)
    spec, truth = usual_spec(labels={}), traffic.outcomes()
    (first, second), (_, other) = (
        incidents_of(replay(spec, *streams(spec, traffic, truth, delay=DAY, sizes=(size, size))))
        for size in (12_000, 2500)
    )
    assert (first.severity, second.severity) == ("red", "red")
    assert begins_at(second, 6)
    assert second.model_dump(exclude={"alerts"}) == other.model_dump(exclude={"alerts"})
    hours = {written(t, spec.settings.timezone): t for t in range(START, START + 12 * DAY, HOUR)}
    grounds = r"on the ([\d,]+) labels that arrived before (.+?) for predictions made from (.+?) to (.+?)\."
    claims = re.findall(rf"([\d.]+), {grounds}", second.summary)
    assert len(claims) == 2
    for auc, labels, *times in claims:
        arrived, start, stop = map(hours.get, times)
        rows = (traffic.times >= start) & (traffic.times < min(stop, arrived - DAY))
        assert f"{rows.sum():,}" == labels
        assert float(auc) == pytest.approx(roc_auc_score(truth[rows], traffic.x[rows]), abs=0.0015)


@pytest.mark.parametrize("is_spread", [False, True])
def test_a_lasting_shift_of_base_rate_hides_no_later_change_of_concept(is_spread):
    """It costs nearly enough accuracy for a page by itself."""
    traffic = Traffic.of(1 + is_spread, 10, 3000)
    change_concept(traffic, 7)
    traffic.logit[traffic.after(1)] += 0.7
    (shift, concept), alerts = told(traffic, delay=spread(traffic) // 2 if is_spread else DAY)
    assert (shift.severity, shift.resolved_at, concept.severity) == ("yellow", None, "red")
    assert {"base_rate", "performance"} <= {alert.detector for alert in alerts if alert.incident == shift.id}
    assert begins_at(concept, 7)


@pytest.mark.parametrize("course", ["steady", "decay", "defect"])
def test_an_open_page_is_not_repeated(course):
    traffic = paged_since_day_one()
    if course == "decay":
        weaken(traffic, 0.07 * (traffic.times - START) / DAY)
    elif course == "defect":
        spoil(traffic, 5, 6)
    incidents, _ = told(traffic, delay=DAY)
    [page] = [incident for incident in incidents if incident.feature == "(model)"]
    assert (page.severity, page.resolved_at) == ("red", None)


def test_a_further_fall_that_outlasts_a_defect_pages_from_its_end():
    change_concept(traffic := paged_since_day_one(), 5)
    traffic.other[traffic.between(5, 5.5)] = float("nan")
    (_, defect, concept), _ = told(traffic, delay=DAY)
    assert (defect.feature, concept.severity) == ("other", "red")
    assert defect.resolved_at <= concept.onset <= defect.resolved_at + HOUR


def test_a_further_fall_is_not_left_to_drift_that_woke_nobody():
    change_concept(traffic := Traffic.of(1, 7, 3000), 5)
    earlier = traffic.between(1, 5)
    traffic.logit[earlier] = (2 * (0.7**0.5 * traffic.x + 0.3**0.5 * traffic.other) - 1)[earlier]
    traffic.country[traffic.after(5) & (traffic.country == 0)] = 1
    incidents, _ = told(traffic, delay=DAY)
    assert [(own.feature, own.severity) for own in incidents] == [
        ("(model)", "red"),
        ("country", "yellow"),
        ("(model)", "red"),
    ]
    assert begins_at(incidents[-1], 5)
