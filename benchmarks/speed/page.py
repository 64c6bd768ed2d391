"""What each view of the page costs, from Redis, during an incident in a fifth of the features."""

import gc
import statistics
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from benchmarks.speed import events
from benchmarks.speed.common import Line, spec_for
from consumer.outputs.page.site import Site
from consumer.outputs.snapshot import ModelViews
from consumer.runtime.replay import replay
from consumer.state import monitoring_log
from consumer.store.connect import open_store
from consumer.store.transaction import Transaction, transact
from driftgauge.cli.run import collect_seldom
from tests.stack import Redis
from tests.traffic import as_rows

_PER_HOUR = 1200
_LOG_ENTRIES = 5000


def page(repeats: int) -> Iterator[Line]:
    with Redis() as redis, _collecting_as_the_service():
        for features, hours, models in ((2, 26, 1), (500, 26, 1), (20, 3, 100)):
            spec = spec_for(features, bucket="10m", windows=["1h", "24h"])
            segments = [segment.column for segment in spec.reference.layout.segments[:2]]
            spec = replace(spec, settings=spec.settings.model_copy(update={"segments": segments}))
            data = events.draw(hours * _PER_HOUR, seed=1, features=features, per_minute=_PER_HOUR // 60)
            for name in events.features_of(data)[: max(features // 5, 1)]:
                data[name][-2 * _PER_HOUR :] += 1000
            names = [f"model-{number}" for number in range(models)]
            with closing(open_store(redis.url, f"page-{features}")) as store:
                for name in names:
                    replay(replace(spec, model=name), [as_rows(data)], beside=store)
                transact(store, names[0], _fill_log)
                what = (
                    f"{features + 1} columns" if models == 1 else f"{models} models of {features + 1} columns"
                )
                yield from _views(what, ModelViews(store, names, dict), repeats)


@contextmanager
def _collecting_as_the_service() -> Iterator[None]:
    usual = gc.get_threshold()
    collect_seldom()
    try:
        yield
    finally:
        gc.unfreeze()
        gc.set_threshold(*usual)


def _fill_log(transaction: Transaction) -> None:
    for number in range(_LOG_ENTRIES):
        monitoring_log.append(transaction, "data", f"entry {number} " + "word " * 100)


def _views(what: str, models: ModelViews, repeats: int) -> Iterator[Line]:
    site, (name, view), *_ = Site(models), *models.look().models.items()
    assert view
    views = {
        "all models": "view=models",
        "overview": f"model={name}",
        "incident": f"model={name}&incident={view.report.incidents[0].id}",
        "features": f"model={name}&view=features",
        "one feature, all that is kept": f"model={name}&feature=feature_0&since=2001-01-01",
        "log, searched in vain": f"model={name}&view=log&q=nowhere",
    }
    for title, query in views.items():
        seconds = []
        for _ in range(repeats + 1):
            began = time.process_time()
            status, text = site.answer(query)
            seconds.append(time.process_time() - began)
            assert status == 200
        figures = (
            f"{statistics.median(seconds[1:]):.3f} s (the first: {seconds[0]:.2f} s), {len(text) // 1000} kB"
        )
        yield Line(f"{what}: {title}", figures)
    archive, began = models.reporters[name].archive(), time.process_time()
    assert archive
    for window in map(archive.window, archive.spec.windows):
        archive.yardstick(window).report(archive.total(window))
    yield Line(f"{what}: its windows, once after a bucket closes", f"{time.process_time() - began:.3f} s")
