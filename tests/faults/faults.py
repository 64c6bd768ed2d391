"""Each way that a running deployment is disturbed."""

import signal
import time

from tests.stack import Redis, wait_until

MOST_REPLICAS = 4
_PAST_THE_GROUP_TIMEOUT = 5
_PAST_THE_CLIENT_TIMEOUT = 6


class Faults:
    """A fault calls `load`, which sends the next events, at the moment when it will do the most harm."""

    def __init__(self, deployment, kafka, redis, flavour, random, load):
        self.deployment, self.kafka, self.redis = deployment, kafka, redis
        self.partitions = 12
        self.running = [deployment.start(), deployment.start()]
        self._flavour, self._random, self._send = flavour, random, load

    def load(self):
        self._send()
        time.sleep(self._random.uniform(0, 1.2))

    def kill_replica(self):
        self.load()
        replica = self._take_replica()
        replica.kill()
        replica.wait()
        self.running.append(self.deployment.start())

    def add_replica(self):
        if len(self.running) == MOST_REPLICAS:
            return self.remove_replica()
        self.running.append(self.deployment.start().wait_ready())
        return self.load()

    def remove_replica(self):
        if len(self.running) == 1:
            return self.add_replica()
        self.load()
        return self._take_replica().stop()

    def freeze_replica(self):
        if len(self.running) == 1:
            self.running.append(self.deployment.start().wait_ready())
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

    def fail_redis_over(self):
        """A replica that has missed the last writes takes over the primary's address."""
        old = self.redis
        self.redis = new = Redis(aof=True, replica_of=old, flavour=self._flavour).start()
        new.wait_for_sync()
        new.promote()
        self.load()
        time.sleep(1.5)
        old.close()
        new.call("CONFIG", "SET", "port", old.port)
        new.port, new.address, new.url, new.options["port"] = old.port, old.address, old.url, old.port
        wait_until(lambda: not new.call("INFO", "persistence")["aof_rewrite_in_progress"])

    def empty_redis(self):
        self.load()
        self.redis.call("FLUSHALL")

    def restart_broker(self):
        self.load()
        self._random.choice([self.kafka.kill, self.kafka.stop])()
        self.kafka.start()

    def add_partition(self):
        self.partitions += 1
        self.kafka.add_partitions(self.deployment.model["topic"], self.partitions)
        self.load()

    def _take_replica(self):
        return self.running.pop(self._random.randrange(len(self.running)))


WEIGHTS = {
    "kill_replica": 30,
    "add_replica": 12,
    "remove_replica": 10,
    "freeze_replica": 12,
    "kill_redis": 8,
    "stall_redis": 6,
    "fill_redis": 6,
    "fail_redis_over": 9,
    "restart_broker": 4,
    "add_partition": 2,
}


def schedule(random, count):
    """Every kind at least once. The store is emptied early, as that hides the damage of earlier faults."""
    kinds = list(WEIGHTS)
    chosen = kinds + random.choices(kinds, list(WEIGHTS.values()), k=count - len(kinds) - 1)
    random.shuffle(chosen)
    chosen.insert(1 + count // 30, "empty_redis")
    return chosen
