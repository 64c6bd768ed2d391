"""From an address to its view."""

from dataclasses import replace
from functools import partial
from http import HTTPStatus

from consumer.errors import DriftgaugeError
from consumer.outputs.page import runbook, views
from consumer.outputs.page.addresses import LiveLinks, PageAddress
from consumer.outputs.page.rendering import render
from consumer.outputs.page.visit import NoSuchViewError, Visit
from consumer.outputs.snapshot import ModelViews
from consumer.outputs.view import Snapshot
from consumer.times import wall_clock

_SECONDS_FOR_ALL_MODELS = 0.15


class Site:
    def __init__(self, models: ModelViews, runbook_url: str | None = None) -> None:
        self._models, self._names = models, list(models.reporters)
        self._render = partial(render, runbook=runbook_url or "runbook")

    @staticmethod
    def runbook() -> str:
        return render("runbook.html", title="Runbook", body=runbook.whole())

    def answer(self, query: str) -> tuple[HTTPStatus, str]:
        here = PageAddress.parse(query)
        if here.view == "models" or (self._names[1:] and here == PageAddress()):
            return HTTPStatus.OK, self._all_models()
        here = replace(here, model=here.model or self._names[0])
        if here.model not in self._names:
            text = f"There is no model called {here.model!r} here."
            return HTTPStatus.NOT_FOUND, self._all_models(text)
        snapshot = self._models.look(here.model)
        if (view := snapshot.models[here.model]) is None:
            return HTTPStatus.OK, self._page(
                "refusal", here, snapshot, text="Nothing is known of this model yet."
            )
        try:
            name, context = views.shown(Visit(here, view, self._models.reporters[here.model]))
        except NoSuchViewError as error:
            return HTTPStatus.NOT_FOUND, self._page("refusal", here, snapshot, text=str(error))
        except DriftgaugeError as error:
            text = f"This view needs records that cannot be read now: {error}"
            return HTTPStatus.SERVICE_UNAVAILABLE, self._page("refusal", here, snapshot, text=text)
        return HTTPStatus.OK, self._page(name, here, snapshot, **context)

    def _all_models(self, refusal: str | None = None) -> str:
        snapshot, oldest = self._models.glance(_SECONDS_FOR_ALL_MODELS)
        unread = [name for name in self._names if name not in snapshot.models]
        context = {"snapshot": snapshot, "unread": unread, "refusal": refusal, "age": wall_clock() - oldest}
        return self._render("live/models.html", title="All models", links=LiveLinks, **context)

    def _page(self, name: str, here: PageAddress, snapshot: Snapshot, **context: object) -> str:
        view = snapshot.models[here.model]
        heartbeat = view and view.report.heartbeat
        usual = {
            "title": here.model,
            "tab": name,
            "here": here,
            "go": LiveLinks(here.model, here.version or None),
            "model": here.model,
            "view": view,
            "zone": view.report.timezone if view else "UTC",
            "problems": snapshot.problems[here.model],
            "age": heartbeat and max(wall_clock() - heartbeat, 0),
        }
        return self._render(f"live/{name}.html", **usual | context)
