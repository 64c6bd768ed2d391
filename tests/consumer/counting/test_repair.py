"""Where reading goes on, once a checkpoint no longer fits its topic."""

import pytest

from consumer.counting.repair import is_readable, repair
from consumer.kafka.messages import Extent, Partition
from consumer.state.checkpoints import Checkpoint, Feed, Refill, read_checkpoints, write_checkpoint
from consumer.state.totals import read_totals
from consumer.store.transaction import transact

FEED = Feed("events", Partition("orders", 0))


def repaired(model, stored, seen, extent):
    if stored:
        transact(model.store, "fraud", lambda t: write_checkpoint(t, model.spec, FEED, stored))
    text = transact(model.store, "fraud", lambda t: repair(t, model.spec, FEED, seen, extent))
    return read_checkpoints(model.transaction(), model.spec, [FEED], guard=False)[FEED], text


@pytest.mark.parametrize(
    ("seen", "held", "offset", "lost", "news"),
    [
        (None, (40, 90, "a"), 40, 0, "starts at offset 40"),
        (Checkpoint(100, "a"), (0, 90, "a"), 90, 0, "went back from offset 100 to 90"),
        (Checkpoint(100), (0, 90, ""), 0, 0, "deleted and made again"),
        (Checkpoint(50), (0, 90, "a"), 50, 0, None),
        (Checkpoint(10, "a", refill=Refill(50, 0)), (40, 90, "a"), 40, 0, None),
        (Checkpoint(10, "a", refill=Refill(30, 0)), (40, 90, "a"), 40, 10, "10 offsets from 30 were deleted"),
    ],
    ids=[
        "late start",
        "truncated",
        "no ids",
        "brokers gain ids",
        "counted before",
        "partly counted",
    ],
)
def test_a_checkpoint_is_moved_and_any_loss_is_told(bench, seen, held, offset, lost, news):
    model, extent = bench(), Extent(*held, high_watermark=held[1])
    assert not is_readable(seen, extent)
    checkpoint, text = repaired(model, seen, seen, extent)
    assert is_readable(checkpoint, extent)
    assert (checkpoint.offset, read_totals(model.transaction(), model.spec).lost_offsets) == (offset, lost)
    assert [entry.text for entry in model.log() if entry.kind == "data"] == ([text] if news else [])
    assert not news or news in text


def test_a_checkpoint_that_another_replica_has_moved_is_left_alone(bench):
    moved = Checkpoint(60, "a")
    assert repaired(bench(), moved, Checkpoint(10, "a"), Extent(40, 90, "a", 90)) == (moved, None)
