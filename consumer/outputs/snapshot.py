"""What a replica knows of each model now: the store's values or, while it is away, the last it gave."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

from consumer.errors import DriftgaugeError, InputError, UnavailableError, as_fault
from consumer.outputs.reports.reporter import Reporter
from consumer.outputs.view import ModelView, Problems, Snapshot
from consumer.store.interface import Store
from consumer.times import wall_clock


class ModelViews:
    """Safe to share between threads."""

    def __init__(self, store: Store, models: Sequence[str], problems: Callable[[], Problems]) -> None:
        self._of_service = problems
        self._reporters = {model: Reporter(store, model) for model in models}
        self._known: dict[str, ModelView] = {}
        self._faults: dict[str, str] = {}

    def problems(self) -> dict[str, dict[str, str]]:
        """The service's, and the faults that only the last look at a model's records has met."""
        known, faults = self._of_service(), dict(self._faults)
        return {
            m: ({"store": faults[m]} if m in faults else {}) | dict(known.get(m, {})) for m in self._reporters
        }

    def look(self, history_of: str | None = None) -> Snapshot:
        of_service, problems = self._of_service(), {}
        models: dict[str, ModelView | None] = {}
        for model, reporter in self._reporters.items():
            problem = of_service.get(model, {}).get("store")
            if problem is None:
                try:
                    models[model] = self._view(model, reporter, with_history=model == history_of)
                    self._faults.pop(model, None)
                except Exception as error:  # One model's records must not fail the others' scrape.
                    problem = self._explain(model, error)
            problems[model] = dict(of_service.get(model, {})) | ({"store": problem} if problem else {})
            if problem:
                known = self._known.get(model)
                models[model] = known and replace(known, now=wall_clock(), store_away=True)
            elif (view := models[model]) and problems[model].keys() & {"kafka", "registry"}:
                models[model] = replace(view, cannot_read=True)
        return Snapshot(models, problems)

    def _explain(self, model: str, error: Exception) -> str:
        if isinstance(error, UnavailableError | InputError):  # The service meets and reports these itself.
            return str(error)
        if not isinstance(error, DriftgaugeError) and model not in self._faults:
            logging.getLogger("driftgauge").exception("unexpected failure", extra={"model": model})
        self._faults[model] = line = str(as_fault(model, error))
        return line

    def _view(self, model: str, reporter: Reporter, *, with_history: bool) -> ModelView | None:
        if (report := reporter.report()) is None or reporter.spec is None:
            return None
        view = self._known[model] = ModelView(
            report, None, reporter.latest_entries(), reporter.spec.settings, wall_clock()
        )
        if with_history:
            return replace(view, history=reporter.history(), ended=reporter.ended_incidents())
        return view
