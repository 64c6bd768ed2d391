import uuid
from contextlib import ExitStack, closing

import pytest

from consumer.config.kafka import KafkaSettings
from consumer.kafka.connect import open_producer, open_source


@pytest.fixture(params=["kafka-python", "confluent"])
def client(request):
    return request.param


@pytest.fixture
def settings(client, kafka):
    return KafkaSettings(bootstrap_servers=kafka.address, client=client, group_id=uuid.uuid4().hex)


@pytest.fixture
def producer(settings):
    with closing(open_producer(settings)) as opened:
        yield opened


@pytest.fixture
def source(settings):
    """`source(*topics, grouped=False, **changed_settings)` opens a source for this test."""

    def open_one(*topics, grouped=False, **changes):
        changed = KafkaSettings(**dict(settings) | changes)
        return sources.enter_context(closing(open_source(changed, topics, grouped=grouped)))

    with ExitStack() as sources:
        yield open_one
