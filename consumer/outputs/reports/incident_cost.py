"""What the predictions made during an incident have cost so far. It is worked out when it is read."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from consumer.alerts.detectors.overdue import OverdueDetector
from consumer.config.parts import of_version, part_name, split_name
from consumer.config.spec import ModelSpec
from consumer.labels.counters import CounterPages, PerformanceCounters, earlier_history, earlier_steps
from consumer.labels.join import LabelJoin
from consumer.labels.layout import LabelLayout
from consumer.labels.sparse import SparseCounts
from consumer.labels.timeline import Arrivals, LabelTimeline, TimeRange
from consumer.outputs.reports.circumstances import ModelCircumstances
from consumer.outputs.reports.loss import CostReport, cost_report, money
from consumer.state import evaluation, in_force
from consumer.state.incidents import Incident
from consumer.store.transaction import Transaction
from consumer.times import Instant, written
from sketches.columns import Integers
from sketches.layout import ALL
from sketches.performance.scorer import LABELLED, PREDICTIONS


class IncidentCost(CostReport):
    """Of the predictions from its onset to its end. Loss that goes with an incident need not be its doing."""

    start: Instant
    end: Instant
    segment: str
    predictions: int
    labelled: int
    summary: str


class _ServedModel(NamedTuple):
    """The counters of one model, which served until then."""

    number: int
    until: int | None
    layout: LabelLayout
    history: CounterPages
    arrivals: Arrivals
    timeline: LabelTimeline


def costs_of(
    transaction: Transaction, incidents: Sequence[Incident], spec: ModelSpec | None = None
) -> dict[str, IncidentCost]:
    """By id, for those that have one. `spec` saves reading that of the transaction's model."""
    if not incidents or not (spec.settings.cost if spec else _has_costs(transaction)):
        return {}
    found, model = dict[str, IncidentCost](), split_name(transaction.model)[0]
    for version in {incident.own_reference for incident in incidents}:
        own = Transaction(transaction.store, part_name(model, version))
        known = spec if spec and spec.version == version else in_force.spec_in_force(own)
        if known and known.baseline:
            pricing = _Pricing(own, known)
            found |= {i.id: cost for i in incidents if i.own_reference == version and (cost := pricing.of(i))}
    return found


def _has_costs(transaction: Transaction) -> bool:
    """Without reading the reference."""
    stored = in_force.read(Transaction(transaction.store, transaction.model))
    return bool(stored and stored.generations[-1].settings.get("cost"))


class _Pricing:
    def __init__(self, transaction: Transaction, spec: ModelSpec) -> None:
        self._transaction, self._spec, self._join = transaction, spec, LabelJoin(spec)
        self._state = self._join.state(transaction)
        self._now = (evaluation.read_evaluation(transaction, spec).closed or 0) * spec.bucket
        self._untested: dict[int | None, SparseCounts] = {}

    def of(self, incident: Incident) -> IncidentCost | None:
        """It is that of the model which served at the onset."""
        if incident.detector == OverdueDetector.name:
            return None
        kept = next(own for own in self._models if own.until is None or incident.onset < own.until)
        stop = min(time for time in (incident.resolved_at, kept.until, self._now) if time is not None)
        period, counts = self._counts(kept, TimeRange(incident.onset, max(stop, incident.onset + 1)))
        segment = incident.segment if incident.segment in kept.layout.names[: len(counts)] else ALL
        own = counts[kept.layout.names.index(segment)]
        # Where labels alone show the harm, the scores are known to be blind to it.
        estimate, is_defect = incident.evidence == "events", incident.cause == "defect"
        known = ModelCircumstances(self._transaction, kept.layout, self._state, kept.number)
        report = cost_report(
            kept.layout.baseline,
            own,
            self._spec.settings.cost,
            segment,
            estimate=estimate,
            circumstances=known.during(period, counts[0])._replace(is_defect=is_defect),
        )
        if report is None or not (report.figures or report.is_withheld):
            return None
        cost = IncidentCost(
            **dict(report),
            start=period.start,
            end=period.stop,
            segment=segment,
            predictions=int(own[PREDICTIONS]),
            labelled=int(own[LABELLED]),
            summary="",
        )
        text = _sentence(cost, self._spec.settings.timezone, is_defect)
        cost.summary = of_version(self._spec.version, text)
        return cost

    @cached_property
    def _models(self) -> list[_ServedModel]:
        """The earliest first."""
        transaction, state, layout = self._transaction, self._state, self._join.layout
        layouts = self._join.earlier_layouts(transaction, state).values()
        earlier = (
            _ServedModel(
                m.number,
                m.until,
                own,
                earlier_history(transaction, own, m),
                *earlier_steps(transaction, own, m),
            )
            for m, own in zip(state.earlier, layouts, strict=True)
        )
        own = PerformanceCounters(transaction, layout, state.pages)
        return [
            *earlier,
            _ServedModel(state.model_number, None, layout, own.history, own.arrivals, own.timeline),
        ]

    def _counts(self, kept: _ServedModel, period: TimeRange) -> tuple[TimeRange, Integers]:
        """By line, in whole steps. Once those are let go of, only the whole is left, in longer periods."""
        steps, periods = period.widened(kept.layout.step), period.widened(span := kept.history.span)
        is_let_go = steps.start < (kept_from := kept.timeline.kept_from)
        if is_let_go and kept.history.total(periods.start // span, kept_from // span)[0, PREDICTIONS]:
            return periods, kept.history.total(periods.start // span, periods.stop // span)
        if kept.until not in self._untested:
            pages = kept.arrivals.load(sorted(kept.arrivals.pages))
            self._untested[kept.until] = SparseCounts.summed(list(pages))
        untested = kept.arrivals.by_line(kept.arrivals.within(self._untested[kept.until], steps))
        return steps, kept.timeline.stored_total([steps]) + untested


def _sentence(cost: IncidentCost, timezone: str, is_defect: bool) -> str:
    place = f" in {cost.segment}" * (cost.segment != ALL)
    times = f"from {written(cost.start, timezone)} to {written(cost.end, timezone)}"
    cases = f"the {cost.predictions:,} {'sampled ' * cost.is_scaled}predictions made{place} {times}"
    sentences, scaled = [], ", scaled up to all traffic," * cost.is_scaled
    if cost.loss is not None:
        some = f"{cost.labelled:,} of {cases}" if cost.labelled < cost.predictions else cases
        text = f"Errors on {some}{scaled} cost {'about ' * cost.is_scaled}{money(cost.loss, cost.unit)}"
        if cost.excess is not None:
            text += f", which is {_more_or_less(cost.excess, cost.unit)} (95%: {cost.interval('excess')})"
        text += f"; {cost.unpriced:,} of them had no usable amount" * bool(cost.unpriced)
        sentences, cases = [f"{text}."], f"all {cost.predictions:,}"
    elif cost.is_withheld:
        sentences = [f"Errors of one kind on {cases} are too few to give their cost."]
        cases = "them"
    if cost.estimated_excess is not None:
        guess = _more_or_less(cost.estimated_excess, cost.unit, is_guess=True)
        basis = "the flag rate" if is_defect else "the scores"
        sentences.append(
            f"A guess from {basis}, without labels: errors on {cases}{scaled} may cost about {guess}."
        )
    return " ".join(sentences)


def _more_or_less(excess: float, unit: str, *, is_guess: bool = False) -> str:
    size = money(abs(excess), unit, is_guess=is_guess)
    return f"{size} {'less' if excess < 0 else 'more'} than at the reference's rate"
