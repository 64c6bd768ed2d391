"""What the tests on labels take as normal: the swings that they learn, and what a promotion accepts."""

from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pytest

from consumer.config.spec import ModelSpec
from consumer.runtime.replay import Replay, replay
from consumer.state import monitoring_log
from consumer.store.connect import open_store
from consumer.store.transaction import Transaction
from consumer.times import DAY, iso
from tests.changes import deploy_spec
from tests.consumer.labels.world import (
    START,
    Traffic,
    in_chunks,
    incidents_of,
    of_detector,
    results,
    rows_of,
    spec_for,
    streams,
    usual_spec,
)

DELAY = 2 * DAY


@cache
def trained(number=0):
    coarse = {"bucket": "6h", "windows": ["24h"], "history": "1d", "volume": "off"}
    return usual_spec(20_000 + number, labels={"horizon": "4d"}, **coarse)


def promoted(first, last, spec=None):
    """The inputs stay as they were, so only the reference's origin tells of it."""
    spec, (start, stop) = spec or trained(), (START + day * DAY for day in (first, last))
    source = f"production, {iso(start)} to {iso(stop)}"
    origin = replace(spec.reference.origin, source=source, first_time=start, last_time=stop)
    return ModelSpec(spec.model, spec.settings, replace(spec.reference, origin=origin))


def live(traffic, specs, truth=None, size=20_000):
    """`specs` come into force on their days."""
    store, truth = open_store(":memory:", "test"), traffic.outcomes() if truth is None else truth
    [events], [labels] = streams(trained(), traffic, truth, delay=DELAY, sizes=(len(truth),) * 2)
    for first, last in pairwise([*specs, 999]):
        run = Replay(deploy_spec(store, specs[first])[0], store)
        days = ((rows.times - START) / DAY for rows in (events, labels))
        parts = (
            rows.take((day >= first) & (day < last)) for rows, day in zip((events, labels), days, strict=True)
        )
        run.feed(*(in_chunks(rows, size) for rows in parts))
    run.evaluate(finishing=True)
    return store


def since(store, day):
    return [own for own in incidents_of(store) if own.opened_at >= START + day * DAY]


def stormy(days):
    """Each day has its own weather, which moves the outcomes and blurs the model's signal."""
    traffic = Traffic.of(1, days, 1000)
    shift, blur = np.random.default_rng(0).normal(size=(days, 2))[(traffic.times - START) // DAY].T
    traffic.logit = 2 * np.exp(0.2 * blur) * traffic.x - 1 + 0.6 * shift
    return traffic


def test_bursts_raise_nothing_once_learned_not_even_after_a_retraining():
    assert since(live(stormy(36), {0: trained(), 20: trained(1)}), 10) == []


def test_a_lasting_fall_among_bursts_pages_alike_in_any_batches():
    traffic = stormy(24)
    traffic.logit[traffic.after(18)] *= 0.3
    truth = traffic.outcomes()
    store, other = (live(traffic, {0: trained()}, truth, size) for size in (24_000, 5000))
    [page] = since(store, 10)
    assert (page.severity, page.resolved_at) == ("red", None)
    assert page.fired_at <= START + 20 * DAY + DELAY
    assert set(results(store)[1]) == set(results(other)[1])


def test_a_slow_decay_among_bursts_is_not_learned():
    traffic = stormy(36)
    traffic.logit *= 1 - 0.018 * (traffic.times - START) / DAY
    assert since(live(traffic, {0: trained()}), 10)[-1].severity == "red"


@pytest.mark.parametrize("error", [0, 1])
def test_a_slice_whose_errors_never_varied_in_the_reference_hides_no_harm(error):
    def draw(traffic):
        return traffic.columns() | {"score": traffic.x.round()}, traffic.x.round() + traffic.other

    training, traffic = Traffic.of(0, 1, 3000), Traffic.of(1, 2, 2000)
    columns, truth = draw(training)
    truth[training.country == 0] = columns["score"][training.country == 0] + error
    spec = spec_for(columns, truth, segments=["country"])
    traffic.other *= 3
    columns, truth = draw(traffic)
    _, alerts = results(replay(spec, [rows_of(traffic.times, columns | {"@label": truth})]))
    assert ("all", "red") in {(own.segment, own.gravity) for own in of_detector(alerts, "performance")}


def shifted(days, by):
    traffic = Traffic.of(1, days, 2000)
    traffic.logit[traffic.after(1)] += by
    return traffic


def test_a_promotion_ends_the_tickets_on_its_outcomes_and_says_what_it_accepted():
    traffic = shifted(16, 0.6)
    truth = traffic.outcomes()
    store = live(traffic, {0: trained(), 9: promoted(2, 9)}, truth)
    [ticket], (_, alerts) = incidents_of(store), results(store)
    assert {alert.detector for alert in alerts} == {"base_rate", "performance", "review"}
    assert ticket.severity == "yellow"
    assert ticket.resolved_at == pytest.approx(START + 9 * DAY + DELAY, abs=DAY / 4)
    [note] = [e.text for e in monitoring_log.entries(Transaction(store, "model")) if e.kind == "annotation"]
    rows = traffic.between(2, 9)
    assert f"accuracy {np.mean(truth[rows] == (traffic.x[rows] >= 0.5)):.3f} in place of" in note
    assert f"the share of label 1 {truth[rows].mean():.3f} in place of" in note


def test_a_promotion_accepts_nothing_for_a_reference_without_labels():
    spec = ModelSpec("model", trained().settings, replace(trained().reference, performance=None))
    store = live(Traffic.of(1, 3, 1000), {0: spec, 2: promoted(0, 2, spec)})
    assert results(store)[0].labels.totals["joined"] == 3000
    assert [
        e.text for e in monitoring_log.entries(Transaction(store, "model")) if e.kind == "annotation"
    ] == []


def test_after_a_promotion_the_old_base_rate_is_a_shift_and_after_a_revert_it_is_not():
    traffic = shifted(16, -0.9)
    traffic.logit[traffic.after(8)] += 0.9
    _, back = incidents_of(live(traffic, {0: trained(), 5: promoted(2, 5), 13: trained()}))
    assert (back.detector, back.onset) == ("base_rate", START + 8 * DAY)
    assert back.resolved_at <= START + 13.5 * DAY


def test_no_series_of_promotions_accepts_a_fall_that_pages():
    traffic = Traffic.of(1, 18, 2000)
    traffic.logit *= np.select([traffic.after(8), traffic.after(1)], [0.68, 0.83], 1)
    store = live(traffic, {0: trained(), 6: promoted(2, 6), 12: promoted(8, 12)})
    assert [own.severity for own in incidents_of(store) if own.resolved_at is None] == ["red"]
