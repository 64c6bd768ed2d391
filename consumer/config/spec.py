"""A model's settings and reference together: all that counting and evaluating need to know."""

from dataclasses import InitVar, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from consumer.config.columns import (
    HOLDOUT,
    ID,
    VERSION,
    ColumnSpec,
    column_path,
    contract_column,
    input_columns,
    label_column,
    output_columns,
    stake_columns,
)
from consumer.config.expected import KnownEvent
from consumer.config.idle import contradicted, idle_contracts, unfit_stakes
from consumer.config.model import ModelSettings
from consumer.config.parts import own_settings, part_name, part_settings, split_name, with_own_contracts
from consumer.config.reference_file import load_reference
from consumer.errors import InputError
from consumer.times import HOUR
from sketches.calibration.document import Calibration
from sketches.columns import Categories, Flags, Table, category
from sketches.importance import Importance
from sketches.layout import Layout, content_id
from sketches.performance.baseline import CHALLENGER, Baseline
from sketches.performance.fitting import scorer_without_labels
from sketches.performance.stakes import Stakes
from sketches.reference import Reference


class Retention(NamedTuple):
    """How much is kept: in milliseconds, but for the cap."""

    history: int = 0
    window: int = 0
    performance_window: int = 0
    horizon: int = 0
    cap: int = 0

    @classmethod
    def of(cls, settings: ModelSettings) -> Self:
        join = (settings.labels.horizon, settings.labels.cap) if settings.labels else (0, 0)
        return cls(
            *map(int, (settings.history, max(settings.windows), max(settings.performance_windows), *join))
        )

    def covering(self, *others: "Retention") -> "Retention":
        return Retention(*map(max, zip(self, *others, strict=True)))


@dataclass(frozen=True, eq=False)
class ModelSpec:
    model: str
    settings: ModelSettings
    reference: Reference
    """As it was built. `watched` is the part of it that the settings ask for."""
    revision: bytes | None = None
    """The store's record of this spec, if it was read from there."""
    generation: str = ""
    """What the keys of its counters, checkpoints and join begin with."""
    grace: tuple[Retention, ...] = ()
    """What settings kept that were in force lately. It stays kept, so that they can come back."""
    is_retired: bool = False
    """A part that counts no more events, and only waits for labels."""
    parts: dict[str, "ModelSpec"] = field(init=False, repr=False)
    """The versions that have a reference of their own."""
    was_checked: InitVar[bool] = False
    """The calibration is known to be usable. Reading it is slow, and then waits until it is needed."""

    @classmethod
    def from_file(cls, model: str, settings: ModelSettings) -> Self:
        return cls(model, settings, load_reference(Path(settings.reference))).without_idle_settings()

    def without_idle_settings(self) -> Self:
        """Refuses what cannot take effect. For settings as people give them: stored ones must still open."""
        problems = [
            *contradicted(self.settings, self.reference),
            *unfit_stakes(self.settings, self.reference, self.baseline),
        ]
        # A part is given contracts on the columns of the other versions too.
        problems += idle_contracts(self.settings, self.reference) if self.version is None else []
        if problems:
            raise InputError(f"a setting of {self.model} cannot take effect: {problems[0]}")
        return self

    def __post_init__(self, was_checked: bool) -> None:
        """The one check that the two fit. No spec exists, and so nothing is written, unless they do."""
        settings = self._own_settings
        try:
            if self.reference.versions and not settings.fields.version:
                first = next(iter(self.reference.versions))
                raise ValueError(f"version {first} has a reference of its own: set fields.version")
            _ = self.watched, was_checked or self.calibration, self.baseline
            named = {
                "key_features": settings.key_features,
                "thresholds": settings.thresholds.features,
                "importance": settings.importance,
            }
            for key, names in named.items():
                if unknown := [name for name in names if name not in self.layout.compared]:
                    raise ValueError(f"{key} names {unknown[0]!r}, which is not watched")
            inputs = {column.name for column in input_columns(self.watched) if column.role == "feature"}
            if others := [name for name in settings.importance if name not in inputs]:
                raise ValueError(f"importance names {others[0]!r}, which is not an input of the model")
        except ValueError as error:
            raise self._misfit(error) from None
        for column in self.columns:
            column_path(settings.fields, column)
        versions = self.reference.versions.items()
        parts = {name: self.part(name, own, was_checked=was_checked) for name, own in versions}
        object.__setattr__(self, "parts", parts)

    def _misfit(self, error: ValueError) -> InputError:
        return InputError(f"the settings of {self.model} do not fit its reference: {error}")

    def part(self, version: str, reference: Reference, *, was_checked: bool = False) -> "ModelSpec":
        others = self.reference, *self.reference.versions.values()
        settings = part_settings(with_own_contracts(self.settings, reference, others), reference)
        return ModelSpec(part_name(self.model, version), settings, reference, was_checked=was_checked)

    @cached_property
    def version(self) -> str | None:
        """Of a part."""
        return split_name(self.model)[1]

    def is_own(self, columns: Table) -> Flags | None:
        """The rows that this reference is to judge. None if that is all of them."""
        versions = columns.get(VERSION)
        if not isinstance(versions, Categories) or (self.version is None and not self.parts):
            return None
        if self.version is not None:
            return versions.holds(self.version)
        return np.array([level not in self.parts for level in versions.levels], np.bool_).take(versions.codes)

    @cached_property
    def _own_settings(self) -> ModelSettings:
        return own_settings(self.settings, self.reference)

    @cached_property
    def watched(self) -> Reference:
        settings = self._own_settings
        part = self.reference.select(settings.ignore, settings.segments, settings.joint)
        part = part.under([terms.on(column) for column, terms in sorted(settings.contracts.items())])
        importance = part.importance.overruled(settings.importance, settings.key_features)
        return part.but(importance=importance, positive=self._positive)

    @property
    def _positive(self) -> str | None:
        """The settings can overrule only a reference that has measured nothing."""
        asked = self.settings.performance.positive
        return self.reference.positive if asked is None or self.reference.performance else category(asked)

    @property
    def importance(self) -> Importance:
        """What the reference learned, as the settings overrule it."""
        return self.watched.importance

    @cached_property
    def expected(self) -> tuple[KnownEvent, ...]:
        """The known events of the settings, the earliest first."""
        return tuple(self.settings.known_events())

    @cached_property
    def calibration(self) -> Calibration:
        try:
            return Calibration.of(self.watched)
        except ValueError as error:
            raise self._misfit(error) from None

    @cached_property
    def baseline(self) -> Baseline | None:
        """What performance is compared with. None for a model that gets no labels."""
        settings, asked = self.settings, self.settings.performance
        if not (settings.labels or settings.fields.label):
            return None
        if not output_columns(self.reference):
            raise ValueError("labels have nothing to be compared with: build it with --score or --prediction")
        if settings.labels and not settings.fields.id:
            raise ValueError("labels are joined by the prediction's id: set fields.id")
        known = Baseline.of(self.reference)
        if known and asked.task not in (None, known.scorer.task):
            raise ValueError(
                f"it was built for a {known.scorer.task} task: build it again, or leave performance.task out"
            )
        if known:
            return known
        scorer = scorer_without_labels(self.reference, asked.task, self._positive)
        stakes = Stakes(
            1.0 if settings.fields.weight else None, settings.cost.amounts if settings.cost else ()
        )
        return Baseline(replace(scorer, stakes=stakes) if stakes.columns else scorer)

    @property
    def layout(self) -> Layout:
        return self.watched.layout

    @cached_property
    def counters_id(self) -> str:
        """Counters made under different ids never mix."""
        return content_id([self.layout.id, int(self.bucket)])

    @cached_property
    def retention(self) -> Retention:
        return Retention.of(self.settings).covering(*self.grace)

    @property
    def bucket(self) -> int:
        return self.settings.bucket

    @property
    def history_block(self) -> int:
        """History is kept in blocks of this length: the fewest buckets that cover an hour."""
        return -(-HOUR // self.bucket) * self.bucket

    @property
    def lateness(self) -> int:
        return self.bucket if self.settings.lateness is None else self.settings.lateness

    @cached_property
    def windows(self) -> dict[str, int]:
        """Each window's length in buckets, by name, shortest first."""
        return {str(window): window // self.bucket for window in sorted(self.settings.windows)}

    @cached_property
    def buckets_at_once(self) -> int:
        """How many sketches to hold side by side: enough to share numpy's overhead, and a few megabytes."""
        width = self.layout.fine.size + len(self.layout.slices) * self.layout.coarse.size
        return max(1, min(256, 300_000 // width))

    @cached_property
    def sparse_at_once(self) -> int:
        """The same for sketches without their empty bins. Only thin buckets come in great numbers."""
        return 3 * self.buckets_at_once

    @cached_property
    def outputs(self) -> list[str]:
        """The watched columns that the model writes."""
        return [column.name for column in output_columns(self.watched)]

    @cached_property
    def drift_columns(self) -> list[ColumnSpec]:
        version = [ColumnSpec(VERSION, "categorical", "version")] if self.settings.fields.version else []
        return input_columns(self.watched) + self._only_under_contract + version

    @property
    def _only_under_contract(self) -> list[ColumnSpec]:
        """A contract holds for a column that is ignored, left out or new."""
        fields, known = (
            self.settings.fields,
            {column.name: column for column in input_columns(self.reference)},
        )
        return [
            known.get(own.column) or contract_column(fields, own)
            for own in self.layout.contracts.values()
            if own.column not in self.layout.names
        ]

    @cached_property
    def columns(self) -> list[ColumnSpec]:
        """All that is read from a prediction: for drift, and for performance."""
        if self.baseline is None:
            return self.drift_columns
        fields, scorer = self.settings.fields, self.baseline.scorer
        label = label_column(self.reference, scorer)
        optional = [
            (fields.label, label),
            (self.settings.labels, ColumnSpec(ID, "id", "id")),
            (
                fields.challenger,
                ColumnSpec(
                    CHALLENGER,
                    "numeric" if scorer.reads_numbers else "categorical",
                    "challenger",
                    label.meaning,
                ),
            ),
            (fields.holdout, ColumnSpec(HOLDOUT, "categorical", "holdout")),
        ]
        ignored = [column for column in output_columns(self.reference) if column not in self.drift_columns]
        known = self.drift_columns + ignored + [column for is_set, column in optional if is_set]
        return known + stake_columns(scorer.stakes, known)

    @property
    def label_columns(self) -> list[ColumnSpec]:
        """What is read from the label topic."""
        return (
            [ColumnSpec(ID, "id", "id"), label_column(self.reference, self.baseline.scorer)]
            if self.baseline
            else []
        )

    def version_segment(self, version: str) -> str:
        return f"{self.settings.fields.version}={version}"
