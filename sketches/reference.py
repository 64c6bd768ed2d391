"""What a model was validated on: its bins, the counts in them, and where they came from."""

import pickle
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, get_args

import numpy as np

from sketches.bins import VALID, Binning, CategoricalBins, NumericBins, edge_below
from sketches.counting import count
from sketches.derived.contract import KEPT, Contract
from sketches.derived.embedding_bins import EmbeddingBins
from sketches.importance import Importance
from sketches.layout import Feature, Layout, content_id
from sketches.meaning import NULL_WORDS, Form, Meaning
from sketches.projection import Projection
from sketches.psi import SMOOTHING
from sketches.regions import RegionBins
from sketches.sketch import Sketch, common_layout
from sketches.statistics import Comparator, Statistics

FORMAT = "driftgauge-reference"
FORMAT_VERSION = 2


@dataclass(frozen=True)
class Origin:
    source: str = ""
    """A file's name, or a description of the production window that was promoted."""
    sha256: str | None = None
    rows: int = 0
    first_time: int | None = None
    last_time: int | None = None
    longest_gap: int | None = None
    """Between two events. Times are milliseconds since 1970."""
    bins: int = 10
    smoothing: str = SMOOTHING
    own_bins: Mapping[str, Binning] = field(default_factory=dict)
    """By feature, where it does not go by `bins`."""

    def to_document(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "own_bins" or value}


class _Compressed:
    """A field for a document that is large and seldom read. Each reading gives a copy.

    As Python objects, a calibration of twenty features in ten slices takes 2 MB. The bytes never leave the
    process.
    """

    def __set_name__(self, _: type, name: str) -> None:
        self._name = f"_{name}"

    def __get__(self, owner: object, _: type | None = None) -> Mapping[str, Any] | None:
        packed = getattr(owner, self._name, None)
        return None if packed is None else pickle.loads(zlib.decompress(packed))

    def __set__(self, owner: object, document: Mapping[str, Any] | bytes | None) -> None:
        is_packed = document is None or isinstance(document, bytes)
        vars(owner)[self._name] = document if is_packed else zlib.compress(pickle.dumps(document), 1)


@dataclass(frozen=True, eq=False)
class Reference:
    layout: Layout
    baseline: Sketch
    origin: Origin = field(default_factory=Origin)
    score: str | None = None
    prediction: str | None = None
    threshold: float | None = None
    """Where no prediction tells the decision, a flag is a score from here up, or a falling one below it."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """Columns that are not watched, each with the reason."""
    calibration: _Compressed = _Compressed()
    """The document of the learned normal range, if there is one."""
    performance: Mapping[str, Any] | None = None
    """The document of the performance on the reference's labels, if it had any."""
    importance: Importance = field(default_factory=Importance)
    versions: Mapping[str, "Reference"] = field(default_factory=dict)
    """The references of the model versions that have their own. This one is for all the others."""
    positive: str | None = None
    """The positive class, where it was named or taken from labels."""
    forms: Mapping[str, Form] | None = field(default_factory=dict)
    """How the columns are read that are not plain. None in a reference of release 0.1."""
    probabilities: Mapping[str, str] = field(default_factory=dict)
    """In place of a score: the class of each column of probabilities, in the order of a list of them."""

    @property
    def is_calibrated(self) -> bool:
        return vars(self)["_calibration"] is not None

    def but(self, **changes: Any) -> "Reference":
        """`replace`, without unpacking the calibration."""
        return replace(self, calibration=vars(self)["_calibration"], **changes)

    @cached_property
    def scores(self) -> tuple[str, ...]:
        return (self.score,) if self.score else tuple(self.probabilities)

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        """The columns that the model writes."""
        return (*self.scores, self.prediction) if self.prediction else self.scores

    def meaning(self, feature: Feature) -> Meaning:
        form = "stored" if self.forms is None else self.forms.get(feature.name, "plain")
        if form == "text" and isinstance(bins := feature.bins, CategoricalBins):
            return Meaning(form, NULL_WORDS.intersection(bins.levels + bins.rare))
        return Meaning(form, width=feature.bins.width if isinstance(feature.bins, EmbeddingBins) else 0)

    @cached_property
    def id(self) -> str:
        return content_id(self.to_document())

    @cached_property
    def baseline_id(self) -> str:
        return content_id([self.layout.id, self.baseline.counts.tolist(), self.baseline.slices.tolist()])

    def sketch(self, data: Any) -> Sketch:
        """Count anything that gives a sequence of values by column name: a dict, a data frame, a table."""
        table = {f.name: self.meaning(f).column(f.bins.kind, data[f.name]) for f in self.layout.inputs}
        return count(self.layout, table)

    def measure(self, sketch: Sketch) -> Statistics:
        common_layout(self.layout.id, sketch.layout_id)
        return self._comparator.measure(sketch)

    @cached_property
    def _comparator(self) -> Comparator:
        return Comparator(self.layout, self.baseline)

    def flag_rate(self, sketch: Sketch) -> float | None:
        """The share of decisions that are positive, for a model that makes a yes-or-no decision."""
        flagged, decided = self.flags(sketch)
        return flagged / decided if decided else None

    def flags(self, sketch: Sketch) -> tuple[int, int]:
        """The positive decisions, and all yes-or-no decisions."""
        common_layout(self.layout.id, sketch.layout_id)
        by_score = self.threshold is not None and self.prediction not in self.layout.names
        name = self.score if by_score else self.prediction
        if name not in self.layout.names:
            return 0, 0
        position = self.layout.names.index(name)
        bins = self.layout.features[position].bins
        counts = sketch.counts[self.layout.fine[position]][VALID]
        if isinstance(bins, CategoricalBins):
            named = bins.level_of(self.positive)  # Decisions may be spelled otherwise than labels.
            if (level := bins.positive if named is None else named) is None:
                return 0, 0
            flagged = counts[level]
        elif by_score and self.threshold is not None and isinstance(bins, NumericBins):
            flagged = counts[np.searchsorted(bins.edges, edge_below(self.threshold), side="right") :].sum()
            if self.performance and self.performance["scorer"].get("falls"):
                flagged = counts.sum() - flagged
        else:
            return 0, 0
        return int(flagged), int(counts.sum())

    def select(
        self, ignore: Collection[str] = (), segments: Sequence[str] = (), joint: bool = False
    ) -> "Reference":
        """The part to watch. A reference may hold more, so that a change of mind needs no data."""
        layout = self.layout
        known = {segment.column: segment for segment in layout.segments}
        for name in ignore:
            if name not in layout.names and name not in self.left_out:
                raise ValueError(f"{name!r} cannot be ignored: the reference has no such feature")
        for name in segments:
            if name not in known or name in ignore:
                choices = ", ".join(column for column in known if column not in ignore) or "none"
                raise ValueError(f"the reference has no slices by {name!r} (it has: {choices})")
        if joint and layout.joint is None:
            raise ValueError(
                "drift between features needs a reference that holds it, of two numeric features"
            )
        if joint and layout.joint and (used := [name for name in ignore if name in layout.joint.columns]):
            raise ValueError(
                f"{used[0]!r} cannot be ignored, since drift between features rests on it: "
                "turn joint off, or build the reference with --ignore for it"
            )
        unwanted = () if joint or layout.joint is None else layout.joint.sources
        watched = set(layout.names).difference(ignore, unwanted)
        if not watched:
            raise ValueError("no feature is left to watch")
        narrow = layout.keeping(watched, [known[name] for name in dict.fromkeys(segments)])
        return self.but(layout=narrow, baseline=Projection(layout, narrow)(self.baseline))

    def under(self, contracts: Sequence[Contract]) -> "Reference":
        """Counts their violations too. Whatever its own rows held, it stands for rows that keep them."""
        if not contracts:
            return self
        layout = self.layout.under(contracts)
        baseline, added = (
            Projection(self.layout, layout)(self.baseline),
            slice(len(self.layout.features), None),
        )
        baseline.counts[layout.fine.starts[added] + KEPT] = baseline.events
        baseline.slices[:, layout.coarse.starts[added] + KEPT] = layout.coarse.sum(baseline.slices)[:, :1]
        return self.but(layout=layout, baseline=baseline)

    @property
    def _format_version(self) -> int:
        """2 for all that a reader of format 1 would misread. What that one wrote keeps 1, and so its id."""
        scorer = self.performance["scorer"] if self.performance else {}
        is_newer = (
            any((self.forms, self.positive, self.probabilities, self.origin.own_bins))
            or any(map(scorer.get, ("falls", "stakes")))
            or any(isinstance(feature.bins, RegionBins) for feature in self.layout.features)
        )
        return max([2 if is_newer else 1, *(own._format_version for own in self.versions.values())])

    def to_document(self) -> dict[str, Any]:
        """Plain JSON values, which `from_document` reads back to an equal id."""
        baseline = self.baseline
        versions = {name: self.versions[name].to_document() for name in sorted(self.versions)}
        return {
            "format": FORMAT,
            "version": self._format_version,
            "origin": self.origin.to_document(),
            "score": self.score,
            "prediction": self.prediction,
            "threshold": self.threshold,
            "left_out": dict(self.left_out),
            "layout": self.layout.to_document(),
            "baseline": {
                "events": baseline.events,
                "counts": baseline.counts.tolist(),
                "sums": baseline.sums.tolist(),
                "moments": baseline.moments.tolist(),
                "slices": baseline.slices.tolist(),
            },
            "calibration": self.calibration,
            "performance": self.performance,
            # Left out where there is none, so that files without it keep their ids.
            **({"importance": self.importance.to_document()} if self.importance.output else {}),
            **({"versions": versions} if versions else {}),
            **({"positive": self.positive} if self.positive else {}),
            **({"probabilities": list(map(list, self.probabilities.items()))} if self.probabilities else {}),
            **({} if self.forms is None else {"forms": dict(self.forms)}),
        }

    @classmethod
    def from_document(cls, document: Any) -> "Reference":
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise ValueError("it is not a driftgauge reference")
        if document.get("version") not in range(1, FORMAT_VERSION + 1):
            raise ValueError(
                f"it has format version {document.get('version')}, and this release reads up to "
                f"{FORMAT_VERSION}: upgrade driftgauge"
            )
        try:
            layout, stored = Layout.from_document(document["layout"]), document["baseline"]
            baseline = Sketch(
                stored["events"],
                np.array(stored["counts"], np.int64).reshape(layout.fine.size),
                np.array(stored["sums"], np.float64).reshape(layout.fine.size),
                np.array(stored["moments"], np.float64).reshape(3, len(layout.features)),
                np.array(stored["slices"], np.int64).reshape(len(layout.slices), layout.coarse.size),
                layout_id=layout.id,
            )
            plain = ("score", "prediction", "threshold", "left_out", "calibration", "performance")
            parts = {key: document[key] for key in plain}
            parts["positive"] = document.get("positive")
            parts["probabilities"] = dict(document.get("probabilities", ()))
            if "importance" in document:
                parts["importance"] = Importance.from_document(document["importance"], layout)
            parts["forms"] = document.get("forms")
            if unknown := set(dict(parts["forms"] or {}).values()) - set(get_args(Form)):
                raise ValueError(f"a column is read as {unknown.pop()!r}, which this release does not know")
            versions = dict(document.get("versions", {}))
            parts["versions"] = {name: cls.from_document(own) for name, own in versions.items()}
            return cls(layout, baseline, Origin(**document["origin"]), **parts)
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise ValueError(f"it is damaged ({type(error).__name__}: {error})") from error
