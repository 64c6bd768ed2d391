"""kafka-python fails a whole poll for a batch that it cannot read, and does not say whose batch it was."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kafka import errors

from consumer.kafka.messages import Partition


def confine_obstacles(consumer: Any) -> dict[Partition, str]:
    """From now on such a partition is paused where it stands, and entered in the result with the cause."""
    obstacles: dict[Partition, str] = {}
    fetcher = consumer._fetcher
    parse, append = fetcher._parse_fetched_data, fetcher._append

    @contextmanager
    def confined(partition: Any) -> Iterator[None]:
        try:
            yield
        except (errors.OffsetOutOfRangeError, errors.TopicAuthorizationFailedError, MemoryError):
            raise
        except Exception as error:  # Each codec has errors of its own, which may quote the data.
            is_own = isinstance(error, errors.KafkaError)
            obstacles[Partition(*partition)] = str(error) if is_own else type(error).__name__
            consumer.pause(partition)

    def parse_alone(answer: Any) -> Any:
        with confined(answer.topic_partition):
            return parse(answer)
        return None

    def append_alone(drained: Any, batches: Any, *options: Any) -> Any:
        with confined(batches.topic_partition):
            return append(drained, batches, *options)
        batches.drain()
        return 0

    fetcher._parse_fetched_data, fetcher._append = parse_alone, append_alone
    return obstacles
