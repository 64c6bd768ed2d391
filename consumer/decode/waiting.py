"""Tells a message whose schema cannot be read yet, which waits, from one whose schema id is garbage."""

import time
from collections.abc import Mapping
from typing import NamedTuple

from consumer.errors import BriefWaitError, UnavailableError
from consumer.kafka.messages import Partition

GRACE_SECONDS = 10
"""For a replica of the registry that lags behind the one that the producer used."""
LONE_SECONDS = 300
"""For an absent id that only one message has named. It may be garbage, or the first of a canary."""
_MOST_IDS = 10_000


class SchemaTrouble(NamedTuple):
    schema_id: str
    cause: str
    is_absent: bool
    """The registry knows no such schema, as against one that it withholds or that cannot be used."""
    since: float

    def __str__(self) -> str:
        return f"schema {self.schema_id} cannot be read: {self.cause}"


class SchemaWaits:
    """Any trouble holds its partition up, except an id that stays absent and that no second message names."""

    def __init__(self) -> None:
        self._named_by: dict[str, set[tuple[Partition, int]]] = {}
        """By schema id, the first two messages that had trouble with it."""
        self._waits: dict[Partition, tuple[float, int]] = {}
        """When a partition's wait began, and the last offset that it was for."""

    def first(
        self, partition: Partition, troubles: Mapping[int, SchemaTrouble]
    ) -> tuple[int, UnavailableError] | None:
        """The first of these offsets that must wait, and why."""
        if not troubles:
            return None
        for known in list(self._named_by)[:-_MOST_IDS]:
            del self._named_by[known]
        for offset, trouble in troubles.items():
            if len(messages := self._named_by.setdefault(trouble.schema_id, set())) < 2:
                messages.add((partition, offset))
        now = time.monotonic()
        since, until = self._waits.get(partition, (now, -1))
        if min(troubles) > until:
            since, until = self._waits[partition] = now, max(troubles)
        for offset, trouble in sorted(troubles.items()):
            is_lone = trouble.is_absent and len(self._named_by[trouble.schema_id]) == 1
            waited = now - min(trouble.since, since if offset <= until else now)
            is_brief = waited < (LONE_SECONDS if is_lone else GRACE_SECONDS)
            if is_brief or not is_lone:
                text = (
                    f"partition {partition.number} of {partition.topic} waits at offset {offset}, where "
                    f"{trouble}. To reject its messages, list it under schema_registry.skip_schemas"
                )
                return offset, (BriefWaitError if is_brief else UnavailableError)("registry", text)
        del self._waits[partition]
        return None
