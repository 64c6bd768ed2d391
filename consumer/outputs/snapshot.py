"""What a replica knows of each model now: the store's values or, while it is away, the last it gave."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from consumer.errors import DriftgaugeError
from consumer.outputs.reports.model import ModelReport, PastResults
from consumer.outputs.reports.reporter import Reporter
from consumer.outputs.view import ModelView, Snapshot
from consumer.state import monitoring_log
from consumer.store.interface import Store
from consumer.store.transaction import Transaction
from consumer.times import wall_clock

_LATEST_ENTRIES = 200


class ModelViews:
    """Safe to share between threads."""

    def __init__(
        self, store: Store, models: Sequence[str], problems: Callable[[], Mapping[str, str]]
    ) -> None:
        self._store = store
        self._problems = problems
        self._reporters = {model: Reporter(store, model) for model in models}
        self._known: dict[str, ModelView] = {}
        self._logged: dict[str, tuple[int, list[monitoring_log.LogEntry]]] = {}
        self._lock = threading.Lock()

    def look(self, history_of: str | None = None) -> Snapshot:
        problems = dict(self._problems())
        models: dict[str, ModelView | None] = {}
        with self._lock:
            for model, reporter in self._reporters.items():
                # One failure speaks for every model: a timeout for each would outlast the scrape.
                if "store" not in problems:
                    try:
                        report = reporter.report()
                        history = reporter.history() if report and model == history_of else None
                        models[model] = self._view(model, report, history) if report else None
                        continue
                    except DriftgaugeError as error:
                        problems["store"] = str(error)
                known = self._known.get(model)
                models[model] = known and replace(known, now=wall_clock(), store_away=True)
        return Snapshot(models, problems)

    def _view(self, model: str, report: ModelReport, history: PastResults | None) -> ModelView:
        transaction = Transaction(self._store, model)
        length = monitoring_log.length(transaction)
        if model not in self._logged or self._logged[model][0] != length:
            self._logged[model] = length, list(monitoring_log.entries(transaction, -_LATEST_ENTRIES))
        spec = self._reporters[model].spec
        assert spec is not None
        view = ModelView(report, entries=self._logged[model][1], settings=spec.settings, now=wall_clock())
        self._known[model] = view
        return replace(view, history=history)
