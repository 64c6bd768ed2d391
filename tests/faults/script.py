"""The events of a fault run: known in advance, with incidents, disorder and dirt in them."""

from dataclasses import dataclass

import numpy as np

from consumer.config.model import ModelSettings
from consumer.config.spec import ModelSpec
from consumer.decode.decoders import Decoder
from consumer.kafka.messages import Message, Messages, Partition
from consumer.times import DAY, MINUTE, SECOND
from driftgauge.reference.performance import baseline_columns, with_baseline
from tests import traffic

LABEL_DELAY = 20 * MINUTE
DIRT = [
    b'{"ts": 1741',
    b"\xff\xfe",
    b"[]",
    None,
    b'{"ts": 1}{"ts": 2}',
    traffic.event("2099-01-01T00:00:00Z"),
    traffic.event("1970-01-01T00:00:01Z"),
    traffic.event(traffic.START + 500 * DAY),
]


@dataclass
class Portion:
    data: dict
    messages: list
    labels: list
    dirty: int


class Script:
    def __init__(self, seed, events, portions):
        self.seed, self.portions = seed, portions
        self._size = events // portions
        self._per_minute = max(200, events // 2500)

    def model_settings(self, label_topic):
        return {
            "fields": {"timestamp": "ts", "version": "version", "id": "id"},
            "labels": {"topic": label_topic, "fields": {"timestamp": "ts", "id": "id", "label": "label"}},
            "performance": {"step": "10m"},
            "segments": ["country"],
            "windows": ["10m", "2h"],
        }

    def reference(self):
        data = traffic.draw(20_000, seed=999)
        data["label"] = np.random.default_rng(0).random(20_000) < data["score"]
        settings = ModelSettings(
            reference="", fields={"timestamp": "ts", "label": "label"}, segments=["country"]
        )
        spec = ModelSpec("fraud", settings, traffic.reference())
        messages = Messages(
            Partition("", 0), 0, 20_000, [Message(value) for value in traffic.as_messages(data)]
        )
        rows = Decoder(settings, baseline_columns(spec.reference)).decode(messages)
        return with_baseline(spec.reference, lambda: [rows], spec.settings.performance)

    def portion(self, number):
        random = np.random.default_rng([self.seed, number])
        first, phase = number * self._size, number / self.portions
        start = traffic.START + first * MINUTE // self._per_minute
        data = traffic.draw(self._size, [self.seed, number, 1], per_minute=self._per_minute, start=start)
        arrival = data["ts"].copy()
        data["ts"] -= random.integers(0, 50 * SECOND, self._size)  # Out of order, within the lateness.
        data["id"] = np.arange(first, first + self._size)
        data["version"] = np.full(self._size, "v1" if phase < 0.5 else "v2")
        if 0.2 <= phase < 0.35:
            data["amount"][data["country"] == "ES"] *= 100
        if 0.6 <= phase < 0.8:
            data["age"] += 8
        if phase >= 0.85:
            data["visits"][random.random(self._size) < 0.4] = np.nan
        chance = data["score"] if phase < 0.6 else data["score"].mean()
        outcomes = {
            "ts": arrival + LABEL_DELAY,
            "id": data["id"],
            "label": random.random(self._size) < chance,
        }
        labels = traffic.as_messages(traffic.part(outcomes, random.random(self._size) < 0.2))
        messages = traffic.as_messages(data)
        places = range(self._size - 1000, 1000, -997)
        for place in places:
            messages.insert(place, DIRT[random.integers(len(DIRT))])
        return Portion(data, messages, labels, len(places))
