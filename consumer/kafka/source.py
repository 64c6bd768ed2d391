"""A `Source` on top of either Kafka library."""

import time
from collections.abc import Collection, Mapping
from dataclasses import replace

from consumer.errors import UnavailableError
from consumer.kafka.client import Client, Reader, check_topic_name, forbidden, unreadable
from consumer.kafka.membership import Membership
from consumer.kafka.messages import Extent, Extents, Messages, Partition
from consumer.kafka.metadata import ClusterMetadata

_FIRST_POLL_RECORDS = 100
_POLL_RECORDS = 10_000
_POLL_BYTES = 8 * 2**20
_SIZE_SAMPLE = 8
_REST_SECONDS = 2.0
"""Brokers answer a fetch at once if any of its topics is forbidden, so that one is left out for a while."""


class KafkaSource:
    """The positions here are the truth, so the reader can be replaced whenever its state is in doubt."""

    def __init__(self, client: Client, topics: Collection[str], *, grouped: bool) -> None:
        for topic in topics:
            check_topic_name(topic)
        self._client = client
        self._topics = frozenset(topics)
        self._catalogue = ClusterMetadata(client, "Read")
        self._membership = Membership(client, self._topics) if grouped else None
        self._reader: Reader | None = None
        self._positions: dict[Partition, int] = {}
        self._reading: dict[Partition, int] = {}  # Where the reader stands; `poll` brings it into line.
        self._known: dict[str, dict[Partition, Extent]] = {}
        self._failing: set[str] = set()
        self._resting_until: dict[str, float] = {}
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
        if self._membership:
            self._membership.keep_alive()
        try:
            self._align_reader()
            if self._reader and self._reading:
                return self._fetch(self._reader, timeout_ms)
        except UnavailableError:
            self._drop_reader()
            raise
        time.sleep(timeout_ms / 1000)
        return []

    def extents(self, topics: Collection[str]) -> Extents:
        try:
            extents = self._catalogue.extents(topics)
        except UnavailableError:
            self._drop_reader()
            raise
        resting = self._resting().intersection(topics)  # Not all brokers tell of ACLs before a fetch.
        errors = {topic: forbidden(topic, "Read") for topic in resting} | extents.errors
        partitions = {p: extent for p, extent in extents.partitions.items() if p.topic not in errors}
        for topic in topics:
            before = self._known.setdefault(topic, {})
            if topic in errors:
                self._failing.add(topic)
                continue
            now = self._known[topic] = {p: extent for p, extent in partitions.items() if p.topic == topic}
            if any(p not in now or now[p].topic_id != extent.topic_id for p, extent in before.items()):
                self._drop_reader()  # It may hold messages and leader epochs of the deleted topic.
            if topic in self._failing | self._catalogue.rescued:
                self._failing.discard(topic)
                self._catalogue.rescued.discard(topic)
                self._drop_reader()  # It could wait a minute for a former leader that never answers.
        return Extents(partitions, errors)

    def commit(self, positions: Mapping[Partition, int]) -> None:
        if self._membership:
            self._membership.commit({partition: int(offset) for partition, offset in positions.items()})

    def close(self) -> None:
        if self._membership:
            self._membership.close()
        self._drop_reader()
        self._catalogue.close()

    def _resting(self) -> set[str]:
        now = time.monotonic()
        return {topic for topic, until in self._resting_until.items() if now < until}

    def _align_reader(self) -> None:
        resting = self._resting()
        wanted = {p: offset for p, offset in self._positions.items() if p.topic not in resting}
        if self._reading == wanted:
            return
        self._reader = self._reader or self._client.reader()
        if stopped := [p for p, offset in self._reading.items() if wanted.get(p) != offset]:
            self._reader.stop(stopped)
        if started := {p: offset for p, offset in wanted.items() if self._reading.get(p) != offset}:
            self._reader.start(started)
        self._reading = wanted

    def _fetch(self, reader: Reader, timeout_ms: int) -> list[Messages]:
        batches = []
        for partition, fetched in reader.fetch(self._limit, timeout_ms).items():
            start = self._reading.get(partition)
            if start is None:
                continue
            end = self._positions[partition] = self._reading[partition] = max(start, fetched.end)
            obstacle = unreadable(partition, end, fetched.obstacle) if fetched.obstacle else None
            if end > start or obstacle:
                batches.append(Messages(partition, start, end, fetched.records, reader.accessors, obstacle))
            if fetched.out_of_range or obstacle:
                reader.stop([partition])
                del self._positions[partition], self._reading[partition]
            if fetched.forbidden:
                self._resting_until[partition.topic] = time.monotonic() + _REST_SECONDS
        self._fit_limit(batches)
        return batches

    def _fit_limit(self, batches: list[Messages]) -> None:
        """Take fewer records at a time when they are large, judging by a few of them."""
        samples = (replace(b, records=b.records[:: len(b.records) // _SIZE_SAMPLE + 1]) for b in batches)
        sizes = [len(value or b"") for sample in samples for value in sample.values()]
        if sizes:
            self._limit = max(1, min(_POLL_RECORDS, _POLL_BYTES * len(sizes) // (sum(sizes) + 1)))

    def _drop_reader(self) -> None:
        reader, self._reader, self._reading = self._reader, None, {}
        if reader:
            reader.close()
