"""The records held for the join: immutable runs, each sorted by id, which expire whole.

A run's ids are one record and the rest of its rows another, so a search reads eight bytes for each record
held, and rows only where it finds something. Nothing is kept in memory between transactions.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from consumer.errors import DamagedRecordError
from consumer.labels.grouping import rows_by_number
from consumer.labels.layout import LabelLayout, Records
from consumer.labels.pairing import by_id, joined, where
from consumer.state.labels import RecordKind, Run, RunManifest
from consumer.store.transaction import Transaction
from sketches.columns import Floats, Integers

Ids: TypeAlias = NDArray[np.uint64]

MOST_RECORDS_OF_AN_ID = 32

_IDS, _REST = range(2)
"""The two records of a run."""
_RUN_ROWS = 65_000
_EPOCHS_IN_HORIZON = 16
_ROWS_THINNED_AT_ONCE = 250_000
_ROWS_READ_AT_ONCE = 130_000
_FILL = 0.8
"""Sampling aims at this share of the cap, so that the rate seldom has to change."""


def is_sampled(ids: Ids, rate: float) -> NDArray[np.bool_]:
    return ids <= np.uint64(min(int(rate * 2**64), 2**64 - 1))


class Search:
    """Ids to look for, in order, with a table of their leading bits that rules most others out at once."""

    def __init__(self, ids: Ids) -> None:
        self.ids = ids
        self.found = np.zeros(len(ids), np.int64)
        """How many records each id has so far."""
        self._shift = np.uint64(max(int(ids[-1]).bit_length() - (16 * len(ids)).bit_length(), 1))
        self._table = np.zeros(int(ids[-1] >> self._shift) + 2, bool)
        self._table[(ids >> self._shift).view(np.int64)] = True

    def rows_in(self, ids: Ids) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Which of `ids` are sought, and where each stands among the sought."""
        rows = np.flatnonzero(self._table.take((ids >> self._shift).view(np.int64), mode="clip"))
        places = np.searchsorted(self.ids, ids[rows]).clip(max=len(self.ids) - 1)
        hit = self.ids[places] == ids[rows]
        return rows[hit], places[hit]

    def note(self, ids: Ids) -> NDArray[np.intp]:
        """Count these records. Returns those that are sought, but for ids that have too many."""
        rows, places = self.rows_in(ids)
        np.add.at(self.found, places, 1)
        return rows[self.found[places] <= MOST_RECORDS_OF_AN_ID]


class SortedRuns:
    """Changes `manifest` in place. Whoever stores that must guard it: it vouches for every run read."""

    def __init__(
        self, transaction: Transaction, layout: LabelLayout, manifest: RunManifest, horizon: int
    ) -> None:
        self._transaction = transaction
        self._home = layout.prefix
        self.prediction_type = layout.held_type(manifest.extra_fields)
        self._types = {"predictions": self.prediction_type, "labels": layout.label_type}
        self._manifest = manifest
        self._stored = manifest.made
        self._epoch = max(horizon // _EPOCHS_IN_HORIZON, 1)

    @property
    def is_sample(self) -> bool:
        return self._manifest.lowest_rate < 1

    def rates_at(self, times: Integers) -> Floats:
        """The share of the predictions made at each time that is still held. The older, the smaller."""
        runs = sorted((run.last, run.rate) for run in self._manifest.runs if run.kind == "predictions")
        rates = np.minimum.accumulate([self._manifest.rate, *(rate for _, rate in reversed(runs))])[::-1]
        return rates[np.searchsorted([last for last, _ in runs], times)]

    def labelled(self, search: Search, since: int) -> Ids:
        """Those of the ids that have a label, in the runs that reach this time."""
        found = np.zeros(len(search.ids), bool)
        for _, ids in chain.from_iterable(self._ids(self._since("labels", since))):
            found[search.rows_in(ids)[1]] = True
        return search.ids[found]

    def find(self, kind: RecordKind, search: Search, since: int) -> Records:
        """In the order of their ids."""
        parts = []
        for batch in self._ids(self._since(kind, since)):
            hits = [(run, ids, rows) for run, ids in batch if len(rows := search.note(ids))]
            rests = self._read([run for run, _, _ in hits], _REST)
            parts += [self._rows(*hit, rest) for hit, rest in zip(hits, rests, strict=True)]
        return by_id(joined(parts, self._types[kind]))

    def add(self, kind: RecordKind, records: Records, last: int | None = None) -> None:
        """Small runs of one epoch merge as they grow, so each record is rewritten a few times at most."""
        times = records["time"] if last is None else np.full(len(records), last)
        peers, merged_away = defaultdict(list), []
        for run in sorted(self._manifest.runs, key=lambda run: run.rows):
            if run.kind == kind and run.rate == self._manifest.rate:
                peers[run.last // self._epoch].append(run)
        for epoch, own in rows_by_number(times // self._epoch).items():
            parts, newest = [records.take(own)], int(times[own].max())
            for run in peers[epoch]:
                rows = sum(map(len, parts))
                if run.rows <= min(2 * rows, _RUN_ROWS - rows):
                    parts.append(self.records(run))
                    merged_away.append(run)
                    newest = max(newest, run.last)
            merged = by_id(joined(parts, self._types[kind]))
            for part in np.array_split(merged, -(-len(merged) // _RUN_ROWS)):
                self.put(kind, part, newest)
        self._drop(merged_away)

    def expire(self, before: int) -> None:
        self._drop([run for run in self._manifest.runs if run.last < before])

    def keep_under(self, cap: int, oldest: int) -> None:
        """Choose the sampling rate, and thin some of the runs that were sampled at a higher one."""
        manifest = self._manifest
        live = [run for run in manifest.runs if run.last // self._epoch * self._epoch >= oldest]

        def load(rows_of: Callable[[Run], float]) -> float:
            """In predictions, each of which has room for two labels."""
            sizes = {"predictions": 0.0, "labels": 0.0}
            for run in live:
                sizes[run.kind] += rows_of(run)
            return max(sizes["predictions"], sizes["labels"] / 2)

        whole = load(lambda run: run.rows / run.rate)
        once_thinned = load(lambda run: run.rows * min(manifest.rate / run.rate, 1))
        fitting = 1.0 if whole <= cap * (_FILL + 1) / 2 else _FILL * cap / whole
        # The rate rises only after thinning, so that no id is left with just some of its records.
        is_thinned = all(run.rate <= manifest.rate for run in manifest.runs)
        if once_thinned > cap or (is_thinned and fitting >= min(manifest.rate / _FILL, 1)):
            manifest.rate = fitting
        budget = _ROWS_THINNED_AT_ONCE
        for run in [run for run in manifest.runs if run.rate > manifest.rate]:
            if (budget := budget - run.rows) < 0:
                break
            records = self.records(run)
            self._drop([run])
            self.put(run.kind, where(records, is_sampled(records["id"], manifest.rate)), run.last)

    def _since(self, kind: RecordKind, time: int) -> list[Run]:
        return [run for run in self._manifest.runs if run.kind == kind and run.last >= time]

    def _read(self, runs: list[Run], part: int) -> list[bytes]:
        """Around the transaction, which would keep it all in memory. A run that is gone fails the commit."""
        around = Transaction(self._transaction.store, self._transaction.model)
        around.get_many([run.keys(self._home)[part] for run in runs if run.number < self._stored])
        records = []
        for run in runs:
            key = run.keys(self._home)[part]
            width = self._types[run.kind].itemsize - 8 if part == _REST else 8
            records.append((around if run.number < self._stored else self._transaction).get(key) or b"")
            if len(records[-1]) not in (0, run.rows * width):
                raise DamagedRecordError(around.model, key)
        return records

    def _ids(self, runs: Iterable[Run]) -> Iterator[list[tuple[Run, Ids]]]:
        """In batches, each of which takes one read."""
        batches, rows = [list[Run]()], 0
        for run in runs:
            if (rows := rows + run.rows) > _ROWS_READ_AT_ONCE:
                batches.append([])
                rows = run.rows
            batches[-1].append(run)
        for batch in batches:
            yield list(
                zip(batch, (np.frombuffer(ids, "<u8") for ids in self._read(batch, _IDS)), strict=True)
            )

    def _rows(self, run: Run, ids: Ids, rows: NDArray[np.intp], stored: bytes) -> Records:
        kind = self._types[run.kind]
        rest = np.frombuffer(stored, np.uint8).reshape(-1, kind.itemsize - 8)
        rows = rows[rows < len(rest)]
        return (
            np.hstack([ids[rows].view(np.uint8).reshape(-1, 8), rest.take(rows, axis=0)]).view(kind).ravel()
        )

    def records(self, run: Run) -> Records:
        [[(_, ids)]] = self._ids([run])
        return self._rows(run, ids, np.arange(len(ids)), *self._read([run], _REST))

    def put(self, kind: RecordKind, records: Records, last: int, rate: float | None = None) -> None:
        """Records in the order of their ids, as one run."""
        if not len(records):
            return
        run = Run(self._manifest.made, kind, len(records), last, rate or self._manifest.rate)
        self._manifest.made += 1
        self._manifest.runs.append(run)
        ids, rest = run.keys(self._home)
        self._transaction.put(ids, records["id"].tobytes())
        self._transaction.put(rest, records.view(np.uint8).reshape(len(records), -1)[:, 8:].tobytes())

    def _drop(self, runs: list[Run]) -> None:
        numbers = {run.number for run in runs}
        self._manifest.runs = [run for run in self._manifest.runs if run.number not in numbers]
        self._transaction.delete(key for run in runs if not run.home for key in run.keys(self._home))
