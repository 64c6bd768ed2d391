"""Wording that messages, tables and the page share."""

import re
from collections.abc import Iterable

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MEASURES = {"auc": "AUC", "f1": "F1", "brier": "Brier score", "mae": "MAE", "rmse": "RMSE"}


def printable(text: object) -> str:
    """Users' text, without the control characters that a terminal would obey."""
    return _CONTROLS.sub("\ufffd", str(text))


def listed(names: Iterable[str], most: int = 5) -> str:
    """`a, b and 3 more`, with each name once."""
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:most]) + (f" and {len(distinct) - most:,} more" if distinct[most:] else "")


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, this leaves the other letters as they are."""
    return text[:1].upper() + text[1:]


def measure_name(measure: str) -> str:
    return " ".join(_MEASURES.get(word, word) for word in measure.split("_"))


def measure_figure(value: float) -> str:
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.3f}" if 0.01 <= abs(value) < 10 else f"{value:.3g}"
