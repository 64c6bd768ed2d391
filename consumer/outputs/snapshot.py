"""What a replica knows of each model now: the store's values or, while it is away, the last it gave."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from consumer.errors import DriftgaugeError
from consumer.outputs.reports.reporter import Reporter
from consumer.outputs.view import ModelView, Snapshot
from consumer.store.interface import Store
from consumer.times import wall_clock


class ModelViews:
    """Safe to share between threads."""

    def __init__(
        self, store: Store, models: Sequence[str], problems: Callable[[], Mapping[str, str]]
    ) -> None:
        self._problems = problems
        self._reporters = {model: Reporter(store, model) for model in models}
        self._known: dict[str, ModelView] = {}
        self._lock = threading.Lock()

    def look(self, history_of: str | None = None) -> Snapshot:
        problems = dict(self._problems())
        models: dict[str, ModelView | None] = {}
        with self._lock:
            for model, reporter in self._reporters.items():
                # One failure speaks for every model: a timeout for each would outlast the scrape.
                if "store" not in problems:
                    try:
                        models[model] = self._view(model, reporter, with_history=model == history_of)
                        continue
                    except DriftgaugeError as error:
                        problems["store"] = str(error)
                known = self._known.get(model)
                models[model] = known and replace(known, now=wall_clock(), store_away=True)
        return Snapshot(models, problems)

    def _view(self, model: str, reporter: Reporter, *, with_history: bool) -> ModelView | None:
        if (report := reporter.report()) is None or reporter.spec is None:
            return None
        view = self._known[model] = ModelView(
            report, None, reporter.latest_entries(), reporter.spec.settings, wall_clock()
        )
        return replace(view, history=reporter.history()) if with_history else view
