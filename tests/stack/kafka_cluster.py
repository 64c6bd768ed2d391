"""Apache Kafka as three brokers and a controller."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from kafka import KafkaAdminClient
from kafka.errors import KafkaConnectionError

from tests.stack.kafka_acls import Acls
from tests.stack.kafka_server import Broker, Kafka
from tests.stack.process import Startable, wait_until

_CONTROLLER = 100
_REPLICATED = {
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "offsets.topic.replication.factor": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
}


class KafkaCluster(Startable, Broker, Acls):
    """Used like `Kafka`. Topics have three replicas, so any one broker may be away.

    `brokers` maps the ids 1 to 3 to servers, each with `stop`, `kill`, `start`, `restart`, `freeze` and
    `resume`. The cluster's own methods of those names act on all three. The controller is a process apart,
    so that leaders are elected whichever broker is away.
    """

    replicas = 3
    username, password = Kafka.username, Kafka.password

    def __init__(self, *, acls=False, properties=None):
        def node(number, role):
            own = {"node.id": number, "process.roles": role}
            return Kafka(acls=acls, heap="256m", properties=_REPLICATED | own | (properties or {}))

        self._controller = node(_CONTROLLER, "controller")
        self.brokers = {number: node(number, "broker") for number in (1, 2, 3)}
        self._nodes = [self._controller, *self.brokers.values()]
        for server in self._nodes:
            server.cluster_id = self._controller.cluster_id
            server.properties["controller.quorum.voters"] = f"{_CONTROLLER}@{self._controller.address}"
            server.properties["listeners"] = server.properties["advertised.listeners"]
        self._controller.properties["listeners"] = f"CONTROLLER://{self._controller.address}"
        del self._controller.properties["advertised.listeners"]
        self.address = ",".join(broker.address for broker in self.brokers.values())
        if acls:
            self.user_address = ",".join(broker.user_address for broker in self.brokers.values())

    def start(self):
        """Start whatever is not running."""
        _together(Kafka.start, [node for node in self._nodes if not _is_running(node)])
        return self

    def stop(self):
        _together(Kafka.stop, self.brokers.values())

    def kill(self):
        _together(Kafka.kill, self.brokers.values())

    def restart(self):
        self.stop()
        self.start()

    def freeze(self):
        _together(Kafka.freeze, self.brokers.values())

    def resume(self):
        _together(Kafka.resume, self.brokers.values())

    def close(self):
        _together(Kafka.close, self._nodes)

    def admin(self):
        """Best not used while a broker is frozen: the library may choose that one, and wait for it."""
        running = [broker.address for broker in self.brokers.values() if _is_running(broker)]
        return closing(KafkaAdminClient(bootstrap_servers=running))

    def create_topic_on(self, *brokers, name=None):
        """A topic with a partition on each broker named. There are no other replicas to take over."""
        assignments = {partition: [broker] for partition, broker in enumerate(brokers)}
        options = {"assignments": assignments, "configs": {"min.insync.replicas": "1"}}
        return self._create_topic(name, len(brokers), options)

    def leader(self, topic, partition=0):
        """The id of the broker, or None. A killed broker stays the leader for about six seconds."""
        leader = next(p["leader_id"] for p in self._partitions([topic]) if p["partition_index"] == partition)
        return leader if leader >= 0 else None

    def leaders(self):
        """The ids of the brokers that lead any partition."""
        return {partition["leader_id"] for partition in self._partitions(None)}

    def wait_until_in_sync(self):
        """After a broker is back: until another may go."""
        wait_until(
            lambda: all(
                p["leader_id"] >= 0 and len(p["isr_nodes"]) == len(p["replica_nodes"])
                for p in self._partitions(None)
            ),
            60,
            "every replica to catch up",
        )

    def _partitions(self, topics):
        def describe():
            # The library may ask a broker that has just been killed.
            with suppress(KafkaConnectionError), self.admin() as admin:
                return admin.describe_topics(topics)

        return [partition for topic in wait_until(describe) for partition in topic["partitions"]]


def _is_running(server):
    return server.process is not None and server.process.poll() is None


def _together(action, servers):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(action, servers))
