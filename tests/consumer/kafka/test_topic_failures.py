"""One topic's failure is its own: on three brokers with ACLs, and with both clients at once to save time."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import pytest
from kafka.errors import KafkaError

from consumer.config.kafka import KafkaSettings
from consumer.errors import UnavailableError
from consumer.kafka.client import Mark
from consumer.kafka.connect import open_producer, open_source
from consumer.kafka.messages import Partition
from tests.consumer.kafka.helpers import failure_of, fill, follow_and_read, numbers, read
from tests.stack import KafkaCluster, wait_until

CLIENTS = "kafka-python", "confluent"


@pytest.fixture(scope="module")
def kafka():
    with KafkaCluster(acls=True) as cluster:
        yield cluster


@pytest.fixture
def sources(kafka):
    """`sources(*topics, group=None)` opens one for each client, as the user. Each has a group of its own."""

    def open_both(*topics, group=None):
        settings = [as_user(kafka, client, group_id=f"{group}-{client}") for client in CLIENTS]
        return [opened.enter_context(closing(open_source(s, topics, grouped=bool(group)))) for s in settings]

    with ExitStack() as opened:
        yield open_both


def as_user(kafka, client, **changes):
    return KafkaSettings(client=client, **kafka.user_settings | changes)


def each(sources, check):
    with ThreadPoolExecutor(len(sources)) as threads:
        return list(threads.map(check, sources))


def write(kafka, *topics, first=0):
    with closing(open_producer(KafkaSettings(bootstrap_servers=kafka.address))) as producer:
        for topic in topics:
            fill(producer, topic, 10, first=first)


def read_ten(source, *topics, first=0):
    starts = {Partition(topic, 0): first for topic in topics}
    values = read(source, starts, dict.fromkeys(starts, first + 10))
    assert values == dict.fromkeys(starts, numbers(first, first + 10))


def start_reading(source, *topics):
    wait_until(lambda: not source.extents(topics).errors)
    source.follow({Partition(topic, 0): 0 for topic in topics})
    read_ten(source, *topics)


def assert_fails_alone(source, good, bad, cause):
    wait_until(lambda: cause in str(source.extents([good, bad]).errors.get(bad)))
    started = time.monotonic()
    for _ in range(10):
        extents = source.extents([good, bad])
        assert {partition.topic for partition in extents.partitions} == {good}
        assert list(extents.errors) == [bad]
    assert time.monotonic() - started < 5
    with pytest.raises(UnavailableError, match=f"^cannot use the topic {bad}: .*; .*$"):
        extents.or_raise()


@pytest.mark.parametrize("left", [(), ("Describe",)], ids=["nothing", "describe"])
def test_a_topic_that_loses_its_acl(kafka, sources, left):
    good, bad = kafka.create_topic_on(1), kafka.create_topic_on(1, 2)
    kafka.grant(good)
    kafka.grant(bad)
    write(kafka, good, bad)
    both = sources(good, bad)
    each(both, lambda source: start_reading(source, good, bad))

    kafka.revoke(bad)
    for operation in left:
        kafka.grant(bad, operation)
    for source in both + sources(good, bad):
        assert_fails_alone(source, good, bad, "grant this user the Read ACL")
    each(both, lambda source: [source.poll(200) for _ in range(6)])  # Outlasts the fetch that was let in.
    write(kafka, good, bad, first=10)
    each(both, lambda source: read_ten(source, good, first=10))

    kafka.grant(bad)
    each(both, lambda source: read_ten(source, bad, first=10))
    each(both, lambda source: wait_until(lambda: len(source.extents([good, bad]).partitions) == 3))


def test_a_partition_that_loses_its_leader(kafka, sources):
    good, bad = kafka.create_topic_on(1), kafka.create_topic_on(2, 1)
    kafka.grant(good)
    kafka.grant(bad)
    write(kafka, good, bad)
    both = sources(good, bad)
    each(both, lambda source: start_reading(source, good, bad))

    kafka.brokers[2].kill()
    try:
        each(both, lambda source: assert_fails_alone(source, good, bad, "broker 2, which leads partition 0"))
        write(kafka, good, first=10)
        each(both, lambda source: read_ten(source, good, first=10))
        each(both, lambda source: assert_fails_alone(source, good, bad, "partition 0 has no leader"))
        assert kafka.leader(bad) is None
    finally:
        kafka.brokers[2].start()
    kafka.wait_until_in_sync()
    write(kafka, bad, first=10)
    each(both, lambda source: read_ten(source, bad, first=10))
    each(both, lambda source: wait_until(lambda: len(source.extents([good, bad]).partitions) == 3))


def test_a_leader_that_hangs(kafka, sources):
    replicated = kafka.create_topic()
    frozen = kafka.leader(replicated)
    good, bad = kafka.create_topic_on(frozen % 3 + 1), kafka.create_topic_on(frozen)
    for topic in (good, bad, replicated):
        kafka.grant(topic)
    write(kafka, good, bad, replicated)
    both, newcomers = sources(good, bad, replicated), sources(good, bad)
    each(both, lambda source: start_reading(source, good, bad, replicated))
    idle = [source for _ in range(3) for source in sources(good, bad)]  # Brokers are chosen at random.
    each(idle, lambda source: source.extents([good, bad]))
    admins = [source._catalogue._admin for source in both]
    time.sleep(1.1)  # As between rounds. librdkafka then prefers whichever broker it uses next.

    kafka.brokers[frozen].freeze()
    try:
        unanswered = [admin.offsets(frozen, [Partition(bad, 0)], Mark.FIRST) for admin in admins]
        each(both + newcomers + idle, lambda source: assert_fails_alone(source, good, bad, "does not answer"))
        for source in newcomers:
            assert follow_and_read(source, Partition(good, 0), 0, 10) == numbers(0, 10)
        assert [question.result(10) for question in unanswered] == [None, None]
        # The source never sees this topic fail, as when its leader is replaced between two rounds.
        wait_until(lambda: not newcomers[0].extents([replicated]).errors)
        each(both, lambda source: wait_until(lambda: not source.extents([replicated]).errors))
        write(kafka, good, replicated, first=10)
        each(both, lambda source: read_ten(source, good, replicated, first=10))
    finally:
        kafka.brokers[frozen].resume()
    kafka.wait_until_in_sync()
    write(kafka, bad, first=10)
    each(both, lambda source: wait_until(lambda: not source.extents([bad]).errors))
    each(both, lambda source: read_ten(source, bad, first=10))


def test_a_member_gets_and_commits_its_share_beside_forbidden_and_absent_topics(kafka, sources):
    good, bad, absent, group = kafka.create_topic(), kafka.create_topic(), uuid.uuid4().hex, uuid.uuid4().hex
    groups = [f"{group}-{client}" for client in CLIENTS]
    kafka.grant(good)
    kafka.grant(absent)
    for name in groups:
        kafka.grant_group(name)
    both = sources(good, bad, absent, group=group)

    def assert_commits(partition, offset):
        """Only a member that was really given the partition commits it, not one that stands in."""

        def arrived():
            for member in both:
                member.commit({partition: offset})
            with suppress(KafkaError, KeyError), kafka.admin() as admin:
                return all(admin.list_group_offsets(g)[g][partition].offset == offset for g in groups)

        wait_until(arrived)
        assert all(partition in member.assignment() for member in both)

    assert_commits(Partition(good, 0), 1)
    kafka.add_partitions(good, 2)
    assert_commits(Partition(good, 1), 2)
    kafka.grant(bad)
    assert_commits(Partition(bad, 0), 3)
    kafka.revoke(bad)
    rest = {Partition(good, 0), Partition(good, 1)}
    wait_until(lambda: all(member.assignment() == rest for member in both))  # The rebalance is over.
    assert_commits(Partition(good, 0), 4)


def test_a_forbidden_group_says_so_and_its_topics_can_still_be_read(kafka, sources):
    name = kafka.create_topic()
    kafka.grant(name)
    write(kafka, name)
    for member in sources(name, group="forbidden"):
        refusal = wait_until(lambda member=member: failure_of(member.assignment))
        assert "refuses this member of the group forbidden" in str(refusal)
        start_reading(member, name)


def test_the_producer_names_the_acl_that_it_lacks(kafka, client):
    name = uuid.uuid4().hex
    with closing(open_producer(as_user(kafka, client))) as producer:

        def lacks(operation):
            error = str(failure_of(lambda: producer.ensure_topic(name)))
            return name in error and f"the {operation} ACL" in error

        assert lacks("Write")
        kafka.grant(name, "Write")
        wait_until(lambda: lacks("Create"))
        kafka.grant(name, "Create")
        wait_until(lambda: not failure_of(lambda: producer.ensure_topic(name)))
        fill(producer, name, 3)
