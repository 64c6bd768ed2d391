"""How to reach Kafka."""

from typing import Literal

from consumer.settings.base import Section
from consumer.times import Duration


class KafkaSettings(Section):
    bootstrap_servers: str = "localhost:9092"
    """Brokers as `host:port`, separated by commas."""
    group_id: str = "driftgauge"
    """The consumer group. Replicas share it. Stored state belongs to it, so a new group starts afresh."""
    client: Literal["kafka-python", "confluent"] = "kafka-python"
    """`confluent` is faster, and needs the extra `fast`."""
    session_timeout: Duration = Duration("20s")
    """How long the group waits for a silent replica before it hands its partitions on."""
