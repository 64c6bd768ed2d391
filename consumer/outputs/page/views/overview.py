"""Is anything wrong with this model?"""

from contextlib import suppress
from functools import cache

from consumer.errors import DriftgaugeError
from consumer.labels.timeline import TimeRange
from consumer.outputs.page import charts, selection
from consumer.outputs.page.visit import Context, Visit
from consumer.outputs.reports.distributions import Distribution
from consumer.outputs.view import telling_windows
from consumer.times import DAY
from sketches.layout import ALL

_CARDS = 6


def overview(visit: Visit) -> Context:
    report = visit.view.report
    names = selection.features(report.windows, report.concerns())
    telling = telling_windows(report.windows)
    known = [(telling[name][0], name, ALL, telling[name][1]) for name in names[:_CARDS]]
    context: dict[str, object] = {"names": names, "drawn": [], "cards": known}
    with suppress(DriftgaugeError):  # The lights and the incidents are still worth showing.
        archive = visit.archive_of(None)
        longest = max(archive.spec.settings.windows)
        period = TimeRange(archive.kept.stop - max(2 * DAY, 2 * longest), archive.kept.stop)
        history = archive.results(period, names[: charts.MOST_LINES])
        marks = visit.marks(period)
        context["drawn"] = charts.drift(history, report.windows, report.concerns(), marks, report.timezone)
        context["cards"] = _telling_bins(visit, names)
    return context


def _telling_bins(visit: Visit, names: list[str]) -> list[tuple[str, str, str, Distribution]]:
    """With their windows. A feature that has an alert is shown where that alert is."""
    report, archive = visit.view.report, visit.archive_of(None)
    total = cache(lambda length: archive.total(archive.window(length)))
    alerted = {c.feature: c.segment for c in reversed(report.concerns()) if c.own_reference is None}
    cards = []
    for name in names[:_CARDS]:
        segment = alerted[name] if archive.yardstick(archive.kept).is_segment(alerted.get(name, "")) else ALL
        length = selection.telling_window(report.windows, name, segment) or next(reversed(report.windows))
        found = archive.yardstick(archive.window(length)).distribution(total(length), name, segment)
        cards.append((length, name, segment, found))
    return cards
