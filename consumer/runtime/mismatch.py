"""Notices settings that do not match the events, which otherwise look like drift or like silence."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from consumer.config.spec import ModelSpec
from consumer.counting.commit import Batch
from consumer.text import listed
from sketches.bins import MISSING_BIN
from sketches.columns import MISSING, Categories, Column

_FIRST_MESSAGES = 200
_ADVICE = "`driftgauge peek` shows how the messages are read"


class MismatchCheck:
    """Looks at the first messages after a start, and speaks once."""

    def __init__(self, spec: ModelSpec) -> None:
        layout, baseline = spec.layout, spec.watched.baseline
        missing = dict(
            zip(layout.names, baseline.counts[layout.fine.at(MISSING_BIN)] / baseline.events, strict=True)
        )
        self._features = len(layout.inputs)
        self._unseen = [feature.name for feature in layout.inputs if missing[feature.name] < 0.5]
        self._rejected: Counter[str] = Counter()
        self._rows = self._filtered = 0
        self._has_spoken = False

    def see(self, batches: Sequence[Batch], *, is_all: bool) -> Iterator[str]:
        """`is_all` says that the topic holds no more for now."""
        if self._has_spoken:
            return
        for batch in batches:
            if batch.feed.stream == "events":
                self._rows += len(batch.rows)
                self._filtered += batch.filtered
                self._rejected.update(rejection.reason for rejection in batch.rows.rejections)
                self._unseen = [name for name in self._unseen if _is_all_missing(batch.rows.columns[name])]
        messages = self._rows + self._filtered + self._rejected.total()
        if messages >= (1 if is_all else _FIRST_MESSAGES):
            self._has_spoken = True
            if problem := self._problem():
                yield f"the settings may not match the events: {problem}; {_ADVICE}"

    def _problem(self) -> str | None:
        if self._rejected.total() > self._rows:
            reason, count = self._rejected.most_common(1)[0]
            return f"{count:,} messages were rejected as {reason}, and {self._rows:,} were counted"
        if not self._rows:
            return f"`where` matched none of the first {self._filtered:,} messages"
        if not self._unseen:
            return None
        how_many = f"{len(self._unseen)} of {self._features} features"
        return f"{how_many} are missing from all {self._rows:,} events ({listed(self._unseen)})"


def _is_all_missing(column: Column) -> bool:
    if isinstance(column, Categories):
        return set(column.compact().levels) <= {MISSING}
    return bool(np.isnan(column).all())
