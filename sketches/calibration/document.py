"""A calibration, as a reference keeps it."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Self
from zoneinfo import ZoneInfo

from sketches.calibration.volume import Volume
from sketches.cusum.indicators import Indicators
from sketches.cusum.normal_range import NormalRange
from sketches.reference import Reference

_VERSION = 1


def narrowed_document(document: Mapping[str, Any], features: Collection[str]) -> dict[str, Any]:
    """A calibration's document, with these features alone."""
    cells = {
        segment: {feature: own[feature] for feature in features if feature in own}
        for segment, own in document["normal"]["cells"].items()
    }
    return {**document, "normal": {**document["normal"], "cells": cells}}


class Calibration(NamedTuple):
    normal: NormalRange
    volume: Volume | None = None
    timezone: str = "UTC"
    """Where the daily and weekly patterns are kept."""

    @classmethod
    def of(cls, reference: Reference) -> Self:
        """Where nothing was learned, the reference itself is what is normal."""
        indicators, document = Indicators(reference), reference.calibration
        return cls(NormalRange(indicators)) if document is None else cls.from_document(indicators, document)

    @classmethod
    def from_document(cls, indicators: Indicators, document: Mapping[str, Any]) -> Self:
        try:
            if document["version"] != _VERSION:
                raise ValueError("another release wrote it")
            normal = NormalRange.from_document(indicators, document["normal"])
            return cls(normal, Volume.from_document(document["volume"]), ZoneInfo(document["timezone"]).key)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise ValueError(
                f"its calibration cannot be used ({error}): run `driftgauge calibrate`"
            ) from None

    def to_document(self) -> dict[str, Any]:
        volume, normal = self.volume and self.volume.to_document(), self.normal.to_document()
        return {"version": _VERSION, "timezone": self.timezone, "volume": volume, "normal": normal}
