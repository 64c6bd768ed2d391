"""Builds a reference from data, in memory that does not grow with the number of rows."""

import numbers as abstract
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, islice
from typing import Any

import numpy as np

from sketches.additive import fit_importance
from sketches.bins import LARGEST_VALUE, Binning, CategoricalBins, NumericBins, edge_below
from sketches.columns import (
    MISSING,
    Categories,
    Column,
    Table,
    concatenate,
    coordinates,
    raw_values,
    row_count,
    take,
)
from sketches.counting import count
from sketches.derived.embedding_fit import fit_embedding
from sketches.derived.joint import Joint
from sketches.derived.text import fit_text
from sketches.descriptors import descriptors
from sketches.layout import Feature, Layout, Segment
from sketches.meaning import PLAIN, Meaning, meaning_of
from sketches.reference import Origin, Reference
from sketches.sampling import Sampler, table_rows
from sketches.sketch import Sketch
from sketches.vectors import usual_width, vectors

MOST_FEATURES = 5000
MOST_BINS = 100
MOST_SLICES = 20
"""For one segment, beside the pooled one."""
LEAST_SLICE_ROWS = 400
"""A smaller slice of the reference is too noisy to compare with, so its value is pooled."""
DEFAULT_THRESHOLD = 0.5
EMPTY = "empty in the reference"

_SAMPLE_CELLS = 8_000_000
_SAMPLE_ROWS = (20_000, 500_000)
_SAMPLED_COORDINATES = 8_000_000
_LEAST_VECTORS = 6000


@dataclass(frozen=True)
class Recipe:
    score: str | None = None
    prediction: str | None = None
    threshold: float | None = None
    """Default: 0.5 for a score between 0 and 1."""
    bins: int = 10
    segments: Sequence[str] = ()
    spare_segments: int = 0
    """Also slice by up to this many other categorical features, so that they can be switched on later."""
    joint: bool = False
    pairs: Sequence[tuple[str, str]] = ()
    own_bins: Mapping[str, Binning] = field(default_factory=dict)
    """By numeric feature, in place of `bins`."""
    embeddings: Collection[str] = ()
    texts: Collection[str] = ()
    probabilities: Mapping[str, str] = field(default_factory=dict)
    """In place of a score: the class of each column of probabilities."""


def build_reference(data: Any, categorical: Collection[str] = (), **recipe: Any) -> Reference:
    """A reference from a dict of sequences, a data frame or an Arrow table. Keywords are `Recipe`'s.

    >>> reference = build_reference({"channel": ["web"] * 500 + ["pos"] * 500})
    >>> today = reference.sketch({"channel": ["web"] * 450 + ["pos"] * 450 + ["app"] * 100})
    >>> reference.measure(today).psi.round(4)
    array([0.5377])
    """
    asked = Recipe(**recipe)
    forced, whole = {*categorical, *asked.segments}, {*asked.embeddings, *asked.texts}
    names = getattr(data, "column_names", getattr(data, "columns", data))  # Arrow's `columns` are the values.
    meanings = {name: meaning_of(data[name]) for name in names if name not in whole}
    if asked.prediction and meanings.get(asked.prediction) == Meaning("text"):
        meanings[asked.prediction] = PLAIN  # It is read as its labels are.
    table = {name: _as_column(data[name], meanings[name], name in forced) for name in meanings}
    table |= {name: descriptors(raw_values(data[name])) for name in asked.texts}
    table |= {name: vectors(own := raw_values(data[name]), usual_width(own)) for name in asked.embeddings}
    forms = {name: meaning.form for name, meaning in meanings.items() if meaning != PLAIN}
    return replace(build_from_chunks(lambda: [table], asked), forms=forms)


def build_from_chunks(chunks: Callable[[], Iterable[Table]], recipe: Recipe) -> Reference:
    """Reads `chunks()` twice: for a sample that places the bins, then to count every row."""
    for binning in (recipe.bins, *recipe.own_bins.values()):
        if not 2 <= (len(binning) + 1 if isinstance(binning, Sequence) else binning) <= MOST_BINS:
            raise ValueError(f"the number of bins must be from 2 to {MOST_BINS}")
    sample, drawn = _sample(chunks())
    threshold = _threshold(sample, recipe)
    features, derivations, left_out = [], [], {}
    for name, column in sample.items():
        if not _has_values(column):
            left_out[name] = EMPTY
        elif isinstance(column, Categories):
            features.append(Feature(name, CategoricalBins.fit(column)))
        elif name in (*recipe.embeddings, *recipe.texts):
            fit = fit_text if name in recipe.texts else fit_embedding
            derivation, bins = fit(name, column, recipe.bins)
            derivations.append(derivation)
            features.append(Feature(name, bins))
        else:
            extra = [edge_below(threshold)] if name == recipe.score and threshold is not None else []
            features.append(
                Feature(name, NumericBins.fit(column, recipe.own_bins.get(name, recipe.bins), extra))
            )
    if not features:
        raise ValueError("no column holds any value")
    layout = Layout(tuple(features), _segments(sample, features, recipe), tuple(derivations))
    if recipe.joint:
        layout = _with_joint(layout, sample, recipe)
    baseline = sum((count(layout, chunk) for chunk in chunks()), Sketch.empty(layout))
    origin = Origin(rows=baseline.events, bins=recipe.bins, own_bins=dict(recipe.own_bins))
    outputs = recipe.score, recipe.prediction
    importance = fit_importance(layout, take(sample, slice(drawn)), outputs, recipe.probabilities)
    reference = Reference(layout, baseline, origin, *outputs, threshold, left_out, importance=importance)
    return replace(reference, probabilities=dict(recipe.probabilities))


def _as_column(values: Any, meaning: Meaning, categorical: bool) -> Column:
    kind = getattr(getattr(values, "dtype", None), "kind", "O")
    if isinstance(values, Categories) or categorical:
        return meaning.categories(values)
    values = raw_values(values) if kind == "O" else values
    types: Collection[type] = set(map(type, values)) - {type(None)} if kind == "O" else ()
    numeric = kind in "fiuO" and bool not in types and all(issubclass(t, abstract.Real) for t in types)
    return meaning.numbers(values) if numeric or meaning.form == "seconds" else meaning.categories(values)


def _has_values(column: Column) -> bool:
    if isinstance(column, Categories):
        return bool(column.level_counts())
    if column.ndim > 1:
        return bool((np.isfinite(column).all(axis=1) & column.any(axis=1)).any())
    return bool((np.abs(column) < LARGEST_VALUE).any())


def _sample(chunks: Iterable[Table]) -> tuple[Table, int]:
    """Every row of a file of usual size. Of a larger one, a seeded sample and then each column's extremes.

    With the number of rows that are real ones.
    """
    sampler, extremes = Sampler(table_rows), list[Table]()
    for chunk in chunks:
        if len(chunk) > MOST_FEATURES:
            raise ValueError(f"{len(chunk)} features are more than the limit of {MOST_FEATURES}")
        if rows := row_count(chunk):
            room = np.clip(_SAMPLE_CELLS // len(chunk), *_SAMPLE_ROWS)
            for_vectors = max(_SAMPLED_COORDINATES // max(coordinates(chunk), 1), _LEAST_VECTORS)
            sampler.add(chunk, rows, int(min(room, for_vectors)))
            extremes = [_extremes(concatenate([*extremes, _extremes(chunk)]))]
    if not sampler.chunks:
        raise ValueError("there are no rows")
    sample = concatenate(sampler.chunks if sampler.rate == 1 else sampler.chunks + extremes)
    return sample, sum(map(row_count, sampler.chunks))


def _extremes(table: Table) -> Table:
    """Two rows: each numeric column's least and greatest valid value."""

    def of(column: Column) -> Column:
        if isinstance(column, Categories):
            return Categories(np.zeros(2, np.int32), [MISSING])
        if column.ndim > 1:
            return np.full((2, column.shape[1]), np.nan, np.float32)
        valid = column[np.abs(column) < LARGEST_VALUE]
        return np.array([valid.min(), valid.max()] if len(valid) else [np.nan, np.nan])

    return {name: of(column) for name, column in table.items()}


def _threshold(sample: Table, recipe: Recipe) -> float | None:
    scores = sample.get(recipe.score or "")
    if recipe.threshold is not None or scores is None or isinstance(scores, Categories):
        return recipe.threshold
    return None if ((scores < 0) | (scores > 1))[np.isfinite(scores)].any() else DEFAULT_THRESHOLD


def _segments(sample: Table, features: Sequence[Feature], recipe: Recipe) -> tuple[Segment, ...]:
    bins = {f.name: f.bins for f in features if isinstance(f.bins, CategoricalBins)}
    for name in recipe.segments:
        if name not in bins:
            raise ValueError(f"{name!r} cannot be a segment: it is not a categorical feature with values")

    def segment(name: str) -> Segment:
        rows = np.bincount(bins[name].index(sample[name]))
        return Segment(name, tuple(compress(bins[name].levels, rows >= LEAST_SLICE_ROWS))[:MOST_SLICES])

    others = (segment(name) for name in bins if name not in (*recipe.segments, recipe.prediction))
    spare = islice((candidate for candidate in others if len(candidate.values) > 1), recipe.spare_segments)
    return (*map(segment, dict.fromkeys(recipe.segments)), *spare)


def _with_joint(layout: Layout, sample: Table, recipe: Recipe) -> Layout:
    outputs = (recipe.score, recipe.prediction, *recipe.probabilities)
    inputs = {name: bins for name, bins in layout.numeric.items() if name not in outputs}
    joint = Joint.fit(sample, inputs, recipe.pairs)
    if joint is None or joint.sources.keys() & set(layout.names):
        return layout
    derived = joint.derive(sample, layout.numeric)
    features = (Feature(name, NumericBins.fit(values, recipe.bins)) for name, values in derived.items())
    return Layout((*layout.features, *features), layout.segments, (*layout.derivations, joint))
