"""Options of the commands that read data files."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from consumer.errors import InputError

if TYPE_CHECKING:
    from driftgauge.files.source import FileStyle


class DecimalMark(StrEnum):
    point = "point"
    comma = "comma"


class Order(StrEnum):
    dmy = "dmy"
    mdy = "mdy"


def _column(help_text: str, *names: str) -> Any:
    return typer.Option(*names, metavar="COLUMN", help=help_text, rich_help_panel="Columns")


def _spelling(help_text: str) -> Any:
    return typer.Option(help=help_text, rich_help_panel="Where a file is ambiguous")


Timestamp = Annotated[str | None, _column("The time of each prediction.")]
Score = Annotated[str | None, _column("The model's score.")]
Prediction = Annotated[str | None, _column("The model's decision or class.")]
Label = Annotated[str | None, _column("The true outcome.")]
Id = Annotated[str | None, _column("The prediction's id, which later labels will name.", "--id")]
Challenger = Annotated[str | None, _column("A shadow model's score.")]
Holdout = Annotated[str | None, _column("True for cases that the model's decision does not touch.")]
ModelVersion = Annotated[str | None, _column("The model's version.")]
Segment = Annotated[list[str] | None, _column("Also compare each slice of this column. Repeats.")]
Ignore = Annotated[list[str] | None, _column("Do not watch this column. Repeats.")]
Categorical = Annotated[list[str] | None, _column("Watch this column as categories. Repeats.")]
Numeric = Annotated[list[str] | None, _column("Watch this column as numbers. Repeats.")]
Bins = Annotated[int, typer.Option(min=2, max=100, help="The number of quantile bins for PSI.")]
Threshold = Annotated[
    float | None, typer.Option(help="The score from which a case is flagged. Default: 0.5.")
]
Joint = Annotated[bool, typer.Option("--joint", help="Also watch for drift between the numeric features.")]
Pair = Annotated[
    list[str] | None,
    typer.Option(
        metavar="A,B", help="Also watch how these two features move together. Implies --joint. Repeats."
    ),
]
Bucket = Annotated[str | None, typer.Option(help="The step of event time, such as 1m. Default: by the rate.")]
Window = Annotated[list[str] | None, typer.Option(help="A rolling window, such as 24h. Repeats.")]
Timezone = Annotated[str, typer.Option(help="Where the daily pattern is kept, such as Europe/Berlin.")]
Since = Annotated[str | None, typer.Option(metavar="TIME", help="From this event time, such as 2026-03-01.")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Up to this event time, and without it.")]
Force = Annotated[bool, typer.Option("--force", help="Replace files that exist.")]
Decimal = Annotated[DecimalMark | None, _spelling("The decimal mark: is 1,234 a thousand or one?")]
DateOrder = Annotated[Order | None, _spelling("Day or month first: is 03/04/2026 in April or in March?")]
Encoding = Annotated[str, _spelling("The text's encoding, such as cp1252.")]


def pairs(given: list[str] | None) -> list[tuple[str, str]]:
    if wrong := [pair for pair in given or [] if pair.count(",") != 1]:
        raise InputError(f"--pair {wrong[0]}: name two features, as in --pair amount,age")
    return [(x.strip(), y.strip()) for x, y in (pair.split(",") for pair in dict.fromkeys(given or []))]


def file_style(decimal: DecimalMark | None, date_order: Order | None, encoding: str) -> "FileStyle":
    from driftgauge.files.source import FileStyle

    return FileStyle(decimal.value if decimal else None, date_order.value if date_order else None, encoding)
