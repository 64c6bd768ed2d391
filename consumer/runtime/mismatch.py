"""Notices settings that do not match the messages, which otherwise look like drift or like silence."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from consumer.config.columns import ID, LABEL
from consumer.config.spec import ModelSpec
from consumer.counting.commit import Batch
from consumer.decode.rows import NO_ID
from consumer.state.checkpoints import Stream
from consumer.text import listed
from sketches.bins import MISSING_BIN
from sketches.columns import MISSING, Categories, Column

_FIRST_MESSAGES = 200
_ADVICE = "; `driftgauge peek` shows how the messages are read"


class Mismatch(NamedTuple):
    stream: Stream
    text: str
    columns: frozenset[str] = frozenset()
    """Those that are never found. Empty where the whole stream is of no use."""

    def covers(self, other: "Mismatch") -> bool:
        """Whether all that the other makes unusable is unusable here too."""
        has_columns = bool(other.columns) and other.columns <= self.columns
        return self.stream == other.stream and (not self.columns or has_columns)


class MismatchCheck:
    """Looks at the first messages after a start, and speaks once of each stream."""

    def __init__(self, spec: ModelSpec) -> None:
        layout, baseline, settings = spec.layout, spec.watched.baseline, spec.settings
        missing = dict(
            zip(layout.names, baseline.counts[layout.fine.at(MISSING_BIN)] / baseline.events, strict=True)
        )
        usual = [feature.name for feature in layout.inputs if missing[feature.name] < 0.5]
        paths = {ID: f"`fields.id` ({settings.fields.id})"} if settings.labels else {}
        self._samples = [_Sample("events", paths, usual, len(layout.inputs))]
        self._spec = spec
        if settings.labels and spec.version is None:
            fields = settings.labels.fields
            paths = {
                ID: f"`labels.fields.id` ({fields.id})",
                LABEL: f"`labels.fields.label` ({fields.label})",
            }
            self._samples.append(_Sample("labels", paths))

    def see(self, batches: Sequence[Batch], *, is_all: bool) -> Iterator[Mismatch]:
        """`is_all` says that the topics hold no more for now."""
        for sample in list(self._samples):
            for batch in batches:
                if batch.feed.stream == sample.stream and (own := self._own(batch)):
                    sample.add(own)
            if sample.messages >= (1 if is_all else _FIRST_MESSAGES):
                self._samples.remove(sample)
                yield from sample.mismatches()

    def _own(self, batch: Batch) -> Batch | None:
        """Without other versions' events, which may well lack these features."""
        if self._spec.version is not None:  # Its model accounts for all other messages.
            rows = replace(batch.rows, rejections=())
            return replace(batch, rows=rows, filtered=0) if len(rows) else None
        if (is_own := self._spec.is_own(batch.rows.columns)) is None or is_own.all():
            return batch
        rows = replace(batch.rows.take(is_own), rejections=batch.rows.rejections)
        return replace(batch, rows=rows) if is_own.any() else None


class _Sample:
    """What the messages of one stream have shown so far."""

    def __init__(
        self, stream: Stream, paths: Mapping[str, str], usual: Sequence[str] = (), features: int = 0
    ) -> None:
        """`paths` has the setting of each column for the join. `usual` features are seldom missing."""
        self.stream, self._paths, self._features = stream, paths, features
        self._unseen = [*usual, *paths]
        self._rejected: Counter[str] = Counter()
        self._rows = self._filtered = 0

    @property
    def messages(self) -> int:
        return self._rows + self._filtered + self._rejected.total()

    def add(self, batch: Batch) -> None:
        self._rows += len(batch.rows)
        self._filtered += batch.filtered
        self._rejected.update(rejection.reason for rejection in batch.rows.rejections)
        self._unseen = [name for name in self._unseen if is_all_missing(batch.rows.columns[name])]

    def mismatches(self) -> Iterator[Mismatch]:
        rows, stream = f"{self._rows:,}", self.stream
        if self._rejected.total() > self._rows:
            reason, count = self._rejected.most_common(1)[0]
            yield self._mismatch(f"{count:,} messages were rejected as {reason}, and {rows} were counted")
        elif not self._rows:
            where = "where" if stream == "events" else "labels.where"
            yield self._mismatch(f"`{where}` matched none of the first {self._filtered:,} messages")
        else:
            if names := [name for name in self._unseen if name not in self._paths]:
                how_many = f"{len(names)} of {self._features} features"
                yield self._mismatch(
                    f"{how_many} are missing from all {rows} events ({listed(names)})", names
                )
            for name, path in self._paths.items():
                if name in self._unseen:
                    yield self._mismatch(f"{path} is missing from all {rows} {stream}", [name])

    def _mismatch(self, problem: str, columns: Sequence[str] = ()) -> Mismatch:
        advice = _ADVICE if self.stream == "events" else ""
        text = f"the settings may not match the {self.stream}: {problem}{advice}"
        return Mismatch(self.stream, text, frozenset(columns))


def is_all_missing(column: Column) -> bool:
    if isinstance(column, Categories):
        return set(column.compact().levels) <= {MISSING}
    return bool((column == NO_ID if column.dtype == np.uint64 else np.isnan(column)).all())
