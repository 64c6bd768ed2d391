"""One seeded run: send events, break things, and compare what is left with what should be."""

import random
import time
from collections import Counter
from dataclasses import dataclass

import numpy as np

from tests.deployment import Deployment, produce
from tests.faults import checks
from tests.faults.faults import Faults, schedule
from tests.faults.script import Script
from tests.stack import Kafka, Redis


@dataclass
class Result:
    events: int
    faults: Counter
    alerts: int
    lost: int
    doubled: int
    mismatches: list
    seconds: int


def run(folder, *, seed, events, faults, client="kafka-python", flavour="system", tell=print):
    started, script, chance = time.monotonic(), Script(seed, events, faults), random.Random(seed)
    reference, kinds = script.reference(), schedule(chance, faults)
    oracle, sent = checks.Oracle(reference.layout), Counter()
    with Kafka() as kafka:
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
            try:
                for replica in harm.running:
                    replica.wait_ready()
                for number, kind in enumerate(kinds, 1):
                    tell(f"{number}/{faults}: {kind} ({len(harm.running)} replicas)")
                    getattr(harm, kind)()
                    # So that the next fault meets a service at work, and not one that is still down.
                    disturbed.wait_for(lambda report: report.events >= sent["events"], 300)
                for replica in harm.running:
                    replica.wait_ready().stop()
                status = disturbed.catch_up(timeout=900)
                calm.catch_up(timeout=1800)
                lost, doubled = oracle.differences(disturbed)
                expected = checks.everything(calm)
                mismatches = list(checks.mismatches(checks.everything(disturbed), expected))
            finally:
                harm.redis.close()
    totals = {"events": sent["events"], "rejected": sent["dirty"], "late": 0}
    mismatches += checks.mismatches({key: status[key] for key in totals}, totals, "/sent")
    raised = sum(key.startswith("raised") for key in expected["alerts"])
    return Result(
        sent["events"], Counter(kinds), raised, lost, doubled, mismatches, round(time.monotonic() - started)
    )
