"""Runs the service on the story, and tells what it sees."""

import threading
import time
from contextlib import closing
from pathlib import Path

from rich.console import Console
from rich.text import Text

from consumer.alerts.detectors import ON_LABELS
from consumer.outputs.reports.incidents import IncidentReport
from consumer.outputs.reports.model import ModelReport
from consumer.outputs.reports.reporter import Reporter
from consumer.runtime.service import Service
from consumer.store.connect import open_store
from consumer.times import HOUR, wall_clock, written
from driftgauge.demo.delivery import SimulatedTopics
from driftgauge.demo.project import MODEL
from driftgauge.demo.traffic import INCIDENT, Story
from driftgauge.project import load_spec
from driftgauge.terminal.reports import STYLES, plain

_SECONDS_BETWEEN_LOOKS = 0.5


def show(path: Path, console: Console, listen: str | None, speed: float, seconds: float | None) -> None:
    settings, _ = load_spec(path, MODEL)
    settings = settings.model_copy(update={"listen": listen or settings.listen})
    story = Story(wall_clock(), speed)
    # Never the store that the environment names, which may be a real one.
    with closing(open_store(str(path.with_name("driftgauge.db")), settings.kafka.group_id)) as store:
        service = Service(settings, store, open_source=lambda *_, grouped: SimulatedTopics(story))
        with service.serving() as address:
            pace = f"{speed:,.0f} times real speed"
            console.print(f"A fraud model scores simulated payments, at {pace}. Ctrl-C stops it.")
            console.print(Text.assemble("  page     ", (address, "bold cyan")))
            console.print(f"  metrics  {address}metrics\n")
            narrator = Narrator(console, story, path)

            def narrate() -> None:
                reporter, started = Reporter(store, MODEL), time.monotonic()
                while not service.stopping.wait(_SECONDS_BETWEEN_LOOKS):
                    if report := reporter.report():
                        narrator.tell(report)
                    if seconds is not None and time.monotonic() - started >= seconds:
                        service.stopping.set()

            thread = threading.Thread(target=narrate, daemon=True)
            thread.start()
            service.run()
            thread.join()


class Narrator:
    def __init__(self, console: Console, story: Story, settings: Path) -> None:
        self._console = console
        self._story = story
        self._settings = settings
        self._hour: int | None = None
        self._said: set[str] = set()

    def tell(self, report: ModelReport) -> None:
        now = report.evaluated_until
        if now is None:
            return
        if now > self._story.onset and self._first_time("cause"):
            self._say(self._story.onset, Text(f"Unknown to anyone, {INCIDENT}.", "bold"))
        for incident in report.incidents:
            self._tell_of(incident, report)
        hour = now // (HOUR if "advice" not in self._said else 4 * HOUR)
        if hour != self._hour:
            self._hour = hour
            self._say(now, _pulse(report))

    def _tell_of(self, incident: IncidentReport, report: ModelReport) -> None:
        if self._first_time(f"{incident.id} {incident.severity}"):
            heading = f"{incident.notification.upper()} {incident.id}  ", STYLES[incident.severity]
            story = " ".join(filter(None, (incident.summary, incident.effect)))
            self._say(incident.fired_at, Text.assemble(heading, plain(story)))
        if incident.severity == "red" and self._first_time("advice"):
            ack = f'driftgauge ack {incident.id} --verdict defect --note "cents" -c {self._settings}'
            advice = f"\nLook at the page. Then, in another terminal, answer it:\n  {ack}\n"
            self._console.print(advice, soft_wrap=True)
        for alert in report.alerts:
            is_later = alert.incident == incident.id and alert.fired_at > incident.fired_at
            if is_later and self._first_time(alert.id):
                what = (
                    alert.summary if alert.detector in ON_LABELS else f"{alert.feature}, by {alert.detector}"
                )
                self._say(alert.fired_at, plain(f"added to {incident.id}, waking nobody: {what}", "dim"))

    def _first_time(self, what: str) -> bool:
        is_new = what not in self._said
        self._said.add(what)
        return is_new

    def _say(self, instant: int, text: Text) -> None:
        self._console.print(Text.assemble((f"{written(instant)}  ", "dim"), text), soft_wrap=True)


def _pulse(report: ModelReport) -> Text:
    length, window = next(iter(report.windows.items()))
    name, worst = max(window.features.items(), key=lambda item: item[1].psi or 0)
    severities = {incident.severity for incident in report.incidents}
    level = "red" if "red" in severities else "yellow" if severities else "ok"
    state = "healthy" if level == "ok" else f"{len(report.incidents)} open"
    figures = f"{report.events:>7,} events   highest {length} PSI {worst.psi or 0:.3f} ({name})"
    return Text.assemble((f"{state:9}", STYLES[level]), figures)
