import pytest


@pytest.fixture(params=["kafka-python", "confluent"])
def client(request):
    return request.param
