"""How to reach Kafka."""

import re
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import SecretStr, field_validator, model_validator

from consumer.config.section import Section
from consumer.times import MINUTE, SECOND, Duration

_ADDRESS = re.compile(r"([\w.-]+|\[[\w:.%]+\])(:\d{1,5})?")


class KafkaSettings(Section):
    bootstrap_servers: str = "localhost:9092"
    """Brokers as `host:port`, separated by commas or written as a list."""
    group_id: str = "driftgauge"
    """The consumer group. Replicas share it. Stored state belongs to it, so a new group starts afresh."""
    client: Literal["kafka-python", "confluent"] = "kafka-python"
    """`confluent` is faster, and needs the extra `fast`."""
    session_timeout: Duration = Duration("20s")
    """How long the group waits for a silent replica before it hands its partitions on."""
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    """`SSL` means TLS. The two `SASL` protocols need a user name and a password."""
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    """How the password is presented. `PLAIN` sends it as it is, so use that only with `SASL_SSL`."""
    username: str | None = None
    """The SASL user."""
    password: SecretStr | None = None
    """The SASL password. Set it in the environment, as `DRIFTGAUGE_KAFKA__PASSWORD`."""
    password_file: Path | None = None
    """A file that holds the SASL password, such as a mounted secret."""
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

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        """Credentials that the protocol would ignore are refused: their owner believes them in use."""
        passwords = (self.password is not None) + (self.password_file is not None)
        if self.uses_sasl and not (self.username and passwords == 1):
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
