"""Open a source or a producer with the client that the settings name. Neither connects until it is used."""

from collections.abc import Collection

from consumer.config.kafka import KafkaSettings
from consumer.errors import InputError
from consumer.kafka.client import Client
from consumer.kafka.messages import Source
from consumer.kafka.producer import Producer
from consumer.kafka.source import KafkaSource


def open_source(settings: KafkaSettings, topics: Collection[str], *, grouped: bool) -> Source:
    """With `grouped`, share the topics with the consumer group. Without, every partition is assigned."""
    return KafkaSource(_client(settings), topics, grouped=grouped)


def open_producer(settings: KafkaSettings, *, compression: str | None = None) -> Producer:
    """`compression` is gzip, snappy, lz4 or zstd."""
    return Producer(_client(settings), compression)


def _client(settings: KafkaSettings) -> Client:
    if settings.client == "kafka-python":
        from consumer.kafka.kafka_python.library import KAFKA_PYTHON

        return Client(settings, KAFKA_PYTHON)
    try:
        from consumer.kafka.confluent.library import CONFLUENT
    except ModuleNotFoundError:
        raise InputError(
            'kafka.client: confluent needs the extra `fast`: run `pip install ".[fast]"` in a clone'
        ) from None
    return Client(settings, CONFLUENT)
