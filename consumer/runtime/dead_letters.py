"""Copies of rejected messages, for whoever must mend their producer."""

from collections.abc import Sequence

from consumer.config.kafka import KafkaSettings
from consumer.decode.rows import Rejection
from consumer.errors import DriftgaugeError
from consumer.kafka.connect import open_producer
from consumer.kafka.messages import Messages
from consumer.kafka.producer import Producer
from consumer.runtime.logs import log

_LONGEST_VALUE = 900_000
"""Bytes. Kafka's default limit would refuse a message that was rejected for its size."""


class DeadLetters:
    """At least once: copies go out before the commit, so a crash may repeat them but never loses one."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._producer: Producer | None = None

    def send(self, topic: str, batches: Sequence[Messages], rejections: Sequence[Rejection]) -> None:
        """A failure is logged and counting goes on: the originals are still in their topic."""
        reasons = dict(rejections)
        try:
            self._producer = producer = self._producer or open_producer(self._settings)
            producer.ensure_topic(topic)
            for messages in batches:
                read = messages.read
                for record in messages.records:
                    if reason := reasons.get(offset := read.offset(record)):
                        origin = f"{messages.partition.topic}/{messages.partition.number}/{offset}"
                        notes = [
                            ("driftgauge_reason", reason.encode()),
                            ("driftgauge_origin", origin.encode()),
                        ]
                        value = read.value(record)
                        headers = [*(read.headers(record) or ()), *notes]
                        producer.send(topic, value and value[:_LONGEST_VALUE], read.key(record), headers)
            producer.flush()
        except DriftgaugeError as error:
            log.error("%d rejected messages were not copied to %s: %s", len(reasons), topic, error)

    def close(self) -> None:
        if self._producer:
            self._producer.close()
