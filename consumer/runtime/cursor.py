"""What one model has read of one partition, and not yet committed."""

from dataclasses import dataclass, field

from consumer.decode.rows import Rows
from consumer.kafka.messages import Messages
from consumer.state.checkpoints import Checkpoint
from sketches.columns import coordinates

_CELLS_OF_OVERHEAD = 4


@dataclass
class Cursor:
    """Lives only while it follows on from the store. When it does not, it is dropped, never repaired."""

    stored: Checkpoint
    rows: list[Rows] = field(default_factory=list)
    messages: list[Messages] = field(default_factory=list)
    """Kept only for a dead-letter topic."""
    cells: int = 0
    """A measure of the memory held, in values of eight bytes."""
    was_deferred: bool = False
    next: int = field(init=False)

    def __post_init__(self) -> None:
        self.next = self.stored.offset

    def add(self, messages: Messages, rows: Rows, *, keep_messages: bool) -> None:
        self.rows.append(rows)
        self.next = messages.end
        self.cells += (len(rows) + len(rows.rejections)) * (len(rows.columns) + _CELLS_OF_OVERHEAD)
        self.cells += len(rows) * coordinates(rows.columns) // 2
        if keep_messages:
            self.messages.append(messages)
            self.cells += sum(map(len, filter(None, messages.values()))) // 8
