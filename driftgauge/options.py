"""The options that the commands and the Python API share, each declared once.

A field is both a keyword and a `--flag`; its metadata is the flag's help. `--help` imports this module,
so it needs only the standard library.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

from consumer.errors import InputError

AlertLevel: TypeAlias = Literal["yellow", "red"]

DEFAULT_SETTINGS = Path("driftgauge.yaml")
ROLES = ("score", "prediction", "timestamp", "label", "id", "challenger", "holdout", "weight", "version")
"""The parts that a column can play, as the settings' `fields` name them."""
ONLY_FOR_THE_SERVICE = ("challenger", "holdout")
"""A single comparison has no use for these."""
_MOST_BINS = 100


def _option(default: object, help_text: str, **flag: object) -> Any:
    return field(default=default, metadata={"help": help_text, **flag})


def _column(help_text: str, default: object = None) -> Any:
    return _option(default, help_text, metavar="COLUMN", rich_help_panel="Columns")


def _spelling(default: object, help_text: str) -> Any:
    return _option(default, help_text, rich_help_panel="Where a file is ambiguous")


@dataclass(frozen=True, kw_only=True)
class FileStyle:
    """What a user can say about a file that leaves it open."""

    decimal: Literal["point", "comma"] | None = _spelling(
        None, "The decimal mark: is 1,234 a thousand or one?"
    )
    date_order: Literal["dmy", "mdy"] | None = _spelling(
        None, "Day or month first: is 03/04/2026 in April or in March?"
    )
    encoding: str = _spelling("utf-8", "The text's encoding, such as cp1252.")


@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    """They name columns, or shape the reference."""

    timestamp: str | None = _column("The time of each prediction.")
    score: Sequence[str] = _column("The model's score. Repeats, for each class's probability.", ())
    prediction: str | None = _column("The model's decision or class.")
    label: str | None = _column("The true outcome.")
    positive: str | None = _option(
        None, "The positive class. Default: by the labels and the score.", metavar="LABEL"
    )
    id: str | None = _column("The prediction's id, which later labels will name.")
    challenger: str | None = _column("A shadow model's score.")
    holdout: str | None = _column("True for cases that the model's decision does not touch.")
    weight: str | None = _column("The case's sample weight, for every measure of performance.")
    model_version: str | None = _column("The model's version.")
    segment: Sequence[str] = _column("Also compare each slice of this column. Repeats.", ())
    ignore: Sequence[str] = _column("Do not watch this column. Repeats.", ())
    categorical: Sequence[str] = _column("Watch this column as categories. Repeats.", ())
    numeric: Sequence[str] = _column("Watch this column as numbers. Repeats.", ())
    embedding: Sequence[str] = _column("Watch this list of numbers as one feature. Repeats.", ())
    text: Sequence[str] = _column("Watch this free text by its length and its characters. Repeats.", ())
    bins: int = _option(10, "The number of quantile bins for PSI.", min=2, max=_MOST_BINS)
    feature_bins: Sequence[str] | Mapping[str, int] = _option(
        (), "Another number of them for this feature. Repeats.", metavar="COLUMN=N"
    )
    edges: Sequence[str] | Mapping[str, Sequence[float]] = _option(
        (), "This feature's own bins: each edge begins one. Repeats.", metavar="COLUMN=A,B,…"
    )
    threshold: float | None = _option(None, "The score that parts flagged cases from others. Default: 0.5.")
    joint: bool = _option(False, "Also watch for drift between the numeric features.")
    pair: Sequence[str | tuple[str, str]] = _option(
        (), "Also watch how these two features move together. Implies --joint. Repeats.", metavar="A,B"
    )

    def __post_init__(self) -> None:
        scores = [self.score] if isinstance(self.score, str) else self.score or ()
        object.__setattr__(self, "score", tuple(filter(None, scores)))
        if not math.isfinite(self.threshold or 0):
            raise InputError("--threshold must be a finite number")
        if wrong := [pair for pair in self.pair if isinstance(pair, str) and pair.count(",") != 1]:
            raise InputError(f"--pair {wrong[0]}: name two features, as in --pair amount,age")
        _ = self.own_bins

    @property
    def own_bins(self) -> dict[str, int | list[float]]:
        """By column: its number of bins, or its edges."""
        found: list[tuple[str, int | list[float]]] = [
            (n, _edges(n, own)) for n, own in _by_column(self.edges)
        ]
        found += [(name, _number_of_bins(name, own)) for name, own in _by_column(self.feature_bins)]
        names = [name for name, _ in found]
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"the bins of {twice[0]!r} are given twice, and only one can take effect")
        return dict(found)

    @property
    def pairs(self) -> list[tuple[str, str]]:
        parts = (pair.split(",") if isinstance(pair, str) else pair for pair in dict.fromkeys(self.pair))
        return [(x.strip(), y.strip()) for x, y in parts]

    @property
    def roles(self) -> dict[str, str]:
        """The column of each role that has just one."""
        names = {role: getattr(self, keyword(role)) for role in ROLES}
        names["score"] = self.score[0] if len(self.score) == 1 else None
        return {role: name for role, name in names.items() if name}

    def with_roles(self, roles: Mapping[str, Any]) -> Self:
        """Several scores stay as they are."""
        kept: dict[str, Any] = {"score": self.score} if len(self.score) > 1 else {}
        return replace(self, **{keyword(role): name for role, name in roles.items()} | kept)


@dataclass(frozen=True, kw_only=True)
class WindowOptions:
    bucket: str | None = _option(None, "The step of event time, such as 1m. Default: by the rate.")
    window: Sequence[str] = _option((), "A rolling window, such as 24h. Repeats.")
    timezone: str = _option("UTC", "Where the daily pattern is kept, such as Europe/Berlin.")


def keyword(role: str) -> str:
    return "model_version" if role == "version" else role


def _by_column(given: Sequence[str] | Mapping[str, Any]) -> list[tuple[str, list[float]]]:
    """From `age=25,35`, or from what Python can say more plainly."""
    if isinstance(given, Mapping):
        return [(name, list(own) if isinstance(own, Sequence) else [own]) for name, own in given.items()]
    found = []
    for text in given:
        name, _, numbers = text.rpartition("=")
        try:
            found.append((name.strip(), [float(number) for number in numbers.split(",")] if name else []))
        except ValueError:
            found.append((name.strip(), []))
    return found


def _number_of_bins(name: str, numbers: list[float]) -> int:
    if len(numbers) != 1 or numbers[0] not in range(2, _MOST_BINS + 1):
        raise InputError(
            f"--feature-bins for {name!r} takes a number from 2 to {_MOST_BINS}, as in amount=20"
        )
    return int(numbers[0])


def _edges(name: str, numbers: list[float]) -> list[float]:
    """Both ends are open anyway, so the infinities of a scorecard's breaks can stay in."""
    edges = [float(edge) for edge in numbers if not math.isinf(edge)]
    is_rising = all(low < high for low, high in pairwise([-math.inf, *edges]))
    if not (is_rising and 0 < len(edges) < _MOST_BINS):
        raise InputError(
            f"--edges for {name!r} takes 1 to {_MOST_BINS - 1} rising numbers, as in age=25,35,50"
        )
    return edges
