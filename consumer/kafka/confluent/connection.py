"""What all of confluent-kafka's clients need: security, and errors in our own terms."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from confluent_kafka import KafkaException

from consumer.kafka import client as shared
from consumer.kafka.client import Client

_silent = logging.Logger("librdkafka", logging.CRITICAL + 1)


def configuration(client: Client, own: Mapping[str, Any]) -> dict[str, Any]:
    settings = client.settings
    security = {
        "sasl.mechanism": settings.uses_sasl and client.mechanism,
        "sasl.username": not client.tokens and settings.username,
        "sasl.password": not client.tokens and client.password,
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
        **_token_callback(client),
        **own,
    }


def _token_callback(client: Client) -> dict[str, Any]:
    """The library calls it from a thread of its own, at four fifths of each token's life."""
    if not (tokens := client.tokens):
        return {}
    client.prepare_login()

    def supply(_: str) -> tuple[str, float, str, dict[str, str]]:
        token = tokens.current()
        return token.text, token.expires_at, shared.CLIENT_ID, client.settings.oauth_extensions

    return {"oauth_cb": supply}


def close_in_time(close: Callable[[], object]) -> None:
    """The library's closing has no timeout, and is known to hang. One that does is left to itself."""

    def quietly() -> None:
        with suppress(KafkaException):
            close()

    closing = threading.Thread(target=quietly, name="kafka-close", daemon=True)
    closing.start()
    closing.join(shared.ANSWER_SECONDS)


@contextmanager
def translated(client: Client) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise client.unavailable(error.args[0].str()) from None
