"""How a kafka-python member that leads the group shares the partitions out."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle
from typing import Any

from kafka.coordinator.assignors.abstract import ConsumerProtocolAssignment
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor


class RoundRobin(RoundRobinPartitionAssignor):  # type: ignore[misc]
    """The library's own raises KeyError when members subscribe to different topics."""

    @classmethod
    def assign(cls, cluster: Any, members: Sequence[Any]) -> dict[str, Any]:
        topics = {member.member_id: set(member.metadata.topics) for member in members}
        shares: dict[str, dict[str, list[int]]] = {member: defaultdict(list) for member in topics}
        turns = cycle(sorted(topics))
        for topic in sorted(set().union(*topics.values())):
            for number in sorted(cluster.partitions_for_topic(topic) or ()):
                shares[next(member for member in turns if topic in topics[member])][topic].append(number)
        return {
            member: ConsumerProtocolAssignment(cls.version, list(share.items()), b"")
            for member, share in shares.items()
        }
