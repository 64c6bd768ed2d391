"""Tells a message whose schema cannot be read yet, which waits, from one whose schema id is garbage."""

import time
from collections.abc import Mapping
from typing import NamedTuple

from consumer.errors import BriefWaitError, UnavailableError
from consumer.kafka.messages import Partition

GRACE_SECONDS = 10
"""For a replica of the registry that lags behind the one that the producer used."""
_MOST_STRAYS_IN_A_ROW = 2


class SchemaTrouble(NamedTuple):
    schema_id: str
    cause: str
    is_absent: bool
    """The registry knows no such schema, as against one that it withholds or that cannot be used."""
    since: float

    def __str__(self) -> str:
        return f"schema {self.schema_id} cannot be read: {self.cause}"


class SchemaWaits:
    """Any trouble holds its partition up, except a schema that stays absent while the partition goes on."""

    def __init__(self) -> None:
        self._strays: dict[Partition, set[int]] = {}
        """The offsets that were given up since a partition's last readable message."""
        self._waits: dict[Partition, tuple[float, int]] = {}
        """When a partition's wait began, and the last offset that it was for."""

    def first(
        self, partition: Partition, troubles: Mapping[int, SchemaTrouble], last_read: int | None
    ) -> tuple[int, UnavailableError] | None:
        """The first of these offsets that must wait, and why. `last_read` is the batch's last good one."""
        if last_read is not None:
            self._strays.pop(partition, None)
        if not troubles:
            return None
        trailing = {offset for offset in troubles if last_read is None or offset > last_read}
        in_a_row = trailing | self._strays.get(partition, set())
        is_traffic = len(in_a_row) > _MOST_STRAYS_IN_A_ROW
        now = time.monotonic()
        since, until = self._waits.get(partition, (now, -1))
        if min(troubles) > until:
            since, until = self._waits[partition] = now, max(troubles)
        for offset, trouble in sorted(troubles.items()):
            is_new = now < min(trouble.since, since if offset <= until else now) + GRACE_SECONDS
            if is_new or not trouble.is_absent or (is_traffic and offset in trailing):
                text = (
                    f"partition {partition.number} of {partition.topic} waits at offset {offset}, where "
                    f"{trouble}. To reject its messages, list it under schema_registry.skip_schemas"
                )
                return offset, (BriefWaitError if is_new else UnavailableError)("registry", text)
        self._strays[partition] = in_a_row
        del self._waits[partition]
        return None
