import pytest

from tests.decoding.registry import LoopbackRegistry


@pytest.fixture
def registry():
    with LoopbackRegistry() as server:
        yield server
