"""How to reach Kafka."""

import re
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from consumer.config.section import Section
from consumer.times import MINUTE, SECOND, Duration

_ADDRESS = re.compile(r"([\w.-]+|\[[\w:.%]+\])(:\d{1,5})?")
_URL = re.compile(rf"https?://{_ADDRESS.pattern}(/[!-~]*)?")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class KafkaSettings(Section):
    bootstrap_servers: str = "localhost:9092"
    """Brokers as `host:port`, separated by commas or written as a list."""
    group_id: str = "driftgauge"
    """The consumer group. Replicas share it. Stored state belongs to it, so a new group starts afresh."""
    client: Literal["kafka-python", "confluent"] = "kafka-python"
    """`confluent` needs the extra `fast`. The two read about as fast."""
    session_timeout: Duration = Duration("20s")
    """How long the group waits for a silent replica before it hands its partitions on."""
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    """`SSL` means TLS. The two `SASL` protocols log in by `sasl_mechanism`."""
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"] = (
        "SCRAM-SHA-512"
    )
    """`SCRAM-SHA-512`, `SCRAM-SHA-256`, `PLAIN`, `OAUTHBEARER` or `AWS_MSK_IAM`. `PLAIN` and `OAUTHBEARER`
    send a password or a token as it is, so use them only with `SASL_SSL`."""
    username: str | None = None
    """The SASL user, or the OAuth client id."""
    password: SecretStr | None = None
    """The SASL password, or the OAuth client secret. Set it as `DRIFTGAUGE_KAFKA__PASSWORD`."""
    password_file: Path | None = None
    """A file that holds the password or client secret, such as a mounted secret."""
    oauth_token_url: str | None = None
    """The endpoint that gives `OAUTHBEARER` its tokens, by client credentials."""
    oauth_scope: str | None = None
    """The scopes to ask for, separated by spaces."""
    oauth_audience: str | None = None
    """The audience to ask for, where the endpoint needs one."""
    oauth_extensions: dict[str, str] = {}
    """SASL extensions to send with the token, such as `logicalCluster` and `identityPoolId`."""
    oauth_ca_file: Path | None = None
    """The PEM certificates that the token endpoint is checked against. Default: the system's."""
    aws_region: str | None = Field(default=None, pattern=r"^[a-z0-9-]+$")
    """The cluster's region, for `AWS_MSK_IAM`, which needs the extra `aws`."""
    ca_file: Path | None = None
    """The PEM certificates that brokers are checked against. The system's are used when this is left out."""
    cert_file: Path | None = None
    """This client's PEM certificate, for brokers that ask for one."""
    key_file: Path | None = None
    """The unencrypted PEM key of `cert_file`."""

    @field_validator("bootstrap_servers", mode="before")
    @classmethod
    def _join_list(cls, servers: Any) -> Any:
        return ",".join(map(str, servers)) if isinstance(servers, list) else servers

    @field_validator("bootstrap_servers")
    @classmethod
    def _check_addresses(cls, servers: str) -> str:
        addresses = servers.replace(",", " ").split()
        if not addresses or not all(map(_ADDRESS.fullmatch, addresses)):
            raise ValueError("write each broker as host:port, with no scheme or user name")
        return ",".join(addresses)

    @field_validator("security_protocol", "sasl_mechanism", mode="before")
    @classmethod
    def _ignore_case(cls, name: Any) -> str:
        return str(name).upper()

    @field_validator("oauth_extensions")
    @classmethod
    def _check_extensions(cls, extensions: dict[str, str]) -> dict[str, str]:
        if not all(
            re.fullmatch(r"(?!auth\0)[A-Za-z]+\0[ -~]+", "\0".join(own)) for own in extensions.items()
        ):
            raise ValueError("a name has only letters and is not `auth`, and a value is printable ASCII")
        return extensions

    @model_validator(mode="after")
    def _check_tokens(self) -> Self:
        mechanism = self.sasl_mechanism if self.uses_sasl else None
        for prefix, own in (("oauth_", "OAUTHBEARER"), ("aws_", "AWS_MSK_IAM")):
            if mechanism != own and (
                keys := [key for key, value in self if value and key.startswith(prefix)]
            ):
                raise ValueError(f"{keys[0]} needs security_protocol SASL_SSL and sasl_mechanism {own}")
        if self.sasl_mechanism == "AWS_MSK_IAM":
            if self.security_protocol != "SASL_SSL" or not self.aws_region:
                raise ValueError("AWS_MSK_IAM needs security_protocol SASL_SSL and aws_region")
            if self.username or self.password or self.password_file:
                raise ValueError("AWS_MSK_IAM takes AWS's own credentials, and no username or password")
        if mechanism == "OAUTHBEARER":
            if not _URL.fullmatch(self.oauth_token_url or ""):
                raise ValueError("OAUTHBEARER needs oauth_token_url, as https://HOST/PATH with no user name")
            url = urlsplit(self.oauth_token_url)
            if self.uses_tls and url.scheme == "http" and url.hostname not in _LOOPBACK:
                raise ValueError("oauth_token_url must be https, or the client secret would travel in clear")
        return self

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        """Credentials that the protocol would ignore are refused: their owner believes them in use."""
        passwords = (self.password is not None) + (self.password_file is not None)
        if self.uses_sasl and not self.aws_region and not (self.username and passwords == 1):
            raise ValueError(
                f"{self.security_protocol} needs username, and DRIFTGAUGE_KAFKA__PASSWORD or password_file"
            )
        if not self.uses_sasl and (self.username or passwords):
            raise ValueError("a user name or password needs security_protocol SASL_SSL or SASL_PLAINTEXT")
        if not self.uses_tls and (self.ca_file or self.cert_file):
            raise ValueError("certificates need security_protocol SSL or SASL_SSL")
        if bool(self.cert_file) != bool(self.key_file):
            raise ValueError("cert_file and key_file go together")
        if not SECOND <= self.session_timeout <= 5 * MINUTE:
            raise ValueError("session_timeout must be between 1s and 5m")
        return self

    @property
    def uses_sasl(self) -> bool:
        return self.security_protocol.startswith("SASL")

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")
