"""When drift becomes an alert."""

from contextlib import suppress
from typing import Annotated, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import BeforeValidator, Field, field_validator, model_validator

from consumer.config.contracts import ContractTerms
from consumer.config.expected import MOST_KNOWN_EVENTS, ExpectedPeriod, KnownEvent
from consumer.config.section import Section
from consumer.config.volume import VolumeSettings
from consumer.times import DAY, Duration

Psi = Annotated[float, Field(gt=0, allow_inf_nan=False)]

_IMPORTANCE_IN_WORDS = {"high": 1.0, "negligible": 0.0}


def _as_share(value: object) -> float:
    with suppress(ValueError):
        if 0 <= (share := float(_IMPORTANCE_IN_WORDS.get(str(value).lower(), str(value)))) <= 1:
            return share
    raise ValueError("write high, negligible, or a share from 0 to 1")


class Override(Section):
    yellow: Psi | None = None
    """The PSI that opens a ticket. Default: the model's."""
    red: Psi | None = None
    """The PSI that pages. Default: the model's."""


class ThresholdSettings(Section):
    yellow: Psi = 0.10
    """The PSI that opens a ticket. Calibration raises it for a feature that normally moves further."""
    red: Psi = 0.25
    """The PSI that pages. Calibration may raise this too."""
    score: Override = Override()
    """Other thresholds for the model's score."""
    features: dict[str, Override] = {}
    """Other thresholds for single features, by name, as in `amount: {yellow: 0.2, red: 0.5}`."""

    def of(self, feature: str, is_score: bool = False) -> tuple[float, float]:
        """Yellow and red."""
        return self._resolve(self.features.get(feature, self.score if is_score else Override()))

    def _resolve(self, own: Override) -> tuple[float, float]:
        return own.yellow or self.yellow, own.red or self.red

    @model_validator(mode="after")
    def _yellow_comes_first(self) -> Self:
        for name, own in [("the model", Override()), ("the score", self.score), *self.features.items()]:
            yellow, red = self._resolve(own)
            if yellow > red:
                raise ValueError(f"for {name}, yellow ({yellow:g}) is above red ({red:g})")
        return self


class PolicySettings(Section):
    thresholds: ThresholdSettings = ThresholdSettings()
    contracts: dict[str, ContractTerms] = {}
    """[What must hold](contracts.md) of a column, by its name, as in `age: {min: 18, max: 100}`."""
    key_features: list[str] = []
    """Only these features, and the model's outputs, may page. The others open tickets. Default: all may."""
    importance: dict[str, Annotated[float, BeforeValidator(_as_share)]] = {}
    """Overrules what the reference learned, as in `zip: high`. Each is `high` (1), `negligible` (0), or a
    share of the output's variance, which is negligible below 0.005. A key feature never is."""
    expect: list[ExpectedPeriod] = Field(default=[], max_length=MOST_KNOWN_EVENTS)
    """Known events, such as a sale or maintenance, beside those of `driftgauge expect`."""
    volume: VolumeSettings = VolumeSettings()
    """When a calibrated model's traffic raises an alert, or `off`. Calibrate after moving a line toward 1."""
    false_page_every: Duration = Duration("90d")
    """The budget: one false page in this time, over all features and segments. Calibrate after a change."""
    timezone: str = "UTC"
    """Where the daily and weekly pattern is kept, as an IANA name. Calibrate after a change."""

    def known_events(self) -> list[KnownEvent]:
        """The earliest first."""
        return sorted({period.event(self.timezone) for period in self.expect})

    @field_validator("false_page_every")
    @classmethod
    def _at_least_a_day(cls, budget: Duration) -> Duration:
        if budget < DAY:
            raise ValueError("the budget must be at least 1d")
        return budget

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"{name!r} is not a time zone: write a name such as Europe/Berlin") from None
        return name

    @model_validator(mode="after")
    def _periods_make_sense(self) -> Self:
        for number, period in enumerate(self.expect):
            try:
                period.event(self.timezone)
            except ValueError as error:
                raise ValueError(f"expect.{number}: {error}") from None
        return self
