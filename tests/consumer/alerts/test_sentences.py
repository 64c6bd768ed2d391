"""Each figure in a drift sentence is worked out again from the raw events of the period that it names."""

import operator
import re
from datetime import datetime
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from consumer.config.columns import VERSION
from consumer.times import DAY, HOUR
from driftgauge.analysis.simulation import Simulation
from sketches.columns import Categories, take
from tests.consumer.alerts.traffic import MONDAY, buckets_of, calibrate, spec_for, steady

ZONE = "Asia/Kolkata"
LEVELS = ["US", "FR", "DE", "new"]
PAST, TIMES = steady(MONDAY - 14 * DAY, 14 * DAY, per_minute=3), steady(MONDAY, 5 * DAY, per_minute=3)
SENTENCE = re.compile(
    r"(?P<feature>\w+)(?: in (?P<column>\w+)=(?P<value>\w+))?: (?P<what>.+) (?P<way>rose|fell) from "
    r"(?P<before>\S+) to (?P<after>\S+)(?: \(about ×(?P<ratio>\S+)\))? since (?P<since>.+ IST)"
    r"(?:, mostly in (?P<mostly>\S+))?; likely .*"
)
SIDES = {"at or above": operator.ge, "at or below": operator.le, "above": operator.gt, "below": operator.lt}


def draw(times, random):
    """With ties, a narrow range far from zero, a heavy tail and a few nulls."""
    n = len(times)
    columns = {
        "x": random.normal(size=n),
        "visits": random.poisson(4, n).astype(float),
        "year": random.normal(2020, 0.4, n),
        "amount": random.lognormal(6, 1, n).round(2),
        "rate": np.where(random.random(n) < 0.02, np.nan, random.beta(2, 900, n)),
        "country": Categories(random.choice(3, n, p=[0.6, 0.3, 0.1]), LEVELS),
    }
    return columns | {"score": 1 / (1 + np.exp(-columns["x"]))}


TRAINING = draw(PAST, np.random.default_rng(0))
PLAIN = spec_for(
    TRAINING,
    bucket="10m",
    windows=["2h", "24h"],
    segments=["country"],
    timezone=ZONE,
    fields={"version": "v"},
)


@pytest.fixture(scope="module")
def specs():
    return PLAIN, calibrate(PLAIN, PAST, TRAINING | {VERSION: Categories(np.zeros(len(PAST), int), ["1"])})


def spoiled(random):
    live = draw(TIMES, random) | {VERSION: Categories((random.random(len(TIMES)) < 0.2) * 1, ["1", "2"])}
    for name in random.choice(
        ["x", "visits", "year", "amount", "rate", "score", "country"], 3, replace=False
    ):
        start, length = MONDAY + random.integers(3 * DAY), random.integers(4 * HOUR, 3 * DAY)
        rows = (start <= TIMES) & (start + length > TIMES)
        rows &= random.choice(np.array([rows, rows, live["country"].codes == 1, live[VERSION].codes == 1]))
        some = rows & (random.random(len(TIMES)) < random.choice([0.04, 0.15, 0.5]))
        if name == "country":
            live[name].codes[some] = random.choice([2, 3])
            continue
        values, deviation = live[name], np.nanstd(live[name])
        faults = [
            (rows, values + np.round(random.choice([-1, 0.3, 0.6, 2]) * deviation, name != "visits" and 6)),
            (rows, values * random.choice([0.01, 1.6, 100])),
            (rows, 2 * values - np.nanmedian(values)),
            (some, np.nan),
            (some, np.inf),
            (some, -999),
            (some, np.nanquantile(values, 0.995)),
            (rows, np.nanquantile(values, 0.45)),
        ]
        where, changed = faults[random.integers(len(faults))]
        live[name] = np.where(where, changed, values)
    keep = (TIMES < MONDAY + 4 * DAY) | (random.random(len(TIMES)) < random.choice([0.1, 1]))
    return TIMES[keep], take(live, keep)


def number(text):
    return float(text.replace(",", "").rstrip("%")) / (100 if text.endswith("%") else 1)


def assert_written_as(text, value, slack=0.0):
    """To the last digit that the text shows."""
    digits = text.rstrip("%").partition(".")[2]
    unit = 10.0 ** -len(digits) / (100 if text.endswith("%") else 1)
    assert number(text) == pytest.approx(value, abs=unit / 2 + slack + 1e-12), text


def instant(text):
    moment = datetime.strptime(f"{text[:-4]} +0530", "%d %b %Y %H:%M %z").astimezone(ZoneInfo(ZONE))
    return round(moment.timestamp() * 1000)


def figure(what, values):
    if isinstance(values, Categories):
        name = "new" if what == "share of unseen values" else what.removeprefix("share of ").strip("'")
        return np.mean(values.codes == LEVELS.index(name))
    if what == "mean":
        return values[np.isfinite(values)].mean()
    if special := {"share of missing values": np.isnan, "share of invalid values": np.isinf}.get(what):
        return special(values).mean()
    if found := re.fullmatch(r"share at (\S+)", what):
        return np.mean(values == number(found[1]))
    ends = re.findall(r"((?:at or )?(?:above|below)) (\S+)", what)
    assert ends, what
    return np.mean(
        np.all([np.isfinite(values), *(SIDES[side](values, number(edge)) for side, edge in ends)], 0)
    )


def check(sentence, fired_at, onset, times, live):
    if found := re.match(r"traffic .* since (.+ IST) \(([\d,]+) events where ([\d,]+) are usual\)", sentence):
        assert instant(found[1]) == onset
        assert number(found[2]) == ((times >= onset) & (times < fired_at)).sum()
        assert number(found[3]) == pytest.approx(3 * (fired_at - onset) / 60_000, abs=1)
        return
    said = SENTENCE.fullmatch(sentence)
    assert said and instant(said["since"]) == onset, sentence
    rows, usual = (times >= onset) & (times < fired_at), np.ones(len(PAST), bool)
    if said["column"] == "country":
        rows &= live["country"].codes == LEVELS.index(said["value"] if said["value"] in LEVELS else "new")
        usual = TRAINING["country"].codes == LEVELS.index(said["value"])
    elif said["column"]:
        rows &= live[VERSION].codes == int(said["value"]) - 1
    before, after = (take(table, kept)[said["feature"]] for table, kept in ((TRAINING, usual), (live, rows)))
    measure = partial(figure, said["what"])
    if near := re.fullmatch(r"share at or near (\S+)", said["what"]):
        # Near is within a percentile of the reference.
        rank = np.mean(before <= number(near[1]) + 1e-9)
        low, high = np.nanquantile(
            before, np.clip([rank / np.isfinite(before).mean() + d for d in (-0.02, 0.02)], 0, 1)
        )
        low, high = min(low, number(near[1])), max(high, number(near[1]))
        assert number(said["after"]) <= np.mean((after >= low) & (after <= high)) + 0.005, sentence
        assert number(said["after"]) >= np.unique(after, return_counts=True)[1].max() / len(after) - 0.005
        return
    # An edge is rounded, which may put a stray value on its other side.
    assert_written_as(said["before"], measure(before), slack=0.003)
    assert_written_as(said["after"], measure(after), slack=0.003 + 1 / len(after))
    assert (said["way"] == "rose") == (number(said["after"]) > number(said["before"]))
    assert abs(number(said["after"]) / max(number(said["before"]), 1e-9) - 1) > 0.05, sentence
    if said["ratio"]:
        assert number(said["ratio"]) == pytest.approx(measure(after) / measure(before), rel=0.05)


def check_effect(effect, fired_at, onset, times, live):
    rows = (times >= onset) & (times < fired_at)
    assert effect.startswith(f"Over these {rows.sum():,} events")
    moved = re.search(r"mean score (?:rose|fell) from (\S+) to (\S+?)[.,;]?(?: |$)", effect)
    before, after = (
        moved.groups() if moved else re.search(r"mean score \((\S+) against (\S+)\)", effect).groups()[::-1]
    )
    assert_written_as(before, TRAINING["score"].mean())
    assert_written_as(after, figure("mean", live["score"][rows]))


@pytest.mark.parametrize("seed", range(12))
def test_every_figure_follows_from_the_events_of_the_period_that_is_named(specs, seed):
    spec, (times, live) = specs[seed % 2], spoiled(np.random.default_rng(seed))
    buckets = buckets_of(spec, times, live)
    simulation = Simulation(spec, buckets.first)
    alerts = simulation.run(buckets, buckets.first + len(buckets.held))
    assert alerts
    for alert in alerts:
        check(alert.summary, alert.fired_at, alert.onset, times, live)
    for incident in simulation.incidents.values():
        check(incident.summary, incident.fired_at, incident.onset, times, live)
        if incident.effect:
            check_effect(incident.effect, incident.fired_at, incident.onset, times, live)
