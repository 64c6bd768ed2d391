"""The references, calibrations, thresholds and contracts that were in force."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from consumer.alerts.thresholds import configured_thresholds
from consumer.config.contracts import ContractTerms
from consumer.config.oncall import Lineage, Responses
from consumer.config.spec import ModelSpec
from consumer.state import in_force
from consumer.state.daily import LimitsInForce
from consumer.times import Duration, Instant
from driftgauge.audit.books import Books, Days
from driftgauge.audit.days import DayReport


class ReferenceOrigin(BaseModel):
    id: str
    source: str
    sha256: str | None
    rows: int
    first_time: Instant | None
    last_time: Instant | None
    calibrated: bool
    """It holds a calibration of its own. Without one, the model calibrates itself."""


class ThresholdsInForce(BaseModel):
    """For all traffic."""

    since: Instant | None
    """In event time. Null for those of the settings, where the store knows no others."""
    calibrated: list[str]
    """The features whose normal range had been learned."""
    psi: dict[str, dict[str, tuple[float, float]]]
    """Yellow and red, by window and feature."""


class TermsReport(BaseModel):
    """Settings and a reference that were in force together."""

    settings_id: str
    version: str | None
    since: Instant | None
    """When they first came into force, by the wall clock. Null where only the log knows."""
    first_day: date | None
    """Of the period's days whose events were counted under them, like `last_day`."""
    last_day: date | None
    reference: ReferenceOrigin
    owner: str
    response: Responses
    lineage: Lineage
    false_page_every: Duration
    thresholds: list[ThresholdsInForce]
    """Oldest first: each lesson of a model that calibrates itself brings others."""
    performance_thresholds: tuple[float, float] | None
    contracts: dict[str, ContractTerms]
    settings: dict[str, Any]
    """Those that are not left at their defaults."""
    spec: Any = Field(exclude=True, repr=False)


def terms_reports(books: Books, days: Days, reports: Sequence[DayReport]) -> list[TermsReport]:
    """Those that counted any of these days, or came into force in them. Oldest first."""
    used: dict[str, list[date]] = {}
    for report in reports:
        for terms in report.terms:
            used.setdefault(terms, []).append(report.day)
    since: dict[str, int] = {}
    for tenure in sorted(books.tenures.values(), key=lambda tenure: tenure.since):
        since.setdefault(tenure.terms, tenure.since)
        if days.start <= tenure.since < days.stop:
            used.setdefault(tenure.terms, [])
    if (latest := in_force.require(books.transaction).since) and days.start <= latest < days.stop:
        since.setdefault(books.current, latest)
        used.setdefault(books.current, [])
    found = [
        _describe(spec, since.get(terms), own, _thresholds(books, terms, spec, days))
        for terms, own in used.items()
        if (spec := books.spec_of(terms))
    ]
    return sorted(found, key=lambda own: own.since or 0)


def _describe(
    spec: ModelSpec, since: int | None, days: Sequence[date], thresholds: list[ThresholdsInForce]
) -> TermsReport:
    settings, reference = spec.settings, spec.reference
    document, limits = in_force.settings_document(settings), settings.performance
    return TermsReport(
        settings_id=in_force.settings_id(document),
        version=spec.version,
        since=since,
        first_day=min(days, default=None),
        last_day=max(days, default=None),
        reference=ReferenceOrigin(
            id=reference.id, calibrated=reference.calibration is not None, **reference.origin.to_document()
        ),
        owner=settings.owner,
        response=settings.response,
        lineage=settings.lineage,
        false_page_every=settings.false_page_every,
        thresholds=thresholds,
        performance_thresholds=(limits.yellow, limits.red) if spec.baseline else None,
        contracts=settings.contracts,
        settings={key: value for key, value in document.items() if key != "reference"},
        spec=spec,
    )


def _thresholds(books: Books, terms: str, spec: ModelSpec, days: Days) -> list[ThresholdsInForce]:
    def described(limits: LimitsInForce, since: int | None) -> ThresholdsInForce:
        by_feature = spec.layout.by_compared
        return ThresholdsInForce(
            since=since,
            calibrated=[name for name, is_so in by_feature(limits.calibrated[0]).items() if is_so],
            psi={
                window: by_feature(zip(yellow[0].tolist(), red[0].tolist(), strict=True))
                for window, (yellow, red) in limits.windows.items()
            },
        )

    own = [limits for limits in books.limits if limits.terms == terms]
    before = [limits for limits in own if limits.since <= days.start][-1:]
    if chosen := before + [limits for limits in own if days.start < limits.since < days.stop] or own[:1]:
        return [described(limits, limits.since) for limits in chosen]
    yellow, red = configured_thresholds(spec.watched, spec.settings.thresholds)
    windows = dict.fromkeys(spec.windows, (yellow, red))
    return [described(LimitsInForce(terms, 0, windows, np.zeros(yellow.shape, bool)), None)]
