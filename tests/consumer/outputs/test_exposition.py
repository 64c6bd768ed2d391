import gzip
import math
import random
from types import SimpleNamespace
from urllib.request import ProxyHandler, Request, build_opener

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from consumer.outputs.catalogue import SECTIONS
from consumer.outputs.exposition import Exposition, Samples
from consumer.store.connect import open_store
from tests.consumer.outputs.scenario import HOSTILE, MODEL, Scrape, served

TEXTS = ["", "plain", HOSTILE, "\\", "\\n", '"', "a,b} 1", "%s {0}", "日本"]
NUMBERS = [None, 0, True, 2**60, -1.5, 1e-7, 1 / 3, 5e-324, 1e300, math.inf, -math.inf, math.nan]


def lines_of(text):
    """With numbers in one spelling."""
    parts = [line.rpartition(b" ") for line in text.splitlines()]
    return [(start, end if start.startswith(b"#") else repr(float(end))) for start, _, end in parts]


def test_the_text_is_that_of_prometheus_client():
    chance, ours, families = random.Random(0), Exposition(), []
    for metric in (metric for section in SECTIONS.values() for metric in section):
        kind = CounterMetricFamily if metric.kind == "counter" else GaugeMetricFamily
        families.append(kind(metric.name, metric.meaning, labels=metric.labels))
        for model in chance.sample(TEXTS, 3):
            values = chance.choices(NUMBERS, k=chance.randrange(5))
            labels = [
                chance.choice([chance.choice(TEXTS), chance.choices(TEXTS, k=len(values))])
                for _ in metric.labels[1:]
            ]
            ours.add(model, [Samples(metric, values, labels)])
            for row, value in enumerate(values):
                own = [label if isinstance(label, str) else label[row] for label in labels]
                if value is not None:
                    families[-1].add_metric([model, *own], value)
    theirs = generate_latest(SimpleNamespace(collect=lambda: [own for own in families if own.samples]))
    assert lines_of(b"".join(ours.parts())) == lines_of(theirs)


def test_a_scrape_is_gzipped_for_a_client_that_asks():
    with served(open_store(":memory:", "empty")) as address:
        request = Request(f"http://{address}/metrics", headers={"Accept-Encoding": "gzip"})
        with build_opener(ProxyHandler({})).open(request, timeout=30) as answer:
            assert answer.headers["Content-Encoding"] == "gzip"
            text = gzip.decompress(answer.read()).decode()
    assert Scrape(text).value("fresh", model=MODEL) == 0
