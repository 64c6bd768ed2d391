"""Prometheus's text format, written a column at a time.

prometheus_client makes several objects for each sample, and a hundred models have 200,000 samples.
"""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import msgspec

from consumer.outputs.catalogue import SECTIONS, Metric

CONTENT_TYPE = "text/plain; version=0.0.4"
_GZIP = 16 + zlib.MAX_WBITS


class Samples(NamedTuple):
    """Of one metric and one model. A sample whose value is None is left out."""

    metric: Metric
    values: Sequence[float | None]
    labels: Sequence[Sequence[str] | str] = ()
    """For each label after `model`: its value in each sample, or one value for them all."""


class Exposition:
    """One scrape. A metric's lines must stand together, so they wait here until every model is in."""

    def __init__(self) -> None:
        self._lines: dict[str, list[bytes]] = {own.name: [] for own in chain(*SECTIONS.values())}

    def add(self, model: str, found: Iterable[Samples]) -> None:
        for samples in found:
            if samples.values and (lines := _lines(model, samples)):
                self._lines[samples.metric.name].append(lines.encode(errors="replace"))

    def parts(self) -> Iterator[bytes]:
        """Once only: each is let go as it is given."""
        for metric in chain(*SECTIONS.values()):
            if lines := self._lines.pop(metric.name):
                yield f"# HELP {metric.name} {metric.meaning}\n# TYPE {metric.name} {metric.kind}\n".encode()
                yield from lines


def gzipped(parts: Iterable[bytes]) -> bytes:
    """The quickest level already shrinks a scrape ninefold."""
    packer = zlib.compressobj(1, wbits=_GZIP)
    return b"".join([*map(packer.compress, parts), packer.flush()])


def _lines(model: str, samples: Samples) -> str:
    metric, values, labels = samples
    columns: list[Sequence[str] | str] = []
    text, comma = metric.name + "{", ""
    for name, column in sorted(zip(metric.labels, (model, *labels), strict=True)):
        text += f'{comma}{name}="'
        if isinstance(column, str):
            text += _escaped(column)
        else:
            together = "".join(column)
            columns += text, column if _escaped(together) == together else list(map(_escaped, column))
            text = ""
        text, comma = text + '"', ","
    columns += text + "} ", _numbers(values), "\n"
    cells = [""] * (len(columns) * len(values))
    for position, column in enumerate(columns):
        cells[position :: len(columns)] = [column] * len(values) if isinstance(column, str) else column
    if None in values:
        for row in (row for row, value in enumerate(values) if value is None):
            cells[row * len(columns) : (row + 1) * len(columns)] = [""] * len(columns)
    return "".join(cells)


def _escaped(text: str) -> str:
    return text.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")


def _numbers(values: Sequence[float | None]) -> list[str]:
    """msgspec finds a float's shortest digits several times as fast as `repr`, but JSON has no infinity."""
    floats = [0.0 if value is None else float(value) for value in values]
    text = msgspec.json.encode(floats).decode()
    if "null" not in text:
        return text[1:-1].split(",")
    return [{"inf": "+Inf", "-inf": "-Inf", "nan": "NaN"}.get(own, own) for own in map(repr, floats)]
