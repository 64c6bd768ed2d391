"""What all of confluent-kafka's clients need: security, and errors in our own terms."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from confluent_kafka import KafkaException

from consumer.kafka import client as shared
from consumer.kafka.client import Client

_silent = logging.Logger("librdkafka", logging.CRITICAL + 1)


def configuration(client: Client, own: Mapping[str, Any]) -> dict[str, Any]:
    settings = client.settings
    security = {
        "sasl.mechanism": settings.uses_sasl and settings.sasl_mechanism,
        "sasl.username": settings.username,
        "sasl.password": client.password,
        "ssl.ca.location": settings.ca_file,
        "ssl.certificate.location": settings.cert_file,
        "ssl.key.location": settings.key_file,
    }
    return {
        "bootstrap.servers": settings.bootstrap_servers,
        "client.id": shared.CLIENT_ID,
        "security.protocol": settings.security_protocol,
        "reconnect.backoff.max.ms": shared.RECONNECT_MS,
        "allow.auto.create.topics": False,
        "enable.metrics.push": False,
        "logger": _silent,
        "log_level": 0,
        **{name: str(value) for name, value in security.items() if value},
        **own,
    }


@contextmanager
def translated(client: Client) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise client.unavailable(error.args[0].str()) from None
