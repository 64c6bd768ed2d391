"""Gives each partition a checkpoint to read from, whatever has happened to its topic."""

from msgspec import structs

from consumer.config.spec import ModelSpec
from consumer.kafka.messages import Extent
from consumer.state import monitoring_log
from consumer.state.checkpoints import Checkpoint, Feed, Stream, read_checkpoints, write_checkpoint
from consumer.state.evaluation import read_evaluation, write_evaluation
from consumer.state.totals import read_totals, write_totals
from consumer.store.transaction import Transaction


def is_readable(checkpoint: Checkpoint | None, extent: Extent) -> bool:
    if checkpoint is None:
        return False
    return extent.topic_id == checkpoint.topic_id and extent.first <= checkpoint.offset <= extent.end


def forget_offsets(transaction: Transaction, spec: ModelSpec, stream: Stream) -> None:
    """Those that the counters hold are of a topic that is gone, and lead to no events."""
    if stream == "events":
        head = read_evaluation(transaction, spec)
        head.readable_from = read_totals(transaction, spec).filled_until(head.closed) * spec.bucket
        write_evaluation(transaction, spec, head)


def repair(
    transaction: Transaction, spec: ModelSpec, feed: Feed, seen: Checkpoint | None, extent: Extent
) -> str | None:
    """Move a checkpoint that is not readable, unless it changed since it was `seen`. Returns any news.

    Its topic must have the same id, where the brokers give one.
    """
    if read_checkpoints(transaction, spec, [feed], guard=True).get(feed) != seen:
        return None
    place = f"{feed.partition.topic} partition {feed.partition.number}"
    checkpoint = Checkpoint(extent.first, extent.topic_id)
    if seen is None:
        text = (
            f"{place} starts at offset {extent.first}: Kafka no longer holds the earlier ones"
            if extent.first
            else None
        )
    elif seen.offset > extent.end and not extent.topic_id:
        forget_offsets(transaction, spec, feed.stream)
        text = f"{place} was deleted and made again: reading it from its start, and keeping the counters"
    else:
        checkpoint = structs.replace(
            seen, offset=min(max(seen.offset, extent.first), extent.end), topic_id=extent.topic_id
        )
        text, unread = None, seen.refill.until if seen.refill else seen.offset
        if seen.offset > extent.end:
            text = f"{place} went back from offset {seen.offset} to {extent.end}: Kafka lost counted messages"
        elif (lost := checkpoint.offset - unread) > 0:
            totals = read_totals(transaction, spec)
            totals.lost_offsets += lost
            write_totals(transaction, spec, totals)
            text = f"{place} has a gap: {lost:,} offsets from {unread} were deleted before they were read"
    write_checkpoint(transaction, spec, feed, checkpoint)
    if text:
        monitoring_log.append(transaction, "data", text)
    return text
