"""Each format against its own library's bare decoding, and awkward events against clean ones."""

import io
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter, itemgetter
from typing import Any

import fastavro
import msgspec
import numpy as np

from benchmarks.speed.common import Line, as_batches, median_of, timed_in_turn
from consumer.config.events import EventSettings, RegistrySettings
from consumer.decode.decoders import Decoder
from consumer.kafka.messages import Message
from tests.consumer.decode import messages as build
from tests.consumer.decode.dirt import DIRT
from tests.consumer.decode.registry import LoopbackRegistry, avro_schema_for, protobuf_class_for

_EVENTS = 30_000
_AT_ONCE = 500
_WANTED = build.typical_columns()
_FEATURES = [column.name for column in _WANTED if column.role == "feature"]
_TIMED = {"fields": {"timestamp": "ts"}}


def formats(repeats: int) -> Iterator[Line]:
    """Bare decoding is the library's call for each message, and one array or list for each column."""
    events = build.typical_events(_EVENTS)
    with LoopbackRegistry() as registry:
        schema, message_class = avro_schema_for(_WANTED), protobuf_class_for(_WANTED)
        parsed = fastavro.parse_schema(schema)
        avro, protobuf = (
            registry.avro(schema, events),
            registry.protobuf([message_class(**e) for e in events]),
        )
        kserve = build.kserve_messages(events, _FEATURES, rows=4)
        kserve_settings = {"format": "kserve", "fields": {"columns": _FEATURES}}
        cost = timed_in_turn(
            {
                "Avro": _ours(avro, registry.settings, format="avro", **_TIMED),
                "bare Avro": _bare(
                    avro, lambda v: fastavro.schemaless_reader(io.BytesIO(v[5:]), parsed), itemgetter
                ),
                "Protobuf": _ours(protobuf, registry.settings, format="protobuf", **_TIMED),
                "bare Protobuf": _bare(
                    protobuf, lambda value: message_class.FromString(value[6:]), attrgetter
                ),
                "KServe": _ours(kserve, **kserve_settings),
                "bare KServe": lambda: _bare_kserve(kserve),
            },
            repeats,
        )
    for name in ("Avro", "Protobuf", "KServe"):
        rate = f" ({np.median(_EVENTS / cost[name]):,.0f} events a CPU-second)"
        yield median_of(
            f"{name} against its bare decoding", cost[f"bare {name}"] / cost[name], "{:.0%}", rate
        )


def awkward(repeats: int) -> Iterator[Line]:
    events = build.typical_events(_EVENTS)
    clean = list(map(build.as_json, events))

    def spoiled(*ways: Any) -> list[Any]:
        return [
            ways[i // 10 % len(ways)](event, _FEATURES[i % 16]) if i % 10 == 3 else value
            for i, (event, value) in enumerate(zip(events, clean, strict=True))
        ]

    streams = {"clean": clean, "mixed": spoiled(*DIRT.values())} | {
        name: spoiled(way) for name, way in DIRT.items()
    }
    changes: dict[str, Callable[[int, dict[str, Any]], dict[str, Any]]] = {
        "ISO times": lambda _, event: {"ts": build.iso_time(event["ts"])},
        "a category that is always new": lambda i, _: {"kind_0": f"merchant-{i}"},
        "categories of 500 characters": lambda _, event: {"kind_0": event["kind_0"].ljust(500, "x")},
        "an unused field of 5 kB": lambda *_: {"embedding": [0.123456] * 550},
    }
    for name, change in changes.items():
        streams[name] = [build.as_json(event | change(i, event)) for i, event in enumerate(events)]
    cost = timed_in_turn({name: _ours(values, **_TIMED) for name, values in streams.items()}, repeats)
    worst = max(DIRT, key=lambda name: np.median(cost[name] / cost["clean"]))
    yield median_of(
        "Decoding with 10% dirt of all kinds, against clean", cost["clean"] / cost["mixed"], "{:.0%}"
    )
    yield median_of(f"… of the worst kind ({worst})", cost["clean"] / cost[worst], "{:.0%}")
    for name in changes:
        yield median_of(f"Decoding with {name}", cost["clean"] / cost[name], "{:.0%}")


def _ours(
    values: list[Any], registry: RegistrySettings | None = None, **settings: Any
) -> Callable[[], object]:
    decoder, batches = Decoder(EventSettings(**settings), _WANTED, registry), as_batches(values)
    assert len(decoder.decode(batches[0])) > 0.8 * len(batches[0].records)
    return lambda: [len(decoder.decode(batch)) for batch in batches]


def _bare(messages: Sequence[Message], decode: Callable[[Any], Any], getter: Any) -> Callable[[], None]:
    values = [message.value for message in messages]

    def run() -> None:
        for start in range(0, len(values), _AT_ONCE):
            _columns(
                list(map(decode, values[start : start + _AT_ONCE])), {c.name: getter(c.name) for c in _WANTED}
            )

    return run


def _bare_kserve(messages: Sequence[Message]) -> None:
    for start in range(0, len(messages), _AT_ONCE):
        rows, scores = [], []
        for message in messages[start : start + _AT_ONCE]:
            body = msgspec.json.decode(message.value or b"")
            if (dict(message.headers or ())["ce_type"] or b"").endswith(b"request"):
                rows += body["instances"]
            else:
                scores += body["predictions"]
        _columns(rows, {name: itemgetter(i) for i, name in enumerate(_FEATURES)})
        np.array(scores)


def _columns(rows: list[Any], getters: dict[str, Any]) -> list[Any]:
    return [
        list(map(get, rows)) if name.startswith("kind") else np.fromiter(map(get, rows), float, len(rows))
        for name, get in getters.items()
    ]
