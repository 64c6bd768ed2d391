"""The service's own pipeline, in the caller's process."""

import inspect
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from consumer.config.columns import output_columns
from consumer.config.events import EventSettings
from consumer.config.model import ModelSettings
from consumer.config.spec import ModelSpec
from consumer.decode.rows import Rows
from consumer.errors import InputError
from consumer.outputs.reports.incidents import IncidentReport, incident_reports
from consumer.outputs.reports.model import ModelReport
from consumer.outputs.reports.reporter import Reporter
from consumer.runtime.replay import Replay
from consumer.state import monitoring_log
from consumer.store.connect import open_store
from consumer.store.transaction import Transaction
from consumer.times import DAY
from driftgauge.analysis.backtest import model_result, told_incidents
from driftgauge.analysis.result import Result
from driftgauge.api.keywords import checked, for_python
from driftgauge.api.model_reference import ModelReference, load_reference
from driftgauge.columns.roles import label_fields, role_columns
from driftgauge.files.rows import DatasetRows, open_dataset
from driftgauge.files.source import NoRowsError
from driftgauge.options import DEFAULT_SETTINGS, ROLES, ColumnOptions, FileStyle, WindowOptions, keyword
from driftgauge.project import is_reference_file, load_spec
from driftgauge.reference.init import choose_settings, events_for_a_verdict
from driftgauge.reference.traffic import Traffic
from driftgauge.terminal.status import status_tables
from sketches.reference import Reference

_Options = TypeVar("_Options")
_SettingsOrReference = Path | str | ModelReference


class Monitor:
    """Is fed tables, and gives the windows and incidents that the service would. Its state is in memory."""

    def __init__(
        self, settings: _SettingsOrReference = DEFAULT_SETTINGS, *, model: str | None = None, **keys: Any
    ) -> None:
        """From a settings file, or from a reference with `init`'s options and a model's settings."""
        with for_python():
            self._style = _taken(FileStyle, keys)
            settings = load_reference(settings) if is_reference_file(settings) else settings
            if isinstance(settings, ModelReference):
                spec = ModelSpec(model or "model", _settings_for(settings.built, keys), settings.built)
                spec = spec.without_idle_settings()
            elif keys or not isinstance(settings, str | PathLike):
                raise TypeError("give Monitor a settings file alone, or a reference and keywords")
            else:
                _, spec = load_spec(Path(settings), model)
        if not (spec.settings.fields.timestamp or "timestamp" in role_columns(spec.reference)):
            raise InputError("a monitor needs the events' times: give timestamp=, or set fields.timestamp")
        # With a store that is given, past results expire as in the service, so memory stays bounded.
        self._spec, self._replay = spec, Replay(spec, open_store(":memory:", "monitor"))
        self._parts = {part: Replay(part, self._replay.store) for part in spec.parts.values()}
        self._reporter = Reporter(self._replay.store, spec.model)
        self._offset = self._logged = self._latest = 0

    def feed(self, data: object) -> list[IncidentReport]:
        """Count a table of predictions, and return the incidents that this opened or turned red."""
        with for_python(), suppress(NoRowsError):
            dataset = open_dataset(data, self._style)
            rows = DatasetRows.timed(dataset, self._spec, self._spec.columns, lenient=True)
            if not self._parts:  # With them, a table may well lack one version's columns.
                rows.note_absent_features()
            offset = self._offset
            self._replay.feed(self._followed(rows.in_time_order(offset)))
            for part, run in self._parts.items():
                run.feed(DatasetRows.timed(dataset, part, part.columns).in_time_order(offset))
        return self._news()

    def feed_labels(self, data: object) -> list[IncidentReport]:
        """Join a table of ids and late labels. Without a column of times, they came with the latest event."""
        if not self._spec.settings.labels:
            raise InputError("late labels need an output and ids: give id=, or set `labels` in the settings")
        with for_python(), suppress(NoRowsError):
            dataset = open_dataset(data, self._style)
            events = EventSettings(fields=label_fields(dataset, self._spec))
            if not (events.fields.timestamp or self._offset):
                raise InputError("labels without times arrive with the latest event: feed predictions first")
            for spec, run in {self._spec: self._replay, **self._parts}.items():
                source = DatasetRows(dataset, events, spec.label_columns)
                untimed = (replace(r, times=np.full(len(r), self._latest)) for r in source.in_file_order())
                run.feed([], source.in_time_order() if events.fields.timestamp else untimed)
        return self._news()

    def finish(self) -> list[IncidentReport]:
        """Close the last buckets, as `run --until-caught-up` does. Events for them are late from now on."""
        for run in (self._replay, *self._parts.values()):
            run.evaluate(finishing=True)
        return self._news()

    def status(self) -> Result[ModelReport]:
        """The windows and the open incidents, as the `status` command shows them."""
        name, report = self._spec.model, self._reporter.report()
        assert report is not None
        tables = partial(status_tables, name, report)
        return model_result(
            f"Monitor of {name}", self._spec, self._replay.store, self._reporter, report, tables
        )

    @property
    def incidents(self) -> list[IncidentReport]:
        """All so far, oldest first, as a backtest lists them."""
        return told_incidents(self._spec, self._replay.store)[0]

    def _followed(self, chunks: Iterable[Rows]) -> Iterator[Rows]:
        for rows in chunks:
            self._offset += len(rows) + len(rows.rejections)
            self._latest = max(self._latest, int(np.median(rows.times[-9:])))  # One wrong time is no clock.
            yield rows

    def _news(self) -> list[IncidentReport]:
        """What the service would have told somebody since the last call."""
        transaction = Transaction(self._replay.store, self._spec.model)
        entries = [*monitoring_log.entries(transaction, self._logged)]
        self._logged += len(entries)
        turned = (e.incident for e in entries if e.incident and e.kind in ("opened", "escalated"))
        news = incident_reports(transaction, (i.id for i in turned if not i.expected))
        ids = {incident.id for incident in news}
        return [own for own in self.incidents if own.id in ids] if self._parts and news else news


def _settings_for(reference: Reference, keys: dict[str, Any]) -> ModelSettings:
    """What the keywords leave open is what `init` would choose for the reference's own data."""
    if "windows" in keys:  # The settings' name for it. The bucket is chosen to fit them all the same.
        if "window" in keys:
            raise InputError("give window= or windows=, not both")
        keys["window"] = keys.pop("windows")
    windows = _taken(WindowOptions, keys)
    options = _taken(ColumnOptions, keys, *map(keyword, ROLES), "segment", "ignore")
    roles = role_columns(reference) | options.roles
    own: dict[str, Any] = {"fields": roles, "segments": options.segment, "ignore": options.ignore}
    if not output_columns(reference):  # There is nothing that a label could judge.
        roles.pop("label", None)
    elif "id" in roles:
        own["labels"] = {}
    traffic, origin = None, reference.origin
    if origin.first_time is not None and origin.last_time is not None:
        span, gap = origin.last_time - origin.first_time, origin.longest_gap or 1
        step = math.gcd(span, gap, DAY)
        traffic = Traffic(origin.first_time, origin.last_time, gap, origin.rows * DAY / (span + step), step)
    return choose_settings(windows, traffic, events_for_a_verdict(reference), **own | keys)


def _taken(group: type[_Options], keys: dict[str, Any], *only: str) -> _Options:
    """Takes a group's options out of the keywords."""
    names = only or inspect.signature(group).parameters
    return group(**checked(group, {name: keys.pop(name) for name in names if name in keys}))
