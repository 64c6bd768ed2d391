"""From a batch of messages to rows."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from consumer.reading.decoding.layout import Layout, spellings
from consumer.reading.decoding.reasons import Reason
from consumer.reading.messages import Messages
from consumer.reading.rows import Decoder, Rejection, Rows, Side, Wanted, identifiers
from consumer.reading.timestamps import UNREADABLE, instants
from consumer.settings.events import EventSettings, RegistrySettings
from consumer.settings.paths import Mark, Steps
from sketches.columns import categories, label, numbers

_READINGS: dict[str, Any] = {"numeric": numbers, "categorical": categories, "id": identifiers}


def make_decoder(
    events: EventSettings, wanted: Sequence[Wanted], registry: RegistrySettings | None = None
) -> Decoder:
    return _JsonDecoder(Layout.of(events, wanted))


class _JsonDecoder:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def decode(self, messages: Messages) -> Rows:
        documents, faults = [], {}
        for index, value in enumerate(messages.values()):
            try:
                documents.append(json.loads(value or b""))
            except (ValueError, RecursionError):
                documents.append(None)
                faults[index] = Reason.TOMBSTONE if value is None else Reason.BROKEN_JSON
            if not isinstance(documents[-1], dict):
                faults.setdefault(index, Reason.NOT_AN_OBJECT)

        def values(steps: Steps) -> list[Any]:
            if steps[0] is Mark.KEY:
                return [key and key.decode(errors="replace") for key in messages.keys()]  # noqa: SIM118
            found = [None] * len(documents)
            for spelling in spellings(steps):
                nodes = documents
                for step in spelling:
                    nodes = [node.get(step) if isinstance(node, dict) else None for node in nodes]
                found = [new if old is None else old for old, new in zip(found, nodes, strict=True)]
            return found

        layout, offsets = self._layout, messages.offsets()
        sides = np.zeros(len(offsets), np.uint8)
        for steps, expected in layout.where.items():
            sides[[label(value) != label(expected) for value in values(steps)]] = Side.FILTERED
        times = instants(values(layout.timestamp)) if layout.timestamp else messages.timestamps()
        for index in np.flatnonzero((times == UNREADABLE) & (sides != Side.FILTERED)).tolist():
            faults.setdefault(index, Reason.BAD_TIMESTAMP)
        columns = {
            column.name: _READINGS[column.kind](values(steps)) for column, steps in layout.columns.items()
        }
        rows = Rows(times, offsets, sides, columns).take(np.delete(np.arange(len(offsets)), list(faults)))
        rejections = [Rejection(int(offsets[index]), faults[index].value) for index in sorted(faults)]
        return Rows(rows.times, rows.offsets, rows.sides, rows.columns, rejections)
