"""Open a source or a producer with the client that the settings name. Neither connects until it is used."""

from collections.abc import Collection

from consumer.errors import InputError
from consumer.reading.kafka.client import Client
from consumer.reading.kafka.producer import Producer
from consumer.reading.kafka.source import KafkaSource
from consumer.reading.messages import Source
from consumer.settings.kafka import KafkaSettings


def open_source(settings: KafkaSettings, topics: Collection[str], *, grouped: bool) -> Source:
    """With `grouped`, share the topics with the consumer group. Without, every partition is assigned."""
    return KafkaSource(_client(settings), topics, grouped=grouped)


def open_producer(settings: KafkaSettings, *, compression: str | None = None) -> Producer:
    """`compression` is gzip, snappy, lz4 or zstd."""
    return Producer(_client(settings), compression)


def _client(settings: KafkaSettings) -> Client:
    if settings.client == "kafka-python":
        from consumer.reading.kafka.kafka_python.library import KafkaPython

        return KafkaPython(settings)
    try:
        from consumer.reading.kafka.confluent import Confluent
    except ModuleNotFoundError:
        raise InputError(
            'kafka.client: confluent needs the extra `fast`: run `pip install ".[fast]"` in a clone'
        ) from None
    return Confluent(settings)
