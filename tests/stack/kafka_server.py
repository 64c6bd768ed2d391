"""Apache Kafka as one KRaft node."""

import json
import uuid
from contextlib import closing

from kafka import KafkaAdminClient, TopicPartition
from kafka.errors import KafkaError

from tests.stack.certificates import Certificates
from tests.stack.kafka_acls import Acls
from tests.stack.process import Server, free_port, wait_until
from tests.stack.programs import kafka_jars, require, run

_JVM_OPTIONS = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
_MODULES = "org.apache.kafka.common.security"
_PROPERTIES = {
    "node.id": 1,
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "listener.security.protocol.map": (
        "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL"
    ),
    "auto.create.topics.enable": "false",
    "log.retention.ms": -1,  # Tests replay events from 2013,
    "log.message.timestamp.after.max.ms": 2**63 - 1,  # and from 2099.
    "log.cleaner.dedupe.buffer.size": 2**21,
    "log.index.size.max.bytes": 2**20,
    "log.segment.delete.delay.ms": 1000,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    # After a kill, the controller refuses the new broker until the old one's session has run out.
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 6000,
}


class Broker:
    """Topic administration for a running broker. Each call returns once its change can be seen."""

    replicas = 1

    def __init__(self, address):
        self.address = address

    def admin(self):
        return closing(KafkaAdminClient(bootstrap_servers=self.address))

    def create_topic(self, name=None, partitions=1, config=None):
        """Returns the name, which is a fresh one unless given."""
        layout = {"num_partitions": partitions, "replication_factor": self.replicas}
        return self._create_topic(name, partitions, layout | {"configs": config or {}})

    def _create_topic(self, name, partitions, options):
        name = name or f"test-{uuid.uuid4().hex[:12]}"
        with self.admin() as admin:
            admin.create_topics({name: options})
            _wait_for_partitions(admin, name, partitions)
        return name

    def delete_topic(self, name):
        with self.admin() as admin:
            if name in admin.list_topics():
                admin.delete_topics([name])
                wait_until(lambda: name not in admin.list_topics())

    def add_partitions(self, name, total):
        with self.admin() as admin:
            admin.create_partitions({name: total})
            _wait_for_partitions(admin, name, total)

    def delete_records(self, name, partition, before):
        """As retention would."""
        with self.admin() as admin:
            admin.delete_records({TopicPartition(name, partition): before})


class Kafka(Server, Broker, Acls):
    """With `secure`, `sasl_address` takes SCRAM or PLAIN over TLS, and `tls_address` a client certificate.

    With `acls`, clients of `user_address` may do only what is granted. Those of `address` may do anything.
    With `secure` and a `TokenEndpoint` as `tokens`, `sasl_address` also takes its tokens, until they expire.
    """

    username = "monitor"
    password = "correct-horse-battery"

    def __init__(self, *, secure=False, acls=False, tokens=None, properties=None, heap="512m"):
        self._java = [require("java"), f"-Xmx{heap}", *_JVM_OPTIONS, "-cp", f"{kafka_jars()}/*"]
        super().__init__()
        self.cluster_id = uuid.uuid4().hex[:21] + "A"
        controller = f"127.0.0.1:{free_port()}"
        listeners = f"PLAINTEXT://{self.address}"
        self.properties = _PROPERTIES | {"log.dirs": self.directory / "data"}
        self._users = []
        if secure:
            self.sasl_address, self.tls_address = (f"127.0.0.1:{free_port()}" for _ in range(2))
            listeners += f",SASL_SSL://{self.sasl_address},SSL://{self.tls_address}"
            self._secure()
        if tokens:
            self._accept(tokens)
        if acls:
            self.user_address = f"127.0.0.1:{free_port()}"
            listeners += f",SASL_PLAINTEXT://{self.user_address}"
            self.properties |= {
                "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
                "super.users": "User:ANONYMOUS",
                "listener.name.sasl_plaintext.sasl.enabled.mechanisms": "PLAIN",
                "listener.name.sasl_plaintext.plain.sasl.jaas.config": self._plain_login(),
            }
        self.properties |= {
            "controller.quorum.voters": f"1@{controller}",
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "advertised.listeners": listeners,
        } | (properties or {})

    def command(self):
        config = self.directory / "server.properties"
        config.write_text("".join(f"{name}={value}\n" for name, value in self.properties.items()))
        if not self.properties["log.dirs"].exists():
            options = ["-t", self.cluster_id, "-c", config, *self._users]
            run([*self._java, "kafka.tools.StorageTool", "format", *options])
        self._earlier_starts = self._starts()
        return [*self._java, "kafka.Kafka", config]

    def is_ready(self):
        return self._starts() > self._earlier_starts

    def _starts(self):
        return self.log().count("Kafka Server started") if self.process else 0

    def _plain_login(self):
        return f'{_MODULES}.plain.PlainLoginModule required user_{self.username}="{self.password}";'

    def _accept(self, tokens):
        keys = self.directory / "keys.json"
        keys.write_text(json.dumps(tokens.public_keys))
        self._java.insert(1, f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={keys.as_uri()}")
        own, module = "listener.name.sasl_ssl.oauthbearer", f"{_MODULES}.oauthbearer.OAuthBearer"
        self.properties["sasl.enabled.mechanisms"] += ",OAUTHBEARER"
        self.properties |= {
            f"{own}.sasl.jaas.config": f"{module}LoginModule required;",
            f"{own}.sasl.server.callback.handler.class": f"{module}ValidatorCallbackHandler",
            f"{own}.connections.max.reauth.ms": 3_600_000,
            "sasl.oauthbearer.jwks.endpoint.url": keys.as_uri(),
            "sasl.oauthbearer.expected.audience": tokens.audience,
            "sasl.oauthbearer.expected.issuer": tokens.url,
            "sasl.oauthbearer.clock.skew.seconds": 0,
        }

    def _secure(self):
        self.certificates = Certificates(self.directory)
        keystore = self.directory / "keystore.pem"
        keystore.write_text(self.certificates.key.read_text() + self.certificates.certificate.read_text())
        self.properties |= {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificates.ca,
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": self._plain_login(),
        }
        for mechanism in ("SCRAM-SHA-256", "SCRAM-SHA-512"):
            self._users += ["--add-scram", f"{mechanism}=[name={self.username},password={self.password}]"]
            jaas = f"listener.name.sasl_ssl.{mechanism.lower()}.sasl.jaas.config"
            self.properties[jaas] = f"{_MODULES}.scram.ScramLoginModule required;"


def _wait_for_partitions(admin, topic, count):
    def all_answer():
        try:
            return admin.list_partition_offsets({TopicPartition(topic, n): -1 for n in range(count)})
        except KafkaError:
            return False

    wait_until(all_answer)
