"""Grouping by whole numbers that lie close together, such as steps, faster than by a general sort."""

import numpy as np

from sketches.columns import Indices, Integers


def distinct(numbers: Integers) -> Integers:
    low = int(numbers.min())
    return np.flatnonzero(np.bincount(numbers - low)) + low if np.ptp(numbers) < 10**6 else np.unique(numbers)


def stable_order(numbers: Integers) -> Indices:
    """Numbers of two bytes get a radix sort."""
    above = numbers - numbers.min()
    return np.argsort(above.astype(np.min_scalar_type(above.max())), kind="stable")


def rows_by_number(numbers: Integers) -> dict[int, Indices]:
    """Both rise."""
    if not len(numbers):
        return {}
    order = stable_order(numbers)
    groups = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
    return {int(numbers[rows[0]]): rows for rows in groups}
