"""A move of the whole population shows in every slice, where it is no news."""

from typing import Any

DRIFT_RATIO = 1.5
PERFORMANCE_RATIO = 1.75
"""Higher, since a slice has few labels."""


def follows_whole(own_move: Any, whole_move: Any, ratio: float = DRIFT_RATIO) -> Any:
    """Whether a slice has moved too little further than the whole to stand out. For numbers or arrays."""
    return own_move < ratio * whole_move
