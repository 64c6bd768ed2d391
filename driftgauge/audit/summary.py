"""A period in a few findings: the top of the page, and all that the terminal says."""

from collections import Counter
from statistics import median
from typing import NamedTuple

from consumer.outputs.page import formats
from consumer.outputs.page.formats import counted
from consumer.outputs.reports.model import Status
from consumer.outputs.view import LEVELS, against
from consumer.times import SECOND
from driftgauge.audit.days import DayReport
from driftgauge.audit.gaps import MEANINGS
from driftgauge.audit.model import ModelPeriod
from driftgauge.audit.performance import PeriodPerformance


class PeriodFinding(NamedTuple):
    status: str
    title: str
    figure: str
    text: str


def findings(period: ModelPeriod) -> list[PeriodFinding]:
    performance = list(map(_performance, period.performance))
    unknown = PeriodFinding("insufficient", "Performance", "Not known", "No labels were counted.")
    return [_messages(period), _incidents(period), _drift(period), *(performance or [unknown]), _gaps(period)]


def day_status(report: DayReport) -> Status:
    """The worst of all traffic, its slices and its contracts."""
    found = {own.status for own in report.drift}
    found |= {
        one.status for own in report.drift for slice_ in own.segments.values() for one in slice_.values()
    }
    found |= {"red" for own in report.drift for one in own.contracts.values() if one.status == "red"}
    return max(found - {"insufficient"}, key=LEVELS.index, default="insufficient")


def model_title(found: PeriodPerformance) -> str:
    return f"{f'version {found.version}, ' if found.version else ''}reference {found.reference_id}"


def _messages(period: ModelPeriod) -> PeriodFinding:
    text = f"{period.late:,} came late; {counted(sum(period.rejected.values()), 'message')} rejected"
    if unknown := sum(day.rejected is None for day in period.days):
        known = len(period.days) - unknown
        text = f"{text} on the {counted(known, 'day')} that tell" if known else "Rejections are not known"
    return PeriodFinding("plain", "Events", f"{period.events:,}", f"{text}.")


def _incidents(period: ModelPeriod) -> PeriodFinding:
    told = [own for own in period.incidents if own.response != "not needed"]
    pages, responses = sum(own.severity == "red" for own in told), Counter[str](own.response for own in told)
    words = {
        "in time": "answered in time",
        "late": "answered late",
        "overdue": "overdue",
        "waiting": "waiting",
    }
    parts = [f"{responses[response]} {word}" for response, word in words.items() if responses[response]]
    if times := [own.response_seconds for own in told if own.response_seconds is not None]:
        parts.append(f"median response {formats.duration(median(times))}")
    if others := len(period.incidents) - len(told):
        parts.append(f"{others} more needed no answer")
    status = "red" if responses["overdue"] else "yellow" if responses["late"] else "plain"
    figure = f"{counted(pages, 'page')}, {counted(len(told) - pages, 'ticket')}"
    return PeriodFinding(status, "Incidents", figure, f"{'; '.join(parts) or 'None was open'}.")


def _drift(period: ModelPeriod) -> PeriodFinding:
    days = Counter(day_status(day) for day in period.days if day.events)
    judged, drifted = days.total() - days["insufficient"], days["red"] + days["yellow"]
    if not judged:
        return PeriodFinding("insufficient", "Drift", "No verdict", "No day had enough events.")
    status = "red" if days["red"] else "yellow" if drifted else "ok"
    text = f"{days['red']} red and {days['yellow']} yellow, in all traffic, a segment or a contract."
    return PeriodFinding(status, "Drift", f"{drifted} of {counted(judged, 'day')}", text)


def _performance(found: PeriodPerformance) -> PeriodFinding:
    overall = found.overall
    figures = against(overall, found.reference, found.watched) or "Too few labels for a measure"
    text = f"{figures}; {formats.percent(overall.coverage)} labelled."
    if red := sum(point.performance.verdict == "red" for point in found.days):
        text += f" Red on {counted(red, 'day')}."
    verdict = formats.FILTERS["status"](overall.verdict)
    return PeriodFinding(overall.verdict, f"Performance, {model_title(found)}", verdict, text)


def _gaps(period: ModelPeriod) -> PeriodFinding:
    lengths: Counter[str] = Counter()
    for gap in period.gaps:
        lengths[MEANINGS[gap.kind][0].lower()] += gap.stop - gap.start
    text = "; ".join(f"{kind} for {formats.duration(length / SECOND)}" for kind, length in lengths.items())
    status = "yellow" if period.gaps else "insufficient" if period.lacks else "ok"
    text = text.capitalize() or ("None that the store knows of" if period.lacks else "Watched throughout")
    return PeriodFinding(status, "Gaps", f"{len(period.gaps):,}", f"{text}.")
