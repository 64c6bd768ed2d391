"""Runs the service on the story, and tells what it sees."""

import threading
import time
from contextlib import closing
from pathlib import Path

from rich.console import Console
from rich.text import Text

from consumer.outputs.reports.model import ModelReport
from consumer.outputs.reports.reporter import Reporter
from consumer.runtime.service import Service
from consumer.store.connect import open_store
from consumer.times import HOUR, minute, wall_clock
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
        if now > self._story.onset and self._first_time("incident"):
            self._say(self._story.onset, Text(f"Incident: {INCIDENT}.", "bold"))
        for alert in report.alerts:
            if self._first_time(alert.id):
                kind = "PAGE" if alert.severity == "red" else "ticket"
                heading = f"{kind} {alert.id}  ", STYLES[alert.severity]
                self._say(alert.fired_at, Text.assemble(heading, plain(alert.summary)))
            if alert.severity == "red" and self._first_time("advice"):
                ack = f'driftgauge ack {alert.id} --verdict defect --note "cents" -c {self._settings}'
                advice = f"\nLook at the page. Then, in another terminal, answer it:\n  {ack}\n"
                self._console.print(advice, soft_wrap=True)
        hour = now // (HOUR if "advice" not in self._said else 4 * HOUR)
        if hour != self._hour:
            self._hour = hour
            self._say(now, _pulse(report))

    def _first_time(self, what: str) -> bool:
        is_new = what not in self._said
        self._said.add(what)
        return is_new

    def _say(self, instant: int, text: Text) -> None:
        self._console.print(Text.assemble((f"{minute(instant)}  ", "dim"), text), soft_wrap=True)


def _pulse(report: ModelReport) -> Text:
    length, window = next(iter(report.windows.items()))
    name, worst = max(window.features.items(), key=lambda item: item[1].psi or 0)
    severities = {alert.severity for alert in report.alerts}
    level = "red" if "red" in severities else "yellow" if severities else "ok"
    state = "healthy" if level == "ok" else f"{len(report.alerts)} open"
    figures = f"{report.events:>7,} events   highest {length} PSI {worst.psi or 0:.3f} ({name})"
    return Text.assemble((f"{state:9}", STYLES[level]), figures)
