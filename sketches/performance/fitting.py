"""Works out the task from a sample of labelled rows, and places the bins of the score."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sketches.bins import LARGEST_VALUE, CategoricalBins, NumericBins
from sketches.columns import NO, YES, Categories, Floats, categories, category, number, numbers
from sketches.performance.binary import Binary
from sketches.performance.multiclass import MOST_PAIRED_CLASSES, Multiclass
from sketches.performance.probabilities import Probabilities
from sketches.performance.regression import Regression
from sketches.performance.scorer import Scorer, Task, finite
from sketches.performance.stakes import Stakes
from sketches.reference import Reference

_SCORERS: dict[str, type[Scorer]] = {kind.task: kind for kind in (Binary, Multiclass, Regression)}
_MOST_NUMBERED_CLASSES = 20
_MOST_VERDICTS = 20


def fit_scorer(
    labels: Any,
    score: Any = None,
    prediction: Any = None,
    *,
    threshold: float | None = None,
    task: Task | None = None,
    positive: object = None,
    earlier_positive: str | None = None,
    classes: Sequence[object] = (),
) -> Scorer:
    """Takes from the rows which way the score points, and `task` and `positive` if they are not given.

    With `classes`, the score is a table with a column of probabilities for each of them.
    `earlier_positive` stays the positive label if the rows have it. Raises ValueError when nothing fits.
    """
    if score is None and prediction is None:
        raise ValueError("labels need a score or a prediction to be compared with")
    seen = categories(labels).level_counts()
    if not seen:
        raise ValueError("no row has a label")
    predicted = {} if prediction is None else categories(prediction).level_counts()
    if len(classes):
        own = _for_probabilities(list(map(category, classes)), {*seen, *predicted}, task, positive)
        return own.with_bins(score, own.truths(labels))
    task = task or ("binary" if positive is not None else _guess_task(seen, predicted))
    if positive is not None and task != "binary":
        raise ValueError(f"a {task} task has no positive label")
    if task == "regression":
        return regression_for(numbers(labels))
    if task == "multiclass":
        if not predicted:
            raise ValueError(
                f"the labels have {len(seen)} classes, which needs a prediction column, or a score for each"
            )
        names = tuple(sorted({*seen, *predicted}))
        return Multiclass(names, has_pairs=len(names) <= MOST_PAIRED_CLASSES)
    positive = earlier_positive if positive is None and earlier_positive in seen else positive
    scorer = Binary(binary_classes(seen, positive), threshold=threshold)
    if is_open := positive is None and not _names_tell(scorer.classes):
        commoner, rarer = sorted(scorer.classes, key=seen.__getitem__, reverse=True)
        scorer = replace(scorer, classes=(commoner, rarer))
    truths = scorer.truths(labels)
    known = np.isfinite(truths)
    if not known.any():
        raise ValueError(f"no label is {scorer.classes[1]!r} or {scorer.classes[0]!r}")
    if score is not None:
        scores = finite(score, scorer.precision)
        scorer = with_score_bins(scorer, scores, scores[truths == 1])
        if scorer.is_backwards(scorer.count(labels, scores)):
            if is_open and scorer.is_probability:  # It is the chance of the other label.
                scorer, truths = replace(scorer, classes=scorer.classes[::-1]), 1 - truths
            else:
                scorer = replace(scorer, falls=True)
    if prediction is not None:
        scorer = replace(scorer, verdicts=_verdicts(scorer, categories(prediction)[known], truths[known]))
    return scorer


def _for_probabilities(
    classes: Sequence[str], seen: Collection[str], task: Task | None, positive: object
) -> Probabilities:
    """A class without a column has a probability of 0."""
    if task not in (None, "multiclass") or positive is not None:
        raise ValueError("a probability for each class makes a multiclass task, which has no positive label")
    names = (*classes, *sorted(set(seen).difference(classes)))
    if len(names) > MOST_PAIRED_CLASSES:
        raise ValueError(f"{len(names):,} classes are more than the limit of {MOST_PAIRED_CLASSES}")
    return Probabilities(names, has_pairs=True, columns=len(classes))


def scorer_from_document(document: Mapping[str, Any]) -> Scorer:
    fields = {key: _tuples(value) for key, value in document.items() if key != "task"}
    if stakes := fields.get("stakes"):
        fields["stakes"] = Stakes(stakes["weight_unit"], tuple(stakes["amounts"]))
    kind = Probabilities if "columns" in document else _SCORERS[document["task"]]
    return kind(**fields)


def binary_classes(seen: Mapping[str, int], positive: object = None) -> tuple[str, str]:
    """The negative and the positive label. Failing a telling name, the rarer label is the positive one."""
    ranked = sorted(seen, key=seen.__getitem__, reverse=True)
    yes = next((level for level in ranked if level.lower() in YES), None)
    no = next((level for level in ranked if level.lower() in NO), None)
    if positive is not None:
        chosen = category(positive)
        is_yes_or_no = not seen or (yes and no) or (len(seen) == 1 and (yes or no))
        if is_yes_or_no and chosen.lower() in YES | NO:
            return (no or "0", yes or "1") if chosen.lower() in YES else (yes or "1", no or "0")
        chosen = next((level for level in ranked if level.lower() == chosen.lower()), chosen)
        if seen and chosen not in seen:
            commonest = ", ".join(ranked[:5])
            raise ValueError(f"the positive label {chosen!r} is not among the labels ({commonest})")
        return next((level for level in ranked if level != chosen), ""), chosen
    if not seen or (yes and no) or (len(seen) == 1 and (yes or no)):
        return no or "0", yes or "1"
    if len(seen) == 1:
        raise ValueError(f"every label is {ranked[0]!r}")
    first, second = ranked[:2]
    return (second, first) if first == yes or second == no else (first, second)


def _names_tell(classes: tuple[str, str]) -> bool:
    """A 1 beside a 0 is a yes. Beside a 2 it is only the first of two codes."""
    negative, positive = map(str.lower, classes)
    return negative in NO or (positive in YES and not math.isfinite(number(negative)))


def with_score_bins(scorer: Binary, scores: Any, of_positives: Any = ()) -> Binary:
    """Hybrid bins: equal shares of all rows and of the positives, and a grid for wherever scores move."""
    scores = scores[~np.isnan(scores)].astype(np.float64)
    if not len(scores):
        return scorer
    low, high = scores.min(), scores.max()
    is_probability = bool(low >= 0 and high <= 1)
    if is_probability:
        grid = 1 / (1 + np.exp(-np.sinh(np.linspace(-3.2, 3.2, 64))))
    else:
        grid = np.linspace(low - (high - low) / 2, high + (high - low) / 2, 64)
    shares = np.arange(1, 50) / 50
    samples = [sample for sample in (scores, np.asarray(of_positives)) if np.isfinite(sample).sum() > 2]
    cuts = [np.nanquantile(sample, shares, method="lower") for sample in samples]
    edges = np.unique(finite(np.concatenate([grid, *cuts]), scorer.precision))
    return replace(scorer, edges=tuple(edges[~np.isnan(edges)].tolist()), is_probability=is_probability)


def regression_for(targets: Floats) -> Regression:
    targets = targets[np.abs(targets) < LARGEST_VALUE]
    if not len(targets):
        raise ValueError("a regression needs labels that are numbers")
    centre = float(np.median(targets))
    deviations = np.abs(targets - centre)
    spread = np.quantile(deviations, 0.9) or deviations.mean() or 1.0
    scale = 2.0 ** round(math.log2(spread))
    return Regression(round(centre / scale) * scale, scale)


def _guess_task(seen: Mapping[str, int], predicted: Collection[str]) -> Task:
    spellings = {level.lower() for level in seen}
    strays = [level for level in seen if level.lower() not in YES | NO]
    numeric = [level for level in seen if math.isfinite(number(level))]
    if len(seen) <= 2 or (not strays and len(numeric) <= 2):
        return "binary"
    if spellings & YES and spellings & NO and not set(strays) & {*numeric, *predicted} and len(numeric) <= 2:
        return "binary"  # With a few rows marked `pending` or the like.
    if 2 * len(numeric) < len(seen):
        return "multiclass"
    is_numbered = predicted and all(level.lstrip("-").isdigit() for level in (*numeric, *predicted))
    return "multiclass" if is_numbered and len(seen) <= _MOST_NUMBERED_CLASSES else "regression"


def _verdicts(scorer: Binary, prediction: Categories, truths: Floats) -> tuple[tuple[str, int], ...]:
    """A prediction with a name of its own counts as positive if positives are more common under it."""
    prediction = prediction.compact()
    levels = prediction.level_counts()
    if len(levels) > _MOST_VERDICTS:
        raise ValueError(f"the prediction has {len(levels):,} values and the label two: is it a score?")
    rates = np.bincount(prediction.codes, truths) / np.bincount(prediction.codes)
    foreign = np.isinf(scorer.truths(list(prediction.levels)))
    return tuple(
        (level, int(rate > truths.mean()))
        for level, rate, is_foreign in zip(prediction.levels, rates, foreign, strict=True)
        if is_foreign and level in levels
    )


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list | tuple) else value


def scorer_without_labels(reference: Reference, task: Task | None = None, positive: object = None) -> Scorer:
    """From the model's outputs, using little of their distribution, which a promotion changes."""
    if reference.probabilities:
        return _for_probabilities(list(reference.probabilities.values()), (), task, positive).with_bins()
    bins = {feature.name: feature.bins for feature in reference.layout.features}
    score, prediction = bins.get(reference.score or ""), bins.get(reference.prediction or "")
    decisions = prediction if isinstance(prediction, CategoricalBins) else CategoricalBins(())
    classes, guessable = sorted((*decisions.levels, *decisions.rare)), task is None and positive is None
    if task == "multiclass" or (guessable and len(classes) > 2):
        if not classes:
            raise ValueError("a multiclass task needs a prediction column that is categorical")
        return Multiclass(tuple(classes))
    if task == "regression" or (guessable and not classes and reference.threshold is None):
        output = prediction or score
        return regression_for(numbers(output.edges if isinstance(output, NumericBins) else classes))
    scorer = _binary_without_labels(decisions.levels, positive, reference.threshold)
    if not isinstance(score, NumericBins):
        return scorer
    return with_score_bins(scorer, np.linspace(0, 1, 101) if score.is_probability else np.array(score.edges))


def _binary_without_labels(decisions: Sequence[str], positive: object, threshold: float | None) -> Binary:
    """`decisions` come commonest first. Labels are spelled like them, unless `positive` is none of them."""
    ranked = {level: -rank for rank, level in enumerate(decisions)}
    if positive is None or category(positive) in ranked:
        return Binary(binary_classes(ranked, positive), threshold=threshold)
    verdicts = tuple(zip(binary_classes(ranked), (0, 1), strict=True)) if ranked else ()
    return Binary(binary_classes({}, positive), threshold=threshold, verdicts=verdicts)
