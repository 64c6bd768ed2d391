"""The join gives one answer, whatever the order, the batches and the crashes."""

from collections import Counter
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from consumer.alerts.performance import PerformancePolicy
from consumer.config.spec import ModelSpec
from consumer.counting.watermark import LabelWatermark
from consumer.decode.rows import NO_ID, Side, identifiers
from consumer.errors import InputError
from consumer.labels import join as join_module
from consumer.labels.join import LabelJoin
from consumer.outputs.reports import performance
from consumer.state.alerts import AlertTracker
from consumer.store.connect import open_store
from consumer.store.transaction import Transaction, transact
from consumer.times import DAY, HOUR
from sketches import build_reference
from tests.consumer.labels.world import (
    START,
    Traffic,
    flags,
    hashed,
    in_chunks,
    rows_of,
    spec_for,
    usual_spec,
)

HORIZON = 3 * DAY


@cache
def small_spec(cap=5_000_000):
    return usual_spec(3000, labels={"horizon": "3d", "cap": cap}, performance={"windows": ["400d"]})


class Service:
    """The calls that the pipeline makes, each from a process that knows nothing of the one before."""

    def __init__(self, spec, store=None):
        self.spec, self.store, self.alerts = spec, store or open_store(":memory:", "test"), []
        self.join = LabelJoin(spec)
        self.policy = PerformancePolicy(self.join)

    def _do(self, work, crash):
        if crash:
            work(Transaction(self.store, "model"))
        return transact(self.store, "model", work)

    def predictions(self, rows, crash=False):
        self._do(lambda transaction: self.join.receive(transaction, "events", rows), crash)

    def labels(self, rows, crash=False):
        self._do(lambda transaction: self.join.receive(transaction, "labels", rows), crash)

    def advance(self, predictions, labels, finishing=False, crash=False):
        def work(transaction):
            latest = {alert.id: alert for alert in self.alerts}.values()
            book = AlertTracker(
                "model", "reference", [alert for alert in latest if alert.resolved_at is None]
            )
            self.policy.advance(transaction, book, LabelWatermark(predictions, labels, finishing))
            return book.changes

        self.alerts += self._do(work, crash)

    def finish(self, now):
        self.advance(now, now, finishing=True)
        return performance.labels_report(Transaction(self.store, "model"), LabelJoin(self.spec), now)

    def bytes_held(self, part=""):
        keys = [key for key in self.store.keys("model", "labels/") if part in key]
        return sum(map(len, self.store.read("model", keys)))


def predictions_of(ids, times, scores):
    columns = {"@id": np.asarray(ids, np.uint64), "score": np.asarray(scores, float)}
    blank = np.zeros(len(times))
    return rows_of(times, columns | {"x": blank, "other": blank, "country": ["de"] * len(times)})


def labels_of(ids, times, values, first_offset=0):
    return rows_of(times, {"@id": np.asarray(ids, np.uint64), "@label": values}, first_offset)


def by_the_rules(predictions, labels):
    """One label at a time, with everything in view."""
    final, totals = {}, Counter()
    for name, time, value in labels:
        own = sorted((t, score) for other, t, score in predictions if other == name)
        earlier = [p for p in own if time - HORIZON <= p[0] <= time]
        later = [p for p in own if time < p[0] <= time + DAY]
        if not (earlier or later):
            totals["expired"] += 1
            continue
        owner = name, *(earlier[-1] if earlier else later[0])
        totals["joined" if owner not in final else "duplicate" if final[owner] == value else "corrected"] += 1
        final[owner] = value
    return totals, [(score, value) for (_, _, score), value in final.items()]


moments = st.integers(0, 40).map(lambda n: START + n * 8 * HOUR)
names = st.integers(0, 3)


@patch("sketches.performance.binary.LEAST_FOR_A_MEAN", 1)  # The Brier score shows who was paired.
@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(names, moments, st.sampled_from([0.125, 0.75])), max_size=12, unique_by=lambda p: p[:2]
    ),
    st.lists(st.tuples(names, moments, st.sampled_from([0, 1])), max_size=16),
    st.randoms(),
)
def test_any_order_of_reading_gives_what_the_rules_say(predictions, labels, random):
    labels.sort(key=lambda label: label[1])
    service = Service(small_spec())
    # Two partitions of each topic, each in time order, read at any pace.
    queues = {(topic, n): [] for topic in ("predictions", "labels") for n in range(2)}
    for offset, label in enumerate(labels):
        queues["labels", random.randrange(2)].append((*label, offset))
    for prediction in sorted(predictions, key=lambda prediction: prediction[1]):
        queues["predictions", random.randrange(2)].append(prediction)
    end = START + 20 * DAY
    while unread := [key for key, queue in queues.items() if queue]:
        key, size, crash = random.choice(unread), random.randint(1, 3), random.random() < 0.2
        ids, times, values, *offsets = zip(*queues[key][:size], strict=True)
        del queues[key][:size]
        if key[0] == "labels":
            service.labels(
                replace(labels_of(hashed(ids), times, list(values)), offsets=np.array(*offsets)), crash
            )
        else:
            service.predictions(predictions_of(hashed(ids), times, values), crash)
        if random.random() < 0.7:
            passed = [
                min((queue[0][1] for key, queue in queues.items() if queue and key[0] == topic), default=end)
                for topic in ("predictions", "labels")
            ]
            service.advance(*passed, crash=crash)
    report = service.finish(end)

    totals, pairs = by_the_rules(predictions, labels)
    found = report.windows["400d"].overall
    assert +Counter(report.totals) == totals
    assert min(report.totals.values()) >= 0
    assert found.labelled == len(pairs)
    if pairs:
        assert found.coverage == len(pairs) / len(predictions)
        assert found.brier == pytest.approx(np.mean([(score - value) ** 2 for score, value in pairs]))
    assert service.bytes_held("/run/") == 0


def test_a_forgotten_prediction_does_not_pass_its_label_to_the_next():
    service, one = Service(small_spec()), hashed([1])
    service.predictions(predictions_of([*one, *one], [START, START + HORIZON], [0.9, 0.1]))
    service.labels(labels_of(one, [START + HORIZON - HOUR], [1]))
    for day in (3, 5.9):
        service.advance(START + int(day * DAY), START + int(day * DAY))
    service.labels(labels_of(one, [START + 2 * HORIZON], [0]))
    found = service.finish(START + 7 * DAY).windows["400d"].overall
    assert (found.labelled, found.accuracy) == (2, 1)


def decaying_traffic():
    traffic = Traffic.of(3, 12, 1500)
    traffic.logit[traffic.after(6)] *= 0.3
    ids, truth, random = hashed(np.arange(len(traffic.x))), traffic.outcomes(), traffic.random
    sent = np.r_[np.arange(len(ids)), random.integers(0, len(ids), 2000)]
    times = traffic.times[sent] + random.integers(-HOUR, 4 * DAY, len(sent))
    values = truth[sent] ^ (random.random(len(sent)) < 0.01)
    return rows_of(traffic.times, traffic.columns() | {"@id": ids}), labels_of(
        ids[sent], times, flags(values)
    )


@cache
def read_at_pace(size, lead):
    """`lead` is how far the label topic is read ahead of the predictions."""
    service = Service(usual_spec(labels={"horizon": "3d"}, segments=["country"]))
    predictions, labels = (in_chunks(rows, size) for rows in decaying_traffic())
    end = START + 17 * DAY
    while predictions or labels:
        if labels and (not predictions or labels[0].times[0] - lead < predictions[0].times[0]):
            service.labels(labels.pop(0))
        else:
            service.predictions(predictions.pop(0))
        service.advance(*(int(rest[0].times[0]) if rest else end for rest in (predictions, labels)))
    return service.finish(end), service.alerts


@pytest.mark.parametrize(("size", "lead"), [(700, 30 * DAY), (700, -30 * DAY), (50_000, 0)])
def test_report_and_alerts_do_not_depend_on_the_pace_of_either_topic(size, lead):
    report, alerts = read_at_pace(300, 0)
    assert {"performance", "review"} <= {alert.detector for alert in alerts}
    assert all(report.totals[name] for name in ("joined", "duplicate", "corrected", "expired"))
    assert read_at_pace(size, lead) == (report, alerts)


def test_an_inbox_that_is_never_empty_still_gets_tested(monkeypatch):
    expected = read_at_pace(300, 0)
    monkeypatch.setattr(join_module, "_BATCH_ROWS", 100)
    service = Service(usual_spec(labels={"horizon": "3d"}, segments=["country"]))
    predictions, labels = (in_chunks(rows, 1000) for rows in decaying_traffic())
    end = START + 17 * DAY
    for rows in predictions:
        service.predictions(rows)
    for rows in labels:
        service.labels(rows)
    for _ in range(45):
        service.predictions(predictions_of([1], [end + DAY], [0.5]))
        service.predictions(predictions_of([1] * 100, [end + DAY] * 100, [0.5] * 100))
        service.advance(end, end)
    assert service.bytes_held("/inbox/")
    assert service.alerts == expected[1]


def test_two_evaluators_count_a_parcel_once():
    service = Service(small_spec())
    service.predictions(predictions_of([1], [START], [0.9]))
    service.labels(labels_of([1], [START], [1]))
    rivals = [Transaction(service.store, "model") for _ in range(2)]
    for transaction in rivals:
        service.policy.advance(transaction, AlertTracker("model", "r"), LabelWatermark(START, START, False))
    service.labels(labels_of([1], [START + 1], [1]))  # A counting replica is in nobody's way.
    assert [transaction.commit() for transaction in rivals] == [True, False]
    totals = service.finish(START + HOUR).totals
    assert (totals["joined"], totals["duplicate"]) == (1, 1)


def test_every_label_is_accounted_for_by_name():
    service = Service(small_spec())
    service.predictions(predictions_of(identifiers([7, "b", "c", None]), [START] * 4, [0.9] * 4))
    ids = identifiers(["7", "b", "c", None, "nobody", *["same"] * 40])
    service.labels(labels_of(ids, [START + HOUR] * 45, ["yes", "maybe", None, 1, 1, *[1] * 40]))
    report = service.finish(START + 2 * HOUR)
    once = ["joined", "unknown_label", "missing_label", "missing_id", "waiting", "prediction_without_id"]
    assert +Counter(report.totals) == dict.fromkeys(once, 1) | {"overused_id": 40}
    assert report.windows["400d"].overall.base_rate == 1
    assert ids[3] == NO_ID
    later = service.finish(START + 2 * DAY).totals
    assert (later["waiting"], later["expired"]) == (0, 1)


def test_a_label_counts_in_the_bucket_of_its_prediction():
    service = Service(small_spec())
    service.predictions(predictions_of([1, 2], [START, START + HOUR], [0.9, 0.9]))
    service.labels(labels_of([1, 2], [START + 5 * HOUR] * 2, [1, 0]))
    service.finish(START + 6 * HOUR)
    transaction = Transaction(service.store, "model")
    found = [
        performance.between(transaction, service.join, START + n * HOUR, START + (n + 1) * HOUR)
        for n in (0, 1, 5)
    ]
    assert [(p.accuracy, p.mean_delay_seconds) for p in found] == [(1, 18_000), (0, 14_400), (None, None)]


def feed_days(service, days, per_day):
    for day in days:
        ids = hashed(day * 100_000 + np.arange(per_day))
        times, scores = (
            START + day * DAY + np.arange(per_day) * (DAY // per_day),
            np.arange(per_day) % 10 / 10,
        )
        service.predictions(predictions_of(ids, times, scores))
        service.labels(labels_of(ids, times + HOUR, flags(scores > 0.25)))
        service.advance(START + (day + 1) * DAY, START + (day + 1) * DAY)
    return service.finish(START + (days[-1] + 1) * DAY)


def test_below_the_cap_counts_are_exact():
    report = feed_days(Service(small_spec(cap=3100)), range(10), 1000)
    assert (report.sampling_rate, report.totals["joined"]) == (1, 10_000)


def test_past_the_cap_ids_are_sampled_until_traffic_falls():
    service = Service(small_spec(cap=3100))
    report = feed_days(service, range(8), 10_000)
    assert 0.06 < report.sampling_rate < 0.11
    assert sum(report.totals.values()) == 80_000
    assert report.totals["not_sampled"] > 50_000
    assert report.windows["400d"].overall.accuracy == pytest.approx(0.8, abs=0.01)
    assert service.bytes_held("/run/") < 3100 * 100
    assert feed_days(service, range(8, 18), 500).sampling_rate == 1


def test_a_promoted_drift_reference_keeps_the_predictions_that_wait():
    service = Service(usual_spec(labels={}, segments=["country"]))
    service.predictions(predictions_of([1], [START], [0.9]))
    service.advance(START, START)
    later = Traffic.of(5, 1, 3000)
    later.country = 3 - later.country
    promoted = build_reference(later.columns(), score="score", segments=["country"])
    spec = replace(service.spec, reference=replace(promoted, performance=service.spec.reference.performance))
    service = Service(spec, service.store)
    service.labels(labels_of([1], [START + HOUR], [1]))
    assert service.finish(START + DAY).windows["7d"].segments["country=de"].labelled == 1


def test_a_quiet_topic_writes_nothing():
    service = Service(small_spec())
    feed_days(service, [0], 100)
    before = service.store.read("model", keys := service.store.keys("model", ""))
    service.advance(START + DAY, START + DAY)
    assert service.store.read("model", keys) == before


def test_only_responses_are_predictions_when_requests_come_apart():
    service = Service(usual_spec(labels={}, segments=["country"]))
    rows = predictions_of([1, 1], [START] * 2, [np.nan, 0.9])
    service.predictions(replace(rows, sides=np.array([Side.REQUEST, Side.RESPONSE], np.uint8)))
    service.labels(labels_of([1], [START + HOUR], [1]))
    window = service.finish(START + DAY).windows["7d"]
    assert (window.overall.coverage, window.overall.accuracy, window.segments) == (1, 1, {})


def test_a_model_without_labels_pays_nothing():
    spec = small_spec()
    plain = spec.settings.model_copy(update={"labels": None})
    assert ModelSpec("model", plain, spec.reference).baseline is None


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"fields": {"id": None}}, r"set fields\.id"),
        ({"recipe": {}}, "--score or --prediction"),
        ({"performance": {"task": "multiclass"}}, "needs a prediction column"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_once(options, problem):
    with pytest.raises(InputError, match=problem):
        LabelJoin(spec_for(Traffic.of(0, 1, 500).columns(), labels={}, **options))


def test_a_prediction_and_its_label_cost_under_100_bytes_in_redis(redis_server):
    import redis

    client = redis.Redis.from_url(redis_server.url)
    before = client.info("memory")
    service = Service(usual_spec(labels={}, segments=["country"]), open_store(redis_server.url, "bytes"))
    report = feed_days(service, range(6), 50_000)
    service.store.close()
    after = client.info("memory")
    used = [memory["used_memory"] - memory["mem_clients_normal"] for memory in (before, after)]
    assert report.totals["joined"] == 300_000
    assert 50 < (used[1] - used[0]) / 300_000 < 100


@pytest.mark.parametrize(
    ("outputs", "positive", "truth", "measure", "value"),
    [
        ({"score": [0.9, 0.1, 0.2]}, None, [True, True, False], "recall", 0.5),
        ({"score": [0.9, 0.1, 0.2]}, "fraud", ["fraud", "fraud", "fine"], "recall", 0.5),
        ({"prediction": ["stop", "go", "go"]}, None, ["stop", "stop", "go"], "recall", 0.5),
        ({"prediction": ["stop", "go", "go"]}, 1, ["yes", "yes", "no"], "recall", 0.5),
        ({"prediction": ["a", "b", "c"]}, None, ["a", "b", "b"], "accuracy", 2 / 3),
        ({"prediction": np.array([10.0, 20, 30])}, None, np.array([11.0, 18, 30]), "mae", 1),
    ],
)
@patch("sketches.performance.regression.LEAST_FOR_A_MEAN", 1)
def test_the_task_of_a_reference_without_labels(outputs, positive, truth, measure, value):
    [(name, values)] = outputs.items()
    spec = spec_for(outputs, None, {name: name}, labels={}, performance={"positive": positive})
    service = Service(spec)
    column = np.array(values) if name == "score" else values
    service.predictions(rows_of([START] * 3, {"@id": hashed([1, 2, 3]), name: column}))
    service.labels(labels_of(hashed([1, 2, 3]), [START] * 3, truth))
    found = service.finish(START + HOUR).windows["7d"].overall
    assert (found.labelled, getattr(found, measure)) == (3, pytest.approx(value))


def test_whole_numbers_are_the_same_ids_as_their_digits():
    assert identifiers([7, -1, 2**63]).tolist() == identifiers(["7", "-1", str(2**63)]).tolist()
