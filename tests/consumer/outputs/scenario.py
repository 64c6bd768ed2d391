"""A model that has been through the real pipeline: five calm hours, then one feature grows a hundredfold."""

from contextlib import contextmanager
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from consumer.alerts.active import ActiveAlerts
from consumer.config.columns import VERSION
from consumer.config.model import ModelSettings
from consumer.config.spec import ModelSpec
from consumer.decode.rows import Rows
from consumer.outputs import metrics
from consumer.outputs.http import serve
from consumer.outputs.reports.reporter import Reporter
from consumer.outputs.view import ModelView
from consumer.runtime.replay import replay
from consumer.state import monitoring_log
from consumer.state.alerts import AlertTracker, Lead, Subject
from consumer.store.transaction import Transaction, transact
from consumer.times import HOUR, parse_instant, wall_clock
from sketches.building import build_reference
from sketches.columns import Categories

MODEL = "fraud"
START = parse_instant("2026-03-01")
HOSTILE = (
    "<img src=x onerror=\"document.title='run'\"></td></svg><script>document.title='run'</script>"
    "{{ 7*7 }} <!channel> \\ \" ' & é\n=1+1"
)


def replayed(features=5, *, first="amount", segments=("DE", "FR"), rows=24_000, incident=True, **settings):
    """The store after six hours of traffic. Besides `features` there are a country and a score."""
    random = np.random.default_rng(1)
    names = [first, *(f"feature_{number}" for number in range(1, features))]

    def draw(size):
        numbers = {name: random.lognormal(3, 1, size) for name in names}
        return numbers | {"country": random.integers(len(segments), size=size), "score": random.random(size)}

    training = draw(12_000)
    training["country"] = [segments[code] for code in training["country"]]
    reference = build_reference(training, score="score", segments=["country"])
    usual = {"reference": "unused", "bucket": "10m", "windows": ["1h", "4h"], "owner": "fraud-team"}
    fields = {"segments": ["country"], "fields": {"version": "version"}}
    spec = ModelSpec(MODEL, ModelSettings.model_validate(usual | fields | settings), reference)

    times = np.linspace(START, START + 6 * HOUR - 1, rows).astype(np.int64)
    columns = draw(rows)
    columns["country"] = Categories(columns["country"], list(segments))
    columns[VERSION] = Categories(np.arange(rows) % 2, ["v1", "v2"])
    if incident:
        columns[first][times >= START + 5 * HOUR] *= 100
    return replay(spec, [Rows(times, np.arange(rows), np.zeros(rows, np.uint8), columns)])


def announce(store, changes):
    transact(store, MODEL, lambda t: ActiveAlerts.read(t).announce(t, changes, wall_clock(), True))


def scripted(**settings):
    """A calm store, with three incidents: one turned red, one ended and drew a note, one is in a sale."""
    store, tracker = replayed(incident=False, **settings), AlertTracker(MODEL, "reference")

    def fire(hour, feature, detector, severity, **others):
        at, summary = START + hour * HOUR, f"{feature} moved"
        subject = Subject(feature, "all", detector)
        return tracker.fire(
            subject, severity, onset=at - HOUR, at=at, summary=summary, cause="defect", **others
        )

    ended = fire(1, "feature_1", "psi", "yellow")
    tracker.clear(ended.subject, START + 2 * HOUR)
    ticket = fire(2, "amount", "psi", "yellow")
    page = fire(3, "amount", "cusum", "red", incident=ticket.incident)
    tracker.clear(page.subject, START + 4 * HOUR)
    note = fire(4, "(model)", "performance", "red", incident=ended.incident)
    lead = Lead(
        feature="score", segment="all", summary="score rose", cause="population", expected="Spring sale"
    )
    sale = fire(5, "score", "psi", "yellow", lead=lead)
    announce(store, tracker.changes)
    incidents = {"ended": ended.incident, "red": ticket.incident, "sale": sale.incident}
    return store, SimpleNamespace(**incidents, ticket=ticket.id, page=page.id, note=note.id)


def view_of(store, **others):
    reporter = Reporter(store, MODEL)
    report, entries = reporter.report(), list(monitoring_log.entries(Transaction(store, MODEL)))
    return ModelView(report, entries, reporter.spec.settings, **others)


@contextmanager
def served(store, problems=None, alive=True, models=(MODEL,)):
    """Yields `host:port`. `problems`, of every model, is a dict that the test may change meanwhile."""
    problems = {} if problems is None else problems
    with serve(
        "127.0.0.1:0", store, list(models), lambda: dict.fromkeys(models, problems), lambda: alive
    ) as address:
        yield address


def get(address, path, data=None):
    """The status and the text."""
    try:
        response = build_opener(ProxyHandler({})).open(f"http://{address}{path}", data, timeout=30)
    except HTTPError as error:
        response = error
    with response:
        return response.status, response.read().decode()


class Scrape:
    def __init__(self, text):
        self.samples = [s for family in text_string_to_metric_families(text) for s in family.samples]

    def find(self, name, **labels):
        named = [sample for sample in self.samples if sample.name == f"driftgauge_{name}"]
        return [sample for sample in named if labels.items() <= sample.labels.items()]

    def value(self, name, **labels):
        (sample,) = self.find(name, **labels)
        return sample.value


def scraped(snapshot):
    return Scrape(b"".join(metrics.scrape(snapshot)).decode())


def scrape(address):
    return Scrape(get(address, "/metrics")[1])
