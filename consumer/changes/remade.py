"""A topic whose id has changed: it was deleted and made again, or it is a mirror in another cluster.

It is compared with the counters, as after a move, and the generation then goes on from what is new in it.
"""

from collections.abc import Collection, Mapping

from consumer.changes.repeats import Repeats, write_repeats
from consumer.config.spec import ModelSpec
from consumer.counting.repair import forget_offsets
from consumer.kafka.messages import Extent, Partition
from consumer.state import in_force, monitoring_log
from consumer.state.checkpoints import Checkpoint, Feed, Stream, all_checkpoints, write_checkpoint
from consumer.state.in_force import Seeding
from consumer.store.transaction import Transaction


def remade_streams(
    checkpoints: Mapping[Feed, Checkpoint], extents: Mapping[Partition, Extent]
) -> dict[Stream, str]:
    """With the id that their topic has now."""
    return {
        feed.stream: extent.topic_id
        for feed, own in checkpoints.items()
        if (extent := extents.get(feed.partition))
        and own.topic_id
        and extent.topic_id not in ("", own.topic_id)
    }


def ask_for_comparison(transaction: Transaction, spec: ModelSpec, topic_ids: Collection[str]) -> None:
    """It stops the counting, also on replicas that still see the earlier topic."""
    if in_force.is_in_force(transaction, spec):
        stored = in_force.require(transaction)
        stored.seeding = Seeding(spec.generation, topic_ids=sorted(topic_ids))
        in_force.write(transaction, stored)


def adopt(
    transaction: Transaction, spec: ModelSpec, stream: Stream, repeats: Repeats, starts: Mapping[int, int]
) -> None:
    """`starts` has the offset at which each partition stops repeating what was counted."""
    topic, topic_id = repeats.topic
    earlier = {
        feed: own
        for feed, own in all_checkpoints(transaction, spec).items()
        if (feed.stream, feed.partition.topic) == (stream, topic)
    }
    replaced = next((own.topic_id for own in earlier.values()), None)
    transaction.delete(feed.key(spec) for feed in earlier)
    for number, offset in starts.items():
        feed = Feed(stream, Partition(topic, number))
        write_checkpoint(transaction, spec, feed, Checkpoint(offset, topic_id, replaced))
    write_repeats(transaction, spec, stream, repeats)
    forget_offsets(transaction, spec, stream)
    text = (
        f"{topic} has another id, and repeats what was counted, as a mirror does: reading on from what is new"
        if len(repeats.times) or any(map(len, repeats.offsets.values()))
        else f"{topic} was deleted and made again: reading it from its start, and keeping the counters"
    )
    monitoring_log.append(transaction, "data", text)
