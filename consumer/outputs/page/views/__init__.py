"""What each view of a model needs from the store, beyond its report. Each has a template in `live/`."""

from collections.abc import Callable

from consumer.outputs.page.views import lists
from consumer.outputs.page.views.feature import feature_view
from consumer.outputs.page.views.incident import incident_view
from consumer.outputs.page.views.overview import overview
from consumer.outputs.page.views.performance import performance_view
from consumer.outputs.page.visit import Context, Visit, one_of

_TABS: dict[str, Callable[[Visit], Context]] = {
    "overview": overview,
    "incidents": lists.incidents,
    "features": lists.features,
    "performance": performance_view,
    "log": lists.log,
}


def shown(visit: Visit) -> tuple[str, Context]:
    """The name of the template, and what fills it."""
    if visit.here.incident:
        return "incident", incident_view(visit)
    if visit.here.feature:
        return feature_view(visit)
    name = one_of(_TABS, visit.here.view or "overview", "view")
    return name, _TABS[name](visit)
