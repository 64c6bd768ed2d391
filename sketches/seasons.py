"""Daily and weekly patterns.

Time is a *slot*: the hour of the local week, from 0 at Monday's midnight. A pattern is the sum of two terms,
one for the hour of a working day or of a weekend day, and one for the day of the week.
"""

from sketches.columns import Floats, Indices

SLOTS = 168
HOURS = 48
TERMS = HOURS + 7


def hour_term(slots: Indices) -> Indices:
    return slots % 24 + 24 * (slots >= 5 * 24)


def offsets(pattern: Floats, slots: Indices) -> Floats:
    """How far the pattern lies from the mean in each slot. Terms are along the pattern's first axis."""
    return pattern[hour_term(slots)] + pattern[HOURS + slots // 24]
