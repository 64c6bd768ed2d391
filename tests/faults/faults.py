"""Each way that a running deployment is disturbed."""

import signal
import time
import uuid

import yaml

from tests.stack import KafkaCluster, Redis, wait_until

MOST_REPLICAS = 4
_PAST_THE_GROUP_TIMEOUT = 5
_PAST_THE_CLIENT_TIMEOUT = 6
_PAST_THE_BROKER_SESSION = 9


class Faults:
    """A fault calls `load`, which sends the next events, at the moment when it will do the most harm."""

    def __init__(self, deployment, kafka, redis, flavour, random, load):
        self.deployment, self.kafka, self.redis = deployment, kafka, redis
        self.partitions = 12
        self.running = [self.start(deployment.model), self.start(deployment.model)]
        self._flavour, self._random, self._send = flavour, random, load

    def start(self, model):
        """A replica with a settings file of its own."""
        file = self.deployment.folder / f"{uuid.uuid4().hex[:8]}.yaml"
        file.write_text(yaml.safe_dump(self.deployment.settings | {"models": {"fraud": model}}))
        replica = self.deployment.start("--config", file)
        replica.model = model
        return replica

    def load(self):
        self._send()
        time.sleep(self._random.uniform(0, 1.2))

    def kill_replica(self):
        self.load()
        replica = self._take_replica()
        replica.kill()
        replica.wait()
        self.running.append(self.start(replica.model))

    def add_replica(self):
        if len(self.running) == MOST_REPLICAS:
            return self.remove_replica()
        self._add_replica()
        return self.load()

    def remove_replica(self):
        if len(self.running) == 1:
            return self.add_replica()
        self.load()
        return self._take_replica().wait_ready().stop()

    def freeze_replica(self):
        if len(self.running) == 1:
            self._add_replica()
        self.load()
        replica = self._random.choice(self.running)
        replica.send_signal(signal.SIGSTOP)
        time.sleep(_PAST_THE_GROUP_TIMEOUT)
        replica.send_signal(signal.SIGCONT)

    def kill_redis(self):
        self.load()
        self.redis.kill()
        self.redis.start()

    def stall_redis(self):
        self.load()
        self.redis.freeze()
        time.sleep(_PAST_THE_CLIENT_TIMEOUT)
        self.redis.resume()

    def fill_redis(self):
        self.redis.call("CONFIG", "SET", "maxmemory", 1)
        self.load()
        time.sleep(1.5)
        self.redis.call("CONFIG", "SET", "maxmemory", 0)

    def fail_redis_over(self, also_lost=lambda: None):
        """A replica that has missed the last writes takes over the primary's address."""
        old = self.redis
        self.redis = new = Redis(aof=True, replica_of=old, flavour=self._flavour).start()
        new.wait_for_sync()
        new.promote()
        also_lost()
        self.load()
        time.sleep(1.5)
        old.close()
        new.call("CONFIG", "SET", "port", old.port)
        new.port, new.address, new.url, new.options["port"] = old.port, old.address, old.url, old.port
        wait_until(lambda: not new.call("INFO", "persistence")["aof_rewrite_in_progress"])

    def empty_redis(self):
        self.load()
        self.redis.call("FLUSHALL")

    def restart_kafka(self):
        """Every broker at once."""
        self.load()
        self._random.choice([self.kafka.kill, self.kafka.stop])()
        self.kafka.start()
        if isinstance(self.kafka, KafkaCluster):
            self.kafka.wait_until_in_sync()

    def kill_leader(self):
        """The second load waits for the new leaders: events that a producer holds back are rightly late."""
        number = self._leader()
        self.load()
        self.kafka.brokers[number].kill()
        wait_until(lambda: number not in self.kafka.leaders(), 60, "other brokers to take over")
        self.load()
        self.kafka.brokers[number].start()
        self.kafka.wait_until_in_sync()

    def roll_brokers(self):
        for broker in self.kafka.brokers.values():
            self.load()
            broker.restart()
            self.kafka.wait_until_in_sync()

    def freeze_broker(self):
        """It wakes believing that it still leads."""
        broker = self.kafka.brokers[self._leader()]
        self.load()
        broker.freeze()
        time.sleep(_PAST_THE_BROKER_SESSION)
        broker.resume()
        self.kafka.wait_until_in_sync()

    def add_partition(self):
        self.partitions += 1
        self.kafka.add_partitions(self.deployment.model["topic"], self.partitions)
        self.load()

    def _leader(self):
        return self.kafka.leader(self.deployment.model["topic"], self._random.randrange(self.partitions))

    def _add_replica(self):
        self.running.append(self.start(self.running[-1].model).wait_ready())

    def _take_replica(self):
        return self.running.pop(self._random.randrange(len(self.running)))
