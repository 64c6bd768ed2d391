"""One seeded run: send events, break things, and compare what is left with what should be."""

import random
import time
from collections import Counter
from dataclasses import dataclass

import numpy as np

from tests.deployment import Deployment, produce
from tests.faults import checks
from tests.faults.deploys import IGNORED, Deploys
from tests.faults.faults import Faults
from tests.faults.script import Script
from tests.stack import Kafka, KafkaCluster, Redis


@dataclass
class Result:
    events: int
    faults: Counter
    alerts: int
    extra_alerts: Counter
    lost: int
    doubled: int
    mismatches: list
    seconds: int


def run(folder, *, seed, events, faults, client="kafka-python", flavour="system", tell=print):
    """`faults` is a list of `Fault`. Kafka has three brokers if any of them needs that."""
    script = Script(seed, events, sum(fault.loads for fault in faults))
    started, reference, chance = time.monotonic(), script.reference(), random.Random(seed)
    oracle, sent = checks.Oracle(reference.layout), Counter()
    with KafkaCluster() if any(fault.needs_cluster for fault in faults) else Kafka() as kafka:
        topic, label_topic = kafka.create_topic(partitions=12), kafka.create_topic(partitions=5)
        redis = Redis(aof=True, flavour=flavour).start()

        def deployment(name, store):
            return Deployment(
                folder / name,
                kafka.address,
                store,
                topic,
                reference,
                client,
                **script.model_settings(label_topic),
            )

        def load():
            portion = script.portion(sent["portions"])
            spread = np.random.default_rng([seed, sent["portions"]])
            codec = chance.choice(["gzip", "snappy", "lz4", "zstd"])
            partitions = spread.integers(0, harm.partitions, len(portion.messages))
            produce(kafka.address, topic, portion.messages, partitions, codec)
            produce(kafka.address, label_topic, portion.labels, spread.integers(0, 5, len(portion.labels)))
            oracle.add(portion.data)
            sent.update(portions=1, events=len(portion.data["ts"]), dirty=portion.dirty)

        with (
            deployment("disturbed", redis.url) as disturbed,
            deployment("calm", str(folder / "calm.db")) as calm,
        ):
            harm = Faults(disturbed, kafka, redis, flavour, chance, load)
            deploys = Deploys(harm)
            try:
                for replica in harm.running:
                    replica.wait_ready()
                for number, fault in enumerate(faults, 1):
                    seconds = round(time.monotonic() - started)
                    tell(f"{number}/{len(faults)} at {seconds} s: {fault} ({len(harm.running)} replicas)")
                    if fault.is_deploy:
                        deploys.make(fault.kind, getattr(harm, fault.during or "load"))
                    else:
                        getattr(harm, fault.kind)()
                    # So that the next fault meets a service at work, and not one that is still down.
                    disturbed.wait_for(lambda report: report.events >= sent["events"], 300)
                for replica in harm.running:
                    replica.wait_ready().stop()
                status = disturbed.catch_up(timeout=900)
                calm.model |= disturbed.model
                calm.catch_up(timeout=1800)
                lost, doubled = oracle.differences(disturbed)
                actual, expected, log = checks.everything(disturbed), checks.everything(calm), disturbed.log()
            finally:
                harm.redis.close()
    extra, mismatches = checks.extra_alerts(log, expected, IGNORED)
    if any(fault.is_deploy for fault in faults):
        mismatches += checks.missing_alerts(log, expected)
        actual |= {key: expected[key] for key in ("alerts", "alert entries")}
    mismatches += checks.mismatches(actual, expected)
    totals = {"events": sent["events"], "rejected": sent["dirty"], "late": 0}
    mismatches += checks.mismatches({key: status[key] for key in totals}, totals, "/sent")
    raised = sum(key.startswith("raised") for key in expected["alerts"])
    kinds = Counter(kind for fault in faults for kind in (fault.kind, fault.during) if kind)
    seconds = round(time.monotonic() - started)
    return Result(sent["events"], kinds, raised, extra, lost, doubled, mismatches, seconds)
