"""What a replica knows of each model now: the store's values or, while it is away, the last it gave."""

import logging
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from consumer.errors import DriftgaugeError, InputError, UnavailableError, as_fault
from consumer.outputs.reports.reporter import Reporter
from consumer.outputs.view import STALE_AFTER, ModelView, Problems, Snapshot
from consumer.store.interface import Store
from consumer.times import wall_clock


class _Look(NamedTuple):
    at: int
    view: ModelView | None
    problems: Mapping[str, str]


class ModelViews:
    """Safe to share between threads."""

    def __init__(self, store: Store, models: Sequence[str], problems: Callable[[], Problems]) -> None:
        self._of_service = problems
        self.reporters = {model: Reporter(store, model) for model in models}
        self._known: dict[str, ModelView] = {}
        self._faults: dict[str, str] = {}
        self._looks: dict[str, _Look] = {}
        self._turns = deque(models)

    def problems(self) -> dict[str, dict[str, str]]:
        """The service's, and the faults that only the last look at a model's records has met."""
        known, faults = self._of_service(), dict(self._faults)
        return {
            m: ({"store": faults[m]} if m in faults else {}) | dict(known.get(m, {})) for m in self.reporters
        }

    def look(self, only: str | None = None) -> Snapshot:
        """At every model, for a scrape, or at one with all that the page shows of it."""
        of_service, problems = self._of_service(), {}
        models: dict[str, ModelView | None] = {}
        for model in [only] if only else self.reporters:
            problem = of_service.get(model, {}).get("store")
            if problem is None:
                try:
                    models[model] = self._view(model, for_page=bool(only))
                    self._faults.pop(model, None)
                except Exception as error:  # One model's records must not fail the others' scrape.
                    problem = self._explain(model, error)
            problems[model] = dict(of_service.get(model, {})) | ({"store": problem} if problem else {})
            if problem:
                known = self._known.get(model)
                models[model] = known and replace(known, now=wall_clock(), store_away=True)
            elif (view := models[model]) and problems[model].keys() & {"kafka", "registry"}:
                models[model] = replace(view, cannot_read=True)
            self._looks[model] = _Look(wall_clock(), models[model], problems[model])
        return Snapshot(models, problems)

    def glance(self, seconds: float) -> tuple[Snapshot, int]:
        """Looks at the models in turn for so long, and adds those that a scrape or a view has seen lately.

        With the time of the oldest look. The other models are left out. For one thread only.
        """
        deadline, began = time.monotonic() + seconds, wall_clock()
        for _ in range(len(self._turns)):
            self.look(self._turns[0])
            self._turns.rotate(-1)
            if time.monotonic() > deadline:
                break
        recent = {model: own for model, own in dict(self._looks).items() if began - own.at < STALE_AFTER}
        models = {model: own.view for model, own in recent.items()}
        problems = {model: own.problems for model, own in recent.items()}
        return Snapshot(models, problems), min((own.at for own in recent.values()), default=began)

    def _explain(self, model: str, error: Exception) -> str:
        if isinstance(error, UnavailableError | InputError):  # The service meets and reports these itself.
            return str(error)
        if not isinstance(error, DriftgaugeError) and model not in self._faults:
            logging.getLogger("driftgauge").exception("unexpected failure", extra={"model": model})
        self._faults[model] = line = str(as_fault(model, error))
        return line

    def _view(self, model: str, *, for_page: bool) -> ModelView | None:
        reporter = self.reporters[model]
        if (report := reporter.report()) is None or reporter.spec is None:
            return None
        known = self._known.get(model)
        unanswered = reporter.unanswered() if for_page else known.unanswered if known else ()
        view = self._known[model] = ModelView(
            report, reporter.latest_entries(), reporter.spec.settings, wall_clock(), unanswered=unanswered
        )
        return view
