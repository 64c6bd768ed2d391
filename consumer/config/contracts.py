"""What must hold of each event, whatever the reference held."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from consumer.config.section import Section
from sketches.columns import number
from sketches.derived.contract import Contract
from sketches.meaning import Meaning


def _from_percent(value: object) -> object:
    return number(value[:-1]) / 100 if isinstance(value, str) and value.endswith("%") else value


class ContractTerms(Section):
    min: float | None = Field(default=None, allow_inf_nan=False)
    """The least value that is allowed."""
    max: float | None = Field(default=None, allow_inf_nan=False)
    """The greatest."""
    values: list[str | bool | int | float] | None = Field(default=None, min_length=1)
    """The only values that are allowed."""
    required: bool = False
    """A missing value breaks it. An invalid one always does."""
    tolerance: Annotated[float, BeforeValidator(_from_percent)] = Field(default=0, ge=0, lt=1)
    """The share of events that may break it, such as `0.001` or `0.1%`."""

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        has_range = self.min is not None or self.max is not None
        if not (has_range or self.values or self.required):
            raise ValueError("a contract needs min, max, values or required")
        if has_range and self.values:
            raise ValueError("give values, or min and max, not both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g})")
        return self

    def on(self, column: str) -> Contract:
        values = tuple(sorted(set(map(Meaning("text").category, self.values or ()))))
        return Contract(column, self.min, self.max, values, self.required, self.tolerance)
