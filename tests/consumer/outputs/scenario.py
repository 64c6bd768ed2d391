"""A model that has been through the real pipeline: five calm hours, then one feature grows a hundredfold."""

from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from consumer.config.columns import VERSION
from consumer.config.model import ModelSettings
from consumer.config.spec import ModelSpec
from consumer.decode.rows import Rows
from consumer.outputs.http import serve
from consumer.outputs.reports.reporter import Reporter
from consumer.outputs.view import ModelView
from consumer.runtime.replay import replay
from consumer.state import monitoring_log
from consumer.store.transaction import Transaction
from consumer.times import HOUR, parse_instant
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


def view_of(store, **others):
    reporter = Reporter(store, MODEL)
    report, entries = reporter.report(), list(monitoring_log.entries(Transaction(store, MODEL)))
    return ModelView(report, reporter.history(), entries, reporter.spec.settings, **others)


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


def scrape(address):
    return Scrape(get(address, "/metrics")[1])
