"""Every figure and time in what labels make alerts say, against scikit-learn on the raw events."""

import re
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from sklearn import metrics
from sklearn.isotonic import IsotonicRegression

from consumer.runtime.replay import replay
from consumer.times import DAY, HOUR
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

ZONE = "America/New_York"
PARTS = {
    "time": r"(\d+ \w{3} \d{4} \d\d:\d\d(?::\d\d)?) EST",
    "figure": r"(-?[\d.]*\d)",
    "measure": r"(AUC|[Aa]ccuracy(?: at the reference's base rate)?|MAE|bias|"
    r"The share of label 1|Mean label)",
    "place": r"(?: in country=(\w+))?",
}
PARTS["grounds"] = (
    r"the ([\d,]+) labels that arrived before {time} for predictions made from {time} to {time}".format(
        **PARTS
    )
)
ALERT, GUESS, REVIEW, DRIFT, *REASONS = (
    re.compile(pattern.format(**PARTS))
    for pattern in (
        r"{measure} (rose|fell) from {figure} to {figure}{place}, on {grounds}\.",
        r"{measure} (?:rose|fell) from {figure}{place}, probably in predictions made since about {time}\. "
        r"Their labels do not yet show how far\.",
        r"\w+: (.*?)\. That rests on {grounds}\. (.*)",
        r"\w+ has been drifting since {time}\.",
        r"(?:ranking has fallen|performance has fallen|no sure loss in the model itself|"
        r"the errors have shifted more than spread){place}, {measure} {figure} against {figure}",
        r"ranking holds, AUC {figure} against {figure}, but calibration has moved: "
        r"the scores stand for {figure}% positives and {figure}% came",
        r"rows with categories that the reference never saw carry the loss, "
        r"with AUC {figure} against {figure}, and {figure} in the rest",
        r"the challenger wins on the same labels, where the live model has AUC {figure} against {figure}",
    )
)


def instant(text):
    form = "%d %b %Y %H:%M" + ":%S" * (text.count(":") - 1)
    return round(datetime.strptime(text, form).replace(tzinfo=ZoneInfo(ZONE)).timestamp() * 1000)


class Events:
    def __init__(self, traffic, is_regression):
        self.traffic, self.rival = traffic, sigmoid(traffic.logit)
        self.output = 2 * traffic.x - 1 if is_regression else traffic.columns()["score"]
        noise = traffic.random.normal(size=len(traffic.x))
        self.truth = traffic.logit + noise if is_regression else traffic.outcomes()
        self.columns = traffic.columns() | {"score": self.output}
        self.labels = self.truth if is_regression else flags(self.truth)

    def rows(self, country):
        return self.traffic.country == COUNTRIES.index(country) if country else self.traffic.country >= 0

    def measured(self, name, rows, output=None, base_rate=None):
        truth, output = self.truth[rows], (self.output if output is None else output)[rows]
        if name.lower().startswith("accuracy"):
            share = base_rate if "base rate" in name and base_rate else truth.mean()
            weights = np.where(truth, share / truth.mean(), (1 - share) / (1 - truth.mean()))
            return metrics.accuracy_score(truth, output >= 0.5, sample_weight=weights)
        measures = {"AUC": metrics.roc_auc_score, "MAE": metrics.mean_absolute_error}
        return (
            measures[name](truth, output)
            if name in measures
            else np.mean(output - truth if name == "bias" else truth)
        )


@cache
def reference(is_regression):
    events = Events(Traffic.of(999, 10, 2000), is_regression)
    settings = {"labels": {}, "segments": ["country"] * is_regression, "timezone": ZONE}
    recipe = {"prediction": "score"} if is_regression else None
    return events, spec_for(events.columns, events.labels, recipe, fields={"challenger": "rival"}, **settings)


class Checker:
    def __init__(self, events, arrivals, usual):
        self.events, self.arrivals, self.usual = events, arrivals, usual

    def rests_on(self, alert, country, labels, before, start, stop):
        made = self.events.traffic.times
        rows = (made >= instant(start)) & (made < instant(stop)) & (self.arrivals < instant(before))
        assert instant(before) - 1000 < alert.fired_at
        assert int(labels.replace(",", "")) == (rows & self.events.rows(country)).sum()
        return rows

    def same(self, written, name, rows, country=None, **options):
        """To the digits shown. AUC comes from bins of the score, which may cost the last."""
        base_rate = self.usual.truth[self.usual.rows(country)].mean()
        source = self.usual if rows is None else self.events
        rows = source.rows(country) & (True if rows is None else rows)
        unit = 10.0 ** -len(written.partition(".")[2])
        expected = source.measured(name, rows, base_rate=base_rate, **options)
        assert float(written) == pytest.approx(expected, abs=unit * (1.5 if name == "AUC" else 0.501))

    def alert(self, alert, text):
        if guess := GUESS.fullmatch(text):
            self.same(guess[2], guess[1], None, guess[3])
            assert instant(guess[4]) == alert.onset
            return
        name, way, before, now, country, *grounds = ALERT.fullmatch(text).groups()
        self.same(now, name, self.rests_on(alert, country, *grounds), country)
        self.same(before, name, None, country)
        assert (float(now) > float(before)) == (way == "rose")
        assert instant(grounds[2]) == alert.onset

    def review(self, alert):
        reason, *grounds, trigger = REVIEW.fullmatch(alert.summary).groups()
        rows, events = self.rests_on(alert, None, *grounds), self.events
        if drift := DRIFT.fullmatch(trigger):
            assert instant(drift[1]) == alert.onset
        else:
            self.alert(alert, trigger)
        plain, calibration, new, rival = (pattern.fullmatch(reason) for pattern in REASONS)
        if plain:
            country, name, now, before = plain.groups()
            self.same(now, name, rows, country)
            self.same(before, name, None, country)
        elif rival:
            self.same(rival[1], "AUC", rows)
            self.same(rival[2], "AUC", rows, output=events.rival)
        elif new:
            self.same(new[1], "AUC", rows & events.rows("xx"))
            self.same(new[2], "AUC", None)
            self.same(new[3], "AUC", rows & ~events.rows("xx"))
        else:
            self.same(calibration[1], "AUC", rows)
            self.same(calibration[2], "AUC", None)
            fit = IsotonicRegression(out_of_bounds="clip").fit(self.usual.output, self.usual.truth)
            assert float(calibration[3]) == pytest.approx(
                100 * fit.predict(events.output[rows]).mean(), abs=0.2
            )
            assert float(calibration[4]) == pytest.approx(100 * events.truth[rows].mean(), abs=0.0501)


def befall(traffic, story, later):
    if story == "drift":
        traffic.x[later] += 0.8
        traffic.logit = 2 * traffic.x - 1
    elif story == "defect":
        traffic.x[later & (traffic.times < traffic.times[later][0] + 8 * HOUR)] += 40
    elif story == "prior":
        traffic.logit[later] += 1.2
    else:
        shares = {"slice": traffic.country == 2, "category": traffic.random.random(len(later)) < 0.25}
        rows = later & shares.get(story, True)
        traffic.logit[rows] = (traffic.other - traffic.x * (story in shares) - 1)[rows]
        traffic.country[rows & (story == "category")] = 4


STORIES = [
    *((story, False) for story in ("concept", "prior", "category", "rival", "drift", "defect")),
    *((story, True) for story in ("slice", "prior", "drift")),
]


@pytest.mark.parametrize("seed", range(len(STORIES)))
def test_every_sentence_can_be_recomputed(seed):
    (story, is_regression), traffic = STORIES[seed % len(STORIES)], Traffic.of(seed, 6, 2500)
    befall(traffic, story, traffic.after(traffic.random.uniform(1, 3)))
    events, (usual, spec), ids = (
        Events(traffic, is_regression),
        reference(is_regression),
        hashed(range(15_000)),
    )
    delays = (
        np.where(events.truth > 0, HOUR, 8 * HOUR) if story == "concept" else 2 * DAY,
        traffic.random.exponential(DAY, len(ids)).astype(int),
        DAY - traffic.times % DAY,
    )
    arrivals, labelled = traffic.times + delays[seed % 3], traffic.random.random(len(ids)) < 0.9
    rival = {"@challenger": events.rival if story == "rival" else np.full(len(ids), np.nan)}
    predictions = rows_of(traffic.times, events.columns | rival | {"@id": ids})
    labels = rows_of(arrivals, {"@id": ids, "@label": events.labels}).take(labelled)
    _, alerts = results(replay(spec, in_chunks(predictions, 8000), in_chunks(labels, 8000)))

    check = Checker(events, np.where(labelled, arrivals, 2**62), usual)
    on_charts, reviews = (
        of_detector(alerts, "performance") + of_detector(alerts, "base_rate"),
        of_detector(alerts, "review"),
    )
    assert on_charts or reviews
    for alert in on_charts:
        check.alert(alert, alert.summary)
    for alert in reviews:
        check.review(alert)


def test_a_slice_is_quoted_as_it_has_been_since_it_fell():
    traffic = Traffic.of(1, 8, 3000)
    ruined = traffic.after(5.3) & (traffic.country == 3)
    traffic.logit[ruined] *= -1
    _, alerts = run(usual_spec(labels={}, segments=["country"], timezone=ZONE), traffic, delay=DAY)
    [page] = [alert for alert in alerts if alert.severity == "red"]
    assert page.segment == "country=us"
    assert float(ALERT.fullmatch(page.summary)[4]) < 0.3
    assert abs(page.onset - START - 5.3 * DAY) < 5 * HOUR


def test_a_review_of_drift_waits_for_the_labels_of_its_predictions():
    traffic = Traffic.of(1, 9, 3000)
    befall(traffic, "drift", traffic.after(4))
    _, alerts = run(usual_spec(labels={}, timezone=ZONE), traffic, delay=22 * HOUR)
    [review] = of_detector(alerts, "review")
    assert int(REVIEW.fullmatch(review.summary)[2].replace(",", "")) > 2500


def test_verdicts_come_once_the_labels_can_give_them():
    """The slice still ranks well, but nearly all of its outcomes are now positive."""
    traffic = Traffic.of(1, 5, 6000)
    traffic.logit[traffic.country == 1] += 5
    report, _ = run(usual_spec(segments=["country"]), traffic)
    verdicts = {name: part.verdict for name, part in report.labels.windows["7d"].segments.items()}
    assert (verdicts["country=de"], verdicts["country=fr"]) == ("ok", "red")
    few, _ = run(usual_spec(), Traffic.of(1, 1, 100))
    assert few.labels.windows["7d"].overall.verdict == "not known yet"
