"""Which broker kafka-python turns to when any will do.

Left alone it picks one at random, and if that one hangs it waits out its whole timeout while others are well.
"""

import time
from functools import partial
from typing import Any

from kafka.future import Future


def avoid_silent_brokers(manager: Any) -> None:
    choice = _Choice(manager)
    manager._do_bootstrap, manager.least_loaded_node = choice.bootstrap, choice.any_broker


class _Choice:
    def __init__(self, manager: Any) -> None:
        self._manager = manager
        self._seeds = manager.cluster.bootstrap_brokers()
        self._own_bootstrap, self._own_choice = manager._do_bootstrap, manager.least_loaded_node
        self._quickest: Any = None

    async def bootstrap(self, deadline: float | None) -> Any:
        if len(self._seeds) > 1:
            self._quickest = await self._race(deadline)
            self._manager.cluster.bootstrap_brokers = lambda: [self._quickest]
        return await self._own_bootstrap(deadline)

    def any_broker(self) -> Any:
        """The one last heard from, or at the start the one that answered first."""
        manager, seed = self._manager, self._quickest or self._seeds[0]
        brokers = manager.cluster.brokers()
        heard = {
            broker.node_id: connection.transport.last_read
            for broker in brokers
            if (connection := manager._conns.get(broker.node_id))
            and connection.connected
            and not connection.paused
        }
        if heard:
            return max(heard, key=heard.__getitem__)
        for broker in brokers:
            is_seed = (broker.host, broker.port) == (seed.host, seed.port)
            if is_seed and broker.node_id not in manager._backoff:
                return broker.node_id
        return self._own_choice()

    async def _race(self, deadline: float | None) -> Any:
        """The first seed to complete a connection, which is left open for the library to use."""
        manager, winner = self._manager, Future()

        def finish(seed: Any, _: object) -> None:
            if not winner.is_done:
                winner.success(seed)

        for seed in self._seeds:
            connection = manager.get_connection(seed.node_id, refresh_metadata_on_err=False)
            connection.init_future.add_callback(partial(finish, seed))
        try:
            return await manager.wait_for(winner, deadline and (deadline - time.monotonic()) * 1000)
        finally:
            for seed in self._seeds:
                if seed is not winner.value:
                    manager.close(seed.node_id)
