"""What `compare`, `backtest` and a `Monitor` give back."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import pyarrow as pa
from pydantic_core import to_jsonable_python
from rich.console import RenderableType

from consumer.errors import InputError
from consumer.outputs.page import in_notebook
from consumer.outputs.reports.incidents import IncidentReport
from consumer.outputs.reports.model import FeatureReport, Status
from consumer.outputs.view import LEVELS
from consumer.state.alerts import Alert
from consumer.text import listed, printable
from driftgauge.options import AlertLevel
from driftgauge.terminal.reports import as_text

Report = TypeVar("Report", covariant=True)


@dataclass(frozen=True, repr=False, eq=False)
class Result(Mapping[str, FeatureReport], Generic[Report]):
    """A verdict by feature name. It prints as the command's tables, and a notebook shows it as the report."""

    title: str
    status: Status
    """The worst verdict of all. Too little data is `insufficient`, and never `ok`."""
    features: Mapping[str, FeatureReport]
    report: Report
    """All that `to_dict` holds, as attributes."""
    incidents: Sequence[IncidentReport]
    """All of a backtest's, and a monitor's open ones."""
    alerts: Sequence[Alert]
    """Their evidence."""
    _document: object
    _tables: Callable[[], RenderableType]
    _page: Callable[[], str]
    """Neither is a closure or holds a store, so that a result can be pickled."""
    has_verdict: bool = True
    """False if there was too little data to judge any feature."""
    other_causes: Sequence[str] = ()
    """What is amiss beside the features, for a gate to name."""

    def failure(self, fail_on: AlertLevel | None) -> str | None:
        """Why it does not pass a gate at this level. None if it does."""
        if fail_on and self.status in (fail_on, "red"):
            return printable("; ".join([repr(self)[1:-1], *self.other_causes]))
        if fail_on and not self.has_verdict:
            return printable(f"{self.title}: there is too little data to judge any feature")
        return None

    def __getitem__(self, feature: object) -> FeatureReport:
        if str(feature) not in self.features:
            raise KeyError(f"{feature!r} is not watched; the features are {listed(self.features, 12)}")
        return self.features[str(feature)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.features)

    def __len__(self) -> int:
        return len(self.features)

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with --json."""
        return dict(to_jsonable_python(self._document, inf_nan_mode="null"))

    def to_arrow(self) -> pa.Table:
        """A row for each feature. Go on with `.to_pandas()` or `polars.from_arrow`."""
        rows = [{"feature": name} | found.model_dump(exclude={"bins"}) for name, found in self.items()]
        return pa.Table.from_pylist(rows)

    def to_html(self) -> str:
        """The report, as one self-contained page."""
        return self._page()

    def written_to(self, html: Path | str | None) -> Self:
        if html:
            Path(html).write_text(self.to_html(), "utf-8")
        return self

    def _repr_html_(self) -> str:
        return in_notebook(self.to_html())

    def __rich__(self) -> RenderableType:
        return self._tables()

    def __str__(self) -> str:
        return as_text(self)

    def __repr__(self) -> str:
        drifted = [name for name, found in self.items() if found.status in ("yellow", "red")]
        return printable(f"<{self.title}: {self.status}; drifted: {listed(drifted) or 'no feature'}>")


def refuse_overwriting(html: Path | str | None, *inputs: object) -> None:
    """A report replaces only an earlier one, so that a slip cannot cost data, settings or a reference."""
    if not (html and (path := Path(html)).is_file()):
        return
    named = (Path(own) for own in inputs if isinstance(own, str | PathLike))
    if any(own.exists() and own.samefile(path) for own in named):
        raise InputError(f"the report would overwrite its input {html}: name another file")
    with path.open("rb") as file:
        beginning = file.read(64).lstrip().lower()
    if beginning and not (
        beginning.startswith(b"<!doctype html") or path.suffix.lower() in (".html", ".htm")
    ):
        raise InputError(f"{html} exists and is not a report: name another file, or remove it first")


def worst(statuses: Iterable[str]) -> Status:
    found = set(statuses)
    return next((status for status in reversed(LEVELS) if status in found), "ok")
