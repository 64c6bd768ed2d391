from contextlib import ExitStack
from itertools import count

import pytest

from tests.deployment import Deployment


@pytest.fixture(params=["kafka-python", "confluent"])
def client(request):
    return request.param


@pytest.fixture
def deploy(tmp_path, kafka, redis_server):
    """`deploy(topic, ...)` gives a `Deployment` on the shared servers, unless others are named."""
    numbers = count()
    with ExitStack() as deployments:

        def create(topic, address=kafka.address, store=redis_server.url, **options):
            return deployments.enter_context(
                Deployment(tmp_path / f"{next(numbers)}", address, store, topic, **options)
            )

        yield create
