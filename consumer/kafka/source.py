"""A `Source` on top of either Kafka library."""

import time
from collections.abc import Collection, Mapping

from consumer.errors import UnavailableError
from consumer.kafka.client import Client, Reader, check_topic_name
from consumer.kafka.membership import Membership
from consumer.kafka.messages import Extent, Messages, Partition
from consumer.kafka.metadata import ClusterMetadata

_FIRST_POLL_RECORDS = 100
_POLL_RECORDS = 5000
_POLL_BYTES = 8 * 2**20
_SIZE_SAMPLE = 8


class KafkaSource:
    """The positions here are the truth, so the reader can be replaced whenever its state is in doubt."""

    def __init__(self, client: Client, topics: Collection[str], *, grouped: bool) -> None:
        for topic in topics:
            check_topic_name(topic)
        self._client = client
        self._topics = frozenset(topics)
        self._catalogue = ClusterMetadata(client)
        self._membership = Membership(client, self._topics) if grouped else None
        self._reader: Reader | None = None
        self._positions: dict[Partition, int] = {}
        self._reading: dict[Partition, int] = {}  # Where the reader stands; `poll` brings it into line.
        self._known: dict[str, dict[Partition, Extent]] = {}
        self._limit = _FIRST_POLL_RECORDS

    def assignment(self) -> Collection[Partition]:
        if self._membership and (share := self._membership.share()) is not None:
            return share
        if unknown := self._topics - self._known.keys():
            self.extents(unknown)
        return {partition for topic in self._topics for partition in self._known[topic]}

    def follow(self, positions: Mapping[Partition, int]) -> None:
        self._positions = {partition: int(offset) for partition, offset in positions.items()}

    def poll(self, timeout_ms: int) -> list[Messages]:
        if self._membership and (share := self._membership.share()) is not None:
            self._positions = {p: offset for p, offset in self._positions.items() if p in share}
        try:
            self._align_reader()
            if self._reader and self._positions:
                return self._fetch(self._reader, timeout_ms)
        except UnavailableError:
            self._drop_reader()
            raise
        time.sleep(timeout_ms / 1000)
        return []

    def extents(self, topics: Collection[str]) -> dict[Partition, Extent]:
        try:
            extents = self._catalogue.extents(topics)
        except UnavailableError:
            self._drop_reader()
            raise
        for topic in topics:
            before = self._known.get(topic, {})
            now = self._known[topic] = {p: extent for p, extent in extents.items() if p.topic == topic}
            if any(p not in now or now[p].topic_id != extent.topic_id for p, extent in before.items()):
                self._drop_reader()  # It may hold messages and leader epochs of the deleted topic.
        return extents

    def commit(self, positions: Mapping[Partition, int]) -> None:
        if self._membership:
            self._membership.commit({partition: int(offset) for partition, offset in positions.items()})

    def close(self) -> None:
        if self._membership:
            self._membership.close()
        self._drop_reader()
        self._catalogue.close()

    def _align_reader(self) -> None:
        if self._reading == self._positions:
            return
        self._reader = self._reader or self._client.reader()
        if stopped := [p for p, offset in self._reading.items() if self._positions.get(p) != offset]:
            self._reader.stop(stopped)
        if started := {p: offset for p, offset in self._positions.items() if self._reading.get(p) != offset}:
            self._reader.start(started)
        self._reading = dict(self._positions)

    def _fetch(self, reader: Reader, timeout_ms: int) -> list[Messages]:
        batches = []
        for partition, (records, end, out_of_range) in reader.fetch(self._limit, timeout_ms).items():
            start = self._positions.get(partition)
            if start is None:
                continue
            if end > start:
                batches.append(Messages(partition, start, end, records, reader.accessors))
                self._positions[partition] = self._reading[partition] = end
            if out_of_range:
                reader.stop([partition])
                del self._positions[partition], self._reading[partition]
        self._fit_limit(batches)
        return batches

    def _fit_limit(self, batches: list[Messages]) -> None:
        """Take fewer records at a time when they are large, judging by a few of them."""
        sizes = [
            len(batch.read.value(record) or b"")
            for batch in batches
            for record in batch.records[:: len(batch.records) // _SIZE_SAMPLE + 1]
        ]
        if sizes:
            self._limit = max(1, min(_POLL_RECORDS, _POLL_BYTES * len(sizes) // (sum(sizes) + 1)))

    def _drop_reader(self) -> None:
        reader, self._reader, self._reading = self._reader, None, {}
        if reader:
            reader.close()
