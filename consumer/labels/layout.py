"""What a spec means for labels: the records to hold, and the lines of counters."""

import zlib
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from consumer.config.columns import HOLDOUT, ID, LABEL
from consumer.config.spec import ModelSpec
from consumer.decode.rows import Rows, Side
from consumer.times import HOUR
from sketches.bins import UNSEEN_BIN, CategoricalBins
from sketches.columns import YES, Categories, Flags, Floats, Indices, Table
from sketches.layout import ALL, content_id
from sketches.performance.baseline import CHALLENGER, Baseline, model_outputs
from sketches.performance.binary import Binary
from sketches.performance.challenger import challenger_outputs
from sketches.performance.scorer import Outputs, Scorer, positions
from sketches.performance.stakes import Stakes

Records: TypeAlias = NDArray[Any]
"""Records of predictions or of labels. Both start with an id and a time, and hold no feature's value
but the amounts that costs name."""

NO_SLICE = 255
CODES = "codes"
"""Only the records of a model with class probabilities have this field."""
OF_A_PART = -2
"""The decision of a prediction whose version has its own reference. It takes its label, but is not scored."""
IS_NOVEL, IS_HOLDOUT = 1, 2
_MODEL_SHIFT, MOST_MODELS = 2, 64
"""The rest of a held prediction's marks say which model made it, counting round."""
_STAKE = "$"
"""Begins the name of a field that holds a weight or an amount."""
_START = [("id", "<u8"), ("time", "<i8")]
_STEPS_IN_PERIOD = 6
_LONG_PERIOD = 6 * HOUR

NOVEL_LINE, HOLDOUT_LINE, CHAMPION_LINE, CHALLENGER_LINE = range(-4, 0)
"""After the whole and its slices: rows with a category that the reference never saw; the holdout; and the
live model and the challenger, on the rows that the challenger scored."""


class LabelLayout:
    def __init__(self, spec: ModelSpec) -> None:
        settings = spec.settings
        self.spec = spec
        self.limits = settings.performance
        assert spec.baseline
        self.baseline, self.scorer = spec.baseline, spec.baseline.scorer
        # The baseline's slices outlive a promotion of the drift reference, which may order them anew.
        validated = {segment.column: segment for segment in self.baseline.segments}
        self.segments = [
            validated.get(segment.column) or replace(segment, values=tuple(sorted(segment.values)))
            for segment in spec.layout.segments
        ]
        self.names = [ALL, *(name for segment in self.segments for name in segment.names)]
        self.lines = len(self.names) - NOVEL_LINE
        self.horizon = settings.labels.horizon if settings.labels else 0
        self.step = settings.label_step
        self.period = self.step * min(max(_LONG_PERIOD // self.step, 1), _STEPS_IN_PERIOD)
        self.id = content_id([self.scorer.to_document(), self.names, int(spec.bucket), int(self.step)])
        self.prefix = f"{spec.generation}labels/{self.id}/"

        self.windows = {str(window): -(-window // self.period) for window in settings.performance_windows}
        """In periods."""

        self.label_type = np.dtype([*_START, ("offset", "<u4"), ("truth", self.scorer.precision)])
        self.prediction_type = self.held_type({})

    @property
    def extra_fields(self) -> dict[str, int]:
        """What only some models' records hold, and in how many bytes."""
        codes = {CODES: self.scorer.code_bytes} if self.scorer.code_bytes else {}
        return codes | {_STAKE + name: 8 for name in self._stakes.columns}

    def held_type(self, of_earlier: Mapping[str, int]) -> np.dtype[np.void]:
        """Of predictions that wait beside those of earlier models, which have these extra fields."""
        number = self.scorer.precision
        outputs = [("score", number), ("decision", "<i2"), ("rival_score", number), ("rival_decision", "<i2")]
        slices = [(f"slice{i}", "u1") for i in range(len(self.segments))]
        sizes = widest(self.extra_fields, of_earlier)
        extra = [(name, f"S{size}" if name == CODES else "<f8") for name, size in sizes.items()]
        return np.dtype([*_START, *outputs, ("marks", "u1"), *slices, *extra])

    @property
    def _stakes(self) -> Stakes:
        return self.scorer.stakes or Stakes()

    def carried(self, records: Records) -> dict[str, Floats]:
        """Weights and amounts."""
        held = {name[1:]: records[name] for name in records.dtype.names or () if name.startswith(_STAKE)}
        return self._stakes.values(held, len(records))

    @property
    def model_id(self) -> str:
        return self.baseline.id

    def is_same_model(self, other: "LabelLayout") -> bool:
        """Counting other amounts is no retraining."""
        plain, theirs = self.scorer.without_amounts, other.scorer.without_amounts
        before, after = (own.baseline.counts_for(ALL)[: plain.width] for own in (self, other))
        return plain == theirs and np.array_equal(before, after)

    def lines_in(self, other: "LabelLayout") -> Indices:
        """Where each of these lines of counters lies among the other's; negative where it has none."""
        slices = [other.names.index(name) if name in other.names else -1 for name in self.names]
        return np.array([*slices, *range(len(other.names), other.lines)], np.intp)

    def with_baseline(self, baseline: Baseline) -> "LabelLayout":
        """For the predictions of an earlier model, which are held in the same records. It has no slices."""
        other = copy(self)
        other.baseline, other.scorer = baseline, baseline.scorer
        other.segments, other.names, other.lines = [], [ALL], 1 - NOVEL_LINE
        return other

    def predictions(self, rows: Rows) -> tuple[Records, Floats]:
        """With the label that each event holds itself: NaN for none."""
        if (rows.sides == Side.REQUEST).any():
            rows = rows.take(rows.sides != Side.REQUEST)
        columns, records = rows.columns, np.zeros(len(rows), self.prediction_type)
        records["id"], records["time"] = columns.get(ID, 0), rows.times
        records["score"], records["decision"], codes = self.scorer.outputs(
            *model_outputs(self.spec.reference, columns)
        )
        if codes is not None:
            records[CODES] = codes
        records["rival_score"], records["rival_decision"] = self._rival(columns)[:2]
        for name, values in self._stakes.values(columns, len(rows)).items():
            records[_STAKE + name] = values
        records["marks"] = IS_NOVEL * self._is_novel(columns, len(rows))
        if isinstance(holdout := columns.get(HOLDOUT), Categories):
            records["marks"][
                np.array([level.lower() in YES for level in holdout.levels], bool)[holdout.codes]
            ] |= IS_HOLDOUT
        for i, segment in enumerate(self.segments):  # A response on its own does not say where it belongs.
            records[f"slice{i}"] = np.where(
                rows.sides == Side.RESPONSE, NO_SLICE, segment.index(columns[segment.column])
            )
        if (is_own := self.spec.is_own(columns)) is not None:
            # Without a score it sorts last, and so takes the label from an earlier record of itself.
            records["score"][~is_own], records["decision"][~is_own] = np.nan, OF_A_PART
        return records, self.scorer.truths(columns[LABEL]) if LABEL in columns else np.full(len(rows), np.nan)

    def labels(self, rows: Rows) -> Records:
        records = np.zeros(len(rows), self.label_type)
        records["id"], records["time"], records["offset"] = rows.columns[ID], rows.times, rows.offsets
        records["truth"] = _label_codes(self.scorer, rows.columns[LABEL])
        return records

    def _rival(self, columns: Table) -> Outputs | tuple[float, int]:
        if CHALLENGER not in columns:
            return np.nan, -1
        column = columns[CHALLENGER]
        if isinstance(self.scorer, Binary) and self.scorer.reads_numbers:
            return challenger_outputs(self.scorer, self.baseline.challenger, column)
        return (
            self.scorer.outputs(column)
            if self.scorer.reads_numbers
            else self.scorer.outputs(prediction=column)
        )

    def _is_novel(self, columns: Table, rows: int) -> Flags:
        novel = np.zeros(rows, bool)
        for feature in self.spec.layout.inputs:
            bins, column = feature.bins, columns[feature.name]
            if isinstance(bins, CategoricalBins) and isinstance(column, Categories) and not bins.open_ended:
                unseen = bins.index_levels(column.levels) == bins.size + UNSEEN_BIN
                if unseen.any() and feature.name not in self.spec.outputs:
                    novel |= unseen[column.codes]
        return novel


def widest(*fields: Mapping[str, int]) -> dict[str, int]:
    return {name: max(own.get(name, 0) for own in fields) for name in sorted(set().union(*fields))}


def converted(records: Records, kind: np.dtype[np.void]) -> Records:
    """Field by field. Weights and amounts that they do not hold are missing."""
    if records.dtype == kind:
        return records
    found = np.zeros(len(records), kind)
    for name in kind.names or ():
        if name in (records.dtype.names or ()):
            found[name] = records[name]
        elif name.startswith(_STAKE):
            found[name] = np.nan
    return found


def live_outputs(records: Records) -> Outputs:
    codes = records[CODES] if CODES in (records.dtype.names or ()) else None
    return Outputs(records["score"], records["decision"], codes)


def made_by(records: Records, model_number: int) -> Flags:
    return records["marks"] >> _MODEL_SHIFT == model_number % MOST_MODELS  # type: ignore[no-any-return]


def signed(records: Records, model_number: int) -> Records:
    """New predictions, marked as that model's."""
    if model_number:
        records = records.copy()
        records["marks"] |= model_number % MOST_MODELS << _MODEL_SHIFT
    return records


def is_known(truths: Floats, scorer: Scorer) -> Flags:
    """Of labels as they are held."""
    return np.isfinite(truths) & ((truths >= 0) | (scorer.task == "regression"))


def recoded(truths: Floats, source: Scorer, target: Scorer) -> Floats:
    """Held labels, as another scorer numbers its classes."""
    classes, others = getattr(source, "classes", ()), getattr(target, "classes", ())
    if classes == others:
        return truths
    codes = dict(enumerate(_label_codes(target, list(classes)).tolist()))
    codes |= {_stranger(name): position for position, name in enumerate(others)}
    distinct, which = np.unique(truths, return_inverse=True)
    return np.array([codes.get(code, code) for code in distinct.tolist()], np.float64)[which]


def _label_codes(scorer: Scorer, labels: Any) -> Floats:
    """A class that the scorer does not know gets a code of its own, since an earlier model may know it."""
    truths = scorer.truths(labels)
    if scorer.task == "regression" or not np.isinf(truths).any():
        return truths
    return np.where(np.isinf(truths), positions(labels, _stranger), truths)


def _stranger(name: str) -> int:
    """Negative, and exact in a float32."""
    return -1 - zlib.crc32(ascii(name).encode()) % 2**24
