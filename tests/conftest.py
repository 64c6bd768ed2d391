"""Fixtures for every test: real servers, topics and stores."""

import os
import uuid
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from consumer.store.connect import open_store
from tests.consumer.decode.registry import LoopbackRegistry
from tests.stack import Broker, Kafka, Redis

pytest.register_assert_rewrite("tests.cases", "tests.deployment")

# The same examples in every run, and no limits on time, which a busy machine would miss.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def kafka():
    """A shared broker, or the one at TEST_KAFKA=host:port. A test that stops one starts its own `Kafka`."""
    if address := os.environ.get("TEST_KAFKA"):
        yield Broker(address)
        return
    with Kafka() as server:
        yield server


@pytest.fixture(scope="session")
def redis_server():
    with Redis() as server:
        yield server


@pytest.fixture
def topic(kafka):
    """`topic(partitions=1, config=None)` creates a topic for this test and returns its name."""
    names = []

    def create(partitions=1, config=None):
        names.append(kafka.create_topic(partitions=partitions, config=config))
        return names[-1]

    yield create
    for name in names:
        kafka.delete_topic(name)


@pytest.fixture(params=["sqlite", "redis"])
def store_location(request, tmp_path):
    if request.param == "redis":
        return request.getfixturevalue("redis_server").url
    return str(tmp_path / "store.db")


@pytest.fixture
def store(store_location):
    """An empty store, once for each back end."""
    with closing(open_store(store_location, f"test-{uuid.uuid4().hex}")) as opened:
        yield opened


@pytest.fixture
def registry():
    with LoopbackRegistry() as server:
        yield server
