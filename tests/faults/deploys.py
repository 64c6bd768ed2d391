"""Each way that settings are deployed: for good, by mistake and back again, and by a pod that is removed."""

import time
from itertools import count

from consumer.changes.seeding import GENERATIONS
from consumer.config.model import ModelSettings
from consumer.state import in_force
from consumer.store.transaction import Transaction
from tests.stack import wait_until

IGNORED = ["age"]
MISTAKES = {
    "segments": {"segments": []},
    "bucket": {"bucket": "5m"},
    "ignore": {"ignore": IGNORED},
    "history": {"history": "1d"},
    "where": {"where": {"country": "typo"}},
    "topic": {"topic": "no-such-topic"},
    "format": {"format": "avro"},
}
_INPUTS = "amount", "age", "visits", "country"
_PATIENCE_SECONDS = 120


class Deploys:
    """Each calls `meanwhile` once, while old and new pods run together. That loads, and may break more."""

    def __init__(self, faults):
        self._faults, self._deployment = faults, faults.deployment
        self._owners, self._spellings = count(1), count(1)

    def make(self, kind, meanwhile):
        """It ends when the lasting settings are in force, and does not wait for them to catch up."""
        name, *arguments = kind.split()
        getattr(self, name)(*arguments, meanwhile)
        self._wait_in_force(self._deployment.model)

    def keep_counters(self, meanwhile):
        self._deployment.model = self._deployment.model | {"owner": f"team-{next(self._owners)}"}
        self._stay(meanwhile)

    def copy_counters(self, meanwhile):
        self._respell()
        self._stay(meanwhile)

    def restart_old_pod(self, meanwhile):
        def restart():
            self._wait_in_force(self._deployment.model)
            since = self._deployment.report().settings.since
            old = self._faults.running.pop(0)
            old.kill()
            old.wait()
            self._faults.running.insert(0, self._faults.start(old.model).wait_ready())
            self._faults.load()
            assert self._deployment.report().settings.since == since, "an old pod changed the settings"
            meanwhile()

        self.copy_counters(restart)

    def kill_seeder(self, meanwhile):
        """A seeding may end before the kill lands, and then the next settings are tried."""
        for _ in range(5):
            self._respell()
            if self._is_killed_while_seeding():
                return self._stay(meanwhile)
        raise AssertionError("no seeding was interrupted")

    def lose_deploy(self, meanwhile):
        """Redis fails over to a replica that has seen neither the new pod nor its generation."""

        def begin():
            self._faults.running.append(self._faults.start(self._deployment.model))
            self._wait_in_force(self._deployment.model)

        self._respell()
        self._faults.fail_redis_over(begin)
        self._stay(meanwhile)
        self._faults.running.pop().wait_ready().stop()

    def revert(self, mistake, meanwhile):
        self._roll_out(self._deployment.model | MISTAKES[mistake], meanwhile)
        self._roll_out(self._deployment.model, self._faults.load)

    def remove_pod(self, mistake, meanwhile):
        self._bad_pod(mistake, meanwhile, "terminate")

    def kill_pod(self, mistake, meanwhile):
        self._bad_pod(mistake, meanwhile, "kill")

    def _bad_pod(self, mistake, meanwhile, end):
        pod = self._faults.start(self._deployment.model | MISTAKES[mistake])
        if mistake == "where":
            self._wait_in_force(pod.model)
        elif mistake == "topic":
            wait_until(lambda: "cannot read the topic" in pod.log(), _PATIENCE_SECONDS)
        else:
            assert pod.wait(_PATIENCE_SECONDS) == 2, pod.log()
        meanwhile()
        getattr(pod, end)()
        pod.wait(_PATIENCE_SECONDS)

    def _respell(self):
        """Naming the paths that were the default needs a new generation, which counts just as the old."""
        bits, model = next(self._spellings), self._deployment.model
        paths = {name: name for place, name in enumerate(_INPUTS) if bits >> place & 1}
        fields = model["fields"] | {"paths": paths, "score": "score" if bits >> len(_INPUTS) & 1 else None}
        self._deployment.model = model | {"fields": fields}

    def _stay(self, meanwhile):
        self._deployment.settings["models"]["fraud"] = self._deployment.model
        self._roll_out(self._deployment.model, meanwhile)

    def _roll_out(self, model, meanwhile):
        """As Kubernetes does: an old pod goes when a new one is ready."""
        running, wanted = self._faults.running, len(self._faults.running)
        running.append(self._faults.start(model).wait_ready())
        meanwhile()
        while old := [replica for replica in running if replica.model != model]:
            running.remove(old[0])
            old[0].wait_ready().stop()
            if len(running) - len(old[1:]) < wanted:
                running.append(self._faults.start(model).wait_ready())
        self._wait_in_force(model)

    def _is_killed_while_seeding(self):
        with self._deployment.store() as store:

            def prefixes():
                return {key.split("/")[1] for key in store.keys("fraud", GENERATIONS)}

            def stored():
                return in_force.require(Transaction(store, "fraud"))

            known, pod = prefixes(), self._faults.start(self._deployment.model)
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while prefixes() <= known:
                assert time.monotonic() < deadline, pod.log()
                time.sleep(0.005)
            pod.kill()
            pod.wait()
            return stored().seeding is not None

    def _wait_in_force(self, model):
        wanted = in_force.settings_id(in_force.settings_document(ModelSettings(**model)))
        self._deployment.wait_for(lambda report: report.settings.id == wanted, _PATIENCE_SECONDS)
