"""What all of kafka-python's clients need: security, deadlines, and errors that name the cause."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from kafka import errors
from kafka.net.compat import KafkaNetClient
from kafka.net.sasl.oauth import AbstractTokenProvider

from consumer.errors import UnavailableError
from consumer.kafka import client as shared
from consumer.kafka.client import Client
from consumer.kafka.kafka_python.brokers import avoid_silent_brokers
from consumer.kafka.kafka_python.sockets import read_in_bulk
from consumer.kafka.tokens import TokenError, Tokens

_TIMEOUTS = (errors.KafkaTimeoutError, errors.RequestTimedOutError)
_REFUSALS = (
    errors.GroupAuthorizationFailedError,
    errors.GroupMaxSizeReachedError,
    errors.InconsistentGroupProtocolError,
    errors.InvalidGroupIdError,
    errors.InvalidSessionTimeoutError,
)


class _ConnectionFailures(logging.Handler):
    """Takes the library's log, which is noise, except that only there does it say why it cannot connect."""

    latest: tuple[float, Exception] | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == "kafka.net.manager" and isinstance(record.args, tuple):
            for argument in record.args:
                if isinstance(argument, Exception) and not isinstance(argument, _TIMEOUTS):
                    self.latest = time.monotonic(), argument


_failures = _ConnectionFailures()
logging.getLogger("kafka").addHandler(_failures)
logging.getLogger("kafka").setLevel(logging.WARNING)
logging.getLogger("kafka").propagate = False


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """The library asks at each login, and logs in again before the broker ends the session."""

    def __init__(self, tokens: Tokens, extensions: dict[str, str]) -> None:
        self._tokens, self._extensions = tokens, extensions

    def token(self) -> str:
        try:
            return self._tokens.current().text
        except TokenError as error:  # To the library, only this kind is worth trying again.
            raise errors.KafkaConnectionError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        return self._extensions


class Connection:
    """One of the library's clients, with its errors translated and its network thread in hand."""

    def __init__(self, client: Client, kind: Callable[..., Any], **options: Any) -> None:
        self._client = client
        self._network: Any = None
        settings = client.settings
        client.prepare_login()
        provider = client.tokens and _TokenProvider(client.tokens, settings.oauth_extensions)
        self._opened_at = time.monotonic()
        with self._within_deadline():
            self._library = kind(
                bootstrap_servers=settings.bootstrap_servers,
                bootstrap_timeout_ms=(shared.ANSWER_SECONDS - 0.5) * 1000,
                client_id=shared.CLIENT_ID,
                reconnect_backoff_max_ms=shared.RECONNECT_MS,
                security_protocol=settings.security_protocol,
                ssl_context=client.tls,
                sasl_oauth_token_provider=provider,
                sasl_mechanism=client.mechanism if settings.uses_sasl else None,
                sasl_plain_username=settings.username,
                sasl_plain_password=client.password,
                kafka_client=self._make_network,
                **options,
            )

    def _make_network(self, **options: Any) -> Any:
        self._network = KafkaNetClient(**options)
        # The library accepts `allow_auto_create_topics`, but does not pass it on to where it is used.
        self._network.cluster.config["allow_auto_create_topics"] = False
        avoid_silent_brokers(self._network._manager)
        read_in_bulk(self._network._manager)
        return self._network

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except _REFUSALS as error:
            raise self._client.refused(type(error).__name__) from None
        except errors.KafkaError as error:
            raise self._client.unavailable(self._explain(error)) from None

    @contextmanager
    def _within_deadline(self) -> Iterator[None]:
        """The library's timeouts do not cover a TLS handshake, and it leaks its thread if it cannot start."""
        cut_off = threading.Timer(shared.ANSWER_SECONDS, self._disconnect)
        cut_off.daemon = True
        cut_off.start()
        try:
            with self._translated():
                yield
        except RuntimeError:  # What the library raises when it was cut off between two steps.
            if self._network:
                raise
        except UnavailableError:
            self._disconnect()
            raise
        finally:
            cut_off.cancel()
            cut_off.join()
        if not self._network:
            raise self._client.unavailable(shared.NO_ANSWER)

    def _explain(self, error: Exception) -> str:
        if isinstance(error, (*_TIMEOUTS, errors.KafkaConnectionError)):
            failed_at, error = _failures.latest or (0.0, error)
            if failed_at < max(self._opened_at, time.monotonic() - shared.ANSWER_SECONDS):
                return shared.NO_ANSWER
        if isinstance(error, errors.SaslAuthenticationFailedError | errors.UnsupportedSaslMechanismError):
            return self._client.login_refused()
        if "socket disconnected" in str(error):
            # Over TLS, the library drops the broker's last words when they arrive with its goodbye.
            suspect = (
                self._client.login_refused()
                if self._client.settings.uses_sasl
                else "security_protocol is wrong"
            )
            return f"the broker hung up, as it does when it stops or when {suspect}"
        return str(error).removeprefix("KafkaConnectionError: ")

    def _disconnect(self) -> None:
        network, self._network = self._network, None
        if network:
            network._net.stop()  # First, so that waiting calls fail and nothing else touches the sockets.
            network.close()
