"""Redis and Valkey: one server, a replica, a Cluster, or a pair that Sentinels watch."""

from contextlib import ExitStack

import redis
from redis.crc import key_slot

from tests.stack.certificates import Certificates
from tests.stack.process import Server, free_port, wait_until
from tests.stack.programs import from_conda_forge, require

_SLOTS = 16384


class Redis(Server):
    """`flavour` is `system`, or `redis` or `valkey` for conda-forge's newest. `url` holds no password.

    `options` are more directives, such as `{"maxmemory": "2mb"}`. `tls` may be `Certificates` to share.
    """

    def __init__(
        self, *, aof=False, tls=False, password=None, replica_of=None, flavour="system", options=None
    ):
        self.program = (
            require("redis-server") if flavour == "system" else from_conda_forge(f"{flavour}-server")
        )
        super().__init__()
        self.password = password
        self.url = f"redis://{self.address}/0"
        self.options = {"bind": "127.0.0.1", "port": self.port, "save": '""', "repl-diskless-sync-delay": 0}
        if aof:
            self.options["appendonly"] = "yes"
        if password:
            self.options["requirepass"] = password
        if replica_of:
            self.options["replicaof"] = f"127.0.0.1 {replica_of.port}"
        if tls:
            self.certificates = tls if isinstance(tls, Certificates) else Certificates(self.directory)
            self.url = f"rediss://{self.address}/0?ssl_ca_certs={self.certificates.ca}"
            self.options |= {
                "port": 0,
                "tls-port": self.port,
                "tls-cert-file": self.certificates.certificate,
                "tls-key-file": self.certificates.key,
                "tls-auth-clients": "no",
            }
        self.options |= options or {}

    def client(self):
        return redis.Redis.from_url(self.url, password=self.password)

    def call(self, *command):
        with self.client() as client:
            return client.execute_command(*command)

    def wait_for_sync(self):
        """For a replica: until it has the primary's data."""
        wait_until(lambda: self.call("INFO", "replication")["master_link_status"] == "up")

    def promote(self):
        self.options.pop("replicaof")
        self.call("REPLICAOF", "NO", "ONE")

    def command(self):
        config = self.directory / "redis.conf"
        config.write_text("".join(f"{name} {value}\n" for name, value in self.options.items()))
        return [self.program, config]

    def is_ready(self):
        try:
            return self.call("PING")
        except redis.ConnectionError:
            return False


class _Sentinel(Redis):
    def command(self):
        return [*super().command(), "--sentinel"]


class RedisSentinels:
    """A primary, its replica and three Sentinels, over TLS. The Sentinels have a password of their own."""

    name = "counters"
    password = "primary-horse-battery"
    sentinel_password = "sentinel-horse-battery"

    def __enter__(self):
        with ExitStack() as started:
            self.primary = Redis(tls=True, password=self.password)
            self.primary.options |= self._shared_options() | {"masterauth": self.password}
            started.enter_context(self.primary)
            self.replica = started.enter_context(self._member(Redis, self.password, replica_of=self.primary))
            self.replica.wait_for_sync()
            watch = {
                f"sentinel monitor {self.name}": f"127.0.0.1 {self.primary.port} 2",
                f"sentinel auth-pass {self.name}": self.password,
                f"sentinel down-after-milliseconds {self.name}": 1000,
                f"sentinel failover-timeout {self.name}": 3000,
            }
            self.sentinels = [
                started.enter_context(self._member(_Sentinel, self.sentinel_password, watch))
                for _ in range(3)
            ]
            hosts = ",".join(sentinel.address for sentinel in self.sentinels)
            self.url = f"rediss+sentinel://{hosts}/{self.name}/1?ssl_ca_certs={self.primary.certificates.ca}"
            self._servers = started.pop_all()
        return self

    def __exit__(self, *_):
        self._servers.close()

    def can_fail_over(self):
        views = [sentinel.call("SENTINEL MASTER", self.name) for sentinel in self.sentinels]
        return all(view["num-other-sentinels"] == 2 and view["num-slaves"] == 1 for view in views)

    def _shared_options(self):
        return {"tls-replication": "yes", "tls-ca-cert-file": self.primary.certificates.ca}

    def _member(self, kind, password, options=None, **more):
        own = self._shared_options() | (options or {"masterauth": self.password})
        return kind(tls=self.primary.certificates, password=password, options=own, **more)


class RedisCluster:
    """`options` are more directives for every node."""

    def __init__(self, shards=3, *, flavour="system", options=None):
        options = {"cluster-enabled": "yes"} | (options or {})
        self.nodes = [
            Redis(aof=True, flavour=flavour, options=options | {"cluster-port": free_port()})
            for _ in range(shards)
        ]
        self.url = self.nodes[0].url

    def __enter__(self):
        first, count = self.nodes[0], len(self.nodes)
        with ExitStack() as started:
            for index, node in enumerate(self.nodes):
                started.enter_context(node)
                slots = _SLOTS * index // count, _SLOTS * (index + 1) // count - 1
                node.call("CLUSTER", "ADDSLOTSRANGE", *slots)
                node.call("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
                node.call("CLUSTER", "MEET", "127.0.0.1", first.port, first.options["cluster-port"])
            wait_until(self.is_ready)
            started.pop_all()
        return self

    def __exit__(self, *_):
        for node in self.nodes:
            node.close()

    def node_of(self, key):
        """The node that a key was on at the start."""
        slot, count = key_slot(key.encode()), len(self.nodes)
        return next(node for index, node in enumerate(self.nodes) if slot < _SLOTS * (index + 1) // count)

    def is_ready(self):
        return all(node.call("CLUSTER INFO")["cluster_state"] == "ok" for node in self.nodes)
