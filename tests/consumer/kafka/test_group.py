import sys
import time
from contextlib import suppress

from kafka.errors import CoordinatorNotAvailableError

from consumer.kafka.messages import Partition
from tests.consumer.kafka.helpers import fill, follow_and_read, is_silent, numbers, read
from tests.stack import Process, wait_until

REPLICA = """
import sys, time
from consumer.reading.kafka.connect import open_source
from consumer.settings.kafka import KafkaSettings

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
    assert read(first, dict.fromkeys(kept, 10), dict.fromkeys(kept, 15)) == dict.fromkeys(
        kept, numbers(10, 15)
    )

    second.close()
    wait_until(lambda: first.assignment() == everything, 5)
    assert is_silent(first)
    regained = min(everything - kept)
    assert follow_and_read(first, regained, 12, 15) == numbers(12, 15)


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
    assert member.extents([later]) == {}
    kafka.create_topic(later)
    kafka.add_partitions(names[0], 3)
    wait_until(lambda: len(member.assignment()) == 4, 10)
    assert member.extents(names).keys() == member.assignment()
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
