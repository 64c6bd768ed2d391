"""What errors cost, as `status`, the metrics and the page show it."""

from collections.abc import Sequence

from pydantic import BaseModel

from consumer.config.cost import CostSettings
from consumer.outputs.reports.circumstances import USUAL, Circumstances
from sketches.columns import Integers
from sketches.performance.baseline import Baseline
from sketches.performance.cost import can_price, estimated_loss, measured_loss, would_reveal
from sketches.performance.scorer import LABELLED, PREDICTIONS
from sketches.sketch import LEAST_FOR_A_MEAN

_COMPLETE = 0.9
"""With this share of the labels in, a guess adds nothing."""
_GUESSES = ("estimated_loss", "estimated_excess")


class CostReport(BaseModel):
    """Of some predictions. What is not known, or would rest on under 20 cases, is null."""

    unit: str = ""
    loss: float | None = None
    """What the errors among the labelled cases cost."""
    by_error: dict[str, float] = {}
    """Its two parts, by the names of their settings."""
    loss_per_case: float | None = None
    reference_loss: float | None = None
    """What as many cases would have cost at the reference's rate."""
    excess: float | None = None
    """The loss beyond that."""
    intervals: dict[str, tuple[float, float]] = {}
    """95%, for `loss` and `excess`: how far chance alone moves them."""
    unpriced: int = 0
    """Labelled cases whose amount is missing, negative or absurd. A cost that names it leaves them out."""
    estimated_loss: float | None = None
    """Of all predictions, from their scores: blind to a change in the relation between inputs and outcome."""
    estimated_excess: float | None = None
    is_scaled: bool = False
    """Past `labels.cap`, totals are scaled up from the sample to all traffic."""
    is_withheld: bool = False
    """The loss is left out, as a part of it would be the sum of under 20 amounts or weights."""

    @property
    def figures(self) -> dict[str, float]:
        """Those that are known, by name."""
        return {name: value for name, value in self if isinstance(value, float)}

    def of_the_reference(self) -> "CostReport":
        """Without its comparison with itself."""
        own = self.model_dump(
            include={"unit", "loss", "by_error", "loss_per_case", "unpriced", "is_withheld"}
        )
        return CostReport(**own, intervals={k: v for k, v in self.intervals.items() if k == "loss"})

    def rows(self) -> dict[str, str]:
        """For a table, by their titles."""
        found = {"loss": f"under {LEAST_FOR_A_MEAN} errors"} if self.is_withheld else {}
        for name, value in self.figures.items():
            title = name.replace("_", " ") + ", a guess" * (name in _GUESSES)
            found[title] = money(value, self.unit, is_guess=name in _GUESSES, signed="excess" in name)
            if name in self.intervals:
                found[f"{title}, 95%"] = self.interval(name)
            if name == "loss":
                found |= {
                    f"loss by {k.replace('_', ' ')}": money(v, self.unit) for k, v in self.by_error.items()
                }
        found |= {"totals": "scaled up"} if self.is_scaled and self.figures else {}
        return found | ({"labels without an amount": f"{self.unpriced:,}"} if self.unpriced else {})

    def interval(self, name: str) -> str:
        return " to ".join(money(end, signed=name == "excess") for end in self.intervals.get(name, ()))


def cost_rows(costs: Sequence[CostReport | None]) -> dict[str, list[str]]:
    """Side by side."""
    columns = [cost.rows() if cost else {} for cost in costs]
    titles = dict.fromkeys(title for own in sorted(columns, key=len, reverse=True) for title in own)
    return {title: [own.get(title, "") for own in columns] for title in titles}


def cost_report(
    baseline: Baseline,
    counts: Integers,
    cost: CostSettings | None,
    segment: str,
    *,
    estimate: bool = True,
    circumstances: Circumstances = USUAL,
) -> CostReport | None:
    """None without costs, or for an earlier model whose counters lack what they name."""
    scorer, usual = baseline.scorer, baseline.counts_for(segment)
    if cost is None or cost.task != scorer.task or not can_price(scorer, prices := cost.prices):
        return None
    is_defect, per_prediction, per_label = circumstances
    report = CostReport(unit=cost.unit, is_scaled=max(per_prediction, per_label) > 1)
    report.unpriced = int(counts[LABELLED]) - min(scorer.error_sums(counts, p.basis).priced for p in prices)
    loss = measured_loss(scorer, prices, counts, usual, per_label)
    report.is_withheld = loss is not None and would_reveal(scorer, prices, counts)
    if loss and not report.is_withheld:
        report.loss, report.loss_per_case, report.reference_loss = (
            loss.total.value,
            loss.per_case,
            loss.expected,
        )
        report.by_error = dict(zip(cost.sides, loss.parts, strict=True))
        report.excess = loss.excess.value if loss.excess else None
        estimates = {"loss": loss.total, "excess": loss.excess}
        report.intervals = {name: (own.low, own.high) for name, own in estimates.items() if own}
    is_measured = report.loss is not None and counts[LABELLED] >= _COMPLETE * counts[PREDICTIONS]
    is_wanted = estimate and not is_measured and counts[PREDICTIONS] >= LEAST_FOR_A_MEAN
    if is_wanted and (guess := estimated_loss(baseline, prices, counts, segment, is_defect=is_defect)):
        report.estimated_loss, report.estimated_excess = (own * per_prediction for own in guess)
    return report


def money(value: float, unit: str = "", *, is_guess: bool = False, signed: bool = False) -> str:
    """To the unit, or to three digits. A guess has two."""
    value, sign = float(f"{value:.2g}") if is_guess else value, "+" if signed else ""
    figure = f"{value:{sign},.0f}" if abs(value) >= 100 else f"{value:{sign}.3g}"
    return f"{figure} {unit}".rstrip()
