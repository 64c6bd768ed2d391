import sys
import time
from contextlib import suppress

from kafka.errors import CoordinatorNotAvailableError

from consumer.kafka.messages import Extents, Partition
from tests.consumer.kafka.helpers import fill, follow_and_read, is_silent, numbers, read
from tests.stack import Process, wait_until

REPLICA = """
import sys, time
from consumer.kafka.connect import open_source
from consumer.config.kafka import KafkaSettings

source = open_source(KafkaSettings.model_validate_json(sys.argv[1]), sys.argv[2:], grouped=True)
time.sleep(60)
"""


def group_of(kafka, settings):
    with kafka.admin() as admin:
        return admin.describe_groups([settings.group_id])[settings.group_id]


def wait_for_members(kafka, settings, count):
    def settled():
        with suppress(CoordinatorNotAvailableError):  # The first group on a broker waits for it.
            group = group_of(kafka, settings)
            return group["group_state"] == "Stable" and len(group["members"]) == count

    wait_until(settled)


def test_members_share_partitions_and_never_read_from_a_wrong_offset(
    kafka, settings, topic, producer, source
):
    name = topic(4)
    everything = {Partition(name, number) for number in range(4)}
    for number in range(4):
        fill(producer, name, 10, number)
    first = source(name, grouped=True)
    wait_for_members(kafka, settings, 1)
    wait_until(lambda: first.assignment() == everything)
    assert is_silent(first)
    first.follow(dict.fromkeys(everything, 2))
    read(first, dict.fromkeys(everything, 2), dict.fromkeys(everything, 10))

    # Neither polls during the rebalance, and they use different libraries.
    second = source(
        name, grouped=True, client={"kafka-python": "confluent"}.get(settings.client, "kafka-python")
    )
    wait_until(lambda: len(first.assignment()) == len(second.assignment()) == 2)
    kept = first.assignment()
    assert kept | second.assignment() == everything
    for number in range(4):
        fill(producer, name, 5, number, first=10)
    starts, ends = dict.fromkeys(everything, 10), dict.fromkeys(everything, 15)
    assert read(first, starts, ends) == dict.fromkeys(everything, numbers(10, 15))  # Not only its share.

    second.close()
    wait_until(lambda: first.assignment() == everything, 5)
    assert is_silent(first)
    regained = min(everything - kept)
    assert follow_and_read(first, regained, 12, 15) == numbers(12, 15)


def test_members_may_subscribe_to_different_topics(kafka, settings, topic, source):
    """The first to join assigns for all, in its own library's way."""
    ours, shared, theirs = topic(3), topic(2), topic(3)
    first = source(ours, shared, grouped=True)
    wait_for_members(kafka, settings, 1)
    others = [source(shared, theirs, grouped=True, client=client) for client in ("kafka-python", "confluent")]
    wait_for_members(kafka, settings, 3)
    everything = sorted(first.extents([ours, shared, theirs]).partitions)
    wait_until(lambda: sorted(p for member in (first, *others) for p in member.assignment()) == everything)
    assert {Partition(ours, number) for number in range(3)} <= first.assignment()
    assert all(member.assignment() for member in others)


def test_the_last_commit_reaches_the_group(kafka, settings, topic, source):
    name = topic()
    member = source(name, grouped=True)
    wait_for_members(kafka, settings, 1)
    wait_until(member.assignment)
    member.commit({Partition(name, 0): 7})
    member.close()
    with kafka.admin() as admin:
        offsets = admin.list_group_offsets(settings.group_id)[settings.group_id]
    assert offsets[name, 0].offset == 7
    assert group_of(kafka, settings)["members"] == []


def test_a_later_topic_and_added_partitions_are_noticed(kafka, settings, topic, source):
    later = settings.group_id
    names = topic(), later
    member = source(*names, grouped=True)
    wait_for_members(kafka, settings, 1)
    assert member.extents([later]) == Extents({}, {})
    kafka.create_topic(later)
    kafka.add_partitions(names[0], 3)
    wait_until(lambda: len(member.assignment()) == 4, 10)
    assert member.extents(names).partitions.keys() == member.assignment()
    kafka.delete_topic(later)


def test_a_restart_after_a_kill_does_not_wait_for_the_old_session(kafka, settings, topic, producer, source):
    name = topic()
    fill(producer, name, 5)
    with Process([sys.executable, "-c", REPLICA, settings.model_dump_json(), name]) as replica:
        try:
            wait_for_members(kafka, settings, 1)
        finally:
            replica.kill()
    started = time.monotonic()
    restarted = source(name, grouped=True)
    (partition,) = wait_until(restarted.assignment)
    assert follow_and_read(restarted, partition, 0, 5) == numbers(0, 5)
    restarted.close()
    assert time.monotonic() - started < settings.session_timeout / 1000 / 2


def test_a_rejoin_for_added_partitions_survives_polls_that_are_too_short(
    kafka, settings, topic, source, monkeypatch
):
    monkeypatch.setattr("consumer.kafka.membership._JOIN_POLL_MS", 0)
    name = topic()
    member = source(name, grouped=True, session_timeout="60s")
    wait_for_members(kafka, settings, 1)
    for total in (2, 3):
        kafka.add_partitions(name, total)
        wait_until(lambda total=total: len(member._membership._assigned or ()) == total)
