"""The little that each Kafka library has to supply. Everything else is written once, on top of this.

Every method raises `UnavailableError` in place of the library's own errors.
"""

import re
import ssl
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future
from enum import Enum, auto
from functools import partial
from typing import NamedTuple, Protocol, TypeAlias

from consumer.config.kafka import KafkaSettings
from consumer.errors import InputError, UnavailableError
from consumer.kafka.messages import Accessors, Headers, Partition
from consumer.kafka.token_issuers import aws_signer, client_credentials
from consumer.kafka.tokens import TokenError, Tokens

CLIENT_ID = "driftgauge"
ANSWER_SECONDS = 4.0
"""Brokers that take longer than this to answer are taken to be away."""
DELIVERY_MS = 30_000
LARGEST_SENT_BYTES = 16 * 2**20
METADATA_AGE_MS = 4000
"""How soon the group and the readers hear of new topics, partitions and leaders."""
RECONNECT_MS = 1000
# Brokers hold a fetch back until they have this much, so a trickle costs two fetches a second.
FETCH_MIN_BYTES = 16 * 2**10
FETCH_WAIT_MS = 500

_WRONG_PASSWORD = "the user name, password or SASL mechanism is wrong"
_WRONG_TOKEN = {
    "OAUTHBEARER": "the token is refused; check its issuer, audience and scope, and sasl_mechanism",
    "AWS_MSK_IAM": "the token is refused; check the AWS credentials, their IAM policy and aws_region",
}
NO_ANSWER = "no answer in time; check the address and security_protocol"
FORBIDDEN = "it is forbidden"
"""Stands for any refusal by a topic's ACLs, whose remedy depends on what the topic is wanted for."""
HEDGE_SECONDS = 0.1
"""A question that any broker can answer is put to another after this long."""

_shared_tokens: dict[object, Tokens] = {}


class TopicMetadata(NamedTuple):
    topic_id: str
    leaders: dict[int, int | None]
    """The broker of each partition."""
    operations: Collection[str]
    """What this user may do, such as READ. Empty where the broker does not say."""


class Mark(Enum):
    """The offsets that a partition's leader can be asked for."""

    FIRST = auto()
    HIGH_WATERMARK = auto()
    LAST_STABLE = auto()


OffsetAnswers = dict[Partition, int | str]
"""Each partition's offset, or why its leader gave none."""


class Admin(Protocol):
    def describe(self, topics: Collection[str]) -> dict[str, TopicMetadata | str]:
        """Each topic that exists, or why it cannot be described. One silent broker does not hold this up."""

    def offsets(
        self, leader: int, partitions: Collection[Partition], mark: Mark
    ) -> Future[OffsetAnswers | None]:
        """Does not wait. The result comes within `ANSWER_SECONDS`, and is None if the leader is away."""

    def create(self, topic: str, partitions: int) -> None:
        """A topic that already exists is no error."""

    def close(self) -> None: ...


class Fetched(NamedTuple):
    records: Sequence[object]
    end: int
    out_of_range: bool = False
    forbidden: bool = False
    obstacle: str | None = None
    """Why what follows these records cannot be read. Nothing after it is among them."""


class Reader(Protocol):
    """Reads the partitions that it is told to, outside any group."""

    accessors: Accessors

    def start(self, positions: Mapping[Partition, int]) -> None:
        """These partitions are not being read now."""

    def stop(self, partitions: Collection[Partition]) -> None: ...

    def fetch(self, limit: int, timeout_ms: int) -> dict[Partition, Fetched]:
        """At most `limit` records in all. Partitions that have not moved may be listed too."""

    def close(self) -> None: ...


class Member(Protocol):
    """Takes part in the group and reads nothing."""

    def poll(self, timeout_ms: int) -> None:
        """Raises `GroupRefusedError` if the brokers will not have this member."""

    def commit(self, positions: Mapping[Partition, int]) -> None:
        """Does not wait. What is committed just before `close` still arrives."""

    def close(self) -> None: ...


Outgoing: TypeAlias = tuple[str, bytes | None, bytes | None, Headers | None, int | None, int | None]
"""The arguments of `Producer.send`. A plain tuple is the cheapest to make for every message."""


class Sender(Protocol):
    def send(self, message: Outgoing) -> None: ...

    def flush(self) -> None:
        """Raises if any message since the last flush was not delivered."""

    def close(self) -> None: ...


class GroupListener(Protocol):
    def assigned(self, partitions: Collection[Partition]) -> None: ...

    def revoked(self) -> None:
        """A rebalance begins."""

    def lost(self) -> None:
        """The session has run out, so the member joins as a newcomer."""


class GroupRefusedError(UnavailableError):
    """Unlike an outage, which any call notices, this shows only when joining."""


class Library(NamedTuple):
    admin: Callable[["Client"], Admin]
    reader: Callable[["Client"], Reader]
    member: Callable[["Client", Collection[str], GroupListener], Member]
    sender: Callable[["Client", str | None], Sender]


class Client:
    def __init__(self, settings: KafkaSettings, library: Library) -> None:
        self.settings, self._library = settings, library
        self.password = _password(settings)
        self.tokens = _tokens(settings)
        self.mechanism = "OAUTHBEARER" if self.tokens else settings.sasl_mechanism
        """As the brokers know it."""
        self.tls = _tls_context(settings) if settings.uses_tls else None
        self.heartbeat_ms = min(1000, settings.session_timeout // 3)

    def admin(self) -> Admin:
        return self._library.admin(self)

    def reader(self) -> Reader:
        return self._library.reader(self)

    def member(self, topics: Collection[str], listener: GroupListener) -> Member:
        return self._library.member(self, topics, listener)

    def sender(self, compression: str | None) -> Sender:
        return self._library.sender(self, compression)

    def prepare_login(self) -> None:
        """Before a library connects: it would only wait for a token, and not say why there is none."""
        try:
            if self.tokens:
                self.tokens.current()
        except TokenError as error:
            raise self.unavailable(error) from None

    def login_refused(self) -> str:
        """Takes note of it, and gives the likely cause."""
        if not self.tokens:
            return _WRONG_PASSWORD
        self.tokens.note_refused()
        return _WRONG_TOKEN[self.settings.sasl_mechanism]

    def unavailable(self, cause: object) -> UnavailableError:
        cause = (self.tokens and self.tokens.obstacle) or cause
        line = " ".join(str(cause).split())
        return UnavailableError("kafka", f"cannot use Kafka at {self.settings.bootstrap_servers}: {line}")

    def cannot_create(self, topic: str) -> UnavailableError:
        return topic_error(topic, "it does not exist; create it, or grant this user the Create ACL on it")

    def refused(self, cause: object) -> GroupRefusedError:
        return GroupRefusedError(
            "kafka",
            f"Kafka refuses this member of the group {self.settings.group_id}: {cause}; "
            "check its permissions, group_id and session_timeout",
        )


def topic_error(topic: str, cause: str) -> UnavailableError:
    return UnavailableError("kafka", f"cannot use the topic {topic}: {' '.join(cause.split())}")


def forbidden(topic: str, operation: str) -> UnavailableError:
    return topic_error(topic, f"{FORBIDDEN}; check its name, and grant this user the {operation} ACL on it")


def unreadable(partition: Partition, offset: int, cause: str) -> UnavailableError:
    return topic_error(
        partition.topic,
        f"partition {partition.number} cannot be read from offset {offset} on ({cause}); "
        "see `An unreadable batch` in the runbook (/runbook)",
    )


def check_topic_name(topic: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic) or topic in (".", ".."):
        raise InputError(f"{topic!r} cannot be a Kafka topic: use up to 249 letters, digits, '.', '_' or '-'")


def _tokens(settings: KafkaSettings) -> Tokens | None:
    """One for all of a process's connections, so that they share a token."""
    if not (settings.aws_region or settings.oauth_token_url):
        return None
    if (key := (settings.model_dump_json(), settings.password)) not in _shared_tokens:
        secret = partial(_password, settings)
        issue = aws_signer(settings) if settings.aws_region else client_credentials(settings, secret)
        _shared_tokens[key] = Tokens(issue)
    return _shared_tokens[key]


def _password(settings: KafkaSettings) -> str | None:
    if not settings.password_file:
        return settings.password.get_secret_value() if settings.password else None
    try:
        return settings.password_file.read_text(encoding="utf-8", errors="replace").rstrip("\r\n")
    except OSError as error:
        raise InputError(f"cannot read kafka.password_file {error.filename}: {error.strerror}") from None


def _tls_context(settings: KafkaSettings) -> ssl.SSLContext:
    """Built for either library, so that a bad file is reported at once and in the same words."""
    files = f"kafka.ca_file {settings.ca_file}"
    try:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if settings.ca_file:
            context.load_verify_locations(settings.ca_file)
        else:
            context.load_default_certs()
        if settings.cert_file:
            files = f"kafka.cert_file {settings.cert_file} with key_file {settings.key_file}"
            # With no password at all, OpenSSL would prompt for one.
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except OSError as error:
        raise InputError(f"cannot load {files}: {error.strerror}") from None
    return context
