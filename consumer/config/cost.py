"""What a model's errors cost."""

import math
import re
from typing import Annotated, Self, TypeAlias

from pydantic import AfterValidator, Field, StrictFloat, StrictStr, model_validator

from consumer.config.section import Section
from sketches.columns import number
from sketches.performance.cost import Price, Prices
from sketches.performance.stakes import LARGEST_AMOUNT, ONE


def _price(given: float | str) -> Price:
    factor, basis = given, ONE
    if isinstance(given, str) and not re.fullmatch(r"\s*[-+]?[\d.,]+(e[-+]?\d+)?\s*", given, re.I):
        before, star, after = map(str.strip, given.rpartition("*"))
        factor, basis = (after, before) if star and math.isfinite(number(after)) else (before or 1, after)
        if not basis or basis.startswith("@"):
            raise ValueError("a cost is a number, a field such as `amount`, or both, as in `0.8 * amount`")
    if not 0 <= number(factor) <= LARGEST_AMOUNT:
        raise ValueError(f"{factor!r} is not a number from 0 to {LARGEST_AMOUNT:g}")
    return Price(number(factor), basis)


def _checked(given: float | str) -> float | str:
    _price(given)
    return given


_Cost: TypeAlias = Annotated[StrictFloat | StrictStr, AfterValidator(_checked)]


class CostSettings(Section):
    false_positive: _Cost | None = None
    """The cost of flagging a negative: a number, a field such as `amount`, or both, as in `0.8 * amount`."""
    false_negative: _Cost | None = None
    """The cost of missing a positive."""
    over: _Cost | None = None
    """In a regression, the cost of each unit predicted too much."""
    under: _Cost | None = None
    """The cost of each unit predicted too little."""
    unit: str = Field(default="", max_length=20)
    """Written after each figure, such as EUR."""

    @property
    def task(self) -> str:
        return "regression" if self.false_positive is None else "binary"

    @property
    def sides(self) -> tuple[str, str]:
        return ("over", "under") if self.task == "regression" else ("false_positive", "false_negative")

    @property
    def prices(self) -> Prices:
        high, low = (_price(getattr(self, side)) for side in self.sides)
        return high, low

    @property
    def amounts(self) -> tuple[str, ...]:
        """The fields that are named."""
        return tuple(sorted({price.basis for price in self.prices} - {ONE}))

    @model_validator(mode="after")
    def _has_both_sides(self) -> Self:
        if set(self.model_dump(exclude={"unit"}, exclude_none=True)) != set(self.sides):
            raise ValueError("give both false_positive and false_negative, or else both over and under")
        return self
