"""The faults of a fire drill. Each takes a column's values from the onset on, and gives them back spoiled."""

from collections.abc import Callable, Iterator

import numpy as np

from sketches.bins import LARGEST_VALUE
from sketches.columns import INVALID, MISSING, Categories, Column, Floats, Vectors

MEANINGS = {
    "unit": "values × 1.609",
    "rounding": "to the power of ten nearest the standard deviation",
    "nulls": "in 10% of events",
    "renamed": "the most common category",
    "truncation": "values capped at their 80th percentile, or categories cut to two characters",
    "stuck": "at the median, the most common category, or the first vector or text",
    "mix": "a quarter of events take values from the top fifth, or from the less common categories",
    "ramp": "a rise that reaches one standard deviation, or that mix, at the horizon",
    "shuffled": "among nearby events, as after a bad join",
    "halved": "every other event is lost",
    "delayed": "all traffic comes four hours late",
}
_SHUFFLED_AMONG = 200

Spoil = Callable[[], Column]


def faults(column: Column, progress: Floats, *, is_joint: bool) -> Iterator[tuple[str, Spoil]]:
    """`progress` is how far through the horizon each event lies, from 0 to 1."""
    random = np.random.default_rng(0)
    lots = random.random(len(column))
    if isinstance(column, Categories):
        yield from _of_categories(column.compact(), progress, lots, random).items()
        return
    if column.ndim > 1:
        yield from _of_vectors(column, lots).items()
        return
    yield from _of_numbers(column, progress, lots, random).items()
    if is_joint:
        yield "shuffled", lambda: column[np.argsort(np.arange(len(lots)) // _SHUFFLED_AMONG + lots)]


def _of_numbers(
    values: Floats, progress: Floats, lots: Floats, random: np.random.Generator
) -> dict[str, Spoil]:
    valid = values[np.abs(values) < LARGEST_VALUE]
    if not len(valid):
        return {}
    median, high = np.quantile(valid, [0.5, 0.8])
    deviation = valid.std()
    step = 10 ** np.round(np.log10(deviation or 1))
    return {
        "unit": lambda: values * 1.609,
        "rounding": lambda: np.round(values / step) * step,
        "nulls": lambda: np.where(lots < 0.1, np.nan, values),
        "truncation": lambda: np.minimum(values, high),
        "stuck": lambda: np.full(len(values), median),
        "mix": lambda: np.where(lots < 0.25, random.choice(valid[valid >= high], len(values)), values),
        "ramp": lambda: values + deviation * progress,
    }


def _of_vectors(values: Vectors, lots: Floats) -> dict[str, Spoil]:
    """Of an embedding, or of a text's descriptors."""
    return {
        "nulls": lambda: np.where(lots[:, np.newaxis] < 0.1, np.float32(np.nan), values),
        "stuck": lambda: np.broadcast_to(values[np.isfinite(values).all(axis=1).argmax()], values.shape),
    }


def _of_categories(
    column: Categories, progress: Floats, lots: Floats, random: np.random.Generator
) -> dict[str, Spoil]:
    codes, levels = column.codes, list(column.levels)
    sizes = np.bincount(codes, minlength=len(levels)) * ~np.isin(levels, [MISSING, INVALID])
    if not sizes.any():
        return {}
    top = int(sizes.argmax())
    rarer = codes[sizes[codes] <= np.quantile(sizes[codes], 0.2, method="lower")]
    cut = [level if level == INVALID else level[:2] for level in levels]

    def mixed(share: Floats | float) -> Categories:
        return Categories(np.where(lots < share, random.choice(rarer, len(codes)), codes), levels)

    return {
        "nulls": lambda: Categories(np.where(lots < 0.1, len(levels), codes), [*levels, MISSING]),
        "renamed": lambda: Categories(codes, [*levels[:top], f"{levels[top]} (new)", *levels[top + 1 :]]),
        "truncation": lambda: Categories(codes, cut),
        "stuck": lambda: Categories(np.full(len(codes), top), levels),
        "mix": lambda: mixed(0.25),
        "ramp": lambda: mixed(0.25 * progress),
    }


def is_unchanged(before: Column, after: Column) -> bool:
    if isinstance(before, Categories) and isinstance(after, Categories):
        before, after = before.compact(), after.compact()
        return before.levels == after.levels and np.array_equal(before.codes, after.codes)
    return np.array_equal(np.asarray(before), np.asarray(after), equal_nan=True)
