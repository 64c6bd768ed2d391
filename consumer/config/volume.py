"""When a change of traffic becomes an alert."""

from contextlib import suppress
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, model_validator

from consumer.config.section import Section
from sketches.calibration.volume import USUAL_LINES, Lines

_ON, _OFF = ("on", "true"), ("off", "false")
"""YAML reads a bare `on` or `off` as a boolean."""


def _line(least: float, most: float) -> BeforeValidator:
    def read(value: object) -> float | str:
        if str(value).lower() in _OFF:
            return "off"
        with suppress(ValueError):
            if least <= (share := float(str(value))) <= most:
                return share
        raise ValueError(f"write off, or a share of the usual traffic from {least:g} to {most:g}")

    return BeforeValidator(read)


_Below = Annotated[float | Literal["off"], _line(0.01, 0.95)]


class VolumeSettings(Section):
    red_below: _Below = USUAL_LINES[0]
    """Traffic that stays under this share of its pattern pages. Each of the three may be `off`."""
    yellow_below: _Below = USUAL_LINES[1]
    """Traffic that stays under this share opens a ticket."""
    yellow_above: Annotated[float | Literal["off"], _line(1.05, 1000)] = USUAL_LINES[2]
    """Traffic that stays over this share opens a ticket."""

    @property
    def lines(self) -> Lines:
        return tuple(
            None if line == "off" else line for line in (self.red_below, self.yellow_below, self.yellow_above)
        )

    @property
    def is_on(self) -> bool:
        return any(self.lines)

    @model_validator(mode="before")
    @classmethod
    def _from_a_switch(cls, value: object) -> object:
        if isinstance(value, dict | cls):
            return value
        if (word := str(value).lower()) not in (*_ON, *_OFF):
            raise ValueError("write off, or any of red_below, yellow_below and yellow_above")
        return dict.fromkeys(cls.model_fields, "off") if word in _OFF else {}

    @model_validator(mode="after")
    def _yellow_comes_first(self) -> Self:
        red, yellow, _ = self.lines
        if red and yellow and red > yellow:
            raise ValueError(f"red_below ({red:g}) is above yellow_below ({yellow:g})")
        return self
