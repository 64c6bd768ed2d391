"""Answering incidents. One verdict answers an incident and all its alerts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from consumer.alerts.active import ActiveAlerts, needs_verdict
from consumer.alerts.closing import close_incident
from consumer.config.parts import part_name
from consumer.config.settings import Settings
from consumer.outputs.reports.twins import Twins
from consumer.state import in_force, monitoring_log
from consumer.state.incidents import Incident
from consumer.state.monitoring_log import LogEntry, Verdict, find_alert, find_incident
from consumer.store.interface import Store
from consumer.store.transaction import Transaction, transact
from consumer.times import wall_clock
from driftgauge.monitoring_log.entries import LogLine, author_or_login, checked_text


@dataclass(frozen=True)
class Answer:
    verdict: Verdict
    note: str
    author: str | None
    close: bool = False


class Acknowledged(NamedTuple):
    model: str
    lines: list[LogLine]
    """All that was added to the log."""
    waiting: int
    """Incidents that still have no verdict."""

    def sentences(self) -> list[str]:
        answers = [line for line in self.lines if line.verdict]
        closed = {line.incident_id for line in self.lines if line.kind == "ended"}
        said = [_logged(line, line.incident_id in closed) for line in answers]
        if closed:
            said.append(
                "A closed incident opens anew if new events still show it. "
                "To accept a lasting shift, use `driftgauge reference promote`."
            )
        elif any(i and i.resolved_at is None and needs_verdict(i) for i in (a.incident for a in answers)):
            said.append("An incident stays open until the data is back to normal, or --close ends it.")
        if self.waiting:
            said.append(f"Without a verdict: {self.waiting} more. If they share this one, use --all-open.")
        return said or [f"No incident of {self.model} lacks a verdict."]


def acknowledge(store: Store, model: str, ids: Sequence[str], answer: Answer) -> Acknowledged:
    """None, if an id is unknown. Without ids, those that lack a verdict and, to close them, all open ones."""
    asked, note, author = (
        _by_part(Transaction(store, model), list(map(checked_text, ids))),
        checked_text(answer.note),
        author_or_login(answer.author),
    )

    def write(transaction: Transaction) -> Acknowledged:
        shown, own = ActiveAlerts.read(transaction), asked[transaction.model]
        everything = (
            _waiting(transaction, shown) + list(filter(needs_verdict, shown.open_incidents)) * answer.close
        )
        entries: list[LogEntry] = []
        answered = set()
        for id_ in own if ids else [incident.id for incident in everything]:
            incident, alert = monitoring_log.look_up(transaction, id_)
            if alert.incident in answered:
                continue
            answered.add(alert.incident)
            entries.append(monitoring_log.record_disposition(transaction, id_, answer.verdict, note, author))
            if answer.close and incident:
                entries += _close(transaction, incident, author)
        lines = [LogLine(model=model, **dict(entry)) for entry in entries]
        return Acknowledged(model, lines, len(_waiting(transaction, shown)))

    done = [transact(store, part, write) for part in asked]
    return Acknowledged(model, [line for own in done for line in own.lines], sum(own.waiting for own in done))


def _by_part(transaction: Transaction, ids: Sequence[str]) -> dict[str, list[str]]:
    """The ids for the model and for each of its parts. An answer also goes to an incident's twins."""
    model, versions = transaction.model, in_force.part_versions(transaction)
    if not versions:
        return {model: list(ids)}
    asked: dict[str, list[str]] = {part_name(model, version): [] for version in (None, *versions)}
    incidents = [entry.incident for entry in monitoring_log.latest(transaction) if entry.incident]
    for part in asked:
        incidents += ActiveAlerts.read(Transaction(transaction.store, part)).open_incidents
    twins = Twins(incidents, in_force.require_spec(transaction).settings)
    for id_ in ids:
        for other in (id_, *twins.group(monitoring_log.look_up(transaction, id_)[1].incident)):
            version = monitoring_log.look_up(transaction, other)[1].own_reference
            asked.get(part_name(model, version), asked[model]).append(other)
    return asked


def model_with(settings: Settings, store: Store, asked: str | None, id_: str) -> str:
    """The model that was asked for, or else the one that has this incident or alert, or else the first."""

    def has_it(model: str) -> bool:
        transaction = Transaction(store, model)
        ActiveAlerts.read(transaction)  # Gives incidents to the alerts of format 1.
        return bool(find_incident(transaction, checked_text(id_)) or find_alert(transaction, id_))

    return settings.model_name(asked or next(chain(filter(has_it, settings.names), settings.models)))


def _waiting(transaction: Transaction, shown: ActiveAlerts) -> list[Incident]:
    """Open or ended."""
    cases = (find_incident(transaction, i.id) for i in shown.open_incidents if needs_verdict(i))
    found = [*shown.unanswered(transaction), *(case.incident for case in cases if case and not case.verdict)]
    return list({incident.id: incident for incident in found if needs_verdict(incident)}.values())


def _close(transaction: Transaction, incident: Incident, author: str) -> list[LogEntry]:
    """The log says who did it, since the data did not."""
    entries = []
    if incident.resolved_at is None:
        entries.append(
            monitoring_log.record_note(transaction, incident, f"closed incident {incident.id}", author)
        )
    return entries + close_incident(transaction, incident.id, wall_clock())


def _logged(line: LogLine, is_closed: bool) -> str:
    case = line.incident or line.alert
    assert case is not None
    facts = [case.severity, case.feature]
    if line.incident:
        facts.append(f"{len(line.incident.alerts)} alert{'s' * (len(line.incident.alerts) > 1)}")
    what = f"{'incident' if line.incident else 'alert'} {case.id} ({', '.join(facts)})"
    ending = ", and closed it" if is_closed else "; it had ended" if case.resolved_at is not None else ""
    return f"Logged {what} as {line.verdict}{ending}."
