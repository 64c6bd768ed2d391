"""Timing, the lines of the report, and the product set up for the benchmark's events."""

import gc
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np

from benchmarks.speed import events
from consumer.config.model import ModelSettings
from consumer.config.spec import ModelSpec
from consumer.decode.rows import Rows
from consumer.kafka.messages import Message, Messages, Partition
from sketches import build_reference
from sketches.columns import Floats, categories, numbers

_POLL = 5000


class Line(NamedTuple):
    what: str
    measured: str

    def __str__(self) -> str:
        return f"| {self.what} | {self.measured} |"


def median_of(what: str, rounds: Floats | float, form: str = "{:.2f}×", detail: str = "") -> Line:
    """With the range of the rounds, if there are several."""
    number = form.partition("}")[0] + "}"
    spread = f" ({number} to {number})".format(np.min(rounds), np.max(rounds)) if np.size(rounds) > 1 else ""
    return Line(what, form.format(np.median(rounds)) + spread + detail)


def cpu_seconds(work: Callable[[], object]) -> float:
    gc.collect()
    started = time.process_time()
    work()
    return time.process_time() - started


def in_turn(runs: Mapping[str, Callable[[], float]], repeats: int) -> dict[str, Floats]:
    """Each measurement by round. Divide first and take the median last: a round shares the machine's mood."""
    rounds = [{name: run() for name, run in runs.items()} for _ in range(repeats)]
    return {name: np.array([round_[name] for round_ in rounds]) for name in runs}


def timed_in_turn(work: Mapping[str, Callable[[], object]], repeats: int) -> dict[str, Floats]:
    return in_turn({name: partial(cpu_seconds, run) for name, run in work.items()}, repeats)


def spec_for(features: int = 20, **settings: Any) -> ModelSpec:
    data = events.draw(events.REFERENCE_ROWS * 20 // max(features, 20), seed=0, features=features)
    reference = build_reference(
        {name: data[name] for name in events.features_of(data)}, score="score", spare_segments=10, joint=True
    )
    reference = replace(reference, forms={})  # So that 0.1.0 opens it too.
    return ModelSpec(
        "model", ModelSettings(**{"reference": "", "fields": {"timestamp": "ts"}} | settings), reference
    )


def as_json(data: events.Data) -> list[bytes]:
    return list(map(msgspec.json.encode, events.records(data)))


def as_batches(values: list[Any], size: int = _POLL) -> list[Messages]:
    """Bytes or whole messages, as polls would bring them."""
    messages = [value if isinstance(value, Message) else Message(value) for value in values]
    parts = ((start, messages[start : start + size]) for start in range(0, len(messages), size))
    return [Messages(Partition("benchmark", 0), start, start + len(part), part) for start, part in parts]


def as_rows(data: events.Data, size: int = 50_000) -> Iterator[Rows]:
    for start in range(0, len(data["ts"]), size):
        part = {name: column[start : start + size] for name, column in data.items()}
        times = part.pop("ts")
        table = {
            name: (categories if column.dtype.kind == "U" else numbers)(column)
            for name, column in part.items()
        }
        yield Rows(times, np.arange(len(times)) + start, np.zeros(len(times), np.uint8), table)
