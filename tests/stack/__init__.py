"""Real servers on free loopback ports, for tests, the fault harness and benchmarks.

Each is a context manager: `with Kafka() as kafka, Redis() as redis: ...`. None outlives this process.
"""

from tests.stack.certificates import Certificates
from tests.stack.kafka_cluster import KafkaCluster
from tests.stack.kafka_server import Broker, Kafka
from tests.stack.monitoring import Alertmanager, Prometheus, Webhook
from tests.stack.process import Process, free_port, wait_until
from tests.stack.programs import MissingProgram, require
from tests.stack.redis_server import Redis, RedisCluster, RedisSentinels
from tests.stack.token_endpoint import TokenEndpoint

__all__ = [
    "Alertmanager",
    "Broker",
    "Certificates",
    "Kafka",
    "KafkaCluster",
    "MissingProgram",
    "Process",
    "Prometheus",
    "Redis",
    "RedisCluster",
    "RedisSentinels",
    "TokenEndpoint",
    "Webhook",
    "free_port",
    "require",
    "wait_until",
]
